//! Lays the grid over the arrays that an expression names.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use haloscope_base::{Finding, RankSet};
use haloscope_grids::expression::Expr;
use haloscope_grids::halo::{self, Edges};
use haloscope_grids::task::{Goal, Task};
use haloscope_grids::{
    AXES, BlockId, Boxes, Declared, Decomposition, Fit, Home, Index, Inference, Placement, Spot,
    Stated, infer, written,
};
use haloscope_report::Block;

use crate::declaration::{Declaration, Storage, items};
use crate::exchanges::Links;
use crate::inferred::Inferred;
use crate::nodes::{BadGrid, Nodes, SURPLUS, misfit};
use crate::why::{arrays_in, source_line};

#[derive(Clone)]
pub struct Field {
    pub grid: Decomposition,
    pub placement: Placement,
    /// The first array named, whose indices reports use. `None` if there are only scalars, and then
    /// the grid has one cell for each rank.
    pub array: Option<String>,
    pub fits: BTreeMap<BlockId, (Declared, Fit)>,
    /// What was assumed.
    pub notes: Vec<String>,
    /// What the program's exchanges have against the grid.
    pub doubt: Option<Finding>,
}

/// An expression that has a value in each cell.
pub fn cellwise(text: &str) -> Result<Expr> {
    let expr: Expr = text.parse()?;
    ensure!(!expr.reduces(), "`{text}` reduces an array to a number; %invariant works those out");
    Ok(expr)
}

pub fn operands(expr: &Expr) -> Vec<String> {
    expr.operands().into_iter().map(str::to_owned).collect()
}

impl Field {
    /// The field on `ranks`, or on all. Others that cannot be read do not stop a look at these.
    pub fn of(
        nodes: &mut Nodes,
        operands: &[String],
        storage: &Storage,
        ranks: Option<&RankSet>,
    ) -> Result<Field> {
        let mut whole = Field::lay(nodes, operands, storage, &nodes.all_ranks(), None);
        let is_undeclared =
            nodes.known.declaration == Declaration::default() && storage.shape.is_none();
        let has_array =
            whole.as_ref().map_or_else(|it| it.is::<BadGrid>(), |it| it.array.is_some());
        let has_boxes =
            whole.as_ref().is_ok_and(|it| it.fits.values().any(|it| it.0.boxes.is_some()));
        if is_undeclared && has_array && !has_boxes {
            // Bounds and communicators only suggest a grid.
            let is_placed = whole.as_ref().is_ok_and(|it| it.placement != Placement::RankOrder);
            let shown = Field::by_exchanges(nodes, operands, storage).transpose();
            whole = shown.filter(|it| it.is_ok() || !is_placed).unwrap_or(whole);
        }
        // To search for ghosts takes longer than to read the array, and one block has no wrong place.
        if let Ok(field) = &mut whole
            && field.grid.blocks.len() > 1
            && let Some(array) =
                field.array.as_ref().filter(|_| nodes.known.declaration.origin.is_some())
        {
            field.doubt =
                shown_by(nodes, array).ok().flatten().and_then(|it| it.contradiction(&field.grid));
        }
        let Some(ranks) = ranks else { return whole };
        nodes.check_ranks(ranks)?;
        let mut field = whole.or_else(|_| Field::lay(nodes, operands, storage, ranks, None))?;
        let Decomposition { dims, periodic, mut blocks, .. } = field.grid;
        blocks.retain(|block| ranks.contains(block.rank));
        let narrowed = Decomposition::new(dims, periodic, blocks);
        field.grid =
            narrowed.with_context(|| format!("there are no cells on {}", ranks.named()))?;
        Ok(field)
    }

