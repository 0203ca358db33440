//! Compares ghost cells with the cells that they mirror.

use anyhow::{Result, ensure};
use haloscope_base::{Finding, RankSet};
use haloscope_grids::expression::Expr;
use haloscope_grids::halo::omitted::{self, Omitted};
use haloscope_grids::halo::{
    Boundaries, Cause, Comparison, Edges, Ghost, Mismatch, Options, compare,
};
use haloscope_grids::{AXES, BlockId, Region};
use haloscope_report::{Block, Report, Tone, counted};
use haloscope_wire::history::Usage;

use crate::checks::{Check, Flow};
use crate::declaration::{Declaration, Storage};
use crate::exchanges::Links;
use crate::field::{self, Field, operands};
use crate::inferred::BORDER;
use crate::nodes::{BadGrid, Nodes};
use crate::sketch::layout;
use crate::traffic::Traffic;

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
    /// With none, all exchanges are checked.
    expr: Option<Expr>,
    field: Option<Field>,
    /// In its place, where the halos are no grid's.
    traffic: Option<Traffic>,
    passes: u64,
    /// Whether it has been seen which cells the ghosts are copies of.
    has_links: bool,
    /// How many ghosts were wrong, and never used.
    idle: usize,
    /// The latest first.
    earlier: Vec<Edges>,
    last: Comparison,
    /// Whether any pass has had halos of more than one value.
    telling: bool,
    /// What any pass has left out.
    omitted: Omitted,
}

impl HaloCheck {
    pub fn new(expr: Option<Expr>, halo: Halo) -> HaloCheck {
        let (field, traffic, passes, has_links, idle, earlier, last, telling, omitted) =
            Default::default();
        HaloCheck {
            halo,
            expr,
            field,
            traffic,
            passes,
            has_links,
            idle,
            earlier,
            last,
            telling,
            omitted,
        }
    }

    fn name(&self) -> String {
        self.expr.as_ref().map(Expr::to_string).unwrap_or_default()
    }

    /// A check by hand, which remembers the last few for the sake of stale values.
    pub fn once(mut self, nodes: &mut Nodes) -> Result<Report> {
        let name = self.name();
        self.earlier = nodes.known.of_job.edges.remove(&name).unwrap_or_default();
        let findings = self.compare(nodes)?;
        nodes.known.of_job.edges.insert(name, std::mem::take(&mut self.earlier));
        let mut report = self.report()?;
        report.findings.splice(..0, findings);
        Ok(report)
    }

    fn compare(&mut self, nodes: &mut Nodes) -> Result<Vec<Finding>> {
        self.passes += 1;
        self.halo.ranks.iter().try_for_each(|ranks| nodes.check_ranks(ranks))?;
        let mut findings = match self.expr.clone() {
            Some(expr) if self.traffic.is_none() => self.compare_array(nodes, &expr)?,
            expr => {
                let name = expr.map(|it| it.to_string());
                self.traffic.insert(Traffic::of(nodes, name.as_deref())?).findings.clone()
            }
        };
        if let Some(ranks) = &self.halo.ranks {
            findings.retain(|it| it.ranks.iter().any(|rank| ranks.contains(rank)));
        }
        Ok(findings)
    }

    fn compare_array(&mut self, nodes: &mut Nodes, expr: &Expr) -> Result<Vec<Finding>> {
        let array = if let Expr::Operand(name) = expr { Some(name) } else { None };
        if self.field.is_none() {
            let field = Field::of(nodes, &operands(expr), &self.halo.storage, None);
            let has_no_ghosts = field.as_ref().is_ok_and(|it| !has_ghosts(it));
            let error = match field.and_then(|it| with_halos(it, self.halo.depth)) {
                Ok(field) => {
                    self.field = Some(field);
                    return self.compare_array(nodes, expr);
                }
                Err(error) => error,
            };
            if let Some(bad) = error.downcast_ref::<BadGrid>().filter(|it| it.0[0].code == BORDER) {
                return Ok(bad.0.clone());
            }
            let has_no_grid = has_no_ghosts || nodes.known.declaration == Declaration::default();
            let traffic =
                array.filter(|_| has_no_grid).and_then(|it| Traffic::of(nodes, Some(it)).ok());
            let traffic = traffic.filter(|it| !it.is_empty()).ok_or(error)?;
            return Ok(self.traffic.insert(traffic).findings.clone());
        }
        self.compare_values(nodes, expr)?;
        // Indices seldom change, and to follow them costs more than to compare values.
        let is_due = self.passes.is_power_of_two() || !self.last.mismatches.is_empty();
        let links = array
            .filter(|_| is_due)
            .map(|it| Links::of(nodes, it))
            .transpose()?
            .unwrap_or_default();
        let (field, known) = (self.field.as_ref().expect("it has been laid"), links.by_ghost());
        let link = |block: BlockId, cell| {
            let (declared, fit) = field.fits.get(&block)?;
            known.get(&(block.rank, declared.index_of(fit, cell)))
        };
        (self.idle, self.has_links) = (0, self.has_links || !known.is_empty());
        self.last.mismatches.retain(|side| {
            let is_idle =
                |it: &Ghost| link(side.block, it.cell).is_some_and(|it| it.0.usage == Usage::Idle);
            let is_idle = side.wrong.iter().all(is_idle);
            self.idle += if is_idle { side.wrong.len() } else { 0 };
            !is_idle
        });
        // What history knows outranks what the values suggest. Corners may come by way of a third rank.
        let is_stale = |side: &Mismatch| {
            side.wrong.iter().all(|ghost| {
                let Some((own, source)) = link(side.block, ghost.cell) else { return false };
                ghost.source.is_some_and(|(owner, cell)| {
                    let index =
                        field.fits.get(&owner).map(|(declared, fit)| declared.index_of(fit, cell));
                    (own.ticket.sender, Some(source.index)) == (owner.rank, index)
                })
            })
        };
        let are_faces_stale =
            self.last.mismatches.iter().all(|it| it.side.normal().is_none() || is_stale(it));
        let has_faces = self.last.mismatches.iter().any(|it| it.side.normal().is_some());
        for side in &mut self.last.mismatches {
            let is_passed_on =
                are_faces_stale && side.wrong.iter().all(|it| link(side.block, it.cell).is_some());
            let is_known =
                matches!(side.causes.first(), Some(Cause::PreviousPass(_) | Cause::Inherited(..)));
            if !is_known
                && (is_stale(side) || is_passed_on && side.side.normal().is_none() && has_faces)
            {
                side.causes = vec![Cause::Stale];
            }
        }
        let finding = |side: &Mismatch| {
            let lines = link(side.block, side.wrong[0].cell)
                .map(|it| (it.1.line.clone(), it.0.line.clone()));
            let lines: [_; 2] = lines.unwrap_or_default().into();
            let [packed, unpacked] =
                lines.map(|it| it.clone().filter(|_| !crate::traffic::is_librarys(&it)));
            side.finding(&expr.to_string(), field.grid.dims, |block, cell| {
                field.element(block, cell)
            })
            .see("it was packed here", packed.clone())
            .see("and unpacked here", unpacked.filter(|it| Some(it) != packed.as_ref()))
        };
        let findings = Vec::from_iter(self.last.mismatches.iter().map(finding));
        let dispute = findings
            .is_empty()
            .then(|| links.grid().map_or_else(|it| it.0.into_iter().next(), |it| it?.dispute))
            .flatten();
        if dispute.is_some() {
            self.field = None;
        }
        Ok(dispute.map_or(findings, |it| vec![it]))
    }

