//! What a rank has done. Ranks are always named by their place in `MPI_COMM_WORLD`.

use haloscope_base::{Address, Finding};
use serde::{Deserialize, Serialize};

use crate::{Access, Amount, BufferUse, CommId, Completion, Signature, SignatureId, SiteId};

/// Names one ledger entry of a rank. The repeats of an entry have consecutive tickets.
pub type Ticket = u64;

/// The tags of the messages that stand for `MPI_Win_post` and `MPI_Win_complete` on a window.
pub const POST_TAG: i32 = 0;
pub const COMPLETE_TAG: i32 = 1;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Record {
    /// The rank made this entry `count` times, and the first of them has `ticket`.
    Run {
        entry: Entry,
        ticket: Ticket,
        count: u64,
    },
    Site {
        id: SiteId,
        call: String,
        stack: Vec<Address>,
        /// How many the function has in C.
        parameters: u8,
        /// A destructor makes the call, on behalf of an exception.
        is_unwinding: bool,
    },
    Signature(SignatureId, Signature),
    Communicator(Communicator),
    Freed(CommId),
    /// A send was cancelled before anything received it.
    Withdrawn(Channel),
    /// A call that is not modelled sent or received on this communicator.
    Unmodelled(SiteId, CommId),
    Fault(Box<Fault>),
    Buffer(BufferUse),
    /// The rank's part of a window. A dynamic one has no size.
    Window {
        window: CommId,
        bytes: Option<u64>,
        unit: i64,
    },
    /// `MPI_Win_post` has opened a window to these.
    Exposure(CommId, Group),
    Access(Box<Access>),
    Completion(Completion),
    /// So many of the handles that were made there still exist.
    Unfreed {
        site: SiteId,
        count: u64,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Entry {
    Send(Transfer),
    Receive(Transfer),
    Collective(Box<Collective>),
}

/// Messages on one channel never overtake each other, so the nth receive takes the nth send.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Channel {
    pub comm: CommId,
    pub peer: u32,
    pub tag: i32,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Transfer {
    pub channel: Channel,
    /// For a receive, how much there was room for.
    pub amount: Amount,
    pub site: SiteId,
    /// False if it may have changed places with another on its channel.
    pub in_order: bool,
}

/// One member's part in a collective call. The site says which call.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Collective {
    pub comm: CommId,
    pub site: SiteId,
    pub root: Root,
    /// The name of a reduction's operator.
    pub operator: Option<std::borrow::Cow<'static, str>>,
    pub gives: Share,
    pub takes: Share,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Root {
    /// The call has none, or this member of an inter-communicator takes no part.
    #[default]
    None,
    Rank(u32),
}

/// What a member exchanges with each of its peers.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Share {
    #[default]
    Nothing,
    Each(Amount),
    /// In the order of the peers' group.
    PerPeer(Vec<Amount>),
    /// Each with its place in the group. The others get or give nothing.
    Neighbours(Vec<(u32, Amount)>),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Communicator {
    pub id: CommId,
    /// The call that made it. The two predefined ones have names instead.
    pub site: SiteId,
    pub name: Option<String>,
    pub local: Group,
    /// Empty unless it is an inter-communicator.
    pub remote: Group,
    pub is_window: bool,
    pub cartesian: Option<Cartesian>,
}

/// In MPI's order, where the last dimension varies fastest with the rank.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cartesian {
    pub dims: Vec<u32>,
    pub periods: Vec<bool>,
    pub coords: Vec<u32>,
}

/// Ranks in order, as (first, step, count), because every member writes the whole group down.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Group(Vec<(u32, i32, u32)>);

impl Group {
    pub fn iter(&self) -> impl Iterator<Item = u32> + '_ {
        self.0.iter().flat_map(|&(first, step, count)| {
            (0..count).map(move |n| first.wrapping_add_signed(step.wrapping_mul(n as i32)))
        })
    }
}

impl FromIterator<u32> for Group {
    fn from_iter<I: IntoIterator<Item = u32>>(ranks: I) -> Self {
        let mut ranges: Vec<(u32, i32, u32)> = Vec::new();
        let mut previous = 0;
        for rank in ranks {
            let gap = rank as i32 - previous;
            match ranges.last_mut() {
                Some((_, step, count)) if *count == 1 || *step == gap => {
                    (*step, *count) = (gap, *count + 1);
                }
                _ => ranges.push((rank, 0, 1)),
            }
            previous = rank as i32;
        }
        Group(ranges)
    }
}

/// A bug that one rank can see by itself.
/// It has no details, which this record's encoding could not read back.
pub type Fault = Finding<SiteId>;

pub const IN_USE: &str = "mpi.buffer-in-use";
/// The label of the place where a buffer in flight was freed.
pub const FREED_HERE: &str = "freed here";
/// How the finding begins that passes on only what the library said.
pub const REFUSED: &str = "The MPI library refused a call and ended the job";

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_group_keeps_its_order_in_few_ranges() {
        let ranks = [0, 2, 4, 6, 9, 8, 7, 1];
        let group = Group::from_iter(ranks);
        assert_eq!(group.iter().collect::<Vec<_>>(), ranks);
        assert_eq!(group.0.len(), 3);
    }
}
