//! Messages about arrays.

use std::collections::BTreeMap;

use haloscope_base::{Rank, RankSet};
use haloscope_grids::task::{Outcome, Task};
use haloscope_grids::{Block, BlockId, Cartesian, Declared};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Query {
    Describe {
        ranks: RankSet,
        /// Expressions that give the grid.
        integers: Vec<String>,
        operands: Vec<String>,
    },
    Work {
        batches: Vec<Batch>,
        visit: Option<Visit>,
    },
}

/// The ranks' stay at a line where checks are made.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Visit {
    /// Names the line. Where it comes again, names mean what they did.
    pub site: u32,
    /// Where this comes again, arrays are where they were.
    pub number: u64,
}

/// Tasks that each of these blocks has a part in.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Batch {
    pub dims: usize,
    pub blocks: Vec<Block>,
    pub tasks: Vec<Task>,
}

/// Each node's part of the work. It keeps every batch, by which its tasks are numbered.
pub fn deal<Node: Ord>(
    batches: &[Batch],
    node_of: impl Fn(Rank) -> Option<Node>,
) -> BTreeMap<Node, Vec<Batch>> {
    let blank = |it: &Batch| Batch { dims: it.dims, blocks: Vec::new(), tasks: it.tasks.clone() };
    let mut parts = BTreeMap::<Node, Vec<Batch>>::new();
    for (index, batch) in batches.iter().enumerate() {
        for (node, block) in batch.blocks.iter().filter_map(|it| Some((node_of(it.rank)?, it))) {
            let part = parts.entry(node).or_insert_with(|| batches.iter().map(blank).collect());
            part[index].blocks.push(*block);
        }
    }
    parts
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Description {
    pub integers: Vec<i64>,
    pub operands: Vec<Declared>,
    pub cartesian: Option<Cartesian>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Reply {
    Described(Description),
    /// For each task, counted through all the batches, and each block of the rank that has a part in it.
    Done(Vec<(usize, BlockId, Outcome)>),
    /// The grid does not fit an array.
    Misfit(String),
    Failed(String),
}

pub type Answer = Vec<(Rank, Reply)>;
