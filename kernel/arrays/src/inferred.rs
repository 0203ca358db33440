//! A grid that exchanges have shown, and what it would be declared as.

use haloscope_base::Finding;
use haloscope_grids::exchanges::{Layout, Placed};
use haloscope_grids::{AXES, BAD_GRID, Decomposition, Index, Stated, written};

use crate::declaration::{Axes, Declaration};

pub const BORDER: &str = "halo.border";

#[derive(Clone)]
pub struct Inferred {
    /// The array whose exchanges it was read from.
    pub array: String,
    pub layout: Layout,
    /// The program's index of the first cell.
    pub base: Index,
    /// The exchange that does not fit it.
    pub dispute: Option<Finding>,
}

impl Inferred {
    /// The same grid for a run on so many ranks, if that follows from it.
    pub fn on(&self, ranks: usize) -> Option<Inferred> {
        let (mut other, blocks) = (Inferred { dispute: None, ..self.clone() }, &self.layout.blocks);
        if ranks == 1 {
            let end = |axis: usize| blocks.iter().map(|it| it.origin[axis] + it.cells[axis]).max();
            let cells: Index = std::array::from_fn(|axis| end(axis).unwrap_or(1));
            let shape = std::array::from_fn(|axis| {
                cells[axis] + blocks[0].shape[axis] - blocks[0].cells[axis]
            });
            other.layout.blocks = vec![Placed { origin: [0; 3], cells, shape }];
        }
        (other.layout.blocks.len() == ranks).then_some(other)
    }

    /// Where `grid` puts a block elsewhere than the exchanges do.
    pub fn contradiction(&self, grid: &Decomposition) -> Option<Finding> {
        let Layout { dims, periodic, blocks, .. } = &self.layout;
        (*dims == grid.dims && blocks.len() == grid.blocks.len()).then_some(())?;
        let from_first = |origin: Index, first: Index| -> Index {
            std::array::from_fn(|axis| match origin[axis] - first[axis] {
                apart if periodic[axis] => apart.rem_euclid(grid.domain.size()[axis]),
                apart => apart,
            })
        };
        let (rank, declared, shown) =
            grid.blocks.iter().zip(blocks).find_map(|(block, placed)| {
                let declared = from_first(block.origin, grid.blocks[0].origin);
                let shown = from_first(placed.origin, blocks[0].origin);
                (declared != shown).then_some((block.rank, declared, shown))
            })?;
        let [declared, shown] = [declared, shown].map(|it| written(it, *dims, ", "));
        let symptom = format!(
            "By the grid, rank {rank}'s block starts ({declared}) from rank 0's, and by the exchanges of `{}` it starts ({shown}) from it.",
            self.array
        );
        let diagnosis =
            "Either `--origin` is wrong, or the program exchanges with the wrong ranks.";
        Some(
            Finding::warning(BAD_GRID, symptom)
                .because(diagnosis)
                .on(rank)
                .with("problem", "exchanges"),
        )
    }

    /// What the user would have declared. Another array has its own shape, and may sit elsewhere.
    pub fn declared(&self, array: &str) -> (Declaration, Vec<Stated>) {
        let Layout { dims, ghost, stagger, periodic, blocks, is_folded } = &self.layout;
        let axes = |flags: &[bool; 3]| Axes((0..*dims).filter(|&axis| flags[axis]).collect());
        let mut declaration =
            Declaration { periodic: Some(axes(periodic)), ..Declaration::default() };
        declaration.storage.stagger =
            Some(axes(stagger)).filter(|it| array == self.array && !it.0.is_empty());
        let stated = (0..).zip(blocks).map(|(rank, block)| Stated {
            rank,
            cells: block.cells[..*dims].into(),
            origin: (0..*dims).map(|axis| self.base[axis] + block.origin[axis]).collect(),
            ghost: ghost[..*dims].into(),
            shape: if *is_folded && array == self.array {
                block.shape[..*dims].into()
            } else {
                Vec::new()
            },
            ..Stated::default()
        });
        (declaration, stated.collect())
    }

    pub fn note(&self) -> String {
        let (declaration, stated) = self.declared(&self.array);
        let list = |values: &[i64]| Vec::from_iter(values.iter().map(i64::to_string)).join(",");
        let names = |axes: Option<Axes>| {
            Vec::from_iter(axes.unwrap_or_default().0.into_iter().map(|axis| AXES[axis])).join(",")
        };
        let Stated { cells, origin, ghost, shape, .. } = &stated[0];
        let options = [
            ("cells", list(cells)),
            ("origin", list(origin)),
            ("ghost", list(ghost)),
            ("shape", list(shape)),
            ("periodic", names(declaration.periodic)),
            ("stagger", names(declaration.storage.stagger)),
        ];
        let options: String = options
            .iter()
            .filter(|it| !it.1.is_empty())
            .map(|(name, value)| format!(" --{name} {value}"))
            .collect();
        format!(
            "The grid was worked out from the exchanges of `{}`. On rank 0 it is `%grid{options}`.",
            self.array
        )
    }
}
