//! Which rank owns which cells.

use std::array::from_fn;
use std::collections::BTreeSet;
use std::sync::Arc;

use haloscope_base::{Finding, Rank, RankSet};
use rstar::primitives::{GeomWithData, Rectangle};
use rstar::{AABB, RTree};
use serde::{Deserialize, Serialize};

use crate::region::plus;
use crate::side::Side;
use crate::{AXES, Index, Region};

pub const BAD_GRID: &str = "halo.bad-grid";
const MOST_FAULTS: usize = 8;

/// A block's rank, and its number among that rank's blocks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct BlockId {
    pub rank: Rank,
    pub number: u32,
}

/// A rectangle of a grid that lies in one array of one rank.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Block {
    pub rank: Rank,
    /// Among the blocks of its rank.
    pub number: u32,
    pub origin: Index,
    pub cells: Index,
    pub ghost: Index,
    /// The array's extents, if the user gave them.
    pub shape: Option<Index>,
    /// 1 along an axis on which values sit on faces, of which there is one more than of cells.
    pub stagger: Index,
    /// 1 where that last face is this block's own. Elsewhere the next block owns it.
    pub last_face: Index,
}

impl Block {
    pub fn new(rank: Rank, origin: Index, cells: Index, ghost: Index) -> Block {
        Block {
            rank,
            number: 0,
            origin,
            cells,
            ghost,
            shape: None,
            stagger: [0; 3],
            last_face: [0; 3],
        }
    }

    pub fn id(&self) -> BlockId {
        BlockId { rank: self.rank, number: self.number }
    }

    pub fn owned(&self) -> Region {
        Region::sized(self.origin, plus(self.cells, self.last_face))
    }

    /// The owned cells and their ghosts.
    pub fn held(&self) -> Region {
        Region::sized(self.origin, plus(self.cells, self.stagger)).grown(self.ghost)
    }
}

/// A coarse index: `f64` cannot overflow in the tree's sums of wild sizes.
type Entry = GeomWithData<Rectangle<[f64; 3]>, usize>;

#[derive(Clone, Debug)]
pub struct Decomposition {
    pub dims: usize,
    pub periodic: [bool; 3],
    /// In the order of their ids, and never none. A rank with no cells has no block.
    pub blocks: Vec<Block>,
    pub domain: Region,
    /// Where each block is in `blocks`.
    index: Arc<RTree<Entry>>,
}

impl PartialEq for Decomposition {
    fn eq(&self, other: &Self) -> bool {
        (self.dims, self.periodic, &self.blocks) == (other.dims, other.periodic, &other.blocks)
    }
}

/// With its far faces, so that it still holds a block that is staggered later.
fn corners(region: &Region) -> [[f64; 3]; 2] {
    [region.start, region.end].map(|corner| corner.map(|at| at as f64))
}

/// Many parts are first divided between two halves, since each would be compared with every hole.
fn uncovered(whole: Region, parts: Vec<Region>) -> Vec<Region> {
    const FEW: usize = 32;
    let starts = |axis: usize| {
        let inside = parts.iter().map(|it| it.start[axis]).filter(|&it| it > whole.start[axis]);
        (axis, Vec::from_iter(inside))
    };
    let busiest = (parts.len() > FEW).then(|| (0..3).map(starts).max_by_key(|it| it.1.len()));
    let Some((axis, mut starts)) = busiest.flatten().filter(|it| !it.1.is_empty()) else {
        return parts.iter().fold(vec![whole], |holes, part| {
            holes.into_iter().flat_map(|hole| hole.without(part)).collect()
        });
    };
    let middle = starts.len() / 2;
    let cut = *starts.select_nth_unstable(middle).1;
    let halves = [whole.start[axis]..cut, cut..whole.end[axis]].map(|it| whole.with(axis, it));
    let within = |half: Region| {
        let met = parts.iter().filter(|it| !it.intersect(&half).is_empty());
        uncovered(half, met.copied().collect())
    };
    halves.into_iter().flat_map(within).collect()
}

impl Decomposition {
    /// `None` if no block has cells.
    pub fn new(dims: usize, periodic: [bool; 3], mut blocks: Vec<Block>) -> Option<Decomposition> {
        blocks.retain(|block| !block.owned().is_empty());
        blocks.sort_by_key(Block::id);
        let domain = blocks.iter().map(Block::owned).reduce(|a, b| a.hull(&b))?;
        let entries = blocks.iter().map(|block| corners(&block.owned())).enumerate();
        let entries =
            entries.map(|(at, [low, high])| Entry::new(Rectangle::from_corners(low, high), at));
        let index = RTree::bulk_load(entries.collect()).into();
        Some(Decomposition { dims, periodic, blocks, domain, index })
    }

