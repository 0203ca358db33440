//! Compares ghost cells with the cells that they mirror.

use anyhow::{Result, ensure};
use haloscope_base::{Finding, RankSet};
use haloscope_grids::expression::Expr;
use haloscope_grids::halo::omitted::{self, Omitted};
use haloscope_grids::halo::{Boundaries, Comparison, Edges, Mismatch, Options, compare};
use haloscope_grids::{AXES, Region};
use haloscope_report::{Block, Report, Tone, counted};

use crate::checks::{Check, Flow};
use crate::declaration::Storage;
use crate::field::{self, Field, operands};
use crate::nodes::Nodes;
use crate::sketch::layout;

/// With two or three buffers in turn, a stale halo is as many passes old.
const PASSES_KEPT: usize = 3;

#[derive(Clone, clap::Args)]
#[group(id = "comparison")]
pub struct Halo {
    /// Compare only the faces, with no warning, for a stencil that never reads edges and corners
    #[arg(long)]
    no_corners: bool,
    /// Compare only this many layers, where an exchange does not fill them all
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(i64).range(1..))]
    depth: Option<i64>,
    /// Check physical boundaries too: `reflect`, `negate`, `copy` or a number, as in `reflect,x-=negate`
    #[arg(long, value_name = "RULES", allow_hyphen_values = true)]
    boundary: Option<Boundaries>,
    /// Allow this relative difference
    #[arg(long, value_name = "TOLERANCE", default_value_t = 0.0, value_parser = tolerance)]
    within: f64,
    /// Report only on the halos of these ranks
    #[arg(long)]
    ranks: Option<RankSet>,
    #[command(flatten)]
    storage: Storage,
}

pub fn tolerance(text: &str) -> Result<f64> {
    let amount: f64 = text.replace(['d', 'D'], "e").parse()?;
    ensure!(amount >= 0.0 && amount.is_finite(), "a tolerance is a number from 0 up");
    Ok(amount)
}

pub struct HaloCheck {
    halo: Halo,
    expr: Expr,
    field: Option<Field>,
    /// The latest first.
    earlier: Vec<Edges>,
    last: Comparison,
    /// Whether any pass has had halos of more than one value.
    telling: bool,
    /// What any pass has left out.
    omitted: Omitted,
}

impl HaloCheck {
    pub fn new(expr: Expr, halo: Halo) -> HaloCheck {
        let (field, earlier, last, telling, omitted) = Default::default();
        HaloCheck { halo, expr, field, earlier, last, telling, omitted }
    }

    /// A check by hand, which remembers the last few for the sake of stale values.
    pub fn once(mut self, nodes: &mut Nodes) -> Result<Report> {
        let name = self.expr.to_string();
        self.earlier = nodes.known.of_job.edges.remove(&name).unwrap_or_default();
        let findings = self.compare(nodes)?;
        nodes.known.of_job.edges.insert(name, std::mem::take(&mut self.earlier));
        let mut report = self.report()?;
        report.findings.splice(..0, findings);
        Ok(report)
    }

    fn compare(&mut self, nodes: &mut Nodes) -> Result<Vec<Finding>> {
        let Halo { no_corners, depth, boundary, within, ranks, storage } = &self.halo;
        let field = match &mut self.field {
            Some(field) => field,
            unknown => {
                ranks.iter().try_for_each(|ranks| nodes.check_ranks(ranks))?;
                unknown.insert(with_halos(
                    Field::of(nodes, &operands(&self.expr), storage, None)?,
                    *depth,
                )?)
            }
        };
        let mut edges = field::edges(nodes, &field.grid, &self.expr)?;
        for axis in field.spare_axes() {
            if storage.stagger.is_none() && edges.looks_staggered(&field.grid, axis) {
                field.grid = field.grid.clone().staggered(axis);
                field
                    .notes
                    .push(format!("The values are taken to sit on faces along {}.", AXES[axis]));
                edges = field::edges(nodes, &field.grid, &self.expr)?;
            }
        }
        let boundaries = boundary.unwrap_or_default();
        let options =
            Options { corners: !no_corners, depth: *depth, tolerance: *within, boundaries };
        self.last = compare(&field.grid, &edges, &self.earlier, &options);
        if !self.last.mismatches.is_empty() {
            let omitted = omitted::find(&field.grid, &edges, &self.earlier, &options);
            self.omitted.beyond = omitted.beyond.into_iter().chain(self.omitted.beyond).min();
            self.omitted.corners |= omitted.corners;
            self.last = compare(&field.grid, &edges, &self.earlier, &self.omitted.narrow(&options));
        }
        self.last
            .mismatches
            .retain(|side| ranks.as_ref().is_none_or(|ranks| ranks.contains(side.block.rank)));
        self.telling |= !self.last.uniform;
        self.earlier.insert(0, edges);
        self.earlier.truncate(PASSES_KEPT);
        let name = self.expr.to_string();
        let element = |block, cell| field.element(block, cell);
        Ok(self
            .last
            .mismatches
            .iter()
            .map(|side| side.finding(&name, field.grid.dims, element))
            .collect())
    }
}

