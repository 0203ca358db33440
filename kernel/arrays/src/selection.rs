//! The part of a field that is looked at, saved or fetched.

use anyhow::{Context, Result, anyhow, bail, ensure};
use haloscope_base::RankSet;
use haloscope_grids::expression::Expr;
use haloscope_grids::task::{Goal, Outcome, Task};
use haloscope_grids::{AXES, Index, Patch, Region, axis_named};

use crate::declaration::Storage;
use crate::field::{Field, cellwise, operands};
use crate::nodes::Nodes;

/// Cells fetched at a time, so that the kernel's memory does not grow with the array.
const SLAB: i64 = 1 << 19;
/// A whole array is in memory three times on its way to a Rust cell.
const LARGEST_DENSE: u64 = 4 << 30;

#[derive(Clone, Debug, Default, clap::Args)]
pub struct Selection {
    /// Only these ranks. One rank's block comes with its ghosts, and in the program's own indices
    #[arg(long, visible_alias = "rank", value_name = "RANKS")]
    pub ranks: Option<RankSet>,
    /// Leave out that one rank's ghosts
    #[arg(long)]
    pub owned: bool,
    /// A plane or a line, such as `z=4` or `y=2,z=4`
    #[arg(long, value_name = "AXIS=INDEX", value_delimiter = ',', value_parser = slice)]
    pub slice: Vec<(usize, i64)>,
    /// First and last index along each axis, such as `0:7,3:5`
    #[arg(long, value_name = "X0:X1,Y0:Y1", value_delimiter = ',', value_parser = span, allow_hyphen_values = true)]
    pub window: Vec<[Option<i64>; 2]>,
    #[command(flatten)]
    pub storage: Storage,
}

fn index(text: &str) -> Result<i64> {
    let index = text.trim().parse().ok().filter(|index: &i64| index.unsigned_abs() < 1 << 60);
    index.with_context(|| format!("`{text}` is not an index"))
}

fn slice(text: &str) -> Result<(usize, i64)> {
    let (axis, at) = text.split_once('=').context("write an axis and an index, as in z=4")?;
    Ok((axis_named(axis).map_err(|why| anyhow!(why))?, index(at)?))
}

fn span(text: &str) -> Result<[Option<i64>; 2]> {
    let (first, last) = text.split_once(':').unwrap_or((text, text));
    let end = |text: &str| (!text.is_empty()).then(|| index(text)).transpose();
    Ok([end(first)?, end(last)?])
}

/// An expression over a region.
#[derive(Clone)]
pub struct Part {
    pub expr: Expr,
    pub field: Field,
    pub region: Region,
    pub ghosts: bool,
    /// What to add to a global index for the one that the user sees.
    pub shift: Index,
    /// The axes that no slice has taken away.
    pub axes: Vec<usize>,
}

impl Selection {
    pub fn of(&self, nodes: &mut Nodes, expr: Expr) -> Result<Part> {
        let field = Field::to_show(nodes, &operands(&expr), &self.storage, self.ranks.as_ref())?;
        let dims = field.grid.dims;
        let is_alone =
            self.ranks.as_ref().is_some_and(|it| it.len() == 1) && field.grid.blocks.len() == 1;
        let fit =
            field.fits.get(&field.grid.blocks[0].id()).filter(|_| is_alone).map(|(_, fit)| fit);
        let ghosts = fit.is_some() && !self.owned;
        let shift = fit.map_or([0; 3], |fit| fit.own_indices([0; 3]));
        let whole = match fit {
            Some(fit) if ghosts => field.grid.blocks[0].held().intersect(&fit.stored),
            _ => field.grid.domain,
        };
        let shown = whole.shifted(shift);
        ensure!(self.window.len() <= dims, "the window has more axes than the {dims}-D grid");
        let mut region = shown;
        for (axis, [first, last]) in self.window.iter().enumerate() {
            let (first, last) =
                (first.unwrap_or(shown.start[axis]), last.unwrap_or(shown.end[axis] - 1));
            region = region.with(axis, first..last + 1);
        }
        for &(axis, at) in &self.slice {
            ensure!(axis < dims, "a {dims}-D grid has no {} axis", AXES[axis]);
            region = region.with(axis, at..at + 1);
        }
        let region = region.intersect(&shown).shifted(shift.map(|by| -by));
        ensure!(!region.is_empty(), "that selects no cells; there are {}", shown.describe(dims));
        let axes =
            (0..dims).filter(|&axis| self.slice.iter().all(|&(cut, _)| cut != axis)).collect();
        Ok(Part { expr, field, region, ghosts, shift, axes })
    }
}

impl Part {
    pub fn work(&self, nodes: &mut Nodes, region: Region, goal: Goal) -> Result<Outcome> {
        nodes.work(
            &self.field.grid,
            Task { expr: self.expr.clone(), region, ghosts: self.ghosts, goal },
        )
    }

    pub fn values(&self, nodes: &mut Nodes, region: Region) -> Result<Patch> {
        match Patch::stitch(region, &self.work(nodes, region, Goal::Values)?.patches) {
            Some(patch) => Ok(patch),
            None => bail!("the blocks do not fill a rectangle, so they cannot be made one array"),
        }
    }

    /// Pieces that follow each other in memory order.
    pub fn slabs(&self) -> impl Iterator<Item = Region> + use<> {
        self.region.pieces(SLAB)
    }

    /// The slowest axis first, as NumPy has it.
    pub fn shape(&self) -> Vec<usize> {
        self.axes.iter().rev().map(|&axis| self.region.size()[axis] as usize).collect()
    }
}

/// A whole array in the kernel's memory.
pub struct Dense {
    /// The slowest axis first.
    pub shape: Vec<usize>,
    pub patch: Patch,
    /// Whether this is no array, but one number from each rank.
    pub is_scalar: bool,
}

impl Selection {
    pub fn fetch(&self, nodes: &mut Nodes, expression: &str) -> Result<Dense> {
        let part = self.of(nodes, cellwise(expression)?)?;
        let mut slabs = part.slabs();
        let mut patch = part.values(nodes, slabs.next().context("there are no cells")?)?;
        let bytes = part.region.volume().saturating_mul(patch.element.size() as u64);
        ensure!(
            bytes <= LARGEST_DENSE,
            "that is {} GiB, and the limit is {} GiB. Take a part with --window, --slice or --ranks, or write it all with `%view --save`.",
            bytes.div_ceil(1 << 30),
            LARGEST_DENSE >> 30
        );
        for slab in slabs {
            patch.bytes.extend(part.values(nodes, slab)?.bytes);
        }
        patch.region = part.region;
        Ok(Dense { shape: part.shape(), patch, is_scalar: part.field.array.is_none() })
    }
}
