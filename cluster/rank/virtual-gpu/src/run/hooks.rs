//! The functions that device code calls, other than the checks of its accesses.

use std::ffi::{CStr, c_char};
use std::sync::atomic::{Ordering, fence};
use std::sync::{LazyLock, Mutex, PoisonError};
use std::time::Instant;

use haloscope_runtime::readings::UNKNOWN_CALLER;

use super::READINGS;
use super::fibers::{Caller, RUNNING, Wait, park, running};
use crate::check::NOW;
use crate::memory::Kind;
use crate::{Runtime, during_kernel};

/// Defines a hook that also learns its caller's registers, which a debugger needs.
macro_rules! hook {
    ($name:ident, $inner:ident, |$lane:ident, $position:ident, $a:pat, $b:pat, $caller:ident| $body:expr) => {
        #[unsafe(no_mangle)]
        #[unsafe(naked)]
        unsafe extern "C" fn $name() {
            std::arch::naked_asm!(
                // Most lines run off fibers, and pay only for these first instructions.
                "mov rax, [rip + {running}]", "test rax, rax", "jnz 2f", "ret",
                "2: mov rcx, [rsp]", "lea r8, [rsp + 8]", "mov r9, rbp", "jmp {inner}",
                running = sym RUNNING, inner = sym $inner,
            );
        }

        unsafe extern "C" fn $inner($position: u32, a: u64, b: u32, pc: usize, sp: usize, fp: usize) -> u64 {
            let ($lane, $a, $b, $caller) = (running(), a, b, Caller { pc, sp, fp });
            // Off a fiber, the compiler has found that the thread need wait for no other.
            if $lane.is_null() {
                return 0;
            }
            // SAFETY: the lane is the running one, and only this fiber touches it until it parks.
            unsafe {
                $body;
                (*$lane).value
            }
        }
    };
}

hook!(__haloscope_barrier, barrier, |lane, position, predicate, _, caller| {
    (*lane).value = (predicate as u32).into();
    park(lane, position, Wait::Barrier, caller)
});

hook!(__haloscope_exchange, exchange, |lane, position, value, source, caller| {
    ((*lane).value, (*lane).source) = (value, source as u8);
    park(lane, position, Wait::Exchange, caller)
});

hook!(__haloscope_meet, meet, |lane, position, _, _, caller| park(
    lane,
    position,
    Wait::Turn,
    caller
));

hook!(__haloscope_meet_if_shared, meet_if_shared, |lane, position, address, _, caller| {
    let on_stack = (caller.sp..NOW.get().stack_top.get()).contains(&(address as usize));
    let region = || during_kernel().memory.around(address as usize);
    if !on_stack && region().is_some_and(|region| region.kind == Kind::Shared) {
        park(lane, position, Wait::Turn, caller)
    }
});

hook!(__haloscope_line, line, |lane, position, _, _, caller| if (*(*lane).region).is_in_step() {
    park(lane, position, Wait::Turn, caller)
});

hook!(__haloscope_closing, closing, |lane, position, _, _, caller| if (*lane).is_stepped {
    park(lane, position, Wait::Closing, caller)
});

#[unsafe(no_mangle)]
unsafe extern "C" fn __haloscope_enter(position: u32) {
    // SAFETY: only the running fiber touches its lane.
    if let Some(lane) = unsafe { running().as_mut() } {
        lane.path.push(position);
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __haloscope_leave(_position: u32) {
    // SAFETY: as above.
    if let Some(lane) = unsafe { running().as_mut() } {
        lane.path.pop();
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __haloscope_fence() {
    fence(Ordering::SeqCst);
    // SAFETY: workers only read the flag. If it is set, this is the thread that holds the lock.
    unsafe {
        if NOW.get().checking.get() {
            during_kernel().checker.fence(NOW.get());
        }
    }
}

/// In nanoseconds, to match the clock rate that devices report.
#[unsafe(no_mangle)]
extern "C" fn __haloscope_clock() -> i64 {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    READINGS.pass(UNKNOWN_CALLER, START.elapsed().as_nanos() as u64) as i64
}

fn with_heap<T>(action: impl FnOnce(&mut Runtime) -> T) -> T {
    static WORKERS: Mutex<()> = Mutex::new(());
    let _alone = WORKERS.lock().unwrap_or_else(PoisonError::into_inner);
    // SAFETY: the launch holds the lock for its workers, and this lets in one of them at a time.
    action(&mut *unsafe { during_kernel() })
}

#[unsafe(no_mangle)]
extern "C" fn __haloscope_malloc(bytes: usize) -> usize {
    with_heap(|runtime| runtime.allocate(Kind::Device, bytes).ok().flatten().map_or(0, |r| r.base))
}

#[unsafe(no_mangle)]
extern "C" fn __haloscope_free(address: usize) {
    // A kernel has no way to hear of a failure.
    let _ = with_heap(|runtime| runtime.free("free", address));
}

/// Like ROCm, ends the process.
#[unsafe(no_mangle)]
unsafe extern "C" fn __haloscope_assert(
    condition: *const c_char,
    file: *const c_char,
    line: u32,
    function: *const c_char,
) -> ! {
    // SAFETY: the `assert` macro passes C strings, and flushing all streams takes null.
    let [condition, file, function] = unsafe {
        libc::fflush(std::ptr::null_mut());
        [condition, file, function].map(|text| CStr::from_ptr(text).to_string_lossy())
    };
    eprintln!("{file}:{line}: {function}: Device-side assertion `{condition}' failed.");
    std::process::abort()
}
