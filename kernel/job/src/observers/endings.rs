//! Ranks that leave while others go on: by `exit`, by `STOP`, or by an exception.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use anyhow::Result;
use haloscope_base::crash::{Cause, EXIT};
use haloscope_base::{Fact, Finding, Rank, RankSet, merge_across_ranks};
use haloscope_report::{Output, Report, State};
use haloscope_wire::{Ending, Query};

use super::Observer;
use super::mpi::with_calls;
use crate::Job;
use crate::debug::crash::UNCAUGHT;
use crate::plan::Plan;

/// The other ranks get this long to leave too, as all do on a mistake in the arguments.
const PATIENCE: Duration = Duration::from_secs(2);

#[derive(Default)]
struct Endings {
    /// Those that wait in `exit` for our word, and since when the first has.
    leaving: RankSet,
    since: Option<Instant>,
    /// Each rank's last exception that has had a bearing on MPI.
    thrown: BTreeMap<Rank, Finding>,
}

pub(super) fn prepare(_: &mut Plan, _: &Output) -> Result<Option<Box<dyn Observer>>> {
    Ok(Some(Box::new(Endings::default())))
}

impl Endings {
    fn exceptions(&self, job: &mut Job, report: &mut Report) -> Result<Vec<Finding>> {
        let is_stuck = report
            .halt
            .as_ref()
            .is_some_and(|it| matches!(it.state, State::Deadlocked | State::Crashed));
        let mut found = Vec::new();
        for (&rank, thrown) in self.thrown.iter().filter(|_| is_stuck) {
            let thrown = thrown.clone().on(rank);
            let is_its_abort = |it: &Finding| {
                it.code == "crash.signal"
                    && it.ranks.contains(rank)
                    // One that a library threw may have no line of its own.
                    && (it.location == thrown.location
                        || thrown.location.is_none() && it.diagnosis == UNCAUGHT)
            };
            let uncaught = report.findings.iter().position(is_its_abort);
            found.push(match (job.debug.crash(rank), uncaught) {
                // With nobody left to go on, it is a crash like any other.
                (_, Some(at)) if report.findings[at].ranks.len() == job.ranks.len() => continue,
                (_, Some(at)) => {
                    report.findings[at].ranks.remove(rank);
                    let thrown = Finding { location: report.findings[at].location.clone(), ..thrown };
                    thrown.because("Nothing caught it, and the other ranks went on.").with("signal", "SIGABRT")
                }
                (Some(Cause::StackOverflow { .. } | Cause::FortranError { .. }), _) => continue,
                (Some(_), _) => thrown.because("The program gave up while it was handling that."),
                (None, _) => {
                    let Some((call, place)) = with_calls(job, |it| it.unwinding(rank))? else { continue };
                    let diagnosis = format!("On the way to its handler a destructor called {call}, which the other ranks do not expect. What else is reported follows from that. Catch the exception before it gets there, and call MPI_Abort.");
                    thrown.because(diagnosis).see("the destructor calls MPI here", place)
                }
            });
        }
        report.findings.retain(|it| it.code != "crash.signal" || !it.ranks.is_empty());
        Ok(merge_across_ranks(found))
    }
}

/// Those that have left no stack to look at.
fn unseen_exits(job: &mut Job) -> Result<Vec<Finding>> {
    let mut found = Vec::new();
    let has_stayers =
        job.ranks.iter().any(|it| matches!(it.ending, None | Some(Ending::Terminated)));
    for rank in job.ranks_where(|it| has_stayers && it.world.is_some()).iter() {
        if let Some(Ending::Exited(code @ 1..)) = job.ranks[rank as usize].ending
            && with_calls(job, |it| it.owes_finalize(rank))?
        {
            let symptom = format!(
                "The program exited with code {code} before MPI_Finalize, while other ranks went on."
            );
            let diagnosis = "It returned from `main` or called `_exit`, which leaves no line. Its last output may say why.";
            found.push(
                Finding::error(EXIT, symptom).because(diagnosis).on(rank).with("exit_code", code),
            );
        }
    }
    Ok(merge_across_ranks(found))
}

impl Observer for Endings {
    fn hear(&mut self, rank: Rank, fact: &Fact) {
        match fact {
            Fact::Leaving => {
                self.leaving.insert(rank);
                self.since.get_or_insert_with(Instant::now);
            }
            Fact::Suspect(it) if it.code == EXIT => drop(self.thrown.insert(rank, *it.clone())),
            _ => {}
        }
    }

    fn watch(&mut self, job: &mut Job) -> Result<Option<Report>> {
        let Some(since) = self.since else { return Ok(None) };
        let has_failed =
            job.ranks.iter().any(|it| it.ending.is_some_and(|it| it != Ending::Exited(0)));
        let may = has_failed || job.living().iter().all(|rank| self.leaving.contains(rank));
        if may || since.elapsed() > PATIENCE {
            self.since = None;
            job.ask(Query::Leave { may })?;
        }
        Ok(None)
    }

    fn annotate(&mut self, job: &mut Job, mut report: Report) -> Result<Report> {
        let mut causes = self.exceptions(job, &mut report)?;
        if causes.is_empty() && !report.findings.iter().any(Finding::is_error) {
            causes = unseen_exits(job)?;
        }
        report.findings.splice(..0, causes);
        Ok(report)
    }
}