    /// As [`Field::of`], but an array that is not of the grid is taken as it is.
    pub fn to_show(
        nodes: &mut Nodes,
        operands: &[String],
        storage: &Storage,
        ranks: Option<&RankSet>,
    ) -> Result<Field> {
        let dims = nodes.known.declaration.dims();
        let has_other_shape =
            dims.zip(storage.shape.as_ref()).is_some_and(|(dims, it)| it.0.len() != dims);
        let misfit = match Field::of(nodes, operands, storage, ranks) {
            Err(error) if has_other_shape => error,
            Err(error) if dims.is_some() && storage.shape.is_none() && is_other_array(&error) => {
                error
            }
            outcome => return outcome,
        };
        let known = &mut *nodes.known;
        let declared = (std::mem::take(&mut known.declaration), known.of_job.stated.take());
        let own = Field::of(nodes, operands, storage, ranks);
        (nodes.known.declaration, nodes.known.of_job.stated) = declared;
        let Ok(mut field) = own else { return if has_other_shape { own } else { Err(misfit) } };
        // Exchanges have placed it, so it is the declaration that is wrong.
        if !has_other_shape && field.placement == Placement::Given {
            return Err(misfit);
        }
        let name = field.array.as_deref().unwrap_or_default();
        field.notes.insert(
            0,
            format!("`{name}` does not have the grid's shape, so it is shown as it is."),
        );
        Ok(field)
    }

    /// An array that is never exchanged takes the grid of one that it is computed with, or else the
    /// latest that was found.
    fn by_exchanges(
        nodes: &mut Nodes,
        operands: &[String],
        storage: &Storage,
    ) -> Result<Option<Field>> {
        let (mut own, mut lines) = (None, Vec::new());
        for array in operands {
            let links = Links::of(nodes, array)?;
            own = links.grid()?;
            lines.extend(links.stored_at);
            if own.is_some() {
                break;
            }
        }
        let known = nodes.known.of_job.inferred.iter().find(|it| operands.contains(&it.array));
        own = own.or(known.cloned());
        if own.is_none() {
            let lines = lines.iter().map(|it| source_line(Some(it), &nodes.job.plan.host));
            let others = arrays_in([String::new()].into_iter().chain(lines));
            let mut others = others.iter().filter(|it| !operands.contains(it));
            own = others.find_map(|it| shown_by(nodes, it).ok().flatten());
        }
        let all = &mut nodes.known.of_job.inferred;
        all.retain(|it| own.as_ref().is_none_or(|own| own.array != it.array));
        all.extend(own);
        let (latest, ranks) = (all.last().cloned(), nodes.all_ranks());
        Ok(latest.and_then(|grid| Field::lay(nodes, operands, storage, &ranks, Some(&grid)).ok()))
    }

