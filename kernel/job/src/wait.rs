//! Waiting for a job, until there is something to report.

use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use haloscope_base::RankSet;
use haloscope_host::process::Interrupted;
use haloscope_report::{Report, State};
use haloscope_wire::Ending;

use crate::summary::Outcome;
use crate::{Job, TICK};

/// After one rank has failed or crashed, the others get this long to do so in their own way.
const GRACE: Duration = Duration::from_secs(2);

/// Why a cell stopped waiting.
pub(crate) enum Lull {
    Ended,
    TimedOut(Duration),
    /// An observer has proved a deadlock, and says this about it.
    Deadlocked(Report),
    /// Every rank has stopped or crashed, or waits for one that has.
    Stopped,
    Interrupted,
}

impl Job {
    /// Lets the job run until it halts, and reports on it.
    pub fn run_on(&mut self) -> Result<Report> {
        let moving = self.running();
        let lull = self.wait(Instant::now())?;
        self.conclude(lull, &moving)
    }

    /// Pauses what still runs, and reports. Of the stopped ranks, those in `moved` are described.
    pub(super) fn conclude(&mut self, lull: Lull, moved: &RankSet) -> Result<Report> {
        // The interrupt has done its work, and must not cut short the questions that follow.
        let was_interrupted = self.output.interrupt_flag().swap(false, Ordering::Relaxed);
        if !matches!(lull, Lull::Ended) {
            self.pause_all()?;
        }
        let outcome = match lull {
            Lull::Ended => Outcome::Ended,
            Lull::TimedOut(limit) => Outcome::TimedOut(limit, self.last_look()),
            Lull::Deadlocked(report) => Outcome::Open(State::Deadlocked, report),
            Lull::Stopped | Lull::Interrupted => self.describe_stop(moved)?,
        };
        let report = self.summarise(outcome);
        // Later lines of the cell are still not to run.
        self.output.interrupt_flag().fetch_or(was_interrupted, Ordering::Relaxed);
        report
    }

    /// A timeout counts from `since`.
    pub(super) fn wait(&mut self, since: Instant) -> Result<Lull> {
        match self.wait_for_lull(since) {
            Err(error) if error.is::<Interrupted>() => Ok(Lull::Interrupted),
            outcome => outcome.map_err(|error| self.with_deaths(error)).inspect_err(|_| self.end()),
        }
    }

    fn wait_for_lull(&mut self, since: Instant) -> Result<Lull> {
        let mut first_failure: Option<Instant> = None;
        let mut last_change = (self.running(), Instant::now());
        loop {
            self.output.check_interrupt()?;
            self.output.progress_by_default("Running");
            let (living, running) = (self.living(), self.running());
            if living.is_empty() {
                return Ok(Lull::Ended);
            }
            if running.is_empty() || self.mind_past()? {
                return Ok(Lull::Stopped);
            }
            if !self.has_failed()
                && self.consult(false, |it, job, has| Ok(it.has_enough(job) || has))?
            {
                return Ok(Lull::Ended);
            }
            if self.has_failed() {
                let age = first_failure.get_or_insert_with(Instant::now).elapsed();
                self.check_launcher(age)?;
                if age > GRACE {
                    return Ok(if running == living { Lull::Ended } else { Lull::Stopped });
                }
            }
            if let Some(limit) =
                self.plan.launch.options.timeout.filter(|&limit| since.elapsed() > limit)
            {
                return Ok(Lull::TimedOut(limit));
            }
            if running != last_change.0 {
                last_change = (running, Instant::now());
            } else if running != living && self.rest_is_waiting(&mut last_change.1)? {
                return Ok(Lull::Stopped);
            }
            if let Some(report) =
                self.consult(None, |it, job, found| Ok(found.or(it.watch(job)?)))?
            {
                return Ok(Lull::Deadlocked(report));
            }
            // An interrupt is noticed only between these waits.
            self.listen(TICK / 4)?;
        }
    }

    fn has_failed(&self) -> bool {
        let failed = |ending: Ending| ending != Ending::Exited(0);
        self.launcher_end.is_some()
            || self.debug.has_crashed()
            || self.ranks.iter().any(|rank| rank.ending.is_some_and(failed))
    }

    /// News of a rank can come a little after that of its launcher's end.
    fn check_launcher(&self, age: Duration) -> Result<()> {
        match &self.launcher_end {
            Some((_, said))
                if age > TICK * 5 && self.ranks.iter().all(|rank| rank.host.is_none()) =>
            {
                match said.trim() {
                    "" => bail!("the launcher ended before it had started a rank, with no word."),
                    said => {
                        bail!("the launcher ended before it had started a rank. It said:\n{said}")
                    }
                }
            }
            _ => Ok(()),
        }
    }
}
