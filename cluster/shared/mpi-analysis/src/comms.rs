//! Communicators and windows, and their members.

use std::collections::VecDeque;
use std::ops::Range;

use haloscope_base::Rank;
use haloscope_mpi_record::{Collective, CommId, Communicator, SiteId};
use rustc_hash::FxHashMap;

use crate::Checker;

pub const WORLD: &str = "MPI_COMM_WORLD";

pub struct Comm {
    /// As it is called in a sentence.
    pub name: String,
    pub is_window: bool,
    /// One group, and then the other if there is one.
    pub members: Vec<Member>,
    first_group: usize,
    places: FxHashMap<Rank, usize>,
    /// How many collectives all members have joined, and how many members are further on.
    pub compared: u64,
    pub ahead: usize,
    /// From this collective on, the members are out of step.
    pub derailed_at: Option<u64>,
    /// The members disagree on how much this collective carries.
    pub misfit_at: Option<u64>,
    /// The call after which the ledger no longer accounts for it.
    pub unmodelled: Option<String>,
    freed_by: usize,
}

pub struct Member {
    pub rank: Rank,
    /// How many collectives it has begun.
    pub joined: u64,
    /// Its parts in those that some other member has yet to join, each with its repeats.
    pub parts: VecDeque<(Collective, u64)>,
}

impl Comm {
    pub fn place_of(&self, rank: Rank) -> Option<usize> {
        self.places.get(&rank).copied()
    }

    /// The places of those whom the member at `place` talks to.
    pub fn peers_of(&self, place: usize) -> Range<usize> {
        let has_second = self.first_group < self.members.len();
        if has_second && place < self.first_group {
            self.first_group..self.members.len()
        } else {
            0..self.first_group
        }
    }

    /// Those who have not begun the collective at `position`.
    pub fn absent(&self, position: u64) -> impl Iterator<Item = Rank> + '_ {
        self.members
            .iter()
            .filter(move |member| member.joined <= position)
            .map(|member| member.rank)
    }

    /// " on …", for all but the communicator that goes without saying.
    pub fn on(&self) -> String {
        if self.name == WORLD { String::new() } else { format!(" on {}", self.name) }
    }
}

impl Checker {
    /// A communicator for which the ledger is complete.
    pub(crate) fn modelled(&self, id: CommId) -> Option<&Comm> {
        self.comms.get(&id).filter(|comm| comm.unmodelled.is_none())
    }

    pub(crate) fn introduce(&mut self, rank: Rank, comm: Communicator) {
        let size = self.ranks.len();
        let facts = &mut self.ranks[rank as usize];
        if comm.name.as_deref() == Some("MPI_COMM_SELF") && !comm.local.iter().eq([rank]) {
            facts.misfit = true;
        }
        if self.comms.contains_key(&comm.id) {
            return;
        }
        let ranks: Vec<Rank> = comm.local.iter().chain(comm.remote.iter()).take(size + 1).collect();
        let is_world = comm.name.as_deref() == Some(WORLD);
        if ranks.iter().any(|&rank| rank as usize >= size) || (is_world && ranks.len() != size) {
            facts.misfit = true;
            return;
        }
        let kind = match facts.call(comm.site) {
            _ if comm.is_window => "window",
            "MPI_File_open" => "file",
            _ => "communicator",
        };
        let member = |&rank: &Rank| Member { rank, joined: 0, parts: VecDeque::new() };
        let introduced = Comm {
            name: comm
                .name
                .unwrap_or_else(|| format!("the {kind} from {}", facts.call_at(comm.site))),
            is_window: comm.is_window,
            members: ranks.iter().map(member).collect(),
            first_group: comm.local.iter().take(ranks.len()).count(),
            places: ranks.into_iter().zip(0..).collect(),
            compared: 0,
            ahead: 0,
            derailed_at: None,
            misfit_at: None,
            unmodelled: None,
            freed_by: 0,
        };
        self.comms.insert(comm.id, introduced);
    }

    pub(crate) fn abandon(&mut self, rank: Rank, site: SiteId, id: CommId) {
        if let Some(comm) = self.comms.get_mut(&id) {
            comm.unmodelled.get_or_insert_with(|| self.ranks[rank as usize].call_at(site));
        }
    }

    pub(crate) fn free(&mut self, id: CommId) {
        if let Some(comm) = self.comms.get_mut(&id) {
            comm.freed_by += 1;
            if comm.freed_by == comm.members.len() {
                self.freed.push((id, self.round));
            }
        }
    }

    /// Drops freed communicators on which nothing is left to happen or to report.
    pub(crate) fn forget_freed(&mut self) {
        if self.freed.is_empty() {
            return;
        }
        let pending = self.ranks.iter().flat_map(|facts| &facts.standing.pending).map(|op| op.comm);
        let unmatched = self.inboxes.iter().flat_map(|inbox| inbox.keys()).map(|from| from.comm);
        let in_use: rustc_hash::FxHashSet<CommId> = pending.chain(unmatched).collect();
        self.freed.retain(|&(id, round)| {
            // A rank's last entries may be read a round after its freeing is.
            let keep = round + 2 > self.round
                || in_use.contains(&id)
                || self.comms.get(&id).is_some_and(|comm| comm.ahead > 0);
            if !keep {
                self.comms.remove(&id);
            }
            keep
        });
    }
}