    fn lay(
        nodes: &mut Nodes,
        operands: &[String],
        storage: &Storage,
        ranks: &RankSet,
        inferred: Option<&Inferred>,
    ) -> Result<Field> {
        let named =
            |grid: &Inferred| operands.iter().find(|it| **it == grid.array).map_or("", |it| it);
        let (declaration, shown) = inferred.map(|it| it.declared(named(it))).unzip();
        let mut declaration = declaration.unwrap_or_else(|| nodes.known.declaration.clone());
        let mut stated = match shown.as_ref().or(nodes.known.of_job.stated.as_ref()) {
            Some(stated) => stated.iter().filter(|one| ranks.contains(one.rank)).cloned().collect(),
            None => {
                nodes.evaluate(&declaration, ranks).context("the grid cannot be evaluated here")?
            }
        };
        let values = stated.clone();
        if stated.iter().any(|one| !one.cells.contains(&0)) {
            // A rank with no cells may never have allocated its arrays.
            stated.retain(|one| !one.cells.contains(&0));
        }
        let owners: RankSet = stated.iter().map(|one| one.rank).collect();
        let described = nodes.describe(&owners, items(&storage.shape).to_vec(), operands)?;
        let first = described
            .first()
            .and_then(|(_, on)| on.operands.iter().position(|one| !one.is_scalar()));
        if first.is_none() && !operands.is_empty() {
            let grid = Decomposition::of_ranks(&owners).context("the job has no ranks")?;
            let (fits, notes) = Default::default();
            return Ok(Field {
                grid,
                placement: Placement::Given,
                array: None,
                fits,
                notes,
                doubt: None,
            });
        }
        for (one, (_, found)) in stated.iter_mut().zip(&described) {
            one.array = first.map(|first| found.operands[first].clone());
            one.cartesian.clone_from(&found.cartesian);
            if storage.shape.is_some() {
                one.shape.clone_from(&found.integers);
            }
        }
        let own = &mut declaration.storage;
        own.shape = storage.shape.clone().or(own.shape.take());
        own.stagger = storage.stagger.clone().or(own.stagger.take());
        declaration.check()?;
        let array = first.map(|first| operands[first].clone());
        let mut field = match Field::of_boxes(&declaration, &stated, &array) {
            Some(field) => field,
            None => Field::infer(nodes, &declaration, &stated, array)?,
        };
        let mut faults = Vec::new();
        if *ranks == nodes.all_ranks() && field.placement != Placement::RankOrder {
            faults = field.grid.faults();
        }
        let described = BTreeMap::from_iter(described);
        for block @ haloscope_grids::Block { rank, .. } in &field.grid.blocks {
            let found = &described[rank];
            for (name, declared) in
                operands.iter().zip(&found.operands).filter(|(_, one)| !one.is_scalar())
            {
                match declared.fit(block, field.grid.dims) {
                    Ok(fit) => {
                        let doubt = doubt(declared, &fit, block, field.grid.dims, &declaration);
                        let doubt = doubt.map(|why| misfit(*rank, &format!("`{name}` {why}")));
                        faults.extend(doubt.map(|finding| finding.with("problem", SURPLUS)));
                        field.fits.entry(block.id()).or_insert((declared.clone(), fit));
                    }
                    Err(why) => faults.push(misfit(*rank, &format!("`{name}` {why}"))),
                }
            }
        }
        ensure!(faults.is_empty(), BadGrid(faults));
        field.notes.extend(inferred.map(Inferred::note));
        field.doubt = inferred.and_then(|it| it.dispute.clone());
        if *ranks == nodes.all_ranks() && inferred.is_none() {
            nodes.known.of_job.stated = Some(values);
        }
        Ok(field)
    }

    fn of_boxes(
        declaration: &Declaration,
        stated: &[Stated],
        array: &Option<String>,
    ) -> Option<Field> {
        let first = stated.first()?.array.as_ref()?;
        let Boxes { nodal, periodic, .. } = first.boxes.as_ref()?;
        let blocks =
            stated.iter().filter_map(|it| Some(it.array.as_ref()?.boxes.as_ref()?.blocks(it.rank)));
        let periodic = declaration.periodic.as_ref().map_or(*periodic, |it| it.flags());
        let grid = Decomposition::new(first.axes.len(), periodic, blocks.flatten().collect())?;
        let grid = (0..3).filter(|&axis| nodal[axis]).fold(grid, |grid, axis| grid.staggered(axis));
        let (fits, notes) = Default::default();
        Some(Field {
            grid,
            placement: Placement::Given,
            array: array.clone(),
            fits,
            notes,
            doubt: None,
        })
    }

