//! The debugger's core in the kernel. The magics are thin layers on it.
//!
//! Between cells no rank runs. One that was only waiting for a stopped rank is paused too, but
//! goes on with what it was doing as soon as any rank is set going.

mod anchor;
mod breakpoints;
mod checkpoints;
mod control;
pub(crate) mod crash;
mod look;
mod overflow;
pub mod stacks;
mod stop;
mod trace;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

use anyhow::Result;
use haloscope_base::crash::{Cause, Crash};
use haloscope_base::{Rank, RankSet};
use haloscope_inspection::{Breakpoint, Change, Reason, Stop};
use haloscope_wire::debug::{Answer, Notice, Query};

pub use anchor::{Anchor, displacement, new_line};
pub use checkpoints::Checkpoint;
pub use look::Answers;
pub use stop::position;

use crate::Job;

#[derive(Default)]
pub struct State {
    /// The user's, which have been planted in this job.
    pub(crate) breakpoints: Vec<Breakpoint>,
    /// The ranks that look magics turn to by default, if not all.
    pub focus: Option<RankSet>,
    stops: BTreeMap<Rank, Stop>,
    crashes: BTreeMap<Rank, Crash>,
    /// What each rank that is not stopped for its own sake is waiting for, as a phrase.
    waiting: BTreeMap<Rank, String>,
    trace: trace::Log,
    /// By the look that is being answered.
    pub(crate) changes: BTreeMap<Rank, Change>,
    checkpoints_added: u32,
    /// How often ranks have gone on, been changed by hand, or turned to another GPU thread.
    pub(crate) moves: u64,
    /// The frames that have been selected since.
    levels: BTreeMap<Rank, usize>,
    /// Since the last report, how often only some ranks came to a checkpoint.
    unchecked_passes: usize,
    /// No report has yet said that gdb was replaced.
    gdb_replaced: bool,
    /// For the next report. Ranks often have the same to say.
    remarks: BTreeSet<String>,
}

impl State {
    /// Also true of a rank that has crashed.
    pub fn is_stopped(&self, rank: Rank) -> bool {
        self.stops.contains_key(&rank)
    }

    pub fn reason(&self, rank: Rank) -> Option<&Reason> {
        self.stops.get(&rank).map(|stop| &stop.reason)
    }

    pub(crate) fn is_waiting(&self, rank: Rank) -> bool {
        self.waiting.contains_key(&rank)
    }

    /// For a rank that a travel has stopped, which knows no more than that.
    pub(crate) fn give_reason(&mut self, rank: Rank, reason: Reason) {
        let stop = self
            .stops
            .get_mut(&rank)
            .filter(|it| !matches!(it.reason, Reason::Paused | Reason::Crashed));
        stop.into_iter().for_each(|it| it.reason = reason.clone());
    }

    pub(crate) fn crash(&self, rank: Rank) -> Option<Cause> {
        self.crashes.get(&rank).map(|it| it.cause)
    }

    pub fn has_crashed(&self) -> bool {
        !self.crashes.is_empty()
    }

    fn note_move(&mut self) {
        self.moves += 1;
        self.levels.clear();
    }

    pub(crate) fn absorb(&mut self, notice: Notice) {
        match notice {
            Notice::Stopped(rank, stop) => drop(self.stops.insert(rank, stop)),
            Notice::Resumed(ranks) => {
                self.note_move();
                self.stops.retain(|&rank, _| !ranks.contains(rank));
                self.waiting.retain(|&rank, _| !ranks.contains(rank));
            }
            Notice::Crashed(rank, crash) => drop(self.crashes.insert(rank, crash)),
            Notice::Traced(rows) => self.trace.extend(rows),
            Notice::Changed(rank, change) => drop(self.changes.insert(rank, change)),
            Notice::GdbReplaced => self.gdb_replaced = true,
            Notice::Remark(remark) => {
                self.remarks.insert(remark);
            }
        }
    }
}

/// Equal ones mean that an expression names the same memory, at the same moment.
#[derive(PartialEq)]
pub struct Standpoint(Instant, u64, BTreeMap<Rank, usize>);

impl Job {
    pub fn standpoint(&self) -> Standpoint {
        Standpoint(self.started, self.debug.moves, self.debug.levels.clone())
    }

    pub fn running(&self) -> RankSet {
        self.living().iter().filter(|&rank| !self.debug.is_stopped(rank)).collect()
    }

    pub(crate) fn ask_debugger(&mut self, query: Query) -> Result<Vec<Answer>> {
        let answers = self.ask(haloscope_wire::Query::Debug(query))?.into_iter();
        let ours = answers.filter_map(|answer| match answer {
            haloscope_wire::Answer::Debug(answer) => Some(answer),
            _ => None,
        });
        Ok(ours.collect())
    }
}

fn subject(ranks: &RankSet) -> String {
    ranks.named().replacen('r', "R", 1)
}
