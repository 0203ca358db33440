//! A group of magics.

use super::Definition;

pub fn definitions() -> Vec<Definition> {
    Vec::new()
}

/// What the session keeps from one job to the next.
#[derive(Default)]
pub struct Memory {}

pub fn run_cell(_code: &str, _session: &mut crate::session::Session) -> anyhow::Result<()> {
    anyhow::bail!(
        "this cell is neither magics nor shell lines, and Rust cells are not available. %help lists the magics."
    )
}

/// Where the text to replace starts, and what could replace it.
pub fn complete(
    _code: &str,
    cursor: usize,
    _session: &mut crate::session::Session,
) -> (usize, Vec<String>) {
    (cursor, Vec::new())
}
