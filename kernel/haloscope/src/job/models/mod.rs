//! What SYCL, OpenMP offload and CUDA Fortran add to a job.

use anyhow::Result;
use haloscope_toolchain::Host;

use super::{Job, Plan};
use crate::report::Report;

#[derive(Clone, Debug, clap::Args)]
#[group(id = "models")]
pub struct Options {}

pub struct State {}

pub fn prepare(_plan: &mut Plan, _host: &Host) -> Result<State> {
    Ok(State {})
}

/// Called every few milliseconds while a cell waits.
pub fn watch(_job: &mut Job) {}

/// Adds to the report of each halt.
pub fn annotate(_job: &mut Job, report: Report) -> Result<Report> {
    Ok(report)
}
