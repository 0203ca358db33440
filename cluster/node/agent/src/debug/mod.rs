//! The node's debugger: attached when first needed, and followed for the kernel.

mod debuggers;
mod queries;

use std::collections::BTreeMap;

use anyhow::Result;
use haloscope_base::crash::{self as freezer, Crash};
use haloscope_base::hold::Hold;
use haloscope_base::{Rank, RankSet, settings};
use haloscope_debugger::{self as debugger, Debugger, Error, Status, Wake};
use haloscope_inspection::{Motion, Reason, Stop};
use haloscope_wire::{Notice, Program, debug};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

pub use queries::answer;

use crate::rank::{LocalRank, Ranks};
use debuggers::{Debuggers, Process};

/// Sends the kernel a notice.
type Tell<'a> = &'a mut dyn FnMut(&Notice);

pub struct State {
    debuggers: Debuggers,
    /// The ranks wait for a debugger at their start.
    holds: bool,
    /// Stopped by a signal, with no gdb attached yet.
    frozen: RankSet,
    crashes: BTreeMap<Rank, Crash>,
    /// The stops that the kernel knows of.
    told: BTreeMap<Rank, Stop>,
}

impl State {
    pub fn new(program: &Program, wake: Wake) -> State {
        State {
            debuggers: Debuggers::new(wake),
            holds: program.variables.contains_key(settings::HOLD),
            frozen: RankSet::default(),
            crashes: BTreeMap::new(),
            told: BTreeMap::new(),
        }
    }

    /// A rank's debugger, once every living rank of the node is attached.
    pub fn debugger(&mut self, ranks: &Ranks, rank: Rank) -> Result<&mut Debugger> {
        self.attach(living(ranks))?;
        Ok(self.debuggers.of(rank)?)
    }

    /// A rank may start after the job was paused.
    pub fn welcome(&self, local: &LocalRank) {
        if self.frozen.contains(local.rank) {
            freeze(local);
        }
    }

    fn status(&self, rank: Rank) -> Option<Status> {
        self.debuggers.status(rank)
    }

    fn process(&self, local: &LocalRank) -> u32 {
        self.crashes.get(&local.rank).map_or_else(|| local.process(), |crash| crash.pid)
    }

    /// Also where a script has gone on to another program, and that has crashed or is held.
    fn needs_attaching(&self, local: &LocalRank) -> bool {
        // This is asked many times at each pass of a check, and `is_held` looks at files.
        let is_checked = self.stop_of(local.rank).is_some_and(|it| it.reason == Reason::Checkpoint);
        let has_halted = || self.crashes.contains_key(&local.rank) || !is_checked && is_held(local);
        self.debuggers.pid(local.rank).is_none_or(|pid| has_halted() && pid != self.process(local))
    }

    fn attach<'a>(&mut self, ranks: impl Iterator<Item = &'a LocalRank>) -> debugger::Result<()> {
        let describe = |local: &LocalRank| {
            let crashed_thread = self.crashes.get(&local.rank).map(|crash| crash.tid);
            Process { rank: local.rank, pid: self.process(local), crashed_thread }
        };
        let new: Vec<_> = ranks.filter(|local| self.needs_attaching(local)).map(describe).collect();
        self.debuggers.attach(&new)?;
        for process in new {
            self.frozen.remove(process.rank);
        }
        Ok(())
    }

    /// Whether a rank is dead or dying, and gdb may still take it for alive.
    fn has_yet_to_miss(&self, local: &LocalRank) -> bool {
        let is_followed = self.status(local.rank).is_some_and(|it| !matches!(it, Status::Exited));
        local.is_dying() || local.ending.is_some() && is_followed
    }

    fn stop_of(&self, rank: Rank) -> Option<Stop> {
        match self.status(rank) {
            _ if self.crashes.contains_key(&rank) => Some(Reason::Crashed.into()),
            Some(Status::Stopped(stop)) => Some(stop),
            None if self.frozen.contains(rank) => Some(Reason::Paused.into()),
            _ => None,
        }
    }

    /// Looks for ranks that have crashed, or have come to their hold.
    fn read_records(
        &mut self,
        ranks: &Ranks,
        news: &mut Vec<debug::Notice>,
    ) -> debugger::Result<()> {
        if self.holds {
            // They start while the ranks do.
            self.debuggers.provide(ranks.len())?;
        }
        let mut held = Vec::new();
        for local in living(ranks) {
            let rank = local.rank;
            if !self.crashes.contains_key(&rank)
                && let Some(crash) = freezer::read_crash(&local.folder)
            {
                news.push(debug::Notice::Crashed(rank, crash.clone()));
                let tid = self.crashes.entry(rank).or_insert(crash).tid;
                if !self.needs_attaching(local) {
                    self.debuggers.of(rank)?.freeze(rank, tid)?;
                }
            } else if self.holds && is_held(local) {
                match self.status(rank) {
                    None => held.push(local),
                    // A script's next program, in which the breakpoints still hold.
                    Some(_) if self.needs_attaching(local) => {
                        self.attach([local].into_iter())?;
                        Hold::release(&local.folder);
                        self.debuggers.of(rank)?.resume(rank, Motion::Continue)?;
                    }
                    // It was paused before it came to the hold, and has been told to go on.
                    Some(Status::Running) => Hold::release(&local.folder),
                    Some(_) => {}
                }
            }
        }
        self.attach(held.into_iter())
    }
}

