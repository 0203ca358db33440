//! What the virtual GPU shares with its compiler, the debugger and the tracer.

mod arch;
pub mod arena;
pub mod code;
pub mod constants;
pub mod debug;
mod devices;
pub mod real;

pub use arch::runs_on;
pub use devices::{Node, virtual_devices, wavefront_of};

/// Device, pinned and managed memory lie in this range of every process that has any.
pub const ARENA: std::ops::Range<u64> = 0x2000_0000_0000..0x2400_0000_0000;

/// Where another process can read or write `address` if the rank has guarded it against the host.
///
/// Try the address itself first: the second mapping exists only in a rank that guards memory.
pub fn unguarded(address: u64) -> Option<u64> {
    ARENA.contains(&address).then(|| address + (ARENA.end - ARENA.start))
}

/// The address that the program knows, for one in either mapping.
pub fn guarded(address: u64) -> u64 {
    Some(address.wrapping_sub(ARENA.end - ARENA.start))
        .filter(|it| ARENA.contains(it))
        .unwrap_or(address)
}

/// The name of the runtime's [`HostUse`] function, for `dlsym`.
pub const HOST_USE_SYMBOL: &std::ffi::CStr = c"haloscope_gpu_host_use";

/// Announces that the library call `call` is about to read or write `bytes` bytes at `buffer`.
///
/// The runtime lifts its guard, checks that no stream still works there, and counts written bytes
/// as initialised. Any pointer may be passed. `bytes` is 0 where the extent is unknown or has gaps.
/// Returns whether the buffer is device memory.
pub type HostUse = unsafe extern "C" fn(
    buffer: *const std::ffi::c_void,
    bytes: usize,
    writes: bool,
    call: *const std::ffi::c_char,
) -> bool;
