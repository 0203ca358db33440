//! A rank's paths and passes, at a fixed address so that its agent can read them.

use bytemuck::{Pod, Zeroable};
use serde::{Deserialize, Serialize};

use crate::record::{PATHS, PLANE, RECORDS};

/// Starts with the clock, which counts the passes of outermost loops.
pub const TABLE: u64 = RECORDS + 2 * PLANE;
/// How many [`Stretch`]es there are.
pub const STRETCH_COUNT: u64 = TABLE + 8;
pub const STRETCHES: u64 = TABLE + 16;
pub const MOST_STRETCHES: u64 = 1 << 16;
pub const NODES: u64 = TABLE + (2 << 20);
pub const END: u64 = NODES + PATHS as u64 * size_of::<Node>() as u64;

/// The path of a value that no instrumented code stored.
pub const UNSEEN: u32 = 1;
/// The path of a local that nothing has written, and whose address is never taken.
pub const UNSET_LOCAL: u32 = 2;

/// The time from `start` on, in which each tick is a pass of the loop at `pc`; 0 for no loop.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Stretch {
    pub start: u64,
    pub pc: u64,
}

#[repr(u8)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum What {
    Unseen,
    NeverWritten,
    Computed,
    Assigned,
    Passed,
    Partial,
    Input,
    Copied,
    /// Stands for copies that went round in a circle.
    Gap,
    /// `detail` is the sender.
    Received,
    Sent,
    Reduced,
    /// Computed a NaN or an infinity from finite values.
    Made,
    /// Computed one from another, which its parent made.
    Spread,
}

/// One step of a path.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
pub struct Node {
    pub pc: u64,
    pub detail: u64,
    pub parent: u32,
    /// The last of its ancestors, or itself.
    pub root: u32,
    /// When it was `Made`.
    pub clock: u32,
    what: u16,
    /// Not 0 if it stored to a place that has no lasting address.
    pub is_passing: u16,
}

impl Node {
    pub fn new(what: What, pc: u64) -> Node {
        Node { what: what as u16, pc, ..Node::default() }
    }

    pub fn what(&self) -> What {
        use What::*;
        #[rustfmt::skip]
        const ALL: [What; 14] = [
            Unseen, NeverWritten, Computed, Assigned, Passed, Partial, Input, Copied, Gap, Received,
            Sent, Reduced, Made, Spread,
        ];
        ALL.get(usize::from(self.what)).copied().unwrap_or(Unseen)
    }
}

pub fn node_address(path: u32) -> u64 {
    NODES + u64::from(path % PATHS) * size_of::<Node>() as u64
}
