//! The node's debugger: attached when first needed, and followed for the kernel.

mod queries;

use std::collections::BTreeMap;

use anyhow::Result;
use haloscope_analysis::{Rank, RankSet};
use haloscope_debugger::{self as debugger, Debugger, Error, Status, Wake};
use haloscope_freezer_record::{self as freezer, Crash};
use haloscope_inspection::{Reason, Stop};
use haloscope_mpi_record::{hold, settings};
use haloscope_wire::{Notice, Program, debug};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

pub use queries::answer;

use crate::node::Node;
use crate::rank::{LocalRank, Ranks};

/// Names another debugger than `gdb`.
const GDB_VARIABLE: &str = "HALOSCOPE_GDB";

pub struct State {
    wake: Wake,
    debugger: Option<Debugger>,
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
        let holds = [settings::HOLD, freezer::HOLD_VARIABLE];
        State {
            wake,
            debugger: None,
            holds: holds.iter().any(|&name| program.variables.contains_key(name)),
            frozen: RankSet::default(),
            crashes: BTreeMap::new(),
            told: BTreeMap::new(),
        }
    }

    /// The debugger, attached to every living rank of the node.
    pub fn debugger(&mut self, ranks: &Ranks) -> Result<&mut Debugger> {
        living(ranks).try_for_each(|local| self.attach(local))?;
        Ok(self.gdb()?)
    }

    /// A rank may start after the job was paused.
    pub fn welcome(&self, local: &LocalRank) {
        if self.frozen.contains(local.rank) {
            freeze(local);
        }
    }

    fn gdb(&mut self) -> debugger::Result<&mut Debugger> {
        let debugger = match self.debugger.take() {
            Some(debugger) => debugger,
            None => {
                let program = std::env::var(GDB_VARIABLE).unwrap_or_else(|_| "gdb".into());
                Debugger::start(&program, self.wake.clone())?
            }
        };
        Ok(self.debugger.insert(debugger))
    }

    fn status(&self, rank: Rank) -> Option<Status> {
        self.debugger.as_ref()?.status(rank)
    }

    fn attach(&mut self, local: &LocalRank) -> debugger::Result<()> {
        if self.status(local.rank).is_some() {
            return Ok(());
        }
        let crash = self.crashes.get(&local.rank).map(|crash| (crash.pid, crash.tid));
        let debugger = self.gdb()?;
        debugger.attach(local.rank, crash.map_or_else(|| process(local), |(pid, _)| pid))?;
        if let Some((_, tid)) = crash {
            debugger.freeze(local.rank, tid)?;
        }
        self.frozen.remove(local.rank);
        Ok(())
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
            // It starts while the ranks do.
            self.gdb()?;
        }
        for local in living(ranks) {
            let rank = local.rank;
            if !self.crashes.contains_key(&rank)
                && let Some(crash) = freezer::read_crash(&local.folder)
            {
                news.push(debug::Notice::Crashed(rank, crash.clone()));
                let tid = self.crashes.entry(rank).or_insert(crash).tid;
                if self.status(rank).is_some() {
                    self.gdb()?.freeze(rank, tid)?;
                }
            } else if self.holds && is_held(local) {
                match self.status(rank) {
                    None => self.attach(local)?,
                    // It was paused before it came to the hold, and has been told to go on.
                    Some(Status::Running) => release(local),
                    Some(_) => {}
                }
            }
        }
        Ok(())
    }
}

/// Follows the ranks' records. Called at each tick.
pub fn tick(node: &mut Node) {
    let mut news = Vec::new();
    let outcome = node.debug.read_records(&node.ranks, &mut news);
    news.into_iter().for_each(|notice| node.tell(&Notice::Debug(notice)));
    recover(node, outcome);
    poll(node);
}

/// Deals with what gdb has to say, and tells the kernel of ranks that have stopped.
pub fn poll(node: &mut Node) {
    let outcome = node.debug.debugger.as_mut().map_or(Ok(()), Debugger::pump);
    recover(node, outcome);
    let rows = node.debug.debugger.as_mut().map(Debugger::take_trace).unwrap_or_default();
    let mut news = Vec::from_iter((!rows.is_empty()).then_some(debug::Notice::Traced(rows)));
    for rank in living(&node.ranks).map(|local| local.rank) {
        if let Some(stop) = node.debug.stop_of(rank)
            && node.debug.told.insert(rank, stop.clone()).as_ref() != Some(&stop)
        {
            news.push(debug::Notice::Stopped(rank, stop));
        }
    }
    news.into_iter().for_each(|notice| node.tell(&Notice::Debug(notice)));
}

fn recover(node: &mut Node, outcome: debugger::Result<()>) {
    let cause = match (outcome, &mut node.debug.debugger) {
        // A rank can be killed at any moment, and its wrapper will say so.
        (Ok(()) | Err(Error::Exited(_)), _) => return,
        (Err(Error::GdbDied), Some(debugger)) => match debugger.revive() {
            Ok(()) => return node.tell(&Notice::Debug(debug::Notice::GdbReplaced)),
            Err(_) => "gdb died while ranks were running, and left its breakpoints in their code, \
                       so the job was ended. %restart starts it again, with the same breakpoints."
                .to_owned(),
        },
        (Err(error), _) => error.to_string(),
    };
    (node.debug.debugger, node.debug.holds) = (None, false);
    node.tell(&Notice::Broken { cause });
}

fn living(ranks: &Ranks) -> impl Iterator<Item = &LocalRank> {
    ranks.values().filter(|local| local.ending.is_none())
}

/// Not the rank's first process, if a script started the program.
fn process(local: &LocalRank) -> u32 {
    freezer::mpi_process(&local.folder).unwrap_or(local.pid)
}

fn freeze(local: &LocalRank) {
    // It may have just ended.
    let _ = kill(Pid::from_raw(process(local) as i32), Signal::SIGSTOP);
}

fn is_held_at_entry(local: &LocalRank) -> bool {
    local.folder.join(freezer::HOLD_FILE).exists()
}

fn is_held(local: &LocalRank) -> bool {
    is_held_at_entry(local) || hold::held(&local.folder).is_some()
}

fn release(local: &LocalRank) {
    // Only one of the two holds exists.
    let _ = hold::release(&local.folder);
    let _ = std::fs::remove_file(local.folder.join(freezer::HOLD_FILE));
}
