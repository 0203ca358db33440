//! The job as it stands, with no verdict: queues, long waits, and gaps in what is known.

use std::collections::BTreeMap;
use std::time::Duration;

use haloscope_base::{Location, Rank, RankSet};
use haloscope_mpi_record::{ANY, Amount, Mode, OpKind, Others, Phase};
use serde::Serialize;

use crate::Checker;
use crate::facts::{Facts, at};
use crate::wording::capitalised;

/// An operation that has begun, and that the program has not seen complete.
#[derive(Clone, Debug, Serialize)]
pub struct Pending {
    pub rank: Rank,
    pub kind: &'static str,
    pub call: String,
    #[serde(flatten)]
    pub location: Option<Location>,
    /// Absent for a wildcard, and for a collective.
    pub peer: Option<Rank>,
    pub tag: Option<i32>,
    pub data: String,
    pub communicator: String,
    /// The rank is now waiting for it.
    pub awaited: bool,
}

/// Like messages that have been sent, and for which no receive is posted.
#[derive(Clone, Debug, Serialize)]
pub struct Message {
    pub from: Rank,
    pub to: Rank,
    pub tag: i32,
    pub count: u64,
    pub data: String,
    pub communicator: String,
    #[serde(flatten)]
    pub location: Option<Location>,
}

/// Ranks that have got no further than one call for a while.
#[derive(Clone, Debug)]
pub struct Stall {
    pub ranks: RankSet,
    pub call: String,
    pub location: Option<Location>,
    pub polling: bool,
    pub waited: Duration,
}

impl std::fmt::Display for Stall {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let verb = if self.polling { "polling" } else { "waiting in" };
        let (ranks, seconds) = (self.ranks.named(), self.waited.as_secs());
        write!(f, "{ranks} {verb} {}{} for {seconds} s", self.call, at(&self.location))
    }
}

fn describe(facts: &Facts, amount: Amount) -> String {
    facts.data(amount).map(|data| data.to_string()).unwrap_or_default()
}

impl Checker {
    pub fn pending(&self) -> Vec<Pending> {
        let of_rank = |(rank, facts): (Rank, &Facts)| -> Vec<Pending> {
            let pending = facts.standing.pending.iter().filter_map(|op| {
                let comm = self.comms.get(&op.comm)?;
                let kind = match op.kind {
                    OpKind::Send | OpKind::SynchronousSend => "send",
                    OpKind::Local if op.position != 0 => "send",
                    OpKind::Receive | OpKind::Access if comm.is_window => "epoch",
                    OpKind::Receive | OpKind::Access => "receive",
                    OpKind::Probe => "probe",
                    OpKind::Collective | OpKind::Barrier => "collective",
                    OpKind::SharedLock | OpKind::ExclusiveLock => "lock",
                    OpKind::Vacant | OpKind::Local | OpKind::Unmodelled => return None,
                };
                Some(Pending {
                    rank,
                    kind,
                    call: facts.call(op.site).to_owned(),
                    location: facts.place(op.site),
                    peer: u32::try_from(op.peer).ok(),
                    tag: (op.tag != ANY && !comm.is_window).then_some(op.tag),
                    data: describe(facts, op.amount()),
                    communicator: comm.name.clone(),
                    awaited: facts.standing.calls.iter().any(|call| call.serial == op.waiter),
                })
            });
            pending.collect()
        };
        self.all_ranks().flat_map(of_rank).collect()
    }

    pub fn unmatched(&self) -> Vec<Message> {
        let to_rank = |(to, _)| {
            self.unwanted(to).into_iter().map(move |(origin, run)| Message {
                from: origin.source,
                to,
                tag: origin.tag,
                count: run.count,
                data: describe(self.facts(origin.source), run.amount),
                communicator: self.comms[&origin.comm].name.clone(),
                location: self.facts(origin.source).place(run.site),
            })
        };
        self.all_ranks().flat_map(to_rank).collect()
    }

