//! Completes a grid from what the program states: array bounds and a Cartesian communicator.

use std::array::from_fn;
use std::collections::BTreeMap;

use haloscope_base::{Finding, Rank};
use serde::{Deserialize, Serialize};

use crate::region::permutations;
use crate::{AXES, BAD_GRID, Block, Declared, Decomposition, Index, Notation, Region, written};

/// No real grid comes near this, and it keeps sums of indices from overflowing.
const LARGEST: i64 = 1 << 40;

/// A rank's place in a Cartesian communicator, in MPI's order of dimensions.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Cartesian {
    pub dims: Vec<i64>,
    pub periods: Vec<bool>,
    pub coords: Vec<i64>,
}

/// What is known of one rank's block. Lists go x first, and are empty if the user gave none.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Stated {
    pub rank: Rank,
    pub cells: Vec<i64>,
    pub origin: Vec<i64>,
    /// One width serves all axes.
    pub ghost: Vec<i64>,
    pub shape: Vec<i64>,
    pub array: Option<Declared>,
    pub cartesian: Option<Cartesian>,
}

/// Where the origins came from.
#[derive(Clone, Debug, PartialEq)]
pub enum Placement {
    Given,
    Bounds,
    /// With the axis of each of the communicator's dimensions.
    Cartesian(Vec<usize>),
    /// Nothing says where the blocks are, so they lie end to end in the order of their ranks.
    RankOrder,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Inference {
    pub grid: Decomposition,
    pub placement: Placement,
    /// Whether the width of the halo was worked out, and not given.
    pub ghost_from_bounds: bool,
}

/// The grids that fit what is stated, the likeliest first and never none.
///
/// There are several when a communicator's dimensions could be matched to the axes in several ways.
/// `stagger` is 1 along the axes on which the stated array has an extra face.
pub fn infer(
    ranks: &[Stated],
    periodic: Option<[bool; 3]>,
    stagger: Index,
) -> Result<Vec<Inference>, Box<Finding>> {
    let bad = |symptom: &str| Box::new(Finding::error(BAD_GRID, symptom).with("problem", "size"));
    let first = ranks.first().ok_or_else(|| bad("No rank has a block."))?;
    let lists = [first.cells.len(), first.origin.len(), first.shape.len()];
    let dims = lists.into_iter().find(|&length| length > 0);
    let dims = dims.or(first.array.as_ref().map(|array| array.axes.len())).unwrap_or(1);
    if dims > 3 {
        return Err(bad("A grid has at most three dimensions; name a section of the array."));
    }
    let lowest = from_fn(|axis| ranks.iter().filter_map(|rank| rank.lower(axis)).min());
    let sized = |rank: &Stated| {
        rank.block(dims, stagger, lowest).map_err(|why| Box::new(bad(&why).on(rank.rank)))
    };
    let blocks = ranks.iter().map(sized).collect::<Result<Vec<Block>, _>>()?;
    let place = |origins: Vec<Index>, periods: [bool; 3], placement| {
        let moved = blocks.iter().zip(origins).map(|(block, origin)| Block { origin, ..*block });
        let grid = Decomposition::new(dims, periodic.unwrap_or(periods), moved.collect())?;
        let ghost_from_bounds = first.ghost.is_empty() && grid.blocks[0].ghost != [0; 3];
        Some(Inference { grid, placement, ghost_from_bounds })
    };
    let own: Vec<Index> = blocks.iter().map(|block| block.origin).collect();
    let placement = if first.origin.is_empty() { Placement::Bounds } else { Placement::Given };
    let mut direct = place(own.clone(), [false; 3], placement).ok_or_else(|| {
        Box::new(bad("No rank has any cells.").because("Are the sizes set yet at this line?"))
    })?;
    let mut layouts = Vec::new();
    for axes in axis_orders(first, dims) {
        if let Some((origins, periods)) =
            by_communicator(ranks, &blocks, &axes, direct.grid.domain.start)
        {
            layouts.extend(place(origins, periods, Placement::Cartesian(axes)));
        }
    }
    layouts.retain(|layout| layout.grid.holes().is_empty());
    layouts.dedup_by(|a, b| a.grid == b.grid);
    let apart = ranks.len() == 1 || own.iter().any(|origin| *origin != own[0]);
    if direct.placement == Placement::Given || apart {
        let twin = layouts.iter().find(|layout| layout.grid.blocks == direct.grid.blocks);
        direct.grid.periodic = twin.map_or(direct.grid.periodic, |twin| twin.grid.periodic);
        return Ok(vec![direct]);
    }
    if layouts.is_empty() {
        let mut next = own[0];
        let stacked = blocks.iter().map(|block| {
            let origin = next;
            next[dims - 1] += block.cells[dims - 1];
            origin
        });
        layouts.extend(place(stacked.collect(), [false; 3], Placement::RankOrder));
    }
    Ok(layouts)
}

impl Stated {
    fn lower(&self, axis: usize) -> Option<i64> {
        let array = self.array.as_ref().filter(|array| array.notation == Notation::Fortran)?;
        Some(array.axes.get(axis)?.lower)
    }

