//! The node's part.

use anyhow::Result;
use haloscope_wire::arrays::{Answer, Query};

use crate::node::Node;

#[derive(Default)]
pub struct State {}

pub fn answer(_node: &mut Node, query: Query) -> Result<Answer> {
    match query {}
}
