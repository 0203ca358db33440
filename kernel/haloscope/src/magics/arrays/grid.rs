use anyhow::{Result, ensure};
use haloscope_grids::halo::Side;
use haloscope_grids::{AXES, Decomposition, Region, written};
use serde_json::json;

use crate::arrays::BadGrid;
use crate::arrays::declaration::{Declaration, Storage};
use crate::arrays::field::Field;
use crate::arrays::nodes::Nodes;
use crate::arrays::sketch::layout;
use crate::magics::Magic;
use crate::report::{Block, Report, Table, Tone, counted};
use crate::session::Session;

const MOST_ROWS: usize = 256;

/// Declare how arrays are split among the ranks, and draw it
///
/// Each value is an expression that every rank evaluates, such as `%grid --cells nx,ny --origin
/// left,bottom --ghost 2`. Axes go x first, where x varies fastest in memory, in C and Fortran alike. What is
/// left out is taken from an array's bounds and from the Cartesian communicator. The declaration
/// outlasts the job; with no options, `%grid` evaluates it again.
#[derive(clap::Parser)]
#[command(name = "grid")]
pub struct Grid {
    #[command(flatten)]
    declaration: Declaration,
    /// Evaluate nothing until the grid is needed, as its names are not set or not in scope yet
    #[arg(long)]
    later: bool,
    /// Forget the declaration
    #[arg(long, exclusive = true)]
    clear: bool,
    /// An array to take bounds from and to check the grid against
    array: Option<String>,
}

impl Magic for Grid {
    const TAKES_EXPRESSION: bool = true;

    fn completions(session: &mut Session) -> Vec<String> {
        crate::magics::debug::variable_names(session)
    }

    fn run(self, session: &mut Session) -> Result<Report> {
        let known = &mut session.arrays.known;
        let is_new = self.clear || self.declaration != Declaration::default();
        let declaration = if is_new { self.declaration } else { known.declaration.clone() };
        declaration.check()?;
        ensure!(
            is_new || self.array.is_some() || declaration != Declaration::default(),
            "no grid is declared. Write, for example, %grid --cells nx,ny --origin left,bottom --ghost 1"
        );
        let sized = declaration.cells.is_some()
            || declaration.storage.shape.is_some()
            || self.array.is_some();
        let idle = session.job.as_ref().is_none_or(|job| job.living().is_empty());
        if self.clear || self.later || idle || !sized {
            (known.declaration, known.of_job.stated) = (declaration, None);
            return Ok(Report::titled(
                Tone::Plain,
                match self.clear {
                    true => "No grid is declared now.",
                    false => {
                        "The grid is declared, and will be worked out when an array is looked at."
                    }
                },
            ));
        }
        let nodes = &mut Nodes::of(session)?;
        let stated = declaration.evaluate(nodes, &nodes.all_ranks())?;
        let before = (
            std::mem::replace(&mut nodes.known.declaration, declaration.clone()),
            nodes.known.of_job.stated.take(),
        );
        let laid = Field::of(nodes, self.array.as_slice(), &Storage::default(), None);
        let (field, faults) = match laid.map_err(anyhow::Error::downcast::<BadGrid>) {
            Ok(field) => (Some(field), Vec::new()),
            // What is wrong with a grid is easiest to see in its picture.
            Err(Ok(bad)) => (Field::infer(nodes, &declaration, &stated, None).ok(), bad.0),
            Err(Err(other)) => {
                (nodes.known.declaration, nodes.known.of_job.stated) = before;
                return Err(other);
            }
        };
        let mut report = match &field {
            Some(field) => describe(field)?,
            None => Report::default(),
        };
        if !faults.is_empty() {
            report.headline = Some((Tone::Bad, "The grid does not fit.".into()));
        }
        Ok(report.findings(faults))
    }
}

fn neighbours(grid: &Decomposition, block: &haloscope_grids::Block) -> Vec<(String, Vec<u32>)> {
    let ranks = |side| grid.neighbours(block, side).iter().map(|other| other.rank).collect();
    Side::faces(grid.dims).map(|(_, side)| (side.to_string(), ranks(side))).collect()
}

/// Where blocks overlap, and where there is none.
fn flaws(grid: &Decomposition) -> Vec<Vec<Region>> {
    let owned: Vec<Region> = grid.blocks.iter().map(|block| block.owned()).collect();
    let pairs =
        owned.iter().enumerate().flat_map(|(n, a)| owned[..n].iter().map(|b| a.intersect(b)));
    let all = pairs.filter(|shared| !shared.is_empty()).chain(grid.holes());
    all.take(MOST_ROWS).map(|flaw| vec![flaw]).collect()
}

fn describe(field: &Field) -> Result<Report> {
    let Field { grid, .. } = field;
    let dims = grid.dims;
    let periodic: Vec<&str> =
        (0..dims).filter(|&axis| grid.periodic[axis]).map(|axis| AXES[axis]).collect();
    let wrap = if periodic.is_empty() {
        String::new()
    } else {
        format!(", periodic in {}", periodic.join(" and "))
    };
    let size = written(grid.domain.size(), dims, " × ");
    let headline = format!("{size} cells on {}{wrap}.", counted(grid.blocks.len(), "rank"));
    let sides = Side::faces(dims).map(|(_, side)| side.to_string());
    let mut table =
        Table::new(["rank", "owns", "cells", "ghost"].map(String::from).into_iter().chain(sides));
    let mut blocks = Vec::new();
    for block in &grid.blocks {
        let neighbours = neighbours(grid, block);
        let listed = neighbours.iter().map(|(_, ranks)| match ranks.is_empty() {
            true => "wall".to_owned(),
            false => ranks.iter().copied().collect::<haloscope_analysis::RankSet>().to_string(),
        });
        let own = [
            block.rank.to_string(),
            block.owned().describe(dims),
            written(block.cells, dims, " × "),
            written(block.ghost, dims, ","),
        ];
        table.row(own.into_iter().chain(listed));
        blocks.push(json!({
            "rank": block.rank,
            "origin": block.origin[..dims],
            "cells": block.cells[..dims],
            "ghost": block.ghost[..dims],
            "neighbours": neighbours.into_iter().collect::<std::collections::BTreeMap<_, _>>(),
        }));
    }
    table.rows.truncate(MOST_ROWS);
    let summary =
        format!("The blocks of {}, and their neighbours", counted(table.rows.len(), "rank"));
    let mut report = Report::titled(Tone::Good, headline)
        .field("cells", &grid.domain.size()[..dims])
        .field("periodic", periodic)
        .field("blocks", blocks);
    report.blocks.extend(layout("Blocks", grid, grid.domain, &flaws(grid), "gap or overlap")?);
    report.blocks.push(match table.rows.len() {
        ..=8 => table.into(),
        _ => Block::Fold { summary, blocks: vec![table.into()] },
    });
    report.blocks.extend(field.note_blocks());
    Ok(report)
}
