//! MPI checking's part of a job.

mod deadlock;

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use haloscope_analysis::{Finding, Rank, RankSet};
use haloscope_mpi_analysis::{Checker, Liveness, Waiting};
use haloscope_mpi_record::settings;
use haloscope_toolchain::Host;
use haloscope_toolchain::mpi::Mpi;
use haloscope_wire::{Answer, Ending, Query, mpi};

use super::{Job, Plan};
use crate::report::Report;

/// How often the ranks are read. A large job is read less often, to leave it the processors.
const READ_EVERY: Duration = Duration::from_millis(60);
const REST_PER_READING: u32 = 8;
/// A wait is shown on the status line once it has lasted this long.
const LONG_WAIT: Duration = Duration::from_secs(2);
const MOST_WAITS_SHOWN: usize = 3;

#[derive(Clone, Debug, clap::Args)]
pub struct Options {
    /// Make standard sends synchronous and collectives synchronising, so that a program which
    /// relies on buffering deadlocks here
    #[arg(long, conflicts_with = "no_check")]
    pub strict: bool,
    /// Do not check MPI calls or the virtual GPU's memory
    #[arg(long)]
    pub no_check: bool,
}

pub struct State {
    pub checker: Checker,
    /// The last round asked for, and the last taken in.
    round: u64,
    absorbed: u64,
    next_reading: Instant,
    /// Whether the status line is about waits.
    showing_waits: bool,
}

pub fn prepare(plan: &mut Plan, host: &Host) -> Result<State> {
    plan.program.preload.push(haloscope_mpi_layer::tracer(&host.installation)?);
    let Options { strict, no_check } = plan.options.checking;
    let variables = &mut plan.program.variables;
    let switches = [(settings::STRICT, strict), (settings::FOLLOW_ONLY, no_check)];
    variables.extend(
        switches.iter().filter(|(_, on)| *on).map(|(name, _)| (name.to_string(), "1".into())),
    );
    if no_check {
        variables.insert("HALOSCOPE_GPU_CHECK".into(), "0".into());
    }
    // Without a wrapper the job runs all the same, and its report says that it was not checked.
    let known = plan.linked.clone().or(plan.mpi.clone());
    // An interpreter, or a program with plugins, may open MPI later.
    let opens = plan.executable.as_ref().is_none_or(|it| it.symbols.needed.contains("dlopen"));
    let usual = || opens.then(|| Mpi::choose(host, None).ok()).flatten().flatten();
    let mpicc = known.clone().or_else(usual).and_then(|mpi| mpi.tool("mpicc"));
    match mpicc.map(|mpicc| haloscope_mpi_layer::layer(&host.cache, &mpicc, &host.environment)) {
        Some(Ok(layer)) => variables.extend(layer),
        Some(Err(error)) if !no_check && known.is_some() => return Err(error),
        _ => {}
    }
    let checker = Checker::new(plan.options.ranks);
    Ok(State { checker, round: 0, absorbed: 0, next_reading: Instant::now(), showing_waits: false })
}

/// Reads every rank once. Returns whether some rank's record is filling fast.
fn read(job: &mut Job) -> Result<bool> {
    job.mpi.round += 1;
    let query = mpi::Query { round: job.mpi.round, absorbed: job.mpi.absorbed };
    let (mut news, mut crowded) = (Vec::new(), false);
    for answer in job.ask(Query::Mpi(query))? {
        if let Answer::Mpi(answer) = answer {
            crowded |= answer.crowded;
            news.extend(answer.unpack());
        }
    }
    let news: Option<Vec<_>> = news.into_iter().collect();
    job.mpi.checker.absorb(news.context("a node runs another version of Haloscope")?);
    job.mpi.absorbed = job.mpi.round;
    Ok(crowded)
}

/// Brings the checker up to date. A rank's standing counts once it has been read twice.
pub fn refresh(job: &mut Job) -> Result<()> {
    if job.ranks.iter().any(|rank| rank.host.is_some()) {
        read(job)?;
        read(job)?;
    }
    Ok(())
}

