//! The unmatched message that a starved receive most nearly fits.

use haloscope_base::{Location, Rank};
use haloscope_mpi_record::{ANY, Op, OpKind, SiteId};

use crate::Checker;
use crate::facts::at;
use crate::messages::Origin;
use crate::receiving::Prospect;
use crate::wording::expectation;

/// The one thing in which they differ, the likeliest slip first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Difference {
    Tag,
    Communicator,
    Destination,
    Source,
}

impl Difference {
    pub fn name(self) -> &'static str {
        match self {
            Difference::Tag => "tag",
            Difference::Communicator => "communicator",
            Difference::Destination => "destination",
            Difference::Source => "source",
        }
    }
}

#[derive(Clone, Copy)]
pub struct Stray {
    pub to: Rank,
    pub origin: Origin,
    pub site: SiteId,
}

/// The messages that nothing wants, by destination and by source, oldest first.
pub struct Strays {
    to: Vec<Vec<Stray>>,
    from: Vec<Vec<Stray>>,
}

pub struct NearMiss<'a> {
    pub receiver: Rank,
    pub receive: &'a Op,
    pub stray: Stray,
    pub difference: Difference,
}

/// A receive is compared with no more strays than this, nor are more receives of a rank tried.
const MOST_TRIED: usize = 64;

impl Checker {
    pub(crate) fn strays(&self) -> Strays {
        let mut strays = Strays { to: Vec::new(), from: vec![Vec::new(); self.ranks.len()] };
        for (to, _) in self.all_ranks() {
            let unwanted = self.unwanted(to).into_iter().map(|(origin, run)| Stray {
                to,
                origin,
                site: run.site,
            });
            strays.to.push(unwanted.collect());
            for stray in &strays.to[to as usize] {
                strays.from[stray.origin.source as usize].push(*stray);
            }
        }
        strays
    }

    pub(crate) fn nearest_miss(&self, receiver: Rank, strays: &Strays) -> Option<NearMiss<'_>> {
        let (facts, receiving) = (self.facts(receiver), self.receiving(receiver));
        let starved = facts.standing.pending.iter().filter(|op| {
            let starved =
                matches!(receiving.prospects.get(&op.order), Some(Prospect::Starved { .. }));
            starved && op.kind != OpKind::Access && op.abandoned == 0
        });
        let misses = starved.take(MOST_TRIED).flat_map(|receive| {
            let from_its_source = strays.from.get(receive.peer as usize).into_iter().flatten();
            let candidates = from_its_source
                .take(MOST_TRIED)
                .chain(strays.to[receiver as usize].iter().take(MOST_TRIED));
            candidates.filter_map(move |&stray| {
                Some(NearMiss {
                    receiver,
                    receive,
                    stray,
                    difference: difference(receiver, receive, stray)?,
                })
            })
        });
        let awaited = |op: &Op| facts.standing.calls.iter().any(|call| call.serial == op.waiter);
        // A message like those that have been arriving is only the next in line. The slip is in
        // one that is new, and above all in one from the line that used to send what is missing.
        let is_usual =
            |miss: &NearMiss| self.senders.contains_key(&(miss.stray.to, miss.stray.origin));
        let is_from_elsewhere = |miss: &NearMiss| {
            let Op { comm, peer, tag, .. } = *miss.receive;
            let missing = Origin { comm, source: peer as Rank, tag };
            self.senders.get(&(receiver, missing)) != Some(&miss.stray.site)
        };
        misses.min_by_key(|it| {
            (!awaited(it.receive), it.difference, is_from_elsewhere(it), is_usual(it))
        })
    }

    pub(crate) fn sent_at(&self, stray: Stray) -> Option<Location> {
        self.facts(stray.origin.source).place(stray.site)
    }

    /// "rank 2 sent it tag 71 at ring.c:38".
    pub(crate) fn tell_miss(&self, miss: &NearMiss) -> String {
        let Stray { to, origin: Origin { comm, source, tag }, .. } = miss.stray;
        let (at, name) =
            (at(&self.sent_at(miss.stray)), |id| self.comms.get(&id).map_or("", |comm| &comm.name));
        let sent = match miss.difference {
            Difference::Tag => format!("rank {source} sent it tag {tag}{at}"),
            Difference::Communicator => {
                format!(
                    "rank {source} sent that{at}, but on {} and not on {}",
                    name(comm),
                    name(miss.receive.comm)
                )
            }
            Difference::Destination => {
                format!("rank {source} sent tag {tag} to rank {to} instead{at}")
            }
            Difference::Source => format!("it is rank {source} that sent it tag {tag}{at}"),
        };
        format!("Rank {} expects {}; {sent}.", miss.receiver, expectation(miss.receive))
    }
}

fn difference(receiver: Rank, receive: &Op, stray: Stray) -> Option<Difference> {
    let checks = [
        (Difference::Tag, receive.tag == ANY || receive.tag == stray.origin.tag),
        (Difference::Communicator, receive.comm == stray.origin.comm),
        (Difference::Destination, receiver == stray.to),
        (Difference::Source, receive.peer == ANY || receive.peer as Rank == stray.origin.source),
    ];
    let mut differing =
        checks.into_iter().filter(|(_, fits)| !fits).map(|(difference, _)| difference);
    differing.next().filter(|_| differing.next().is_none())
}
