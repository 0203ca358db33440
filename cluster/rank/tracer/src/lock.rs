//! A lock that costs its first thread no atomic instruction, until a second one comes.
//!
//! After a receive, such an instruction waits for the library's stores to memory that the sender
//! shares. That took most of the tracer's time in a ping-pong. So the favoured thread only sets a flag,
//! and whoever ends the favour has the system put a barrier into every thread.

use std::cell::UnsafeCell;
use std::ops::{Deref, DerefMut};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64, compiler_fence};

use libc::{
    MEMBARRIER_CMD_PRIVATE_EXPEDITED as BARRIER, MEMBARRIER_CMD_QUERY as QUERY,
    MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED as REGISTER,
};

const NOBODY: u64 = 0;

pub struct Lock<T> {
    favoured: AtomicU64,
    favoured_holds: AtomicBool,
    /// The standard one's guard is copied through memory, which waits for those stores too.
    others: UnsafeCell<libc::pthread_mutex_t>,
    value: UnsafeCell<T>,
}

// SAFETY: one thread at a time gets a guard.
unsafe impl<T: Send> Sync for Lock<T> {}

pub struct Guard<'a, T> {
    lock: &'a Lock<T>,
    is_by_favour: bool,
}

fn membarrier(command: libc::c_int) -> libc::c_long {
    // SAFETY: it takes no pointer.
    unsafe { libc::syscall(libc::SYS_membarrier, command, 0, 0) }
}

#[inline]
fn this_thread() -> u64 {
    // SAFETY: it takes nothing, and cannot fail.
    unsafe { libc::pthread_self() }
}

impl<T> Lock<T> {
    pub const fn new(value: T) -> Self {
        Lock {
            favoured: AtomicU64::new(NOBODY),
            favoured_holds: AtomicBool::new(false),
            others: UnsafeCell::new(libc::PTHREAD_MUTEX_INITIALIZER),
            value: UnsafeCell::new(value),
        }
    }

    /// To be called at most once. A container may forbid the barrier.
    pub fn favour_this_thread(&self) {
        let _alone = self.lock();
        if membarrier(QUERY).max(0) & libc::c_long::from(BARRIER) != 0 {
            self.favoured.store(this_thread(), Relaxed);
        }
    }

    #[inline]
    pub fn lock(&self) -> Guard<'_, T> {
        self.by_favour().unwrap_or_else(|| self.lock_in_turn())
    }

    pub fn try_lock(&self) -> Option<Guard<'_, T>> {
        if self.favoured.load(Relaxed) == this_thread() {
            return self.by_favour();
        }
        // SAFETY: the mutex is initialised, and is borrowed for as long as it is held.
        (unsafe { libc::pthread_mutex_trylock(self.others.get()) } == 0).then_some(())?;
        let guard = Guard { lock: self, is_by_favour: false };
        self.end_favour();
        (!self.favoured_holds.load(Acquire)).then_some(guard)
    }

    #[inline]
    fn by_favour(&self) -> Option<Guard<'_, T>> {
        let thread = this_thread();
        if self.favoured.load(Relaxed) != thread || self.favoured_holds.load(Relaxed) {
            return None;
        }
        self.favoured_holds.store(true, Relaxed);
        compiler_fence(SeqCst);
        let guard = Guard { lock: self, is_by_favour: true };
        (self.favoured.load(Relaxed) == thread).then_some(guard)
    }

    #[cold]
    fn lock_in_turn(&self) -> Guard<'_, T> {
        // SAFETY: as in `try_lock`.
        unsafe { libc::pthread_mutex_lock(self.others.get()) };
        self.end_favour();
        while self.favoured_holds.load(Acquire) {
            std::thread::yield_now();
        }
        Guard { lock: self, is_by_favour: false }
    }

    /// Afterwards the favoured thread's flag can be seen, or else that thread sees the change.
    fn end_favour(&self) {
        if self.favoured.load(Relaxed) != NOBODY {
            self.favoured.store(NOBODY, SeqCst);
            // To register takes milliseconds, which most programs are spared.
            membarrier(REGISTER);
            membarrier(BARRIER);
        }
    }
}

impl<T> Drop for Guard<'_, T> {
    #[inline]
    fn drop(&mut self) {
        if self.is_by_favour {
            self.lock.favoured_holds.store(false, Release);
        } else {
            // SAFETY: a guard ends in the call that took it, so this thread holds the mutex.
            unsafe { libc::pthread_mutex_unlock(self.lock.others.get()) };
        }
    }
}

impl<T> Deref for Guard<'_, T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        // SAFETY: we hold the lock.
        unsafe { &*self.lock.value.get() }
    }
}

impl<T> DerefMut for Guard<'_, T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: we hold the lock.
        unsafe { &mut *self.lock.value.get() }
    }
}

#[cfg(test)]
mod tests {
    use std::hint::black_box;

    use super::*;

    #[test]
    fn no_change_is_lost_when_a_second_thread_comes() {
        const TURNS: u64 = 20_000;
        for _ in 0..50 {
            let lock = Lock::new(0);
            let count = || {
                for _ in 0..TURNS {
                    let mut guard = lock.lock();
                    *guard = black_box(*guard) + 1;
                }
            };
            lock.favour_this_thread();
            std::thread::scope(|scope| {
                scope.spawn(count);
                count();
            });
            assert_eq!(*lock.lock(), 2 * TURNS);
        }
    }

    #[test]
    fn nobody_gets_what_the_favoured_thread_holds() {
        let lock = Lock::new(());
        lock.favour_this_thread();
        let another_gets_it =
            || std::thread::scope(|it| it.spawn(|| lock.try_lock().is_some()).join().unwrap());
        let held = lock.lock();
        assert!(lock.try_lock().is_none() && !another_gets_it() && lock.try_lock().is_none());
        drop(held);
        assert!(another_gets_it() && lock.try_lock().is_some());
    }
}
