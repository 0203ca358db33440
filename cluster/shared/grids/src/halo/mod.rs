//! Compares each ghost cell with the cell that it mirrors.

mod cause;
mod diagnose;
pub mod omitted;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, HashSet};

use haloscope_base::{Finding, RankSet};

pub use crate::side::{Boundaries, Boundary, Side};
pub use cause::Cause;

use crate::{Block, BlockId, Decomposition, Index, Number, Patch, Region, written};

/// The ghosts of every rank, and the owned cells near its edges, at one moment.
#[derive(Clone, Debug, Default)]
pub struct Edges(pub BTreeMap<BlockId, Vec<Patch>>);

impl Edges {
    pub fn get(&self, block: BlockId, cell: Index) -> Option<Number> {
        self.0.get(&block)?.iter().find_map(|patch| patch.get(cell))
    }

    /// Whether the layer just beyond the upper halos along `axis` holds data, and so is no padding.
    ///
    /// An array with one element to spare may be either. Padding does not repeat owned values.
    pub fn looks_staggered(&self, grid: &Decomposition, axis: usize) -> bool {
        let bits =
            |number: Number| Some(number.to_f64()).filter(|v| v.is_normal()).map(f64::to_bits);
        let mut spare = HashSet::new();
        let mut owned = HashSet::new();
        for block in &grid.blocks {
            let end = block.held().end[axis];
            let layer = block.owned().with(axis, end..end + 1);
            spare.extend(layer.cells().filter_map(|cell| bits(self.get(block.id(), cell)?)));
            for patch in self.0.get(&block.id()).into_iter().flatten() {
                let cells = patch.region.intersect(&block.owned()).cells();
                owned.extend(cells.filter_map(|cell| bits(patch.get(cell)?)));
            }
        }
        spare.intersection(&owned).count() > usize::from(grid.dims > 1)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Options {
    /// Whether to compare edges and corners as well as faces.
    pub corners: bool,
    /// How many layers to compare, if not all.
    pub depth: Option<i64>,
    /// The relative difference allowed.
    pub tolerance: f64,
    pub boundaries: Boundaries,
}

impl Default for Options {
    fn default() -> Self {
        Options { corners: true, depth: None, tolerance: 0.0, boundaries: Boundaries::default() }
    }
}

/// A ghost cell and what it should hold.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Ghost {
    pub cell: Index,
    pub actual: Number,
    pub expected: Number,
    /// The cell that it mirrors and its owner, unless a boundary rule gives a number.
    pub source: Option<(BlockId, Index)>,
    /// Whether it lies beyond a physical boundary.
    pub physical: bool,
}

impl Ghost {
    /// Whether this is a face between two blocks, and differs only by the rounding of values as
    /// large as `size`. Both ranks may work such a face out, each in its own order.
    fn is_computed_twice(&self, grid: &Decomposition, size: f64) -> bool {
        let rounding = match self.actual {
            Number::Single(_) => 1e-5,
            Number::Double(_) => 1e-13,
            Number::Whole(_) => return false,
        };
        let shared = |(block, cell): (BlockId, Index)| {
            let first_face = |owner: &Block| {
                (0..3).any(|axis| owner.stagger[axis] == 1 && cell[axis] == owner.origin[axis])
            };
            grid.block(block).is_some_and(first_face)
        };
        self.source.is_some_and(shared)
            && (self.actual.to_f64() - self.expected.to_f64()).abs() <= rounding * size
    }
}

/// One side of one block on which some ghosts are wrong.
#[derive(Clone, Debug, PartialEq)]
pub struct Mismatch {
    pub block: BlockId,
    pub side: Side,
    pub compared: usize,
    /// Never empty.
    pub wrong: Vec<Ghost>,
    /// What explains the wrong values, the likeliest first.
    pub causes: Vec<Cause>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Comparison {
    pub compared: usize,
    /// Whether all that was compared held one value, so that a misplaced cell could not show.
    pub uniform: bool,
    pub mismatches: Vec<Mismatch>,
}

/// Checks all halos. `earlier` holds the edges of earlier passes, the latest first.
pub fn compare(
    grid: &Decomposition,
    edges: &Edges,
    earlier: &[Edges],
    options: &Options,
) -> Comparison {
    let mut result = Comparison { uniform: true, ..Comparison::default() };
    let mut first_value = None;
    let sides = Side::all(grid.dims);
    for block in &grid.blocks {
        let ghost = block.ghost.map(|width| width.min(options.depth.unwrap_or(width)));
        let outer = Block { ghost, ..*block }.held();
        for &side in sides.iter().filter(|side| options.corners || side.normal().is_some()) {
            let region = side.of(&block.owned(), &outer);
            let ghosts = ghosts(grid, edges, &options.boundaries, block, region);
            result.compared += ghosts.len();
            result.uniform &=
                ghosts.iter().all(|g| *first_value.get_or_insert(g.expected) == g.expected);
            let size = ghosts
                .iter()
                .map(|ghost| ghost.expected.to_f64().abs())
                .filter(|size| size.is_finite());
            let size = size.fold(0.0, f64::max);
            let is_wrong = |ghost: &&Ghost| {
                !ghost.actual.near(ghost.expected, options.tolerance)
                    && !ghost.is_computed_twice(grid, size)
            };
            let wrong: Vec<Ghost> = ghosts.iter().filter(is_wrong).copied().collect();
            if !wrong.is_empty() {
                let case = diagnose::Case {
                    grid,
                    edges,
                    earlier,
                    block,
                    side,
                    all: &ghosts,
                    wrong: &wrong,
                };
                let causes = case.causes();
                let compared = ghosts.len();
                result.mismatches.push(Mismatch {
                    block: block.id(),
                    side,
                    compared,
                    wrong,
                    causes,
                });
            }
        }
    }
    diagnose::trace_corners(grid, &mut result.mismatches);
    // What explains others comes first, and what is only passed on comes last.
    let causes: Vec<_> =
        result.mismatches.iter().flat_map(|it| it.causes.first()).copied().collect();
    result.mismatches.sort_by_key(|it| {
        let heirs =
            causes.iter().filter(|&&cause| cause == Cause::Inherited(it.block.rank, it.side));
        let is_heir = matches!(it.causes.first(), Some(Cause::Inherited(..)));
        (
            is_heir,
            it.side.normal().is_none(),
            it.causes.is_empty(),
            std::cmp::Reverse(heirs.count()),
        )
    });
    result
}

/// The ghosts in `region` that mirror something.
fn ghosts(
    grid: &Decomposition,
    edges: &Edges,
    rules: &Boundaries,
    block: &Block,
    region: Region,
) -> Vec<Ghost> {
    // Neighbouring ghosts nearly always have one owner, which saves a search.
    let mut owner = block;
    let ghost = |cell: Index| {
        let wrapped = grid.wrap(cell);
        let physical = !grid.domain.contains(wrapped);
        let (source, expected) = match mirror(grid, rules, block, wrapped)? {
            Mirror::Value(value) => (None, Number::Double(value)),
            Mirror::Cell { cell, negated } => {
                if !owner.owned().contains(cell) {
                    owner = grid.owner(cell)?;
                }
                let value = edges.get(owner.id(), cell)?;
                (Some((owner.id(), cell)), if negated { value.negated() } else { value })
            }
        };
        let actual = edges.get(block.id(), cell)?;
        let expected = match (actual, expected) {
            (Number::Single(_), Number::Double(value)) => Number::Single(value as f32),
            _ => expected,
        };
        Some(Ghost { cell, actual, expected, source, physical })
    };
    region.cells().filter_map(ghost).collect()
}

enum Mirror {
    Cell { cell: Index, negated: bool },
    Value(f64),
}

/// `None` beyond a boundary that has no rule, and in a corner where a number meets another rule.
fn mirror(
    grid: &Decomposition,
    rules: &Boundaries,
    block: &Block,
    mut cell: Index,
) -> Option<Mirror> {
    let outside = |axis: &usize| !grid.domain.along(*axis).contains(&cell[*axis]);
    let axes: Vec<usize> = (0..3).filter(outside).collect();
    let mut negated = false;
    for &axis in &axes {
        let high = cell[axis] >= grid.domain.end[axis];
        let edge = if high { grid.domain.end[axis] - 1 } else { grid.domain.start[axis] };
        // The wall lies on the last face, or half a cell beyond the last cell.
        let beyond = (1 - block.stagger[axis]) * if high { 1 } else { -1 };
        let rule = rules.0[axis][usize::from(high)]?;
        negated ^= rule == Boundary::Negate;
        cell[axis] = match rule {
            Boundary::Reflect | Boundary::Negate => 2 * edge + beyond - cell[axis],
            Boundary::Copy => edge,
            Boundary::Value(value) => return (axes.len() == 1).then_some(Mirror::Value(value)),
        };
    }
    Some(Mirror::Cell { cell, negated })
}

impl Mismatch {
    pub fn senders(&self) -> RankSet {
        let sent = self.wrong.iter().filter(|ghost| !ghost.physical);
        sent.filter_map(|ghost| Some(ghost.source?.0.rank)).collect()
    }