    /// The likeliest grid, not yet checked and with no arrays laid over it.
    pub fn infer(
        nodes: &mut Nodes,
        declaration: &Declaration,
        stated: &[Stated],
        array: Option<String>,
    ) -> Result<Field> {
        let stagger = declaration.storage.stagger.clone().unwrap_or_default();
        let periodic = declaration.periodic.as_ref().map(|axes| axes.flags());
        let mut found = infer(stated, periodic, stagger.flags().map(i64::from))
            .map_err(|bad| BadGrid(vec![*bad]))?;
        if let Some(axes) = &declaration.cart_axes {
            found.retain(
                |one| !matches!(&one.placement, Placement::Cartesian(other) if *other != axes.0),
            );
            ensure!(
                !found.is_empty(),
                "the blocks' sizes do not fit the communicator with those --cart-axes"
            );
        }
        for one in &mut found {
            one.grid = stagger.0.iter().fold(one.grid.clone(), |grid, &axis| grid.staggered(axis));
        }
        let ambiguous = found.len() > 1;
        if let (true, Some(array)) = (ambiguous, &array) {
            // The right way round is the one in which ghosts mirror their neighbours.
            found.sort_by_cached_key(|one| {
                let edges =
                    edges(nodes, &one.grid, &Expr::Operand(array.clone())).unwrap_or_default();
                let all = halo::compare(&one.grid, &edges, &[], &halo::Options::default());
                Reverse(
                    all.compared
                        - all.mismatches.iter().map(|side| side.wrong.len()).sum::<usize>(),
                )
            });
        }
        let Inference { grid, placement, ghost_from_bounds } = found.remove(0);
        let mut notes = Vec::new();
        if ghost_from_bounds {
            let widths = written(grid.blocks[0].ghost, grid.dims, ",");
            notes.push(format!(
                "The array's bounds suggest `--ghost {widths}`; `%grid` can say otherwise."
            ));
        }
        match &placement {
            Placement::RankOrder => notes.push(
                "Nothing says where the blocks lie, so they are in rank order; `%grid --origin` places them.".into(),
            ),
            Placement::Cartesian(axes) => {
                let axes = axes.iter().map(|&axis| AXES[axis]).collect::<Vec<_>>().join(",");
                let doubt = if ambiguous { ", though the sizes allow another order" } else { "" };
                notes.push(format!("The Cartesian communicator places the blocks, with `--cart-axes {axes}`{doubt}."));
            }
            Placement::Given | Placement::Bounds => {}
        }
        Ok(Field { grid, placement, array, fits: BTreeMap::new(), notes, doubt: None })
    }

    /// Fails unless it is known where each block lies.
    pub fn placed(self) -> Result<Field> {
        ensure!(self.array.is_some(), "that is a number, not an array");
        ensure!(
            self.placement != Placement::RankOrder,
            "nothing says where each rank's block lies. Declare it, as in %grid --cells nx,ny \
             --origin left,bottom --ghost 1"
        );
        Ok(self)
    }

    /// The axes along which every rank's array has exactly one element more than the grid needs.
    pub fn spare_axes(&self) -> Vec<usize> {
        let spare = |axis: usize| {
            self.grid.blocks.iter().all(|block| {
                let end = block.held().end[axis] + 1;
                block.stagger[axis] == 0
                    && self
                        .fits
                        .get(&block.id())
                        .is_some_and(|(_, fit)| fit.stored.end[axis] == end)
            })
        };
        (0..self.grid.dims).filter(|&axis| spare(axis)).collect()
    }

    /// What was assumed, and where the array is.
    pub fn note_blocks(&self) -> Vec<Block> {
        let doubt = self.doubt.as_ref().map(|_| {
            let name = self.array.as_deref().unwrap_or_default();
            Block::Note(format!("An exchange does not fit this grid; `%grid {name}` says which."))
        });
        doubt.into_iter().chain(self.assumptions()).collect()
    }

    /// As `note_blocks`, for a report that has the doubt as a finding.
    pub fn assumptions(&self) -> Vec<Block> {
        let mut notes = self.notes.clone();
        let name = self.array.as_deref().unwrap_or_default();
        let spare = self.spare_axes().iter().map(|&axis| AXES[axis]).collect::<Vec<_>>().join(",");
        if !spare.is_empty() {
            notes.push(format!(
                "`{name}` has one element to spare along {spare}, taken as padding; for values on \
                 faces, add `--stagger {spare}`."
            ));
        }
        let larger = self.grid.blocks.iter().find_map(|block| {
            let (_, fit) = self.fits.get(&block.id()).filter(|(_, fit)| !fit.flat)?;
            let (has, used) = (fit.stored.size(), block.held().size());
            (0..3).any(|axis| has[axis] > used[axis] + 2).then_some((block.rank, has, used))
        });
        notes.extend(larger.map(|(rank, has, used)| {
            let [has, used] = [has, used].map(|size| written(size, self.grid.dims, " × "));
            format!("On rank {rank} the grid covers {used} of the {has} elements of `{name}`.")
        }));
        let lacks_ghosts = |block: &haloscope_grids::Block| {
            self.fits.get(&block.id()).is_some_and(|(_, fit)| !fit.stored.encloses(&block.held()))
        };
        if self.grid.blocks.iter().any(lacks_ghosts) {
            notes.push(format!("By its size, `{name}` has fewer ghosts than the grid."));
        }
        notes.extend(self.fits.values().find_map(|(declared, _)| match declared.home {
            Home::Host => None,
            Home::VirtualGpu => Some(format!("`{name}` is in the virtual GPU's memory.")),
            Home::RealGpu => Some(format!("`{name}` is in the GPU's memory.")),
            Home::Mapped => Some(format!(
                "`{name}` is mapped, and this is the device's copy. The host's is `on_host({name})`."
            )),
        }));
        notes.into_iter().map(Block::Note).collect()
    }

