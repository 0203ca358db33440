//! The work done beside a rank's memory, so that only pictures, edges and sums cross the network.

use std::array::from_fn;

use serde::{Deserialize, Serialize};

use crate::expression::Expr;
use crate::{Bins, Block, Index, Patch, Region, Summary};

/// Cells worked on at a time: few enough to stay in the cache.
const PIECE: i64 = 12_288;

/// Reads one rank's operands.
pub trait Memory {
    type Error;

    /// The cells that `operand` has elements for. A scalar has the same value in all.
    fn stored(&mut self, operand: &str) -> Result<Region, Self::Error>;

    fn read(&mut self, operand: &str, region: &Region) -> Result<Patch, Self::Error>;
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Task {
    pub expr: Expr,
    /// The cells of interest. Each rank works on those that it owns.
    pub region: Region,
    /// Whether ghosts count as owned.
    pub ghosts: bool,
    pub goal: Goal,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Goal {
    Summary,
    /// A summary, and bins of this size.
    Bins(Index),
    Values,
    /// The ghosts, and the owned cells near enough to an edge to have been sent by mistake.
    Edges,
}

/// What a task's goal asked for; the rest is empty.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Outcome {
    pub summary: Summary,
    pub bins: Option<Bins>,
    pub patches: Vec<Patch>,
}

impl Task {
    pub fn new(expr: Expr, region: Region, goal: Goal) -> Task {
        Task { expr, region, ghosts: false, goal }
    }

    pub fn run<M: Memory>(&self, block: &Block, memory: &mut M) -> Result<Outcome, M::Error> {
        let mut outcome = Outcome::default();
        let mine = self.region.intersect(&if self.ghosts { block.held() } else { block.owned() });
        match self.goal {
            _ if mine.is_empty() => {}
            Goal::Values => outcome.patches.push(self.values(&mine, memory)?),
            Goal::Edges => {
                // One more layer than the grid calls for shows whether the field is staggered.
                let mut outer = Region { end: block.held().end.map(|end| end + 1), ..block.held() };
                for operand in self.expr.operands() {
                    outer = outer.intersect(&memory.stored(operand)?);
                }
                let depth = |axis: usize| (block.ghost[axis] + block.stagger[axis]).min(1) * 2;
                let core = block.owned().grown(from_fn(|axis| -(block.ghost[axis] + depth(axis))));
                for part in outer.without(&core) {
                    outcome.patches.push(self.values(&part, memory)?);
                }
            }
            Goal::Summary | Goal::Bins(_) => {
                if let Goal::Bins(size) = self.goal {
                    outcome.bins = Some(Bins::new(self.region, size, &mine));
                }
                self.each_piece(&mine, memory, |piece, values| {
                    outcome.summary.add(block.rank, piece, values);
                    outcome.bins.iter_mut().for_each(|bins| bins.add(piece, values));
                })?;
            }
        }
        Ok(outcome)
    }

    /// A lone operand keeps its type; anything worked out is in double precision.
    fn values<M: Memory>(&self, region: &Region, memory: &mut M) -> Result<Patch, M::Error> {
        if let Expr::Operand(name) = &self.expr {
            return memory.read(name, region);
        }
        let mut all = Vec::new();
        self.each_piece(region, memory, |_, values| all.extend_from_slice(values))?;
        Ok(Patch::of_doubles(*region, all))
    }

    fn each_piece<M: Memory>(
        &self,
        region: &Region,
        memory: &mut M,
        mut visit: impl FnMut(&Region, &[f64]),
    ) -> Result<(), M::Error> {
        let names = self.expr.operands();
        for piece in region.pieces(PIECE) {
            let patches: Vec<Patch> =
                names.iter().map(|name| memory.read(name, &piece)).collect::<Result<_, _>>()?;
            let values: Vec<_> =
                patches.iter().map(|patch| patch.element.decode(&patch.bytes)).collect();
            let operand = |wanted: &str| {
                let found = names.iter().position(|&name| name == wanted);
                &values[found.expect("every operand has been read")][..]
            };
            visit(&piece, &self.expr.evaluate(&piece, &operand));
        }
        Ok(())
    }

    /// Joins the outcomes of all ranks.
    pub fn merge(&self, parts: impl IntoIterator<Item = Outcome>) -> Outcome {
        let mut whole = Outcome::default();
        if let Goal::Bins(size) = self.goal {
            whole.bins = Some(Bins::new(self.region, size, &self.region));
        }
        for part in parts {
            whole.summary.merge(&part.summary);
            whole.bins.iter_mut().zip(&part.bins).for_each(|(all, some)| all.merge(some));
            whole.patches.extend(part.patches);
        }
        whole
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::Decomposition;
    use crate::testing::{Field, code, decompositions, seeded};

    /// Ghosts are poisoned, so that any use of them shows.
    fn run(grid: &Decomposition, task: &Task) -> Outcome {
        task.merge(grid.blocks.iter().map(|block| {
            let value = |cell| if block.owned().contains(cell) { code(cell) } else { f64::NAN };
            task.run(block, &mut Field::new(block.held(), value)).unwrap()
        }))
    }

    proptest! {
        #![proptest_config(seeded(64))]

        #[test]
        fn stitching_gives_the_global_field(grid in decompositions(), most in 7i64..400) {
            for slab in grid.domain.pieces(most) {
                let parts = run(&grid, &Task::new("u".parse().unwrap(), slab, Goal::Values)).patches;
                let expected = Patch::of_doubles(slab, slab.cells().map(code));
                prop_assert_eq!(Patch::stitch(slab, &parts), Some(expected));
            }
        }

        #[test]
        fn no_result_depends_on_the_decomposition(grid in decompositions(), most in 1i64..9) {
            let domain = grid.domain;
            let whole = vec![Block::new(0, domain.start, domain.size(), [0; 3])];
            let whole = Decomposition::new(grid.dims, [false; 3], whole).unwrap();
            let goal = Goal::Bins(Bins::size_for(&domain, most));
            let task = Task::new("floor(u / 50) - @y".parse().unwrap(), domain, goal);
            let (split, one) = (run(&grid, &task), run(&whole, &task));
            prop_assert_eq!(split.bins, one.bins);
            let sum = domain.cells().map(|c| (code(c) / 50.0).floor() - c[1] as f64).sum::<f64>();
            prop_assert_eq!(split.summary.sum(), sum);
            let max = split.summary.max.unwrap();
            prop_assert_eq!(max.cell, one.summary.max.unwrap().cell);
            prop_assert_eq!(max.rank, grid.owner(max.cell).unwrap().rank);
        }
    }
}
