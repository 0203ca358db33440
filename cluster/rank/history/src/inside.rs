//! Whether a thread is at work in the library.

use std::cell::Cell;

thread_local!(static IS_INSIDE: Cell<bool> = const { Cell::new(false) });

/// In the child of a fork, where a thread that held a lock no longer exists.
pub extern "C" fn retire() {
    IS_INSIDE.set(true);
}

/// Keeps out a signal's handler, or the program's own allocator, while the library is at work.
pub fn alone(work: impl FnOnce()) {
    if !IS_INSIDE.replace(true) {
        // SAFETY: it is the thread's own.
        let (errno, before) = unsafe { (libc::__errno_location(), *libc::__errno_location()) };
        work();
        // SAFETY: as above.
        unsafe { *errno = before };
        IS_INSIDE.set(false);
    }
}
