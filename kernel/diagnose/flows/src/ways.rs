//! The ways by which operations that differ lead to where that shows.

use std::cmp::Reverse;
use std::collections::{BTreeMap, VecDeque};

use crate::graph::{Graph, NONE, NodeId};

const MOST_LINES: usize = 24;

pub(crate) struct Ways {
    ends: Vec<NodeId>,
    next: Vec<NodeId>,
}

impl Ways {
    /// Each goes to the latest of `ends` that it can reach through operations that carry it on.
    pub fn to(graph: &Graph, mut ends: Vec<NodeId>, carries: impl Fn(NodeId) -> bool) -> Ways {
        ends.sort_by_key(|&it| Reverse((graph[it].beat, it)));
        let mut ways =
            Ways { ends: vec![NONE; graph.nodes.len()], next: vec![NONE; graph.nodes.len()] };
        let mut open = VecDeque::new();
        for end in ends {
            open.push_back((end, NONE));
            while let Some((id, next)) = open.pop_front() {
                if ways.ends[id as usize] == NONE && carries(id) {
                    (ways.ends[id as usize], ways.next[id as usize]) = (end, next);
                    open.extend(graph.sources(id).map(|it| (it, id)));
                }
            }
        }
        ways
    }

    pub fn end(&self, id: NodeId) -> Option<NodeId> {
        Some(self.ends[id as usize]).filter(|&it| it != NONE)
    }

    pub fn next(&self, id: NodeId) -> Option<NodeId> {
        Some(self.next[id as usize]).filter(|&it| it != NONE)
    }
}

/// The first beat's roots of each instruction, the earliest instruction first.
pub(crate) fn by_line(graph: &Graph, roots: impl Iterator<Item = NodeId>) -> Vec<Vec<NodeId>> {
    let mut lines = BTreeMap::<_, Vec<NodeId>>::new();
    roots.for_each(|it| lines.entry(graph[it].site).or_default().push(it));
    let mut lines = Vec::from_iter(lines.into_values());
    for roots in &mut lines {
        let first = roots.iter().map(|&it| graph[it].beat).min();
        roots.retain(|&it| Some(graph[it].beat) == first);
    }
    lines.sort_by_cached_key(|it| it.iter().map(|&it| graph.time(it)).min());
    lines.truncate(MOST_LINES);
    lines
}
