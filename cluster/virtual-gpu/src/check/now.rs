//! Where the running kernel stands, in the form that each access needs.

use std::ops::Range;

use super::shadow::Stamp;
use crate::runtime::Locked;

/// Regions by what counts as written, and as ordered, in them.
#[derive(Clone, Copy)]
pub enum Class {
    Device,
    /// Always taken as written.
    Initialised,
    Shared,
}

pub struct Now {
    pub checking: bool,
    /// All ones while kernels must go round the guard.
    pub alias_mask: usize,
    /// The running thread.
    pub me: Stamp,
    /// By class, the writes that may be read with no further thought. Any access before the end of
    /// the range has certainly finished.
    pub settled: [Range<Stamp>; 3],
    /// By class, reads from here on are kept in favour of later ones, as they may race with more.
    pub kept: [Stamp; 3],
    /// From the start of the block to its last barrier.
    pub behind_barrier: Range<Stamp>,
    /// The running thread's stack lies below this.
    pub stack_top: usize,
    /// The position of the running thread's last access.
    pub position: u64,
}

const EMPTY: Range<Stamp> = Stamp::NEVER..Stamp::NEVER;

pub static NOW: Locked<Now> = Locked::new(Now {
    checking: false,
    alias_mask: 0,
    me: Stamp::NEVER,
    settled: [EMPTY; 3],
    kept: [Stamp::NEVER; 3],
    behind_barrier: EMPTY,
    stack_top: 0,
    position: 0,
});

impl Now {
    /// Which read to remember: one that nothing orders before this one is the better witness.
    pub fn replaces(&self, class: usize, read: Stamp) -> bool {
        read < self.kept[class] || read.is_in(&self.behind_barrier)
    }

    pub fn next_epoch(&mut self) -> Stamp {
        self.me = self.me.next_epoch();
        self.me
    }

    pub fn pass_barrier(&mut self) {
        let passed = self.next_epoch();
        self.behind_barrier.end = passed;
        self.settled[Class::Shared as usize] = self.behind_barrier.clone();
        self.kept[Class::Shared as usize] = passed;
    }
}
