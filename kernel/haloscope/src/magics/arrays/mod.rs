//! Arrays that are spread over the ranks: views, halos, invariants and divergence.

mod animation;
mod checks;
mod declaration;
mod diverge;
mod field;
mod grid;
mod halo;
mod history;
mod invariant;
mod lines;
mod log;
mod nodes;
mod record;
mod save;
mod selection;
mod sketch;
mod survey;
mod view;

use anyhow::{Result, bail};
use haloscope_analysis::Finding;

pub use checks::{annotate, at_checkpoints, rearm};
pub use selection::{Selection, fetch};
pub use survey::picture;

use super::Definition;
use crate::report::{Report, Tone};
use crate::session::Session;

pub fn definitions() -> Vec<Definition> {
    vec![
        Definition::line::<grid::Grid>(),
        Definition::line::<view::View>(),
        Definition::cell::<view::Views>(),
        Definition::line::<halo::Halo>(),
        Definition::cell::<halo::Halos>(),
        Definition::line::<invariant::Invariant>(),
        Definition::cell::<invariant::Invariants>(),
        Definition::line::<diverge::Diverge>(),
    ]
}

/// What the session keeps from one job to the next.
#[derive(Default)]
pub struct Memory {
    known: nodes::Known,
    checks: checks::Checks,
}

/// The grid does not describe the program, so nothing can be read by it.
#[derive(Debug, thiserror::Error)]
#[error("{}", .0[0].symptom)]
struct BadGrid(Vec<Finding>);

/// Shows the findings of a bad grid before the cell fails for it.
fn explained<T>(session: &mut Session, outcome: Result<T>) -> Result<T> {
    match outcome.map_err(anyhow::Error::downcast::<BadGrid>) {
        Ok(value) => Ok(value),
        Err(Err(other)) => Err(other),
        Err(Ok(bad)) => {
            session
                .show(Report::titled(Tone::Bad, "The grid does not fit.").findings(bad.0.clone()));
            bail!("{bad} Correct the grid with %grid, or this array's --shape.")
        }
    }
}
