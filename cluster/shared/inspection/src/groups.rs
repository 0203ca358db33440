use std::collections::HashMap;
use std::hash::Hash;

use haloscope_base::{Rank, RankSet};

/// Gathers the ranks that have the same thing to show, in the order in which each first appears.
pub fn group_ranks<T: Eq + Hash>(shown: impl IntoIterator<Item = (Rank, T)>) -> Vec<(T, RankSet)> {
    let mut found: HashMap<T, (usize, Vec<Rank>)> = HashMap::new();
    for (index, (rank, thing)) in shown.into_iter().enumerate() {
        found.entry(thing).or_insert((index, Vec::new())).1.push(rank);
    }
    let mut groups = Vec::from_iter(found);
    groups.sort_by_key(|(_, (first, _))| *first);
    groups.into_iter().map(|(thing, (_, ranks))| (thing, RankSet::from_iter(ranks))).collect()
}