/// Follows the ranks' records. Called at each tick.
pub fn tick(state: &mut State, ranks: &Ranks, tell: Tell) {
    let mut news = Vec::new();
    let outcome = state.read_records(ranks, &mut news);
    news.into_iter().for_each(|notice| tell(&Notice::Debug(notice)));
    recover(state, ranks, tell, outcome);
    poll(state, ranks, tell);
}

/// Deals with what gdb has to say, and tells the kernel of ranks that have stopped.
pub fn poll(state: &mut State, ranks: &Ranks, tell: Tell) {
    let failure = state
        .debuggers
        .all()
        .filter_map(|it| it.pump().err())
        .reduce(|first, next| if matches!(first, Error::Exited(_)) { next } else { first });
    recover(state, ranks, tell, failure.map_or(Ok(()), Err));
    let rows: Vec<_> = state.debuggers.all().flat_map(Debugger::take_trace).collect();
    let mut news = Vec::from_iter((!rows.is_empty()).then_some(debug::Notice::Traced(rows)));
    let remarks = state.debuggers.all().flat_map(Debugger::take_remarks);
    news.extend(remarks.map(debug::Notice::Remark));
    for rank in living(ranks).map(|local| local.rank) {
        if let Some(stop) = state.stop_of(rank)
            && state.told.insert(rank, stop.clone()).as_ref() != Some(&stop)
        {
            news.push(debug::Notice::Stopped(rank, stop));
        }
    }
    news.into_iter().for_each(|notice| tell(&Notice::Debug(notice)));
}

fn recover(state: &mut State, ranks: &Ranks, tell: Tell, outcome: debugger::Result<()>) {
    let cause = match outcome {
        // A rank can be killed at any moment, and its wrapper will say so.
        Ok(()) | Err(Error::Exited(_)) => return,
        Err(Error::GdbDied) => match state.debuggers.revive() {
            Ok(()) => return tell(&Notice::Debug(debug::Notice::GdbReplaced)),
            Err(_) => "gdb died while ranks were running, and left its breakpoints in their code, \
                       so the job was ended. %restart starts it again, with the same breakpoints."
                .to_owned(),
        },
        Err(_) if ranks.values().any(|local| state.has_yet_to_miss(local)) => return,
        Err(error) => error.to_string(),
    };
    state.debuggers.end();
    state.holds = false;
    tell(&Notice::Broken { cause });
}

fn living(ranks: &Ranks) -> impl Iterator<Item = &LocalRank> {
    ranks.values().filter(|local| local.ending.is_none())
}

fn freeze(local: &LocalRank) {
    // It may have just ended.
    let _ = kill(Pid::from_raw(local.process() as i32), Signal::SIGSTOP);
}

fn is_held(local: &LocalRank) -> bool {
    Hold::of(&local.folder).is_some()
}
