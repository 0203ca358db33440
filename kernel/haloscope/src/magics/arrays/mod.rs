//! A group of magics.

use anyhow::Result;

use super::Definition;
use crate::report::Report;
use crate::session::Session;

pub fn definitions() -> Vec<Definition> {
    Vec::new()
}

/// What the session keeps from one job to the next.
#[derive(Default)]
pub struct Memory {}

/// Makes the checks that are armed at these checkpoints. Returns whether the job must stop here.
pub fn at_checkpoints(_session: &mut Session, _ids: &[u32]) -> bool {
    false
}

/// Adds what the checks have found to the report of a running cell.
pub fn annotate(_session: &mut Session, report: Report) -> Result<Report> {
    Ok(report)
}

/// Arms the last job's checks in the job that has replaced it.
pub fn rearm(_session: &mut Session) -> Result<()> {
    Ok(())
}
