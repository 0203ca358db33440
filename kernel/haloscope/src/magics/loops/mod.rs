//! From a hot loop to a checked OpenMP directive.

mod insert;
mod profile;
mod ranking;
mod runs;
mod scaling;
mod scope;
mod sources;
mod trace;
mod verdict;

use std::collections::HashMap;
use std::path::PathBuf;

use super::Definition;

pub fn definitions() -> Vec<Definition> {
    vec![Definition::line::<profile::Loops>(), Definition::line::<scope::Scope>()]
}

/// What the session keeps from one cell to the next.
#[derive(Default)]
pub struct Memory {
    /// How each program was last run, which is how `%scope` runs it again.
    runs: HashMap<PathBuf, runs::Run>,
    sources: sources::Cache,
}
