//! Lets the agent attach under Yama, without taking that right from the MPI library.
//!
//! A process names one tracer, and cannot read back whom. Libraries name theirs for single-copy
//! transfers, so the tracer watches them do it.

use std::ffi::{c_int, c_ulong};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

/// Whom other code in this process last named.
static NAMED: AtomicU64 = AtomicU64::new(0);

#[unsafe(no_mangle)]
unsafe extern "C" fn prctl(option: c_int, a: c_ulong, b: c_ulong, c: c_ulong, d: c_ulong) -> c_int {
    if option == libc::PR_SET_PTRACER {
        NAMED.store(a, Relaxed);
    }
    // SAFETY: the caller's own request, which is all that libc would pass on.
    unsafe { libc::syscall(libc::SYS_prctl, option, a, b, c, d) as c_int }
}

pub fn admit_agent() {
    haloscope_runtime::admit_agent(NAMED.load(Relaxed));
}
