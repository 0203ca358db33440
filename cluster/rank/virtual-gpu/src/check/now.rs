//! Where the running kernel stands, in the form that each access needs.

use std::cell::Cell;

use crate::lock::Locked;
use crate::memory::shadow::{Period, Stamp};

/// Regions by what counts as written, and as ordered, in them.
#[derive(Clone, Copy)]
pub enum Class {
    Device,
    /// Always taken as written.
    Initialised,
    Shared,
}

pub struct Now {
    pub checking: Cell<bool>,
    /// All ones while kernels must go round the guard.
    pub alias_mask: Cell<usize>,
    /// The running thread.
    pub me: Cell<Stamp>,
    /// By class, the writes that may be read with no further thought. Any access before the end of
    /// the range has certainly finished.
    pub settled: [Cell<Period>; 3],
    /// By class, reads from here on are kept in favour of later ones, as they may race with more.
    pub kept: [Cell<Stamp>; 3],
    /// From the start of the block to its last barrier.
    pub behind_barrier: Cell<Period>,
    /// The running thread's stack lies below this.
    pub stack_top: Cell<usize>,
    /// The position of the running thread's last access.
    pub position: Cell<u64>,
    /// The last address from which the running kernel has copied an unset value.
    pub copied_unset: Cell<usize>,
}

const EMPTY: Period = Period { start: Stamp::NEVER, end: Stamp::NEVER };

pub static NOW: Locked<Now> = Locked::new(Now {
    checking: Cell::new(false),
    alias_mask: Cell::new(0),
    me: Cell::new(Stamp::NEVER),
    settled: [const { Cell::new(EMPTY) }; 3],
    kept: [const { Cell::new(Stamp::NEVER) }; 3],
    behind_barrier: Cell::new(EMPTY),
    stack_top: Cell::new(0),
    position: Cell::new(0),
    copied_unset: Cell::new(0),
});

impl Now {
    /// Which read to remember: one that nothing orders before this one is the better witness.
    pub fn replaces(&self, class: usize, read: Stamp) -> bool {
        read < self.kept[class].get() || read.is_in(self.behind_barrier.get())
    }

    pub fn next_epoch(&self) -> Stamp {
        self.me.update(Stamp::next_epoch);
        self.me.get()
    }

    pub fn pass_barrier(&self) {
        let passed = Period { end: self.next_epoch(), ..self.behind_barrier.get() };
        self.behind_barrier.set(passed);
        self.settled[Class::Shared as usize].set(passed);
        self.kept[Class::Shared as usize].set(passed.end);
    }
}
