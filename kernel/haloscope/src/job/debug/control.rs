//! Setting ranks going until the next halt.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use haloscope_analysis::{Rank, RankSet};
use haloscope_inspection::{Motion, Place, Reason};
use haloscope_toolchain::process::Interrupted;
use haloscope_wire::debug::{Look, Query};

use super::checkpoints::pass_through;
use crate::job::wait::{Lull, conclude};
use crate::job::{Job, mpi};
use crate::report::Report;
use crate::session::Session;

const ASK_EVERY: Duration = Duration::from_millis(50);
const SAMPLE_EVERY: Duration = Duration::from_secs(1);

/// Moves these ranks, or all, and reports once the job has halted.
pub fn resume(session: &mut Session, ranks: Option<&RankSet>, motion: Motion) -> Result<Report> {
    let job = session.job()?;
    let ranks = job.choose(ranks)?;
    let moved = ranks.iter().chain(job.debug.waiting.keys().copied()).collect();
    // Either all move or none does.
    if motion != Motion::Continue
        && let Some((rank, Err(cause))) = job
            .look(&ranks, Look::CanResume(motion), |_| Some(()))?
            .into_iter()
            .find(|(_, it)| it.is_err())
    {
        bail!("rank {rank} cannot do that: {cause}");
    }
    let since = Instant::now();
    let lull = job.go(ranks, motion, since)?;
    let lull = pass_through(session, lull, since)?;
    conclude(session, lull, &moved)
}

/// Makes ranks that were waiting for others stay where they are, and reports where all are.
pub fn pause(session: &mut Session, ranks: Option<&RankSet>) -> Result<Report> {
    let job = session.job()?;
    let ranks = job.choose(ranks)?;
    job.debug.waiting.retain(|&rank, _| !ranks.contains(rank));
    conclude(session, Lull::Interrupted, &ranks)
}

/// Waits for ranks that run on to a GPU block. Gives a report if something else came of it.
pub fn wait_for_focus(session: &mut Session) -> Result<Option<Report>> {
    let job = session.job()?;
    let moved = job.running();
    match job.wait(Instant::now())? {
        Lull::Stopped if !job.debug.has_crashed() => job.pause_all().map(|()| None),
        lull => conclude(session, lull, &moved).map(Some),
    }
}

impl Job {
    /// Moves `ranks`, and lets those that were waiting go on too.
    pub(super) fn go(&mut self, ranks: RankSet, motion: Motion, since: Instant) -> Result<Lull> {
        let waiting =
            self.debug.waiting.keys().copied().filter(|&rank| !ranks.contains(rank)).collect();
        self.debug.waiting.clear();
        match self.ask_debugger(Query::Resume(vec![(ranks, motion), (waiting, Motion::Onward)])) {
            Err(error) if error.is::<Interrupted>() => Ok(Lull::Interrupted),
            Err(error) => self.pause_all().and(Err(error)),
            Ok(_) => self.wait(since),
        }
    }

    pub(in crate::job) fn pause_all(&mut self) -> Result<()> {
        let living = self.living();
        if !living.is_empty() {
            self.ask_debugger(Query::Pause(living))?;
        }
        Ok(())
    }

    /// How long to let ranks run, while others are stopped, before [`Job::rest_is_waiting`].
    pub(in crate::job) fn time_between_asks(&self) -> Duration {
        if self.calls_are_known() { ASK_EVERY } else { SAMPLE_EVERY }
    }

    /// Whether every rank that runs can only go on once a stopped rank does.
    pub(in crate::job) fn rest_is_waiting(&mut self) -> Result<bool> {
        let phrases = if self.calls_are_known() {
            let mut waiting = mpi::waiting(self)?;
            let phrase = |rank| Some((rank, waiting.remove(&rank)?.to_string()));
            self.running().iter().map(phrase).collect()
        } else {
            self.caught_in_mpi()?
        };
        Ok(phrases.map(|phrases| self.debug.waiting.extend(phrases)).is_some())
    }

    fn calls_are_known(&self) -> bool {
        self.running().iter().all(|rank| self.mpi.checker.follows(rank))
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
