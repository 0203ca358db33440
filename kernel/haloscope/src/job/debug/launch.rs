//! Starting a job under the debugger, and starting it again.

use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use haloscope_freezer_record as freezer;
use haloscope_inspection::Motion;
use haloscope_mpi_record::settings;
use haloscope_record::process::is_installed;
use haloscope_toolchain::Symbols;
use haloscope_wire::debug::Query;

use super::breakpoints::{breakpoints, plant_waiting};
use super::resume;
use crate::arrays;
use crate::job::wait::{Lull, conclude};
use crate::job::{self, LaunchOptions, Plan};
use crate::report::{Block, Report};
use crate::session::Session;

/// With these a launch on a real GPU returns when its kernel has ended. So at a stop on the host no
/// array is half written, and at a stop in a kernel the host is still at the launch.
const BLOCKING: [&str; 2] = ["CUDA_LAUNCH_BLOCKING", "HIP_LAUNCH_BLOCKING"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Start {
    /// On to the first breakpoint.
    Running,
    /// After `MPI_Init`, or at `main` without MPI.
    Stopped,
    AtMain,
}

/// Enough to launch again, even after `%kill` or `%cd`.
#[derive(Clone)]
pub(super) struct LastLaunch {
    pub id: u64,
    options: LaunchOptions,
    directory: PathBuf,
    start: Start,
}

pub fn remember_launch(session: &mut Session) -> Result<()> {
    let job = session.job()?;
    let last = LastLaunch {
        id: job.debug.launch,
        options: job.plan.options.clone(),
        directory: job.plan.program.directory.clone(),
        start: job.debug.start,
    };
    session.debug.last_launch = Some(last);
    Ok(())
}

/// Launches a program with the breakpoints that were set while there was no job.
pub fn launch(session: &mut Session, options: &LaunchOptions, start: Start) -> Result<Report> {
    start_held(session, options, start)?;
    begin(session, |_| Ok(()))
}

pub fn restart(session: &mut Session) -> Result<Report> {
    let last = session.debug.last_launch.clone();
    let last = last.context("there is nothing to restart. Start a job with %run or %debug.")?;
    let had_checks = session.job.as_ref().is_some_and(|job| job.debug.checkpoints_added > 0);
    let needs_gdb = last.start != Start::Running || had_checks || !breakpoints(session).is_empty();
    let here = std::mem::replace(&mut session.host.directory, last.directory);
    let started = match needs_gdb {
        true => start_held(session, &last.options, last.start),
        false => job::start(session, &last.options, |_| Ok(())),
    };
    session.host.directory = here;
    started?;
    session.debug.carry_over();
    if needs_gdb { begin(session, arrays::rearm) } else { job::run_on(session) }
}

fn start_held(session: &mut Session, options: &LaunchOptions, start: Start) -> Result<()> {
    let host = haloscope_toolchain::for_running(&session.host)?;
    job::start(session, options, |plan| {
        let after_init = calls_mpi_init(plan)? && start != Start::AtMain;
        let hold = if after_init { settings::HOLD } else { freezer::HOLD_VARIABLE };
        plan.program.variables.insert(hold.into(), "1".into());
        for name in BLOCKING.into_iter().filter(|name| host.variable(name).is_none()) {
            plan.program.variables.insert(name.into(), "1".into());
        }
        Ok(())
    })?;
    session.job()?.debug.start = start;
    Ok(())
}

fn calls_mpi_init(plan: &Plan) -> Result<bool> {
    ensure!(
        !plan.is_static(),
        "a statically linked program cannot be held at its start. Link it without -static."
    );
    // A script that does not show its program is taken to start one that does.
    let Some(program) = &plan.executable else { return Ok(true) };
    let libraries = plan.linkage.libraries.iter().filter(|it| !is_installed(it));
    let mut own = libraries
        .filter(|it| !it.to_string_lossy().contains("/libmpi"))
        .flat_map(|it| Symbols::of(it));
    Ok(plan.linked.is_some() && (program.symbols.starts_mpi() || own.any(|it| it.starts_mpi())))
}

fn begin(session: &mut Session, arm: fn(&mut Session) -> Result<()>) -> Result<Report> {
    remember_launch(session)?;
    let job = session.job()?;
    let (all, start) = (job.living(), job.debug.start);
    let mut lull = job.wait(Instant::now())?;
    if matches!(lull, Lull::Stopped) && !job.debug.has_crashed() {
        job.ask_debugger(Query::Begin)?;
        lull = job.wait(Instant::now())?;
    }
    if !matches!(lull, Lull::Stopped) || job.debug.has_crashed() {
        return conclude(session, lull, &all);
    }
    job.pause_all()?;
    let remarks = plant_waiting(session)?;
    arm(session)?;
    let mut report = match start {
        Start::Running => resume(session, None, Motion::Continue)?,
        _ => conclude(session, lull, &all)?,
    };
    report.blocks.extend(remarks.into_iter().map(Block::Note));
    Ok(report)
}
