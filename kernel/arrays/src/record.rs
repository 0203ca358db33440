//! Keeps one run's arrays on disk, pass by pass, and compares another run's with them.

use std::cell::RefCell;
use std::fs::File;
use std::io::{Read, Seek, Write};
use std::path::Path;
use std::rc::Rc;

use anyhow::{Context, Result, ensure};
use haloscope_base::Finding;
use haloscope_grids::expression::Expr;
use haloscope_grids::{
    AXES, Bins, Difference, Element, Index, Number, Patch, Region, Spot, written,
};
use haloscope_report::Report;
use haloscope_report::pictures::{MarkKind, Scale};

use crate::checks::{Check, Flow};
use crate::declaration::Storage;
use crate::inferred::Inferred;
use crate::nodes::Nodes;
use crate::selection::{Part, Selection};
use crate::sketch::{Sketch, image};
use crate::survey::{bin_size, long_axes};

pub const CODE: &str = "diverge.first-difference";
/// The reference run ends early when this much of it is on disk.
const MOST_BYTES: u64 = 4 << 30;

/// The reference's arrays, pass by pass, and how the other run compares.
pub struct Record {
    arrays: Vec<Expr>,
    selection: Selection,
    within: f64,
    most_passes: u64,
    file: File,
    /// The size and type of each array in the reference.
    formats: Vec<(Index, Element)>,
    pub recorded: u64,
    /// Whether the reference had more passes than were recorded.
    pub cut_short: bool,
    pub compared: u64,
    /// Set when the running half has nothing more to do.
    pub finished: bool,
    /// What a first run has shown, where none is declared.
    pub grids: Vec<Inferred>,
    picture: Option<Sketch>,
}

/// One of the two runs.
pub struct Half {
    pub record: Rc<RefCell<Record>>,
    is_reference: bool,
    parts: Vec<Part>,
}

impl Record {
    /// The record is kept in `folder`, in a file with no name: the temporary folder is often memory.
    pub fn new(
        arrays: Vec<Expr>,
        storage: &Storage,
        within: f64,
        passes: Option<u64>,
        folder: &Path,
    ) -> Result<Record> {
        Ok(Record {
            arrays,
            selection: Selection { storage: storage.clone(), ..Selection::default() },
            within,
            most_passes: passes.unwrap_or(u64::MAX),
            file: tempfile::tempfile_in(folder)
                .context("cannot keep the reference's arrays in this folder")?,
            formats: Vec::new(),
            recorded: 0,
            cut_short: false,
            compared: 0,
            finished: false,
            grids: Vec::new(),
            picture: None,
        })
    }

    fn keep(&mut self, nodes: &mut Nodes, parts: &[Part]) -> Result<Flow> {
        if self.recorded == self.most_passes || self.file.stream_position()? > MOST_BYTES {
            self.cut_short = true;
            return Ok(Flow::Done(Vec::new()));
        }
        for (number, part) in parts.iter().enumerate() {
            for slab in part.slabs() {
                let patch = part.values(nodes, slab)?;
                self.file
                    .write_all(&patch.bytes)
                    .context("cannot keep the reference's arrays; try --passes")?;
                if self.formats.len() == number {
                    self.formats.push((part.region.size(), patch.element));
                }
            }
        }
        self.recorded += 1;
        Ok(Flow::Go)
    }

    fn compare(&mut self, nodes: &mut Nodes, parts: &[Part]) -> Result<Flow> {
        if self.compared == self.recorded {
            let symptom =
                format!("The run goes on after the reference's {} passes.", self.recorded);
            return Ok(Flow::Done(vec![Finding::error(CODE, symptom)]));
        }
        self.compared += 1;
        let mut findings = Vec::new();
        for (part, (size, element)) in parts.iter().zip(self.formats.clone()) {
            let sizes =
                [size, part.region.size()].map(|size| written(size, part.field.grid.dims, " × "));
            ensure!(
                size == part.region.size(),
                "`{}` has {} cells in the reference and {} here",
                part.expr,
                sizes[0],
                sizes[1]
            );
            findings.extend(self.compare_array(nodes, part, element)?);
        }
        let exhausted = self.cut_short && self.compared == self.recorded;
        Ok(if findings.is_empty() && !exhausted { Flow::Go } else { Flow::Done(findings) })
    }

