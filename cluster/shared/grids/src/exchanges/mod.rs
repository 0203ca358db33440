//! Works out a grid from which cell of which rank each ghost is a copy of.

mod borders;
mod fold;
pub mod reciprocity;
#[cfg(test)]
mod tests;

use std::array::from_fn;
use std::collections::BTreeMap;

use haloscope_base::Rank;

pub use borders::{Dispute, End};

use crate::Index;
use crate::region::minus;
use borders::{Face, Widths};

/// One rank's array. Indices count from 0, x first.
#[derive(Clone, Debug, PartialEq)]
pub struct Extent {
    pub dims: usize,
    pub size: Index,
    /// Along each axis, how many elements come before index 1, where the language says so.
    pub before_one: [Option<i64>; 3],
}

/// An element that holds a copy of another rank's, or through MPI of its own rank's.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Link {
    pub rank: Rank,
    pub ghost: Index,
    pub owner: Rank,
    pub cell: Index,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Layout {
    pub dims: usize,
    pub ghost: Index,
    pub stagger: [bool; 3],
    pub periodic: [bool; 3],
    /// By rank.
    pub blocks: Vec<Placed>,
    /// Whether rows were found in an array that has one index.
    pub is_folded: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Placed {
    /// From 0.
    pub origin: Index,
    pub cells: Index,
    pub shape: Index,
}

/// `Ok(None)` unless the links are those of rectangles that meet face to face, one for each rank.
pub fn layout(extents: &[Extent], links: &[Link]) -> Result<Option<Layout>, Box<Dispute>> {
    let mut found = Ok(None);
    // The fold with the most axes that explains the links.
    for (extents, folded, is_folded) in readings(extents, links) {
        let Some(faces) = borders::faces(&extents, &folded) else { continue };
        match borders::agree(&extents, &faces).map(|it| place(&extents, &faces, it?)) {
            Ok(Some(layout)) => found = Ok(Some(Layout { is_folded, ..layout })),
            Err(dispute) if !matches!(found, Ok(Some(_))) && is_real(&dispute, links) => {
                found = Err(dispute)
            }
            _ => {}
        }
    }
    found
}

/// The layout that was most likely meant, where [`layout`] finds a dispute.
pub fn meant(extents: &[Extent], links: &[Link]) -> Option<Layout> {
    readings(extents, links).into_iter().rev().find_map(|(extents, links, is_folded)| {
        let mut faces = borders::faces(&extents, &links)?;
        let widths = borders::mend(&extents, &mut faces)?;
        Some(Layout { is_folded, ..place(&extents, &faces, widths)? })
    })
}

/// Whether the links go both ways across a border. It is an error if the two ways disagree.
pub fn mirrored(extents: &[Extent], links: &[Link]) -> Result<bool, Box<Dispute>> {
    let mut found = Ok(false);
    for (extents, folded, _) in readings(extents, links) {
        let Some(faces) = borders::faces(&extents, &folded) else { continue };
        match borders::agree(&extents, &faces) {
            Ok(Some(_)) if faces.len() > 1 => return Ok(true),
            Err(dispute) if is_real(&dispute, links) => found = Err(dispute),
            _ => {}
        }
    }
    found
}

/// False if the two links undo each other as they are, and it is a guessed pitch that parts them.
fn is_real(dispute: &Dispute, links: &[Link]) -> bool {
    let [one, other] = dispute.links.map(|it| links[it]);
    minus(one.ghost, one.cell) != minus(other.cell, other.ghost)
}

/// The arrays as they are, or if they are flat and have rows, with two axes and then with three.
fn readings(extents: &[Extent], links: &[Link]) -> Vec<(Vec<Extent>, Vec<Link>, bool)> {
    let is_flat = extents.iter().all(|it| it.dims == 1);
    let Some((extents, links)) = is_flat.then(|| fold::last_axis(extents, links)).flatten() else {
        return vec![(extents.to_vec(), links.to_vec(), false)];
    };
    let planes = fold::last_axis(&extents, &links);
    [(extents, links)].into_iter().chain(planes).map(|it| (it.0, it.1, true)).collect()
}

fn place(extents: &[Extent], faces: &[Face], widths: [Widths; 3]) -> Option<Layout> {
    let mut cells = Vec::from_iter(
        extents.iter().map(|it| from_fn(|axis| it.size[axis] - widths[axis].spare())),
    );
    // Where a block has a neighbour above, the shift between them is its length, whatever its padding.
    for face in faces {
        let lower: &mut Index =
            &mut cells[if face.is_high { face.rank } else { face.owner } as usize];
        lower[face.axis] = face.shift[face.axis].abs();
    }
    cells.iter().flatten().all(|&it| it > 0).then_some(())?;
    let mut above = BTreeMap::new();
    for face in faces {
        let (lower, upper) =
            if face.is_high { (face.rank, face.owner) } else { (face.owner, face.rank) };
        let is_flush = (0..3).all(|axis| {
            axis == face.axis || cells[lower as usize][axis] == cells[upper as usize][axis]
        });
        (*above.entry((lower as usize, face.axis)).or_insert(upper as usize) == upper as usize
            && is_flush)
            .then_some(())?;
    }
    let below: BTreeMap<_, _> =
        above.iter().map(|(&(lower, axis), &upper)| ((upper, axis), lower)).collect();
    let along = |map: &BTreeMap<(usize, usize), usize>, start: usize, axis| {
        let rest = std::iter::successors(map.get(&(start, axis)), |&&rank| map.get(&(rank, axis)));
        Vec::from_iter(rest.copied().take(extents.len()))
    };
    let periodic: [bool; 3] = from_fn(|axis| along(&above, 0, axis).contains(&0));
    let period = |axis| {
        along(&above, 0, axis)
            .into_iter()
            .take_while(|&it| it != 0)
            .chain([0])
            .map(|it| cells[it][axis])
            .sum()
    };
    let periods: Index = from_fn(period);
    // A ring has no first block, so rank 0's is taken for it.
    let first = (0..3)
        .filter(|&axis| !periodic[axis])
        .fold(0, |rank, axis| along(&below, rank, axis).pop().unwrap_or(rank));
    let (mut origins, mut open) = (BTreeMap::from([(first, [0; 3])]), vec![first]);
    while let Some(rank) = open.pop() {
        for axis in 0..3 {
            let Some(&next) = above.get(&(rank, axis)) else { continue };
            let mut origin: Index = origins[&rank];
            origin[axis] += cells[rank][axis];
            if periodic[axis] {
                origin[axis] %= periods[axis];
            }
            match origins.get(&next) {
                None => {
                    origins.insert(next, origin);
                    open.push(next);
                }
                Some(known) => (*known == origin).then_some(())?,
            }
        }
    }
    (origins.len() == extents.len()).then_some(())?;
    let blocks = origins.into_iter().map(|(rank, origin)| Placed {
        origin,
        cells: cells[rank],
        shape: extents[rank].size,
    });
    let (ghost, stagger) = (widths.map(|it| it.ghost), widths.map(|it| it.is_staggered));
    Some(Layout {
        dims: extents[0].dims,
        ghost,
        stagger,
        periodic,
        blocks: blocks.collect(),
        is_folded: false,
    })
}
