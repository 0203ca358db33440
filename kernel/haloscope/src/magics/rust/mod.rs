//! Rust cells, which evcxr evaluates in a process of its own, and the magics that go with them.

mod cell;
mod diagnostics;
mod kit;
mod mpi;
mod pull;
mod worker;
mod workplace;

pub use cell::{complete, run_cell};
pub use workplace::check_toolchain;

use super::Definition;

pub fn definitions() -> Vec<Definition> {
    vec![Definition::line::<pull::Pull>(), Definition::cell::<mpi::Mpi>()]
}

/// What the session keeps from cell to cell.
#[derive(Default)]
pub struct Memory {
    /// Started by the first Rust cell.
    worker: Option<worker::Worker>,
}