    /// The element that holds `cell` in `block`, as the program would write it.
    pub fn element(&self, block: BlockId, cell: Index) -> String {
        match (&self.array, self.fits.get(&block)) {
            (Some(name), Some((declared, fit))) => declared.element_name(name, fit, cell),
            _ => String::new(),
        }
    }

    /// Such as "at (12, 5), `u(4,5)` on rank 1".
    pub fn place(&self, Spot { rank, cell, .. }: Spot) -> String {
        if self.array.is_none() {
            return format!("on rank {rank}");
        }
        let global = written(cell, self.grid.dims, ", ");
        let holders =
            self.grid.blocks.iter().filter(|it| it.rank == rank && it.held().contains(cell));
        let holder = holders.max_by_key(|it| it.owned().contains(cell));
        let element = holder.map(|block| self.element(block.id(), cell)).unwrap_or_default();
        format!("at ({global}), `{element}` on rank {rank}")
    }
}

/// The grid that an array's own exchanges show. It is worked out once.
fn shown_by(nodes: &mut Nodes, array: &str) -> Result<Option<Inferred>> {
    if let Some(known) = nodes.known.of_job.inferred.iter().find(|it| it.array == array) {
        return Ok(Some(known.clone()));
    }
    let found = Links::of(nodes, array)?.grid()?;
    nodes.known.of_job.inferred.splice(..0, found.clone());
    Ok(found)
}

/// Whether it is one array that does not fit, and not the grid that is wrong or in doubt.
fn is_other_array(error: &anyhow::Error) -> bool {
    let faults = error.downcast_ref::<BadGrid>();
    faults.is_some_and(|it| it.0.iter().all(|fault| fault.details["problem"] == "shape"))
}

/// Why the size of an array leaves its shape in doubt, if it does. The text follows its name.
fn doubt(
    declared: &Declared,
    fit: &Fit,
    block: &haloscope_grids::Block,
    dims: usize,
    declaration: &Declaration,
) -> Option<String> {
    let lacks_ghosts = declaration.ghost.is_none() && block.ghost == [0; 3];
    let is_open =
        block.shape.is_none() && (dims > 1 || lacks_ghosts && declared.axes[0].extent.is_none());
    let length = declared.surplus(fit, dims).filter(|_| is_open)?;
    let remedy = match (lacks_ghosts, dims) {
        (true, 1) => "Say how many ghosts it has with `%grid --ghost`, also if that is 0",
        (true, _) => {
            "If it has ghosts, declare them with `%grid --ghost`; else give its extents with `--shape`"
        }
        (false, _) => "Give its extents, padding included, with `--shape`",
    };
    let (needed, shape) = (fit.stored.volume(), written(fit.stored.size(), dims, " × "));
    Some(format!(
        "has room for {length} elements, and the grid's {shape} explains only {needed}, so where each cell lies is not known. {remedy}"
    ))
}

pub fn edges(nodes: &mut Nodes, grid: &Decomposition, expr: &Expr) -> Result<Edges> {
    let task = Task::new(expr.clone(), grid.domain, Goal::Edges);
    let parts = nodes.work_by_block(&[(grid, task)])?.remove(0);
    Ok(Edges(parts.into_iter().map(|(block, part)| (block, part.patches)).collect()))
}
