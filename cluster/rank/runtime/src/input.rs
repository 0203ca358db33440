//! Standard input, which only rank 0 has.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use haloscope_base::crash::NO_INPUT;

use crate::Stack;
use crate::reports::{Key, draft, suspect};

static IS_TOLD: AtomicBool = AtomicBool::new(false);

/// Whether the C library has come to the end of it, and nobody has been told.
#[inline]
pub fn has_just_ended() -> bool {
    unsafe extern "C" {
        static stdin: *mut libc::FILE;
        fn feof_unlocked(stream: *mut libc::FILE) -> libc::c_int;
    }
    // SAFETY: the standard streams' records outlive `fclose`.
    !IS_TOLD.load(Relaxed) && unsafe { !stdin.is_null() && feof_unlocked(stdin) != 0 }
}

/// A read has found nothing more there.
pub fn tell_of_end(stack: impl FnOnce() -> Stack) {
    if !IS_TOLD.swap(true, Relaxed)
        && crate::rank().is_some()
        && haloscope_base::process::is_users()
    {
        suspect(Key::new(NO_INPUT, ()), || draft("", "").at(stack().site()));
    }
}
