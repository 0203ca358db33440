//! A group of magics.

use super::Definition;

pub fn definitions() -> Vec<Definition> {
    Vec::new()
}
