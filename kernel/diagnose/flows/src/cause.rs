//! Why a value differs, as plain data.

use haloscope_base::Rank;
use haloscope_base::moment::Tick;

use crate::graph::{Graph, NodeId};
use crate::transcript::SiteId;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fault {
    /// A ghost is older than its owner's cell.
    Stale,
    /// No message has ever filled it.
    Unfilled,
    /// The exchange has filled its neighbours, or has put its value elsewhere.
    Missed,
    /// It has just come, but from another cell.
    WrongCell,
    /// The right value was there, and has been replaced.
    Overwritten,
    /// Another thread has stored it.
    Race,
    /// Another cell of the same rank stands in for it.
    Misread,
    /// A variable has it from another cell, or not at all.
    Leftover,
    /// A sum starts afresh on each rank, and is used as if it were whole.
    Running,
    /// Equal floats give another result, which is that of another cell.
    Repeated,
    /// The same, with a result that no cell has.
    Hidden,
    Skipped,
    /// A line runs for cells that it should leave alone.
    Surplus,
    /// The ranks' parts are right, and the reduction's result is not.
    Reduction,
    /// The rest are no faults. Each cell of a sweep takes the new value of the last.
    Sweep,
    /// It comes from code that has no history.
    Unseen,
    Rounding,
    /// It differed before the transcript began.
    Earlier,
    /// It differs by design, and is made good.
    Harmless,
}

impl Fault {
    pub fn is_one(self) -> bool {
        self < Fault::Sweep
    }

    /// Whether rounding cannot have done it.
    pub fn is_in_halo(self) -> bool {
        self <= Fault::Overwritten
    }
}

/// What a line has to do with the difference.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Uses,
    Computes,
    /// It has computed what the ghost should hold.
    Owns,
    Packs,
    Sends,
    Receives,
    Unpacks,
    Stores,
    Reduces,
}

#[derive(Clone, Copy, Debug)]
pub struct Suspect {
    pub site: SiteId,
    pub caller: SiteId,
    pub role: Role,
    /// 1 for the likeliest.
    pub weight: f64,
    pub aspect: Aspect,
}

/// What about a line is likeliest to be wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Aspect {
    Any,
    /// Which cells it runs for, or how many it sends.
    Bounds,
    Peer,
    /// Nothing has filled what it sends.
    Buffer,
}

/// One pass of an instruction.
#[derive(Clone, Copy, Debug)]
pub struct Moment {
    pub site: SiteId,
    pub rank: Rank,
    pub beat: u32,
    pub tick: Tick,
    pub(crate) node: NodeId,
}

/// A value in the run, and what the reference has in its place.
#[derive(Clone, Copy, Debug)]
pub struct Clash {
    pub right: f64,
    pub wrong: f64,
    pub bits: u64,
    /// Which of the operands it is, if it is not the result.
    pub(crate) slot: Option<usize>,
}

#[derive(Clone, Debug)]
pub struct Cause {
    pub fault: Fault,
    pub site: SiteId,
    pub beat: u32,
    /// What counts the beats, which is usually the loop over time.
    pub clock: SiteId,
    /// Where the run has gone wrong, if it has run that line.
    pub moment: Option<Moment>,
    pub clash: Option<Clash>,
    /// When the right value was computed, and when the wrong one arrived.
    pub owner: Option<Moment>,
    pub arrival: Option<Moment>,
    /// How often the line has run in that beat: in the run, and in the reference.
    pub counts: [usize; 2],
    pub suspects: Vec<Suspect>,
    /// It changes the fields of later steps, and not only the output.
    pub lasts: bool,
    /// The operation is certainly wrong, and is not just one of several that are alike.
    pub is_pinned: bool,
    /// Few cells have the value that was due, so it could be followed.
    pub has_one_owner: bool,
    /// How many messages the wrong value has been in.
    pub(crate) hops: usize,
    /// It lies upstream of what is certainly wrong, among values that other cells have too.
    pub(crate) is_inferred: bool,
}

impl Clash {
    pub fn is_operand(&self) -> bool {
        self.slot.is_some()
    }
}

impl Moment {
    pub(crate) fn of(graph: &Graph, node: NodeId) -> Moment {
        Moment {
            site: graph[node].site,
            rank: graph[node].rank,
            beat: graph[node].beat,
            tick: graph.tick(node),
            node,
        }
    }
}

impl Cause {
    pub(crate) fn suspect(
        self,
        graph: &Graph,
        node: impl Into<Option<NodeId>>,
        role: Role,
        weight: f64,
    ) -> Cause {
        let in_bounds = matches!(self.fault, Fault::Skipped | Fault::Surplus) && role != Role::Uses;
        self.suspect_of(
            graph,
            node,
            role,
            weight,
            if in_bounds { Aspect::Bounds } else { Aspect::Any },
        )
    }

    pub(crate) fn suspect_of(
        mut self,
        graph: &Graph,
        node: impl Into<Option<NodeId>>,
        role: Role,
        weight: f64,
        aspect: Aspect,
    ) -> Cause {
        let suspect =
            |it| Suspect { site: graph[it].site, caller: graph[it].caller, role, weight, aspect };
        self.suspects.extend(node.into().map(suspect));
        self
    }

    pub(crate) fn pinned(self, is_novel: bool) -> Cause {
        Cause { is_pinned: is_novel && !self.is_inferred, ..self }
    }

    pub(crate) fn agrees_with(&self, other: &Cause) -> bool {
        let likeliest = |cause: &Cause| {
            cause.suspects.iter().max_by(|a, b| a.weight.total_cmp(&b.weight)).map(|it| it.site)
        };
        (self.fault, likeliest(self)) == (other.fault, likeliest(other))
    }

    pub(crate) fn being(self, fault: Fault) -> Cause {
        Cause { fault, ..self }
    }

    /// Whether it can be called a fault on this evidence alone.
    pub fn is_certain(&self) -> bool {
        use Fault::*;
        self.fault.is_in_halo()
            || matches!(self.fault, Race | Repeated | Surplus)
            // A line that never runs may be a stage which the smaller blocks have no need of.
            || self.fault == Skipped && self.counts[0] > 0
            || self.fault.is_one() && self.lasts
    }
}
