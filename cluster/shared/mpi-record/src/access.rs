//! What is done to the memory of a window.
//!
//! The members share a clock without a word. It goes up by two at each fence, and at each collective
//! that holds up all of them. In between, a rank's is odd once it may have heard from another. So
//! one access can precede another only if its `end` is less than the other's `begin`.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::{Amount, CommId, SiteId};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Access {
    pub window: CommId,
    pub site: SiteId,
    pub target: u32,
    pub effect: Effect,
    pub cover: Cover,
    /// In the target's units. The blocks are in bytes from there, and in order.
    pub displacement: i64,
    pub blocks: Vec<Range<i64>>,
    /// Counted by each rank for itself.
    pub turn: u64,
    pub begin: u64,
    /// What is moved, and the room for it.
    pub amounts: [Amount; 2],
    /// Of the data that is put, if it could be read.
    pub digest: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Effect {
    Get,
    Put,
    /// An accumulation or its kin; with `MPI_NO_OP` it does not write.
    Atomic {
        writes: bool,
        /// Once the old value has come back, the target has the new one.
        fetches: bool,
    },
    /// These two are by the code of the window's own rank, and end at once.
    Load,
    Store,
}

/// The synchronisation under which an access is made.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Cover {
    None,
    Fence,
    /// How many times the origin has started on this target before; for a load or store, how many
    /// times the rank has posted.
    Exposure(u64),
    SharedLock,
    ExclusiveLock,
}

/// Some of a rank's accesses are complete at their targets.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Completion {
    pub window: CommId,
    /// All, if not only those to one target or the one of a turn.
    pub target: Option<u32>,
    pub turn: Option<u64>,
    /// Only the origin's part is, which is all there is of a read.
    pub is_local: bool,
    pub end: u64,
}

impl Effect {
    pub fn writes(self) -> bool {
        matches!(self, Effect::Put | Effect::Store | Effect::Atomic { writes: true, .. })
    }

    pub fn is_own(self) -> bool {
        matches!(self, Effect::Load | Effect::Store)
    }
}

/// The first bytes that two ordered lists of blocks share.
pub fn shared_bytes(one: &[Range<i64>], other: &[Range<i64>]) -> Option<Range<i64>> {
    let mut others = other.iter().peekable();
    one.iter().find_map(|block| {
        while others.next_if(|next| next.end <= block.start).is_some() {}
        let next = others.peek()?;
        Some(block.start.max(next.start)..block.end.min(next.end)).filter(|it| !it.is_empty())
    })
}
