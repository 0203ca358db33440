//! Arrays that are spread over the ranks: finding, reading, checking and drawing them.

pub mod checks;
pub mod declaration;
pub mod field;
pub mod history;
pub mod log;
pub mod nodes;
pub mod record;
pub mod save;
pub mod selection;
pub mod sketch;
pub mod survey;

use anyhow::{Result, bail};
use haloscope_analysis::Finding;

pub use checks::{annotate, at_checkpoints, rearm};
pub use selection::{Selection, fetch};
pub use survey::picture;

use crate::report::{Report, Tone};
use crate::session::Session;

/// What the session keeps from one job to the next.
#[derive(Default)]
pub struct Memory {
    pub known: nodes::Known,
    checks: checks::Checks,
}

/// The grid does not describe the program, so nothing can be read by it.
#[derive(Debug, thiserror::Error)]
#[error("{}", .0[0].symptom)]
pub struct BadGrid(pub Vec<Finding>);

/// Shows the findings of a bad grid before the cell fails for it.
pub fn explained<T>(session: &mut Session, outcome: Result<T>) -> Result<T> {
    match outcome.map_err(anyhow::Error::downcast::<BadGrid>) {
        Ok(value) => Ok(value),
        Err(Err(other)) => Err(other),
        Err(Ok(bad)) => {
            session
                .show(Report::titled(Tone::Bad, "The grid does not fit.").findings(bad.0.clone()));
            match bad.0[0].details["problem"] == field::SURPLUS {
                true => bail!("{bad}"),
                false => bail!("{bad} Correct the grid with %grid, or this array's --shape."),
            }
        }
    }
}
