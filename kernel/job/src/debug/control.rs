//! Setting ranks going until the next halt.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use haloscope_base::{Rank, RankSet};
use haloscope_host::process::Interrupted;
use haloscope_inspection::{Motion, Place, Reason};
use haloscope_report::Report;
use haloscope_wire::debug::{Look, Query};

use crate::Job;
use crate::wait::Lull;

const ASK_EVERY: Duration = Duration::from_millis(50);
const SAMPLE_EVERY: Duration = Duration::from_secs(1);

impl Job {
    /// Moves these ranks, or all, and reports once the job has halted.
    pub fn resume(&mut self, ranks: Option<&RankSet>, motion: Motion) -> Result<Report> {
        let mut ranks = self.choose(ranks)?;
        let moved = ranks.iter().chain(self.debug.waiting.keys().copied()).collect();
        // Either all move or none does.
        if motion != Motion::Continue {
            for (rank, answer) in self.look(&ranks, Look::CanResume(motion), |_| Some(()))? {
                answer.map_err(|cause| anyhow!("rank {rank} cannot do that: {cause}"))?;
            }
        }
        let due = self.due();
        if motion == Motion::Continue && ranks == self.living() {
            ranks = ranks.iter().filter(|&rank| !due.contains(rank)).collect();
        } else if self.make_checks()?.is_none() {
            return self.conclude(Lull::Stopped, &due);
        }
        let since = Instant::now();
        let lull = self.go(ranks, motion, since)?;
        let lull = self.pass_through(lull, since)?;
        self.conclude(lull, &moved)
    }

    /// Makes ranks that were waiting for others stay where they are, and reports where all are.
    pub fn pause(&mut self, ranks: Option<&RankSet>) -> Result<Report> {
        let ranks = self.choose(ranks)?;
        self.debug.waiting.retain(|&rank, _| !ranks.contains(rank));
        self.conclude(Lull::Interrupted, &ranks)
    }

    /// Waits for ranks that run on to a GPU block. Gives a report if something else came of it.
    pub fn wait_for_focus(&mut self) -> Result<Option<Report>> {
        let moved = self.running();
        match self.wait(Instant::now())? {
            Lull::Stopped if !self.debug.has_crashed() => self.pause_all().map(|()| None),
            lull => self.conclude(lull, &moved).map(Some),
        }
    }

    /// For a job that is held at its start. Gives a report if something else came of it.
    pub(crate) fn reach_first_line(&mut self) -> Result<Option<Report>> {
        let all = self.living();
        let mut lull = self.wait(Instant::now())?;
        if matches!(lull, Lull::Stopped) && !self.debug.has_crashed() {
            self.ask_debugger(Query::Begin)?;
            lull = self.wait(Instant::now())?;
        }
        match lull {
            Lull::Stopped if !self.debug.has_crashed() => self.pause_all().map(|()| None),
            lull => self.conclude(lull, &all).map(Some),
        }
    }

    /// Moves `ranks`, and lets those that were waiting go on too.
    pub(crate) fn go(&mut self, ranks: RankSet, motion: Motion, since: Instant) -> Result<Lull> {
        let waiting =
            self.debug.waiting.keys().copied().filter(|&rank| !ranks.contains(rank)).collect();
        self.debug.waiting.clear();

        match self.ask_debugger(Query::Resume(vec![(ranks, motion), (waiting, Motion::Onward)])) {
            Err(error) if error.is::<Interrupted>() => Ok(Lull::Interrupted),
            Err(error) => self.pause_all().and(Err(error)),
            Ok(_) => self.wait(since),
        }
    }

    pub(crate) fn pause_all(&mut self) -> Result<()> {
        let living = self.living();
        if !living.is_empty() {
            self.ask_debugger(Query::Pause(living))?;
        }
        Ok(())
    }

    /// Whether every rank that runs can only go on once a stopped rank does. `asked` is when that
    /// was last worth asking.
    pub(crate) fn rest_is_waiting(&mut self, asked: &mut Instant) -> Result<bool> {
        if asked.elapsed() < ASK_EVERY {
            return Ok(false);
        }
        let known = self.consult(None, |it, job, known| match known {
            None => it.waiting(job),
            known => Ok(known),
        })?;
        let phrases = match known {
            Some(mut waiting) => {
                self.running().iter().map(|rank| waiting.remove_entry(&rank)).collect()
            }
            None if asked.elapsed() < SAMPLE_EVERY => return Ok(false),
            None => self.caught_in_mpi()?,
        };
        *asked = Instant::now();
        Ok(phrases.map(|phrases| self.debug.waiting.extend(phrases)).is_some())
    }

    /// Where the tracer keeps no record of calls, the ranks' stacks must do.
    fn caught_in_mpi(&mut self) -> Result<Option<BTreeMap<Rank, String>>> {
        let running = self.running();
        if self.plan.linked.is_none() && self.ranks.iter().all(|rank| rank.world.is_none()) {
            return Ok(None);
        }
        self.ask_debugger(Query::Pause(running.clone()))?;
        let is_paused = |rank: &Rank| self.debug.reason(*rank) == Some(&Reason::Paused);
        let paused: RankSet = running.iter().filter(is_paused).collect();
        // Without gdb nothing can be told, and the ranks stay where they are.
        let places = self.places(&paused).unwrap_or_default();
        let call = |(&rank, place): (&Rank, &Place)| {
            let (_, frame) = place.folded().into_iter().next()?;
            frame.function.starts_with("MPI").then(|| (rank, format!("in {}", frame.function)))
        };
        let phrases: Option<BTreeMap<_, _>> = places.iter().map(call).collect();
        if phrases.is_none() {
            self.ask_debugger(Query::Resume(vec![(paused, Motion::Onward)]))?;
        }
        Ok(phrases)
    }
}
