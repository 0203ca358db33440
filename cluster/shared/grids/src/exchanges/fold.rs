//! Finds the rows and planes of arrays that have one index.

use std::collections::{BTreeMap, BTreeSet};

use super::{Extent, Link};
use crate::Index;

/// More ghosts side by side than this are a row, and no halo of a line.
const WIDEST: i64 = 8;

/// Splits the last axis in two. `None` unless the links show a pitch along it in every array.
pub fn last_axis(extents: &[Extent], links: &[Link]) -> Option<(Vec<Extent>, Vec<Link>)> {
    let axis = extents[0].dims - 1;
    let along = |it: &Link| (it.rank, it.owner, it.ghost[axis] - it.cell[axis], it.ghost[axis]);
    let sorted = Vec::from_iter(BTreeSet::from_iter(links.iter().map(along)));
    // By rank: the start and length of each run of ghosts, and of each run that is sent.
    let mut runs = vec![[BTreeMap::new(), BTreeMap::new()]; extents.len()];
    for run in sorted.chunk_by(|a, b| (a.0, a.1, a.2, a.3 + 1) == *b) {
        let (rank, owner, shift, first) = run[0];
        runs[rank as usize][0].insert(first, run.len() as i64);
        runs[owner as usize][1].insert(first - shift, run.len() as i64);
    }
    let pitches: Vec<i64> = runs.iter().map(pitch).collect::<Option<_>>()?;
    let fold = |rank: u32, mut index: Index| {
        let pitch = pitches[rank as usize];
        (index[axis], index[axis + 1]) = (index[axis] % pitch, index[axis] / pitch);
        index
    };
    let links = links.iter().map(|it| Link {
        ghost: fold(it.rank, it.ghost),
        cell: fold(it.owner, it.cell),
        ..*it
    });
    let extents = extents.iter().zip(&pitches).map(|(it, &pitch)| {
        let mut size = it.size;
        (size[axis], size[axis + 1]) = (pitch, size[axis] / pitch);
        Extent { dims: axis + 2, size, before_one: [None; 3] }
    });
    Some((extents.collect(), links.collect()))
}

fn pitch(runs @ [ghosts, sent]: &[BTreeMap<i64, i64>; 2]) -> Option<i64> {
    // A column is many short runs, a pitch apart.
    let is_short = |(_, length): &(&i64, &i64)| **length <= WIDEST;
    let columns =
        runs.iter().map(|runs| BTreeSet::from_iter(runs.iter().filter(is_short).map(|it| *it.0)));
    let starts = columns.max_by_key(BTreeSet::len)?;
    let list = Vec::from_iter(starts.iter().copied());
    let steps = BTreeSet::from_iter(
        [1, 2]
            .into_iter()
            .flat_map(|lag| list.iter().zip(list.iter().skip(lag)).map(|(a, b)| b - a)),
    );
    let score = |step: i64| starts.iter().filter(|&start| starts.contains(&(start + step))).count();
    let best = steps.into_iter().take(64).map(|step| (score(step), -step)).max();
    if let Some((_, step)) = best.filter(|&(score, _)| score >= 2 && 2 * score >= starts.len()) {
        return Some(-step);
    }
    // A row of ghosts lies a pitch from the next such row, or from the one that is sent.
    let rows =
        BTreeSet::from_iter(ghosts.iter().chain(sent).filter(|it| !is_short(it)).map(|it| *it.0));
    let longest = *ghosts.values().chain(sent.values()).max()?;
    rows.iter()
        .zip(rows.iter().skip(1))
        .map(|(a, b)| b - a)
        .filter(|&it| it >= longest)
        .min()
        .filter(|&it| it <= longest + 2 * WIDEST)
}
