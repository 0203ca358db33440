//! Waiting for a job, until there is something to report.

use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use haloscope_analysis::RankSet;
use haloscope_toolchain::process::Interrupted;
use haloscope_wire::Ending;

use super::{Job, TICK, debug, models, mpi, summary};
use crate::arrays;
use crate::report::Report;
use crate::session::Session;

/// After one rank has failed or crashed, the others get this long to do so in their own way.
const GRACE: Duration = Duration::from_secs(2);

/// Why a cell stopped waiting.
pub(super) enum Lull {
    Ended,
    TimedOut(Duration),
    /// MPI checking proved a deadlock, and says this about it.
    Deadlocked(Report),
    /// Every rank has stopped or crashed, or waits for one that has.
    Stopped,
    Interrupted,
}

/// What the summary is to say.
pub enum Halt {
    Ended,
    /// With where the ranks were.
    TimedOut(Duration, Report),
    /// The job is paused, and open to inspection.
    Open {
        state: &'static str,
        report: Report,
    },
}

/// Lets the session's job run until it halts, and reports on it.
pub fn run_on(session: &mut Session) -> Result<Report> {
    debug::remember_launch(session)?;
    let job = session.job()?;
    let moving = job.running();
    let lull = job.wait(Instant::now())?;
    conclude(session, lull, &moving)
}

/// Pauses what still runs, and reports. Of the stopped ranks, those in `moved` are described.
pub(super) fn conclude(session: &mut Session, lull: Lull, moved: &RankSet) -> Result<Report> {
    // The interrupt has done its work, and must not cut short the questions that follow.
    let interrupt = session.output.interrupt_flag().clone();
    let was_interrupted = interrupt.swap(false, Ordering::Relaxed);
    let halt = match lull {
        Lull::Ended => Halt::Ended,
        Lull::TimedOut(limit) => {
            session.job()?.pause_all()?;
            Halt::TimedOut(limit, debug::stacks::last_look(session)?)
        }
        Lull::Deadlocked(report) => {
            session.job()?.pause_all()?;
            Halt::Open { state: "deadlocked", report }
        }
        Lull::Stopped | Lull::Interrupted => {
            session.job()?.pause_all()?;
            debug::describe_stop(session, moved)?
        }
    };
    let report = summary::report(session.job()?, halt)?;
    let report = debug::annotate(session, report)?;
    let report = arrays::annotate(session, report)?;
    let report = models::annotate(session.job()?, report);
    // Later lines of the cell are still not to run.
    interrupt.fetch_or(was_interrupted, Ordering::Relaxed);
    report
}

impl Job {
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
            let (living, running) = (self.living(), self.running());
            if living.is_empty() {
                return Ok(Lull::Ended);
            }
            if running.is_empty() {
                return Ok(Lull::Stopped);
            }
            if self.has_failed() {
                let age = first_failure.get_or_insert_with(Instant::now).elapsed();
                self.check_launcher(age)?;
                if age > GRACE {
                    return Ok(if running == living { Lull::Ended } else { Lull::Stopped });
                }
            }
            if let Some(limit) = self.plan.options.timeout.filter(|&limit| since.elapsed() > limit)
            {
                return Ok(Lull::TimedOut(limit));
            }
            if running != last_change.0 {
                last_change = (running, Instant::now());
            } else if running != living && last_change.1.elapsed() > self.time_between_asks() {
                if self.rest_is_waiting()? {
                    return Ok(Lull::Stopped);
                }
                last_change.1 = Instant::now();
            }
            models::watch(self);
            if let Some(report) = mpi::watch(self)? {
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