fn liveness(job: &Job) -> impl Fn(Rank) -> Liveness + use<> {
    let of_rank = |(rank, state): (Rank, &super::RankState)| match state.ending {
        Some(Ending::Exited(0)) => Liveness::Exited,
        None if !job.debug.is_stopped(rank) => Liveness::Running,
        _ => Liveness::Stopped,
    };
    let all: Vec<Liveness> = (0..).zip(&job.ranks).map(of_rank).collect();
    move |rank| all[rank as usize]
}

/// Called every few milliseconds while a cell waits. Returns the report of a proven deadlock.
pub fn watch(job: &mut Job) -> Result<Option<Report>> {
    let start = Instant::now();
    if start < job.mpi.next_reading || job.ranks.iter().all(|rank| rank.host.is_none()) {
        return Ok(None);
    }
    // A rank whose record is full waits for this reader.
    let mut crowded = read(job)?;
    while crowded && start.elapsed() < READ_EVERY {
        crowded = read(job)?;
    }
    let checking = !job.plan.options.checking.no_check;
    let deadlock = checking.then(|| job.mpi.checker.deadlock(&liveness(job))).flatten();
    let rest =
        if crowded { Duration::ZERO } else { READ_EVERY.max(start.elapsed() * REST_PER_READING) };
    job.mpi.next_reading = Instant::now() + rest;
    if checking && deadlock.is_none() {
        show_waits(job);
    }
    deadlock
        .map(|deadlock| deadlock::report(deadlock, job.plan.options.checking.strict))
        .transpose()
}

fn show_waits(job: &mut Job) {
    let stalls = job.mpi.checker.stalls(LONG_WAIT);
    let mut parts: Vec<String> =
        stalls.iter().take(MOST_WAITS_SHOWN).map(|stall| stall.to_string()).collect();
    parts.extend((stalls.len() > MOST_WAITS_SHOWN).then(|| "and others".to_owned()));
    if !parts.is_empty() {
        job.output.progress(&format!("No deadlock is proven: {}.", parts.join("; ")));
    } else if job.mpi.showing_waits {
        job.output.settle();
    }
    job.mpi.showing_waits = !parts.is_empty();
}

/// The running ranks that cannot go on while the stopped ones stay so.
pub fn waiting(job: &mut Job) -> Result<BTreeMap<Rank, Waiting>> {
    // Taken first: a rank that stops during the reading may have sent something since.
    let liveness = liveness(job);
    read(job)?;
    Ok(job.mpi.checker.waiting(&liveness))
}

/// Called at each halt, while the nodes can still be asked.
pub fn findings(job: &mut Job) -> Result<Vec<Finding>> {
    let liveness = liveness(job);
    refresh(job)?;
    if job.plan.options.checking.no_check {
        return Ok(Vec::new());
    }
    let over = job.living().is_empty();
    Ok(job.mpi.checker.findings(&liveness, over))
}

pub fn annotate(job: &Job, mut report: Report) -> Report {
    if job.plan.options.checking.no_check {
        return report;
    }
    let checker = &job.mpi.checker;
    // That abort was the tracer's, and the refusal is the finding.
    let refused = |crash: &Finding| crash.ranks.iter().all(|rank| checker.was_refused(rank));
    report.findings.retain(|finding| !(finding.code == "crash.signal" && refused(finding)));
    report
}

/// What could not be checked, as sentences.
pub fn gaps(job: &Job) -> Vec<String> {
    let checker = &job.mpi.checker;
    let uses_mpi = job.ranks_where(|rank| rank.world.is_some());
    let missed: RankSet = uses_mpi.iter().filter(|&rank| !checker.follows(rank)).collect();
    let mut gaps = checker.gaps();
    gaps.extend((!missed.is_empty()).then(|| {
        format!(
            "The MPI calls of {} were not checked: the `mpicc` of their MPI was not found. Put it first on PATH, or name that MPI with `--mpi`.",
            missed.named()
        )
    }));
    gaps
}
