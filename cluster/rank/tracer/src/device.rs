//! Buffers that may be in a GPU's memory, which the tracer must never read.

use std::sync::LazyLock;

use haloscope_gpu_abi::{ARENA, HOST_USE_SYMBOL, HostUse};

use crate::call::Call;
use crate::library::{Word, symbol_in};
use crate::spec::Role;

/// Tells the virtual GPU that it may guard its memory: MPI's buffers are announced to it.
#[unsafe(no_mangle)]
#[allow(non_upper_case_globals)]
static haloscope_tracer_announces_buffers: u8 = 1;

/// A function of each vendor's runtime.
const VENDOR_SYMBOLS: [&str; 5] = ["hipMalloc", "hsa_init", "cudaMalloc", "cuInit", "zeInit"];
/// Exist where a vendor's driver is loaded, even if its runtime is linked statically.
const VENDOR_DEVICES: [&str; 2] = ["/dev/kfd", "/dev/nvidiactl"];

enum Runtime {
    None,
    Virtual(HostUse),
    Vendor,
}

static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    let find = |name: &str| symbol_in(libc::RTLD_DEFAULT, name);
    if let Some(address) = find(&HOST_USE_SYMBOL.to_string_lossy()) {
        // SAFETY: this is the symbol's type.
        Runtime::Virtual(unsafe { std::mem::transmute::<usize, HostUse>(address) })
    } else if VENDOR_SYMBOLS.iter().any(|name| find(name).is_some())
        || VENDOR_DEVICES.iter().any(|path| std::path::Path::new(path).exists())
    {
        Runtime::Vendor
    } else {
        Runtime::None
    }
});

/// `bytes` is 0 where the buffer has gaps or its size is not known.
#[inline]
pub fn announce(call: &Call, buffer: Word, bytes: u64, writes: bool) {
    if let Runtime::Virtual(host_use) = *RUNTIME {
        // SAFETY: it takes any pointer, and the name is a C string.
        unsafe { host_use(buffer as _, bytes as usize, writes, call.spec.c_name.as_ptr()) };
    }
}

pub fn announce_all(call: &Call) {
    for (role, writes) in [(Role::SendBuf, false), (Role::RecvBuf, true)] {
        if call.has(role) {
            announce(call, call.word(role), 0, writes);
        }
    }
}

/// Whether it is the host's, or the virtual GPU's.
pub fn is_readable(address: Word) -> bool {
    is_host(address) || matches!(*RUNTIME, Runtime::Virtual(_))
}

/// Whether the memory is certainly the host's own.
pub fn is_host(address: Word) -> bool {
    match *RUNTIME {
        Runtime::None => true,
        Runtime::Virtual(_) => !ARENA.contains(&(address as u64)),
        // Asking a vendor's runtime can change its last error. It maps its memory between the
        // program's break and the main stack, so what lies outside that stretch is safe.
        Runtime::Vendor => {
            // SAFETY: neither call changes anything.
            let (heap_end, stack_top) =
                unsafe { (libc::sbrk(0) as Word, libc::getauxval(libc::AT_RANDOM) as Word) };
            // SAFETY: as above.
            let program = unsafe { libc::getauxval(libc::AT_PHDR) } as Word;
            const USUAL_STACK: Word = 8 << 20;
            (program..heap_end).contains(&address) || stack_top.wrapping_sub(address) < USUAL_STACK
        }
    }
}