    fn compare_array(
        &mut self,
        nodes: &mut Nodes,
        part: &Part,
        element: Element,
    ) -> Result<Option<Finding>> {
        let mut difference = Difference::default();
        let mut bins = None;
        for region in part.slabs() {
            let mut bytes = vec![0; region.volume() as usize * element.size()];
            self.file.read_exact(&mut bytes)?;
            let changes = difference.add(
                &Patch { region, element, bytes },
                &part.values(nodes, region)?,
                self.within,
            );
            let Some((first, _)) = difference.first else { continue };
            let plane = part.region.with(2, first[2]..first[2] + 1);
            let bins = bins.get_or_insert_with(|| {
                // All that came before is equal.
                let mut bins = Bins::new(plane, bin_size(&plane, 1), &plane);
                let before = plane
                    .without(&region)
                    .into_iter()
                    .filter(|cells| plane.offset(cells.start) < plane.offset(first));
                before
                    .flat_map(|cells| cells.pieces(1 << 16))
                    .for_each(|cells| bins.add(&cells, &vec![0.0; cells.volume() as usize]));
                bins
            });
            let shown = region.intersect(&plane);
            if !shown.is_empty() {
                bins.add(&shown, &changes[region.offset(shown.start)..][..shown.volume() as usize]);
            }
        }
        let Some(((cell, values), bins)) = difference.first.zip(bins) else { return Ok(None) };
        self.picture.get_or_insert_with(|| sketch(part, bins, cell, values));
        Ok(Some(finding(part, &difference, cell, values)))
    }
}

fn sketch(part: &Part, bins: Bins, first: Index, [reference, value]: [Number; 2]) -> Sketch {
    let cut = if part.field.grid.dims == 3 { format!(", z = {}", first[2]) } else { String::new() };
    let axes = long_axes(&bins.whole);
    let mut sketch = Sketch::new(format!("{} minus the reference's{cut}", part.expr), bins, axes);
    sketch.outline_blocks(&part.field.grid);
    sketch.scale = Scale::Diverging;
    sketch.marks.push((
        MarkKind::Alarm("first difference"),
        first,
        value.to_f64() - reference.to_f64(),
    ));
    sketch
}

fn finding(
    part: &Part,
    difference: &Difference,
    cell: Index,
    [reference, value]: [Number; 2],
) -> Finding {
    let grid = &part.field.grid;
    let block = grid.owner(cell).expect("the blocks fill the domain");
    let place = part.field.place(Spot { value: value.to_f64(), rank: block.rank, cell });
    let symptom = format!(
        "`{}` differs in {} of {} cells. The first is {place}: {value}, where the reference has {reference}.",
        part.expr,
        difference.cells,
        part.region.volume()
    );
    let near = Region::cell(cell).grown(block.ghost.map(|width| width.max(1)));
    let borders = |axis: &usize| {
        let line = Region::cell(cell).with(*axis, near.along(*axis));
        line.cells().any(|at| !block.owned().contains(at) && grid.domain.contains(grid.wrap(at)))
    };
    let rounding = if matches!(value, Number::Single(_)) { 1e-5 } else { 1e-13 };
    let diagnosis = match (0..grid.dims).find(borders) {
        _ if difference.largest > 0.0 && difference.largest < rounding => format!(
            "The largest relative difference is {:.1e}, the size of rounding, as when a sum is taken \
             in another order. --within looks past it.",
            difference.largest
        ),
        Some(axis) if grid.blocks.len() > 1 => format!(
            "That cell lies next to another block along {}: check the halos with %halo, and the loop bounds.",
            AXES[axis]
        ),
        _ => "Compare at an earlier line, or more arrays, to find where the difference comes from."
            .into(),
    };
    Finding::error(CODE, symptom)
        .because(diagnosis)
        .on(block.rank)
        .with("array", part.expr.to_string())
        .with("cell", &cell[..grid.dims])
        .with("cells", difference.cells)
        .with("value", value)
        .with("reference", reference)
}

impl Half {
    pub fn new(record: Rc<RefCell<Record>>, is_reference: bool) -> Result<Half> {
        record.borrow_mut().file.rewind()?;
        record.borrow_mut().finished = false;
        Ok(Half { record, is_reference, parts: Vec::new() })
    }
}

impl Check for Half {
    fn magic(&self) -> &'static str {
        "diverge"
    }

    fn subject(&self) -> String {
        format!("the arrays of {}", if self.is_reference { "the reference" } else { "the run" })
    }

    fn fresh(&self) -> Option<Box<dyn Check>> {
        None
    }

    fn pass(&mut self, nodes: &mut Nodes, _: u64) -> Result<Flow> {
        let record = &mut *self.record.borrow_mut();
        if self.parts.is_empty() {
            let grids = record.grids.iter().filter_map(|it| it.on(nodes.job.ranks.len()));
            nodes.known.of_job.inferred = grids.collect();
        }
        for expr in &record.arrays[self.parts.len()..] {
            let part = record.selection.of(nodes, expr.clone())?;
            self.parts.push(Part { field: part.field.placed()?, ..part });
        }
        let flow = match self.is_reference {
            true => record.keep(nodes, &self.parts)?,
            false => record.compare(nodes, &self.parts)?,
        };
        record.finished = !matches!(flow, Flow::Go);
        Ok(flow)
    }

    fn report(&mut self) -> Result<Report> {
        let mut report = Report::default();
        if let Some(sketch) = &self.record.borrow().picture {
            report.blocks.push(image(&sketch.draw()?, format!("picture: {}", sketch.title))?);
        }
        report.blocks.extend(self.parts.iter().take(1).flat_map(|part| part.field.note_blocks()));
        Ok(report)
    }
}
