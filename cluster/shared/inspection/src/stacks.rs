//! The stacks of many ranks as one tree, in time linear in the number of frames.

use std::collections::HashMap;

use haloscope_base::{Rank, RankSet};
use serde::{Deserialize, Serialize};

use crate::{Frame, group_ranks};

/// Ranks with the same stack.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct StackGroup {
    pub ranks: RankSet,
    /// Innermost first.
    pub frames: Vec<Frame>,
}

/// Calls that some ranks have in common, and the ways in which they part after them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Branch {
    pub ranks: RankSet,
    /// Outermost first, each calling the next.
    pub frames: Vec<Frame>,
    pub branches: Vec<Branch>,
}

pub fn group_stacks(stacks: impl IntoIterator<Item = (Rank, Vec<Frame>)>) -> Vec<StackGroup> {
    group_ranks(stacks).into_iter().map(|(frames, ranks)| StackGroup { ranks, frames }).collect()
}

pub fn stack_tree(groups: &[StackGroup]) -> Vec<Branch> {
    branch_out(&groups.iter().collect::<Vec<_>>(), 0)
}

fn frame_at(group: &StackGroup, depth: usize) -> Option<&Frame> {
    group.frames.iter().rev().nth(depth)
}

/// Splits groups that agree on their outermost `depth` frames.
fn branch_out(groups: &[&StackGroup], depth: usize) -> Vec<Branch> {
    let mut parts: Vec<Vec<&StackGroup>> = Vec::new();
    let mut places = HashMap::new();
    for &group in groups {
        let Some(frame) = frame_at(group, depth) else { continue };
        let place = *places.entry(frame).or_insert(parts.len());
        match parts.get_mut(place) {
            Some(part) => part.push(group),
            None => parts.push(vec![group]),
        }
    }
    let branch = |part: Vec<&StackGroup>| {
        let common = |depth| {
            frame_at(part[0], depth).filter(|&frame| {
                part[1..].iter().all(|other| frame_at(other, depth) == Some(frame))
            })
        };
        let frames: Vec<Frame> = (depth..).map_while(common).cloned().collect();
        Branch {
            ranks: part.iter().flat_map(|group| group.ranks.iter()).collect(),
            branches: branch_out(&part, depth + frames.len()),
            frames,
        }
    };
    parts.into_iter().map(branch).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::place::tests::stack;

    #[test]
    fn ranks_part_where_their_stacks_do() {
        let stacks = ["recv swap:4 main:9", "main:12", "send swap:5 main:9", "recv swap:4 main:9"];
        let groups = group_stacks((0..).zip(stacks.map(stack)));
        let ranks: Vec<_> = groups.iter().map(|group| group.ranks.to_string()).collect();
        assert_eq!(ranks, ["0,3", "1", "2"]);

        let branch = |ranks: &str, frames, branches| Branch {
            ranks: ranks.parse().unwrap(),
            frames: stack(frames),
            branches,
        };
        let inner = vec![branch("0,3", "swap:4 recv", vec![]), branch("2", "swap:5 send", vec![])];
        assert_eq!(
            stack_tree(&groups),
            [branch("0,2-3", "main:9", inner), branch("1", "main:12", vec![])]
        );
    }

    /// The frames on the way to a rank, outermost first.
    fn path(tree: &[Branch], rank: Rank) -> Vec<Frame> {
        let ways = tree.iter().filter(|branch| branch.ranks.contains(rank));
        ways.flat_map(|branch| [branch.frames.clone(), path(&branch.branches, rank)].concat())
            .collect()
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn every_stack_can_be_read_back_from_the_tree(
            stacks in prop::collection::vec("[ab]:[12]( [ab]:[12]){0,4}", 1..30)
        ) {
            let tree = stack_tree(&group_stacks((0..).zip(stacks.iter().map(|text| stack(text)))));
            for (rank, text) in (0..).zip(&stacks) {
                let mut found = path(&tree, rank);
                found.reverse();
                prop_assert_eq!(found, stack(text));
            }
        }
    }
}