    /// The longest first.
    pub fn stalls(&self, at_least: Duration) -> Vec<Stall> {
        let mut stalls: BTreeMap<_, Stall> = BTreeMap::new();
        for (rank, facts) in self.all_ranks().filter(|(_, facts)| facts.standing.waited >= at_least)
        {
            for call in facts.lasting_calls() {
                let (name, location) = (facts.call(call.site), facts.place(call.site));
                let stall = stalls.entry((name, location.clone())).or_insert_with(|| Stall {
                    ranks: RankSet::default(),
                    call: name.to_owned(),
                    location,
                    polling: call.mode == Mode::Polling,
                    waited: Duration::MAX,
                });
                stall.ranks.insert(rank);
                stall.waited = stall.waited.min(facts.standing.waited);
            }
        }
        let mut stalls: Vec<Stall> = stalls.into_values().collect();
        stalls.sort_by_key(|stall| std::cmp::Reverse(stall.waited.as_secs()));
        stalls
    }

    /// Whether the rank's calls are on record.
    pub fn follows(&self, rank: Rank) -> bool {
        self.facts(rank).standing.phase != Phase::Starting
    }

    /// Whether the library refused one of the rank's calls, for which there is a finding.
    pub fn was_refused(&self, rank: Rank) -> bool {
        self.facts(rank).standing.phase == Phase::Refused
    }

    pub fn owes_finalize(&self, rank: Rank) -> bool {
        self.facts(rank).standing.phase == Phase::Running
    }

    /// The call that a rank is in, and its line, if an exception has led there.
    pub fn unwinding(&self, rank: Rank) -> Option<(String, Option<Location>)> {
        let facts = self.facts(rank);
        let site = facts
            .standing
            .calls
            .iter()
            .map(|it| it.site)
            .find(|it| facts.unwinding.contains(it))?;
        Some((facts.call(site).to_owned(), facts.place(site)))
    }

    fn ranks_where(&self, holds: impl Fn(&Facts) -> bool) -> RankSet {
        self.all_ranks().filter(|(_, facts)| holds(facts)).map(|(rank, _)| rank).collect()
    }

    /// What could not be checked, and why, in sentences.
    pub fn gaps(&self) -> Vec<String> {
        let mut gaps = Vec::new();
        let mut about = |ranks: RankSet, what: &str| {
            gaps.extend(
                (!ranks.is_empty()).then(|| format!("{}: {what}", capitalised(&ranks.named()))),
            );
        };
        about(
            self.ranks_where(|f| f.standing.overflowed),
            "the record of MPI calls overflowed, and later calls were not checked.",
        );
        about(
            self.ranks_where(|f| {
                f.standing.threaded && f.standing.others != Others::None && f.is_in_call()
            }),
            "other threads may yet call MPI, so no deadlock can be proven.",
        );
        let in_unmodelled = |facts: &Facts| {
            let unknown = |call| facts.awaited(call).any(|op| op.kind == OpKind::Unmodelled);
            facts.standing.phase == Phase::Running
                && facts.lasting_calls().any(|call| call.mode == Mode::Unmodelled || unknown(call))
        };
        about(
            self.ranks_where(in_unmodelled),
            "the call or request waited for is not modelled, so no deadlock can be proven.",
        );
        if self.overflowed {
            gaps.push(
                "Too many messages were unmatched at once, and later calls were not checked."
                    .into(),
            );
        }
        if self.windows.accesses > crate::windows::MOST_ACCESSES {
            gaps.push(
                "There were too many accesses to windows, and later ones were not checked.".into(),
            );
        }
        let mut abandoned: Vec<String> = (self.comms.values())
            .filter_map(|comm| {
                Some(format!(
                    "Calls on {} were not checked after {}, which is not modelled or failed.",
                    comm.name,
                    comm.unmodelled.as_ref()?
                ))
            })
            .collect();
        abandoned.sort();
        abandoned.dedup();
        gaps.extend(abandoned);
        if self.uncompared > 0 {
            gaps.push(format!("Datatypes were not compared for {} of the messages, because threads or wildcards left their order open.", self.uncompared));
        }
        gaps
    }
}