    /// The smallest region that holds the wrong cells.
    pub fn extent(&self) -> Region {
        let cells = self.wrong.iter().map(|ghost| Region::cell(ghost.cell));
        cells.fold(Region::cell(self.wrong[0].cell), |all, one| all.hull(&one))
    }

    /// `element` names a rank's cell as the program does.
    pub fn finding(
        &self,
        array: &str,
        dims: usize,
        element: impl Fn(BlockId, Index) -> String,
    ) -> Finding {
        let Mismatch { block: block @ BlockId { rank, .. }, side, compared, wrong, causes } = self;
        let Ghost { cell, actual, expected, source, physical } = wrong[0];
        let should = match source {
            Some((owner, from)) if !physical => {
                format!("rank {}'s {} is", owner.rank, element(owner, from))
            }
            _ => "the boundary rule gives".to_owned(),
        };
        let symptom = format!(
            "Rank {rank}'s {side} halo of {array} is wrong in {} of {compared} cells, within {}. \
             The first, {} at ({}), holds {actual}, but {should} {expected}.",
            wrong.len(),
            self.extent().describe(dims),
            element(*block, cell),
            written(cell, dims, ", "),
        );
        Finding::error("halo.mismatch", symptom)
            .because(cause::explain(self))
            .on(*rank)
            .with("array", array)
            .with("side", side.to_string())
            .with("cells", wrong.len())
            .with("cause", causes.first().map_or("unknown", Cause::code))
            .with("cell", &cell[..dims])
            .with("actual", actual)
            .with("expected", expected)
            .with("senders", self.senders().iter().collect::<Vec<_>>())
    }
}