    fn compare_values(&mut self, nodes: &mut Nodes, expr: &Expr) -> Result<()> {
        let Halo { no_corners, depth, boundary, within, ranks, storage } = &self.halo;
        let field = self.field.as_mut().expect("it has been laid");
        let mut edges = field::edges(nodes, &field.grid, expr)?;
        for axis in field.spare_axes() {
            if storage.stagger.is_none() && edges.looks_staggered(&field.grid, axis) {
                field.grid = field.grid.clone().staggered(axis);
                field
                    .notes
                    .push(format!("The values are taken to sit on faces along {}.", AXES[axis]));
                edges = field::edges(nodes, &field.grid, expr)?;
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
        Ok(())
    }
}

fn has_ghosts(field: &Field) -> bool {
    field.grid.blocks.iter().any(|block| block.ghost != [0; 3])
}

/// Fails unless the array has room for the ghosts that are to be compared.
fn with_halos(field: Field, depth: Option<i64>) -> Result<Field> {
    let field = field.placed()?;
    let blocks = &field.grid.blocks;
    ensure!(has_ghosts(&field), "the grid has no ghosts; declare them with %grid --ghost");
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
    ensure!(faults.is_empty(), BadGrid(faults));
    Ok(field)
}

impl Check for HaloCheck {
    fn magic(&self) -> &'static str {
        "halo"
    }

    fn subject(&self) -> String {
        self.expr.as_ref().map_or("all halos".into(), |it| format!("the halos of `{it}`"))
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
        if let Some(traffic) = &self.traffic {
            return Ok(traffic.report());
        }
        let Comparison { compared, mismatches, .. } = &self.last;
        let wrong: usize = mismatches.iter().map(|side| side.wrong.len()).sum();
        let (name, ghosts) = (self.name(), counted(*compared, "ghost cell"));
        let mut report = match (compared, wrong) {
            _ if self.field.is_none() => Report::titled(
                Tone::Bad,
                format!("`{name}`: the exchange takes or fills the wrong cells."),
            ),
            (0, _) => Report::titled(
                Tone::Warning,
                format!(
                    "`{name}`: nothing was compared, as every ghost lies beyond a physical boundary."
                ),
            ),
            (_, 0) if self.idle > 0 => Report::titled(
                Tone::Plain,
                format!(
                    "`{name}`: {} among {ghosts} differ from their owners, but the program has never used them.",
                    self.idle
                ),
            ),
            (_, 0) if self.omitted != Omitted::default() => Report::titled(
                Tone::Plain,
                format!("`{name}`: the {ghosts} that the exchange covers are right."),
            ),
            (_, 0) => Report::titled(Tone::Good, format!("`{name}`: all {ghosts} are right.")),
            _ => Report::titled(Tone::Bad, format!("`{name}`: {wrong} wrong among {ghosts}.")),
        };
        if *compared > 1 && wrong == 0 && !self.telling && !self.has_links {
            let note = "They all hold one value, so a misplaced cell would not show.";
            report.blocks.push(Block::Note(note.into()));
        }
        let doubt = self
            .field
            .as_mut()
            .and_then(|it| it.doubt.take())
            .filter(|it| wrong == 0 && it.code != BORDER);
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
            report.blocks.extend(field.assumptions());
        }
        Ok(report
            .findings(self.omitted.finding(&name))
            .findings(doubt)
            .field("array", name)
            .field("compared", compared)
            .field("wrong", wrong))
    }
}
