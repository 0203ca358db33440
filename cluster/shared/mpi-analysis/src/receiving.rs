//! Works out which of a rank's posted receives have a message, and which messages have a receive.
//!
//! Receives take messages in the order of posting. That settles everything until a wildcard has a
//! choice; from there on only bounds are known, and they err towards "it can complete".

use haloscope_base::Rank;
use haloscope_mpi_record::{ANY, CommId, Op, OpKind, Ticket};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::Checker;
use crate::messages::{Origin, Run};

/// A communicator, a source and a tag; the last two may be [`ANY`].
type Pattern = (CommId, i32, i32);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Prospect {
    /// It takes the message at this place in its channel's queue.
    Takes(Origin, u64),
    MayComplete,
    /// No message sent so far is left for it.
    Starved {
        /// One would be, if an earlier wildcard took a message from another rank in its place.
        outraced: bool,
    },
}

#[derive(Default)]
struct Supply {
    left: u64,
    channels: u32,
    /// One of those channels.
    origin: Option<Origin>,
}

#[derive(Default)]
pub struct Receiving {
    /// For each receive and probe, by its order of posting.
    pub prospects: FxHashMap<u64, Prospect>,
    /// For each channel, how many of its first messages a posted receive might take.
    wanted: FxHashMap<Origin, u64>,
    /// For each channel, the first message that none can.
    first_unwanted: FxHashMap<Origin, Ticket>,
}

fn patterns(origin: Origin) -> [Pattern; 4] {
    let (comm, source, tag) = (origin.comm, origin.source as i32, origin.tag);
    [(comm, source, tag), (comm, source, ANY), (comm, ANY, tag), (comm, ANY, ANY)]
}

pub fn is_receive(op: &Op) -> bool {
    matches!(op.kind, OpKind::Receive | OpKind::Access | OpKind::Probe)
}

impl Receiving {
    /// Whether a send that is in the ledger has neither been received nor found a posted receive.
    pub fn is_unwanted(&self, origin: Origin, ticket: Ticket) -> bool {
        self.first_unwanted.get(&origin).is_some_and(|&first| ticket >= first)
    }
}

impl Checker {
    pub(crate) fn receiving(&self, rank: Rank) -> Receiving {
        let inbox = &self.inboxes[rank as usize];
        let mut supplies: FxHashMap<Pattern, Supply> = FxHashMap::default();
        let mut lengths: FxHashMap<Origin, u64> = FxHashMap::default();
        for (&origin, queue) in inbox {
            let length: u64 = queue.sends(0).map(|run| run.count).sum();
            for pattern in patterns(origin).into_iter().filter(|_| length > 0) {
                let supply = supplies.entry(pattern).or_default();
                *supply = Supply {
                    left: supply.left + length,
                    channels: supply.channels + 1,
                    origin: Some(origin),
                };
                lengths.insert(origin, length);
            }
        }

        let mut receiving = Receiving::default();
        let mut takers: FxHashMap<Pattern, u64> = FxHashMap::default();
        // Communicators on which a receive had a choice, and on which one may have lost a race.
        let (mut murky, mut raced) = (FxHashSet::default(), FxHashSet::default());
        for op in self.facts(rank).standing.pending.iter().filter(|op| is_receive(op)) {
            let pattern = (op.comm, op.peer, op.tag);
            let prospect = match supplies.get_mut(&pattern) {
                None => Prospect::Starved { outraced: false },
                Some(Supply { left: 0, .. }) => {
                    Prospect::Starved { outraced: raced.contains(&op.comm) }
                }
                Some(_) if op.kind == OpKind::Probe => Prospect::MayComplete,
                Some(supply) => {
                    *takers.entry(pattern).or_default() += 1;
                    raced.extend((op.peer == ANY).then_some(op.comm));
                    let certain =
                        supply.channels == 1 && op.abandoned == 0 && !murky.contains(&op.comm);
                    match supply.origin.filter(|_| certain) {
                        Some(origin) => {
                            let place = lengths[&origin] - supply.left;
                            for pattern in patterns(origin) {
                                supplies.entry(pattern).and_modify(|supply| supply.left -= 1);
                            }
                            Prospect::Takes(origin, place)
                        }
                        None => {
                            supply.left -= u64::from(op.abandoned == 0);
                            murky.insert(op.comm);
                            Prospect::MayComplete
                        }
                    }
                }
            };
            receiving.prospects.insert(op.order, prospect);
        }

        for (&origin, queue) in inbox {
            let wanted = patterns(origin).iter().filter_map(|pattern| takers.get(pattern)).sum();
            receiving.wanted.insert(origin, wanted);
            receiving
                .first_unwanted
                .extend(queue.sends(wanted).next().map(|run| (origin, run.ticket)));
        }
        receiving
    }

    /// The messages to a rank that no receive has taken or is posted for.
    pub(crate) fn unwanted(&self, to: Rank) -> Vec<(Origin, Run)> {
        let inbox = &self.inboxes[to as usize];
        if inbox.is_empty() {
            return Vec::new();
        }
        let receiving = self.receiving(to);
        let queues = inbox
            .iter()
            .filter(|(origin, _)| self.modelled(origin.comm).is_some_and(|c| !c.is_window));
        let mut unwanted: Vec<_> = queues
            .flat_map(|(&origin, queue)| {
                queue.sends(receiving.wanted[&origin]).map(move |run| (origin, run))
            })
            .collect();
        unwanted.sort_unstable_by_key(|(origin, run)| (origin.source, run.ticket));
        unwanted
    }
}
