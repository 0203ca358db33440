//! Where a rank is going.
//!
//! gdb forgets a step when anything else stops the thread: a tracepoint, a hit that does not count,
//! a pause while the step waits for another rank. So each rank has a [`Goal`], which can be taken
//! up again from wherever the thread is.

use haloscope_base::Location;
use haloscope_inspection::{Aim, Reason};

/// A depth counts frames from the outermost, so that it stays true while calls come and go.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Goal {
    Run,
    /// Any line of the user's but `from`; one in a deeper call only if `into`.
    Line {
        depth: usize,
        from: Option<Location>,
        into: bool,
        arrival: Reason,
    },
    /// The user's code at this depth or above.
    Out {
        depth: usize,
        arrival: Reason,
    },
    /// A later block of the running GPU kernel, and then a thread in it.
    Block(Seek),
    Lane(Seek),
    /// A thread of a real GPU, for which a breakpoint waits.
    Sought,
    Moment(Aim, Leg),
    /// A line of Python. The rank has yet to hear of the kind of step, and its frame.
    Python {
        untold: Option<(&'static str, usize)>,
        arrival: Reason,
    },
    /// Wherever the thread is.
    Here(Reason),
}

/// What a thread's goal asks for, where the thread is now.
pub(crate) enum Move {
    Arrived(Reason),
    /// An MI command and its options.
    Go(String),
}

/// A goal of one GPU thread, in the block that is running.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Seek {
    pub thread: u32,
    pub block: u64,
    pub address: u64,
    /// What the thread then does, for which it must be the one running. With none, it is enough
    /// that it is about to run the address.
    pub then: Option<Box<Goal>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Leg {
    ToTick,
    /// It is in the code aside, where a block's variables are out of scope.
    Trapped,
    AtTick,
    /// On to this address, in the same line.
    ToRest(u64),
}