    /// One cell for each rank, for quantities that are not arrays.
    pub fn of_ranks(ranks: &RankSet) -> Option<Decomposition> {
        let block = |rank| Block::new(rank, [rank.into(), 0, 0], [1; 3], [0; 3]);
        Decomposition::new(1, [false; 3], ranks.iter().map(block).collect())
    }

    /// The grid of a field that also sits on the faces across `axis`.
    pub fn staggered(mut self, axis: usize) -> Decomposition {
        if self.blocks[0].stagger[axis] == 0 {
            let closed = i64::from(!self.periodic[axis]);
            for block in &mut self.blocks {
                block.stagger[axis] = 1;
                if block.owned().end[axis] == self.domain.end[axis] {
                    block.last_face[axis] = closed;
                }
            }
            self.domain.end[axis] += closed;
        }
        self
    }

    pub fn block(&self, id: BlockId) -> Option<&Block> {
        let found = self.blocks.binary_search_by_key(&id, Block::id);
        found.ok().map(|position| &self.blocks[position])
    }

    pub fn owner(&self, cell: Index) -> Option<&Block> {
        self.meeting(&Region::cell(cell)).next()
    }

    /// The blocks that own a cell of `region`, in their order.
    fn meeting<'a>(&'a self, region: &Region) -> impl Iterator<Item = &'a Block> + use<'a> {
        let ([low, high], region) = (corners(region), *region);
        let near = self.index.locate_in_envelope_intersecting(&AABB::from_corners(low, high));
        let places = BTreeSet::from_iter(near.map(|entry| entry.data));
        places
            .into_iter()
            .map(|at| &self.blocks[at])
            .filter(move |it| !it.owned().intersect(&region).is_empty())
    }

    /// Each pair of blocks that own the same cells, with those cells.
    pub fn overlapping(&self) -> impl Iterator<Item = (&Block, &Block, Region)> {
        self.blocks.iter().flat_map(move |a| {
            let later = self.meeting(&a.owned()).filter(|b| b.id() > a.id());
            later.map(move |b| (a, b, a.owned().intersect(&b.owned())))
        })
    }

    /// `cell` brought into the domain along the periodic axes.
    pub fn wrap(&self, cell: Index) -> Index {
        let (start, size) = (self.domain.start, self.domain.size());
        from_fn(|axis| match self.periodic[axis] {
            true => start[axis] + (cell[axis] - start[axis]).rem_euclid(size[axis]),
            false => cell[axis],
        })
    }

    /// The blocks that touch `block` on `side`.
    pub fn neighbours(&self, block: &Block, side: Side) -> Vec<&Block> {
        let layer = side.of(&block.owned(), &block.owned().grown([1; 3]));
        let layer = Region::sized(self.wrap(layer.start), layer.size());
        self.meeting(&layer).collect()
    }

    /// Overlaps, gaps, and halos that reach past a neighbour.
    pub fn faults(&self) -> Vec<Finding> {
        let overlaps: Vec<Finding> = self.overlaps().take(MOST_FAULTS).collect();
        if !overlaps.is_empty() {
            return overlaps;
        }
        match self.gap() {
            Some(gap) => vec![gap],
            None => self.wide_halos().take(MOST_FAULTS).collect(),
        }
    }

    fn overlaps(&self) -> impl Iterator<Item = Finding> + '_ {
        self.overlapping().map(|(a, b, shared)| {
            let cells = shared.describe(self.dims);
            let symptom = format!("Ranks {} and {} overlap: both own {cells}.", a.rank, b.rank);
            Finding::error(BAD_GRID, symptom)
                .because("--cells must leave out the ghosts, and --origin is a global index.")
                .on(RankSet::from_iter([a.rank, b.rank]))
                .with("problem", "overlap")
        })
    }

    /// The parts of the domain that no rank owns.
    pub fn holes(&self) -> Vec<Region> {
        let owned =
            self.blocks.iter().map(|block| block.owned().volume()).fold(0, u64::saturating_add);
        if owned == self.domain.volume() && owned < u64::MAX && self.overlapping().next().is_none()
        {
            return Vec::new();
        }
        uncovered(self.domain, self.blocks.iter().map(Block::owned).collect())
    }

    fn gap(&self) -> Option<Finding> {
        let holes = self.holes();
        let first = holes.first()?;
        let beside = |block: &&Block| !block.owned().intersect(&first.grown([1; 3])).is_empty();
        let cells = holes.iter().map(Region::volume).fold(0, u64::saturating_add);
        let symptom = format!(
            "There is a gap: no rank owns {} ({cells} of the domain's {} cells have no owner).",
            first.describe(self.dims),
            self.domain.volume()
        );
        let finding = Finding::error(BAD_GRID, symptom)
            .because("Each block must start where the one before it ends. Axes go x first.")
            .on(self.blocks.iter().filter(beside).map(|block| block.rank).collect::<RankSet>());
        Some(finding.with("problem", "gap").with("cells", cells))
    }

    fn wide_halos(&self) -> impl Iterator<Item = Finding> + '_ {
        let faces = |block| Side::faces(self.dims).map(move |(axis, side)| (block, axis, side));
        self.blocks.iter().flat_map(faces).filter_map(|(block, axis, side)| {
            let neighbours = self.neighbours(block, side);
            let thin =
                neighbours.into_iter().find(|other| other.cells[axis] < block.ghost[axis])?;
            let symptom = format!(
                "Rank {}'s {side} halo is {} cells wide, wider than its neighbour: rank {} owns {} \
                 along {}.",
                block.rank, block.ghost[axis], thin.rank, thin.cells[axis], AXES[axis]
            );
            let finding = Finding::error(BAD_GRID, symptom)
                .because("One exchange cannot fill it. Use fewer ranks along that axis.")
                .on(RankSet::from_iter([block.rank, thin.rank]));
            Some(finding.with("problem", "wide-halo").with("side", side.to_string()))
        })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::{decompositions, seeded};

    fn strips(strips: &[(i64, i64)], ghost: i64) -> Decomposition {
        let block = |(rank, &(x, n))| Block::new(rank, [x, 1, 0], [n, 4, 1], [ghost, ghost, 0]);
        Decomposition::new(2, [false; 3], (0..).zip(strips).map(block).collect()).unwrap()
    }

    fn symptoms(grid: &Decomposition) -> Vec<String> {
        grid.faults().into_iter().map(|finding| finding.symptom).collect()
    }

    #[test]
    fn faults_name_ranks_and_cells() {
        assert_eq!(
            symptoms(&strips(&[(1, 6), (5, 4)], 1)),
            ["Ranks 0 and 1 overlap: both own x 5 to 6, y 1 to 4."]
        );
        assert!(symptoms(&strips(&[(1, 4), (6, 4)], 1))[0].contains("no rank owns x 5, y 1 to 4"));
        let wide = symptoms(&strips(&[(1, 4), (5, 1)], 2));
        assert!(wide.len() == 1 && wide[0].starts_with("Rank 0's x+ halo is 2"), "{wide:?}");
    }

    #[test]
    fn the_holes_among_many_blocks_are_the_missing_ones() {
        let block = |n: u32| {
            Block::new(n, [n % 30 * 4, n / 30 * 3, 0].map(i64::from), [4, 3, 1], [1, 1, 0])
        };
        let missing = [47, 333, 898];
        let blocks = (0..900).filter(|n| !missing.contains(n)).map(block).collect();
        let mut holes = Decomposition::new(2, [false; 3], blocks).unwrap().holes();
        holes.sort_by_key(|it| it.start[1]);
        assert_eq!(holes, missing.map(|n| block(n).owned()));
    }

    #[test]
    fn only_the_last_block_owns_its_last_face() {
        let grid = strips(&[(1, 4), (5, 3)], 1).staggered(0);
        assert_eq!(
            grid.blocks.iter().map(|b| b.owned().along(0)).collect::<Vec<_>>(),
            [1..5, 5..9]
        );
        assert_eq!(grid.blocks[0].held().along(0), 0..7);
    }

    proptest! {
        #![proptest_config(seeded(64))]

        #[test]
        fn a_tiling_is_sound_until_a_block_changes(grid in decompositions(), pick: usize, grow: bool) {
            prop_assert_eq!(symptoms(&grid), [""; 0]);
            let mut spoiled = grid.clone();
            let block = &mut spoiled.blocks[pick % grid.blocks.len()];
            if block.owned().end[0] < grid.domain.end[0] {
                block.cells[0] += if grow { 1 } else { -1 };
                let problem = if grow { "overlap" } else { "gap" };
                prop_assert_eq!(&spoiled.faults()[0].details["problem"], problem);
            }
        }
    }
}
