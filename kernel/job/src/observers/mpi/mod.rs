//! MPI checking's part of a job.

mod deadlock;
mod layer;

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use haloscope_base::{Finding, Rank, RankSet, settings};
use haloscope_mpi_analysis::{Checker, Deadlock, Liveness};
use haloscope_report::{Output, Report};
use haloscope_toolchain::mpi::Mpi;
use haloscope_wire::{Answer, Ending, Query, mpi};

use super::Observer;
use crate::plan::Plan;
use crate::{Job, RankState};

/// How often the ranks are read. A large job is read less often, to leave it the processors.
const READ_EVERY: Duration = Duration::from_millis(60);
const REST_PER_READING: u32 = 8;
/// A wait is shown on the status line once it has lasted this long.
const LONG_WAIT: Duration = Duration::from_secs(2);
/// A deadlock that cannot be proven is called likely after this long. If the user lets the job go on,
/// it gets that many times longer.
const PATIENCE: Duration = Duration::from_secs(4);
const MORE_PATIENCE: u32 = 4;
const MOST_WAITS_SHOWN: usize = 3;

struct Calls {
    checker: Checker,
    /// The last round asked for, and the last taken in.
    round: u64,
    absorbed: u64,
    next_reading: Instant,
    /// Whether the status line is about waits.
    showing_waits: bool,
    /// Since when the job has been running with no halt.
    running_since: Option<Instant>,
    patience: Duration,
}

pub(super) fn prepare(plan: &mut Plan, _: &Output) -> Result<Option<Box<dyn Observer>>> {
    // By itself, it reports the world's size and holds ranks.
    plan.preload("libhaloscope_tracer.so")?;
    if plan.launch.options.strict {
        plan.set(settings::STRICT, 1);
    }
    let host = &plan.host;
    // Without a wrapper the job runs all the same, and its report says that it was not checked.
    let known = plan.linked.clone().or(plan.mpi.clone());
    // An interpreter, or a program with plugins, may open MPI later.
    let opens = plan.launch.is_python()
        || plan.launch.executable.as_ref().is_none_or(|it| it.symbols.needed.contains("dlopen"));
    let usual = || opens.then(|| Mpi::choose(host, None).ok()).flatten().flatten();
    let mpicc = known.clone().or_else(usual).and_then(|mpi| mpi.tool("mpicc"));
    match mpicc.map(|mpicc| layer::layer(&host.cache, &mpicc, &host.environment)) {
        Some(Ok(layer)) => plan.program.variables.extend(layer),
        Some(Err(error)) if !plan.launch.options.no_check && known.is_some() => return Err(error),
        _ => {}
    }
    Ok(Some(Box::new(Calls::new(plan.launch.options.ranks))))
}

/// Gives `look` all that is known of the job's calls, read afresh if it is still open.
pub fn with_calls<T>(job: &mut Job, look: impl FnOnce(&Checker) -> T) -> Result<T> {
    let size = job.plan.launch.options.ranks;
    job.with(
        || Calls::new(size),
        |calls, job| {
            if !job.living().is_empty() {
                calls.refresh(job)?;
            }
            Ok(look(&calls.checker))
        },
    )
}

fn liveness(job: &Job) -> impl Fn(Rank) -> Liveness + use<> {
    let of_rank = |(rank, state): (Rank, &RankState)| match state.ending {
        Some(Ending::Exited(0)) => Liveness::Exited,
        None if !job.debug.is_stopped(rank) => Liveness::Running,
        _ => Liveness::Stopped,
    };
    let all: Vec<Liveness> = (0..).zip(&job.ranks).map(of_rank).collect();
    move |rank| all[rank as usize]
}

impl Calls {
    fn new(size: u32) -> Calls {
        let checker = Checker::new(size);
        Calls {
            checker,
            round: 0,
            absorbed: 0,
            next_reading: Instant::now(),
            showing_waits: false,
            running_since: None,
            patience: PATIENCE,
        }
    }

    /// Reads every rank once. Returns whether some rank's record is filling fast.
    fn read(&mut self, job: &mut Job) -> Result<bool> {
        self.round += 1;
        let query = mpi::Query { round: self.round, absorbed: self.absorbed };
        let (mut news, mut crowded) = (Vec::new(), false);
        for answer in job.ask(Query::Mpi(query))? {
            if let Answer::Mpi(answer) = answer {
                crowded |= answer.crowded;
                news.extend(answer.unpack());
            }
        }
        let news: Option<Vec<_>> = news.into_iter().collect();
        self.checker.absorb(news.context("a node's record of MPI calls cannot be read")?);
        self.absorbed = self.round;
        Ok(crowded)
    }

