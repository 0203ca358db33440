//! MPI checking's part of a job.

use anyhow::Result;
use haloscope_analysis::Finding;
use haloscope_toolchain::Host;

use super::{Job, Plan};
use crate::report::Report;

#[derive(Clone, Debug, clap::Args)]
pub struct Options {}

pub struct State {}

pub fn prepare(plan: &mut Plan, host: &Host) -> Result<State> {
    plan.program.preload.push(haloscope_mpi_layer::tracer(&host.installation)?);
    Ok(State {})
}

/// Called every few milliseconds while a cell waits. Returns the report of a proven deadlock.
pub fn watch(_job: &mut Job) -> Result<Option<Report>> {
    Ok(None)
}

/// Called at each halt, while the nodes can still be asked.
pub fn findings(_job: &mut Job) -> Result<Vec<Finding>> {
    Ok(Vec::new())
}
