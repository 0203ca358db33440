//! Lets the agent attach under Yama, without taking that right from the MPI library.
//!
//! A process names one tracer, and cannot read back whom. Libraries name theirs for single-copy
//! transfers, so the tracer watches them do it.

use std::ffi::{c_int, c_ulong};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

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
    let agent =
        std::env::var(haloscope_record::AGENT_PID_VARIABLE).ok().and_then(|pid| pid.parse().ok());
    if let Some(agent) = agent {
        let tracer = serving_both(agent, NAMED.load(Relaxed));
        // SAFETY: takes no pointer. It fails only without Yama, where it is not needed.
        unsafe { libc::syscall(libc::SYS_prctl, libc::PR_SET_PTRACER, tracer, 0, 0, 0) };
    }
}

fn serving_both(agent: c_ulong, named: c_ulong) -> c_ulong {
    if named == 0 || named == agent { agent } else { libc::PR_SET_PTRACER_ANY }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_library_keeps_what_it_asked_for() {
        let anyone = libc::PR_SET_PTRACER_ANY;
        assert_eq!([0, 7, 8, anyone].map(|named| serving_both(7, named)), [7, 7, anyone, anyone]);
    }
}
