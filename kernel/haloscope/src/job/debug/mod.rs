//! The debugger's core in the kernel, as functions on plain data. The magics are thin layers on it.
//!
//! Between cells no rank runs. One that was only waiting for a stopped rank is paused too, but
//! goes on with what it was doing as soon as any rank is set going.

mod anchor;
mod breakpoints;
mod checkpoints;
mod control;
mod crash;
pub mod gutter;
mod launch;
mod look;
mod site;
pub mod stacks;
mod stop;
pub mod trace;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::Result;
use haloscope_analysis::{Rank, RankSet};
use haloscope_freezer_record::{self as freezer, Crash};
use haloscope_inspection::{Reason, Stop};
use haloscope_toolchain::Host;
use haloscope_wire::debug::{Answer, Notice, Query};

pub use anchor::{Anchor, displacement};
pub use breakpoints::{Memory, add_breakpoint, anchor, breakpoints, delete_breakpoint};
pub use checkpoints::Checkpoint;
pub use control::{pause, resume, wait_for_focus};
pub use launch::{Start, launch, remember_launch, restart};
pub use look::Answers;
pub use site::site;
pub use stop::{annotate, describe_stop, position};

use super::{Job, Plan};

pub struct State {
    /// Differs from every other launch's.
    pub launch: u64,
    /// The ranks that look magics turn to by default, if not all.
    pub focus: Option<RankSet>,
    start: Start,
    stops: BTreeMap<Rank, Stop>,
    crashes: BTreeMap<Rank, Crash>,
    /// What each rank that is not stopped for its own sake is waiting for, as a phrase.
    waiting: BTreeMap<Rank, String>,
    trace: trace::Log,
    checkpoints_added: u32,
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

    pub fn has_crashed(&self) -> bool {
        !self.crashes.is_empty()
    }
}

pub fn prepare(plan: &mut Plan, host: &Host) -> Result<State> {
    static LAUNCHES: AtomicU64 = AtomicU64::new(0);
    plan.program.preload.push(host.installed(freezer::LIBRARY)?);
    Ok(State {
        launch: LAUNCHES.fetch_add(1, Ordering::Relaxed),
        focus: None,
        start: Start::Running,
        stops: BTreeMap::new(),
        crashes: BTreeMap::new(),
        waiting: BTreeMap::new(),
        trace: trace::Log::default(),
        checkpoints_added: 0,
        unchecked_passes: 0,
        gdb_replaced: false,
        remarks: BTreeSet::new(),
    })
}

pub fn absorb(job: &mut Job, notice: Notice) {
    let state = &mut job.debug;
    match notice {
        Notice::Stopped(rank, stop) => drop(state.stops.insert(rank, stop)),
        Notice::Resumed(ranks) => {
            state.stops.retain(|&rank, _| !ranks.contains(rank));
            state.waiting.retain(|&rank, _| !ranks.contains(rank));
        }
        Notice::Crashed(rank, crash) => drop(state.crashes.insert(rank, crash)),
        Notice::Traced(rows) => state.trace.extend(rows),
        Notice::GdbReplaced => state.gdb_replaced = true,
        Notice::Remark(remark) => {
            state.remarks.insert(remark);
        }
    }
}

impl Job {
    pub fn running(&self) -> RankSet {
        self.living().iter().filter(|&rank| !self.debug.is_stopped(rank)).collect()
    }

    fn ask_debugger(&mut self, query: Query) -> Result<Vec<Answer>> {
        let answers = self.ask(haloscope_wire::Query::Debug(query))?.into_iter();
        let ours = answers.filter_map(|answer| match answer {
            haloscope_wire::Answer::Debug(answer) => Some(answer),
            _ => None,
        });
        Ok(ours.collect())
    }
}
