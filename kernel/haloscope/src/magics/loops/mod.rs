//! A group of magics.

use super::Definition;

pub fn definitions() -> Vec<Definition> {
    Vec::new()
}

/// What the session keeps from one cell to the next.
#[derive(Default)]
pub struct Memory {}
