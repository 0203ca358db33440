//! The magics that go with Rust cells.

mod mpi;
mod pull;

use super::Definition;

pub fn definitions() -> Vec<Definition> {
    vec![Definition::line::<pull::Pull>(), Definition::cell::<mpi::Mpi>()]
}
