//! The one lock around everything, and the statics that it guards.

use std::cell::Cell;
use std::sync::{Mutex, MutexGuard, PoisonError};

/// State that belongs to whichever thread holds the [`Lock`]. Device code calls back into the
/// runtime at any moment, so only shared references are given out, and `T` is made of cells.
#[repr(transparent)]
pub struct Locked<T>(T);

// SAFETY: the lock lets one thread in at a time, and nothing in there is tied to a thread.
unsafe impl<T> Sync for Locked<T> {}

impl<T> Locked<T> {
    pub const fn new(value: T) -> Locked<T> {
        Locked(value)
    }

    /// # Safety
    /// While the reference is in use, the thread must hold the lock, as it does while a kernel
    /// runs, or be the one worker that the holder lets in.
    pub unsafe fn get(&self) -> &T {
        &self.0
    }
}

static MUTEX: Mutex<()> = Mutex::new(());

thread_local! {
    static HOLDS_LOCK: Cell<bool> = const { Cell::new(false) };
}

pub struct Lock(#[expect(dead_code, reason = "held as a lock")] MutexGuard<'static, ()>);

impl Lock {
    pub fn take() -> Lock {
        let guard = MUTEX.lock().unwrap_or_else(PoisonError::into_inner);
        HOLDS_LOCK.set(true);
        Lock(guard)
    }

    /// For code that may interrupt the runtime itself.
    pub fn unless_held() -> Option<Lock> {
        (!HOLDS_LOCK.get()).then(Lock::take)
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        HOLDS_LOCK.set(false);
    }
}
