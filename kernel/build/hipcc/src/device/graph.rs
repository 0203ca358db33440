//! The loops among some blocks of a function, and where the ways from a branch meet again.

use std::collections::{HashMap, HashSet};

use petgraph::algo::dominators::{self, Dominators};
use petgraph::algo::kosaraju_scc;
use petgraph::graph::{DiGraph, NodeIndex};
use petgraph::visit::Reversed;

use crate::llvm::Block;

pub struct Graph {
    /// One node, with no block, stands for all blocks outside.
    edges: DiGraph<Option<Block>, ()>,
    nodes: HashMap<Block, NodeIndex>,
    post_dominators: Dominators<NodeIndex>,
}

/// A loop with one way in.
pub struct Loop {
    pub blocks: Vec<Block>,
    /// The block outside that leads in.
    pub opening: Block,
    pub header: Block,
}

impl Graph {
    pub fn of(blocks: &[Block]) -> Graph {
        let mut edges = DiGraph::new();
        let outside = edges.add_node(None);
        let nodes: HashMap<_, _> = blocks.iter().map(|&b| (b, edges.add_node(Some(b)))).collect();
        for block in blocks {
            if block.successors().is_empty() {
                edges.add_edge(nodes[block], outside, ());
            }
            for next in block.successors() {
                edges.add_edge(nodes[block], nodes.get(&next).copied().unwrap_or(outside), ());
            }
        }
        let post_dominators = dominators::simple_fast(Reversed(&edges), outside);
        Graph { edges, nodes, post_dominators }
    }

    /// The outermost ones.
    pub fn loops(&self) -> Vec<Loop> {
        let repeats = |part: &Vec<_>| part.len() > 1 || self.edges.contains_edge(part[0], part[0]);
        let parts = kosaraju_scc(&self.edges).into_iter().filter(repeats);
        parts
            .filter_map(|part| Loop::of(part.iter().flat_map(|&n| self.edges[n]).collect()))
            .collect()
    }

    /// The blocks that a thread may or may not run, depending on the branch at the end of `block`.
    pub fn governed_by(&self, block: Block) -> Vec<Block> {
        let join = self.post_dominators.immediate_dominator(self.nodes[&block]);
        let mut pending: Vec<_> = self.edges.neighbors(self.nodes[&block]).collect();
        let mut governed = HashSet::new();
        while let Some(node) = pending.pop() {
            if Some(node) != join && governed.insert(node) {
                pending.extend(self.edges.neighbors(node));
            }
        }
        governed.into_iter().filter_map(|node| self.edges[node]).collect()
    }
}

impl Loop {
    fn of(blocks: Vec<Block>) -> Option<Loop> {
        let inside: HashSet<_> = blocks.iter().copied().collect();
        let edges =
            blocks.iter().flat_map(|&to| to.predecessors().into_iter().map(move |f| (f, to)));
        let ways_in: Vec<_> = edges.filter(|(from, _)| !inside.contains(from)).collect();
        let &[(opening, header)] = &ways_in[..] else { return None };
        Some(Loop { blocks, opening, header })
    }

    /// The loops directly inside it.
    pub fn inner(&self) -> Vec<Loop> {
        let body: Vec<_> = self.blocks.iter().copied().filter(|&b| b != self.header).collect();
        Graph::of(&body).loops()
    }
}
