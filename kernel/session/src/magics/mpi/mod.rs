//! Magics that look into MPI.

mod queues;

use super::Definition;

pub fn definitions() -> Vec<Definition> {
    vec![Definition::line::<queues::Queues>()]
}
