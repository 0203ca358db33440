//! Waiting for a job, until there is something to report.

use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use haloscope_wire::Ending;

use super::{Job, TICK, mpi, summary};
use crate::report::Report;
use crate::session::Session;

/// After one rank has failed, the others get this long to end in their own way.
const GRACE: Duration = Duration::from_secs(2);

/// Why a cell stopped waiting.
pub enum Halt {
    Ended,
    TimedOut(Duration),
    /// MPI checking proved a deadlock, and says this about it.
    Deadlocked(Report),
}

/// Lets the session's job run until it halts, and reports on it.
pub fn run_on(session: &mut Session) -> Result<Report> {
    let job = session.job()?;
    let halt = job.wait().inspect_err(|_| job.end())?;
    let report = summary::report(job, halt)?;
    super::models::annotate(job, report)
}

impl Job {
    fn wait(&mut self) -> Result<Halt> {
        let since = Instant::now();
        let mut first_failure = None;
        loop {
            self.listen(TICK)?;
            self.output.check_interrupt()?;
            if self.living().is_empty() {
                return Ok(Halt::Ended);
            }
            if let Some((_, said)) = &self.launcher_end {
                let missing = self.ranks_where(|rank| rank.host.is_none());
                if missing.len() == self.ranks.len()
                    && first_failure.is_some_and(|at: Instant| at.elapsed() > TICK * 5)
                {
                    bail!(
                        "the launcher ended before it had started a rank. It said:\n{}",
                        said.trim()
                    );
                }
            }
            let failed = |ending: Ending| ending != Ending::Exited(0);
            if self.launcher_end.is_some()
                || self.ranks.iter().any(|rank| rank.ending.is_some_and(failed))
            {
                first_failure.get_or_insert_with(Instant::now);
            }
            if first_failure.is_some_and(|at| at.elapsed() > GRACE) {
                return Ok(Halt::Ended);
            }
            if let Some(limit) = self.plan.options.timeout.filter(|&limit| since.elapsed() > limit)
            {
                return Ok(Halt::TimedOut(limit));
            }
            super::models::watch(self);
            if let Some(report) = mpi::watch(self)? {
                return Ok(Halt::Deadlocked(report));
            }
        }
    }
}