    /// The block, at its given origin or else at the program's own index of its first cell.
    fn block(
        &self,
        dims: usize,
        stagger: Index,
        lowest: [Option<i64>; 3],
    ) -> Result<Block, String> {
        let list = |values: &[i64], rest: i64| {
            (!values.is_empty()).then(|| from_fn(|axis| values.get(axis).copied().unwrap_or(rest)))
        };
        let given = [&self.cells, &self.origin, &self.ghost, &self.shape];
        if let Some(huge) = given.into_iter().flatten().find(|n| !(-LARGEST..LARGEST).contains(n)) {
            return Err(format!("{huge} is too large for a grid, on rank {}.", self.rank));
        }
        let shape: Option<Index> = list(&self.shape, 1);
        let declared = self.array.as_ref().and_then(|array| array.extents(dims));
        let extents = declared.or(shape).map(|all| crate::region::minus(all, stagger));
        let lower = |axis| self.lower(axis).filter(|_| declared.is_some());
        let cells = list(&self.cells, 1);
        let ghost: Index = from_fn(|axis| match (&self.ghost[..], cells.zip(declared)) {
            _ if axis >= dims => 0,
            ([all], _) => *all,
            ([], Some((cells, extents))) => match extents[axis] - cells[axis] - stagger[axis] {
                spare @ 0.. if spare % 2 == 0 || lower(axis).is_some() => spare / 2,
                _ => 0,
            },
            ([], None) => lower(axis).and(lowest[axis]).map_or(0, |lowest| (1 - lowest).max(0)),
            (each, _) => each.get(axis).copied().unwrap_or(0),
        });
        let inside = extents.map(|extents| from_fn(|axis| extents[axis] - 2 * ghost[axis]));
        let cells = cells.or(inside).ok_or(
            "The array does not state its size. Declare it, as in %grid --cells nx,ny --ghost 1.",
        )?;
        if cells.iter().chain(&ghost).any(|&count| count < 0) {
            let [cells, ghost] = [cells, ghost].map(|counts| written(counts, dims, " × "));
            return Err(format!(
                "Rank {} would have {cells} cells, with {ghost} ghosts.",
                self.rank
            ));
        }
        let block = Block::new(self.rank, [0; 3], cells, ghost);
        let needed = block.held().size();
        if Region::sized([0; 3], shape.unwrap_or(needed)).volume() > LARGEST as u64 {
            let size = written(shape.unwrap_or(needed), dims, " × ");
            return Err(format!("{size} is too large for a block, on rank {}.", self.rank));
        }
        // An array may have no ghosts at all.
        let cramped =
            |axis: usize, extent| extent < needed[axis] && extent != cells[axis] + stagger[axis];
        if let Some(axis) =
            (0..dims).find(|&axis| shape.is_some_and(|shape| cramped(axis, shape[axis])))
        {
            return Err(format!(
                "On rank {} the shape is too small along {}: the cells and ghosts need {}.",
                self.rank, AXES[axis], needed[axis]
            ));
        }
        let own = from_fn(|axis| lower(axis).map_or(0, |lower| lower + ghost[axis]));
        Ok(Block { origin: list(&self.origin, 0).unwrap_or(own), shape, ..block })
    }
}

/// The ways to give each dimension of the communicator an axis. The first follows the order in
/// which the language writes indices.
fn axis_orders(rank: &Stated, dims: usize) -> Vec<Vec<usize>> {
    let count = rank.cartesian.as_ref().map_or(0, |cartesian| cartesian.dims.len());
    if count == 0 || count > dims {
        return Vec::new();
    }
    let mut orders: Vec<Vec<usize>> = permutations()
        .map(|order| order[..count].to_vec())
        .filter(|order| order.iter().all(|&axis| axis < dims))
        .collect();
    orders.dedup();
    if rank.lower(0).is_none() || count < dims {
        orders.reverse();
    }
    orders
}

/// Origins and periods, unless ranks at one coordinate disagree on their width.
fn by_communicator(
    ranks: &[Stated],
    blocks: &[Block],
    axes: &[usize],
    base: Index,
) -> Option<(Vec<Index>, [bool; 3])> {
    let mut origins = vec![base; blocks.len()];
    let mut periodic = [false; 3];
    for (dimension, &axis) in axes.iter().enumerate() {
        let coordinate = |rank: &Stated| rank.cartesian.as_ref()?.coords.get(dimension).copied();
        let mut widths = BTreeMap::new();
        for (rank, block) in ranks.iter().zip(blocks) {
            if *widths.entry(coordinate(rank)?).or_insert(block.cells[axis]) != block.cells[axis] {
                return None;
            }
        }
        for (rank, origin) in ranks.iter().zip(&mut origins) {
            origin[axis] += widths.range(..coordinate(rank)?).map(|(_, width)| width).sum::<i64>();
        }
        periodic[axis] = ranks[0].cartesian.as_ref()?.periods[dimension];
    }
    Some((origins, periodic))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{fortran, pointer};

    fn origins(inference: &Inference) -> Vec<[i64; 2]> {
        inference.grid.blocks.iter().map(|block| [block.origin[0], block.origin[1]]).collect()
    }

    /// Four ranks, two by two; `cells` gets each one's coordinates.
    fn square(cells: impl Fn(i64, i64) -> [i64; 2]) -> Vec<Inference> {
        let rank = |rank: Rank| {
            let coords = vec![i64::from(rank / 2), i64::from(rank % 2)];
            let cells = cells(coords[0], coords[1]).to_vec();
            let cartesian =
                Some(Cartesian { dims: vec![2, 2], periods: vec![true, false], coords });
            Stated { rank, cells, cartesian, ..Stated::default() }
        };
        infer(&[0, 1, 2, 3].map(rank), None, [0; 3]).unwrap()
    }

    #[test]
    fn uneven_blocks_show_which_dimension_is_which_axis() {
        let found = square(|first, _| [5 - first, 3]);
        assert_eq!(found.len(), 1);
        assert_eq!(origins(&found[0]), [[0, 0], [0, 3], [5, 0], [5, 3]]);
        assert_eq!(found[0].grid.periodic, [true, false, false]);
    }

    #[test]
    fn even_blocks_leave_both_orders_open() {
        let found: Vec<_> = square(|_, _| [4, 3]).into_iter().map(|one| one.placement).collect();
        assert_eq!(found, [Placement::Cartesian(vec![1, 0]), Placement::Cartesian(vec![0, 1])]);
    }

    #[test]
    fn global_fortran_bounds_state_everything() {
        let rank =
            |rank, x| Stated { rank, array: Some(fortran(&[x, (-1, 6)])), ..Stated::default() };
        let found = &infer(&[rank(0, (-1, 7)), rank(1, (4, 11))], None, [0; 3]).unwrap()[0];
        assert_eq!((origins(found), &found.placement), (vec![[1, 1], [6, 1]], &Placement::Bounds));
        assert_eq!(
            (found.grid.blocks[1].cells, found.grid.blocks[1].ghost),
            ([4, 4, 1], [2, 2, 0])
        );
    }

    #[test]
    fn sizes_that_make_no_grid_are_refused() {
        let why = |rank: Stated| infer(&[rank], None, [0; 3]).unwrap_err().symptom;
        let cells = |cells: &[i64]| Stated { cells: cells.to_vec(), ..Stated::default() };
        assert!(why(Stated { array: Some(pointer(None)), ..cells(&[]) }).contains("%grid --cells"));
        assert!(why(cells(&[0, 0])).contains("No rank has any cells"));
        assert!(why(cells(&[-3, 2])).contains("-3 × 2 cells"));
        assert!(why(cells(&[i64::MIN])).contains("too large"));
        assert!(why(cells(&[1 << 31; 3])).contains("too large"));
        assert!(why(Stated { shape: vec![5], ghost: vec![1], ..cells(&[4]) }).contains("need 6"));
    }
}