/// Fails unless the array has room for the ghosts that are to be compared.
fn with_halos(field: Field, depth: Option<i64>) -> Result<Field> {
    let field = field.placed()?;
    let blocks = &field.grid.blocks;
    ensure!(
        blocks.iter().any(|block| block.ghost != [0; 3]),
        "the grid has no ghosts; declare them with %grid --ghost"
    );
    let short = blocks.iter().filter(|block| {
        let ghost = block.ghost.map(|width| width.min(depth.unwrap_or(width)));
        !field.fits[&block.id()]
            .1
            .stored
            .encloses(&haloscope_grids::Block { ghost, ..**block }.held())
    });
    let name = field.array.as_deref().unwrap_or_default();
    let why =
        format!("`{name}` has fewer ghosts than the grid: the shape is larger than the allocation");
    let faults: Vec<Finding> = short.map(|block| crate::nodes::misfit(block.rank, &why)).collect();
    ensure!(faults.is_empty(), crate::nodes::BadGrid(faults));
    Ok(field)
}

impl Check for HaloCheck {
    fn magic(&self) -> &'static str {
        "halo"
    }

    fn subject(&self) -> String {
        format!("the halos of `{}`", self.expr)
    }

    fn fresh(&self) -> Option<Box<dyn Check>> {
        Some(Box::new(HaloCheck::new(self.expr.clone(), self.halo.clone())))
    }

    fn pass(&mut self, nodes: &mut Nodes, pass: u64) -> Result<Flow> {
        let dated = |finding: Finding| Finding {
            symptom: format!("Pass {pass}: {}", finding.symptom),
            ..finding
        };
        let findings: Vec<_> = self.compare(nodes)?.into_iter().map(dated).collect();
        Ok(if findings.is_empty() { Flow::Go } else { Flow::Done(findings) })
    }

    fn report(&mut self) -> Result<Report> {
        let Comparison { compared, mismatches, .. } = &self.last;
        let wrong: usize = mismatches.iter().map(|side| side.wrong.len()).sum();
        let (name, ghosts) = (&self.expr, counted(*compared, "ghost cell"));
        let mut report = match (compared, wrong) {
            (0, _) => Report::titled(
                Tone::Warning,
                format!(
                    "`{name}`: nothing was compared, as every ghost lies beyond a physical boundary."
                ),
            ),
            (_, 0) if self.omitted != Omitted::default() => Report::titled(
                Tone::Plain,
                format!("`{name}`: the {ghosts} that the exchange covers are right."),
            ),
            (_, 0) => Report::titled(Tone::Good, format!("`{name}`: all {ghosts} are right.")),
            _ => Report::titled(Tone::Bad, format!("`{name}`: {wrong} wrong among {ghosts}.")),
        };
        if *compared > 1 && wrong == 0 && !self.telling {
            let note = "They all hold one value, so a misplaced cell would not show.";
            report.blocks.push(Block::Note(note.into()));
        }
        if let Some(field) = &self.field {
            if wrong > 0 {
                let cells = |side: &Mismatch| {
                    side.wrong.iter().map(|ghost| Region::cell(ghost.cell)).collect()
                };
                let faults: Vec<Vec<Region>> = mismatches.iter().map(cells).collect();
                let frame = mismatches
                    .iter()
                    .fold(field.grid.domain, |frame, side| frame.hull(&side.extent()));
                let title = format!("Wrong ghosts of {name}, drawn on the cells that they mirror");
                report.blocks.extend(layout(&title, &field.grid, frame, &faults, "wrong ghosts")?);
            }
            report.blocks.extend(field.note_blocks());
        }
        Ok(report
            .findings(self.omitted.finding(&name.to_string()))
            .field("array", name.to_string())
            .field("compared", compared)
            .field("wrong", wrong))
    }
}