    /// A rank's standing counts once it has been read twice.
    fn refresh(&mut self, job: &mut Job) -> Result<()> {
        if job.ranks.iter().any(|rank| rank.host.is_some()) {
            self.read(job)?;
            self.read(job)?;
        }
        Ok(())
    }

    fn verdict(&mut self, job: &Job) -> Option<Deadlock> {
        let liveness = liveness(job);
        let age = self.running_since.get_or_insert_with(Instant::now).elapsed();
        self.checker.deadlock(&liveness).or_else(|| {
            let likely = (age >= self.patience)
                .then(|| self.checker.likely_deadlock(&liveness, self.patience))??;
            self.patience *= MORE_PATIENCE;
            Some(likely)
        })
    }

    fn show_waits(&mut self, output: &Output) {
        let stalls = self.checker.stalls(LONG_WAIT);
        let mut parts: Vec<String> =
            stalls.iter().take(MOST_WAITS_SHOWN).map(|stall| stall.to_string()).collect();
        parts.extend((stalls.len() > MOST_WAITS_SHOWN).then(|| "and others".to_owned()));
        if !parts.is_empty() {
            output.progress(&format!("No deadlock is proven: {}.", parts.join("; ")));
        } else if self.showing_waits {
            output.settle();
        }
        self.showing_waits = !parts.is_empty();
    }
}

impl Observer for Calls {
    fn watch(&mut self, job: &mut Job) -> Result<Option<Report>> {
        let start = Instant::now();
        if start < self.next_reading || job.ranks.iter().all(|rank| rank.host.is_none()) {
            return Ok(None);
        }
        // A rank whose record is full waits for this reader.
        let mut crowded = self.read(job)?;
        while crowded && start.elapsed() < READ_EVERY {
            crowded = self.read(job)?;
        }
        let options = &job.plan.launch.options;
        let deadlock = (!options.no_check).then(|| self.verdict(job)).flatten();
        let rest = if crowded {
            Duration::ZERO
        } else {
            READ_EVERY.max(start.elapsed() * REST_PER_READING)
        };
        self.next_reading = Instant::now() + rest;
        if !options.no_check && deadlock.is_none() {
            self.show_waits(&job.output);
        }
        deadlock.map(|deadlock| deadlock::report(deadlock, options.strict)).transpose()
    }

    fn waiting(&mut self, job: &mut Job) -> Result<Option<BTreeMap<Rank, String>>> {
        if !job.running().iter().all(|rank| self.checker.follows(rank)) {
            return Ok(None);
        }
        // Taken first: a rank that stops during the reading may have sent something since.
        let liveness = liveness(job);
        self.read(job)?;
        let waits = self.checker.waiting(&liveness).into_iter();
        Ok(Some(waits.map(|(rank, wait)| (rank, wait.to_string())).collect()))
    }

    fn findings(&mut self, job: &mut Job) -> Result<Vec<Finding>> {
        let liveness = liveness(job);
        self.running_since = None;
        self.refresh(job)?;
        Ok(match job.plan.launch.options.no_check {
            true => Vec::new(),
            false => self.checker.findings(&liveness, job.living().is_empty()),
        })
    }

    fn gaps(&self, job: &Job) -> Vec<String> {
        let uses_mpi = job.ranks_where(|rank| rank.world.is_some());
        let missed: RankSet = uses_mpi.iter().filter(|&rank| !self.checker.follows(rank)).collect();
        let mut gaps = self.checker.gaps();
        gaps.extend((!missed.is_empty()).then(|| {
            format!(
                "The MPI calls of {} were not checked: the `mpicc` of their MPI was not found. Put it first on PATH, or name that MPI with `--mpi`.",
                missed.named()
            )
        }));
        gaps
    }

    fn annotate(&mut self, job: &mut Job, mut report: Report) -> Result<Report> {
        // That abort was the tracer's, and the refusal is the finding.
        let refused =
            |crash: &Finding| crash.ranks.iter().all(|rank| self.checker.was_refused(rank));
        let is_checked = !job.plan.launch.options.no_check;
        report.findings.retain(|it| !(is_checked && it.code == "crash.signal" && refused(it)));
        let is_bare = |it: &Finding| it.symptom.starts_with(haloscope_mpi_record::REFUSED);
        let explained = report.findings.iter().filter(|it| it.is_error() && !is_bare(it));
        let explained = Vec::from_iter(explained.filter_map(|it| it.location.clone()));
        report
            .findings
            .retain(|it| !is_bare(it) || !it.location.iter().any(|it| explained.contains(it)));
        Ok(report)
    }
}
