//! Declaring a grid, and its picture.

use anyhow::{Result, ensure};
use haloscope_grids::halo::Side;
use haloscope_grids::{AXES, Decomposition, Region, written};
use haloscope_job::Jobs;
use haloscope_report::{Block, Report, Table, Tone, counted};
use serde_json::json;

use crate::declaration::{Declaration, Storage};
use crate::field::Field;
use crate::nodes::{Arrays, BadGrid};
use crate::sketch::layout;

const MOST_ROWS: usize = 256;

impl Arrays {
    /// Replaces the declaration if there is a new one. Gives its report if it can be laid over the
    /// open job of `jobs` now.
    pub fn declare(
        &self,
        new: Option<Declaration>,
        array: Option<String>,
        jobs: Option<&mut Jobs>,
    ) -> Result<Option<Report>> {
        let is_new = new.is_some();
        let declaration = new.unwrap_or_else(|| self.0.borrow().declaration.clone());
        declaration.check()?;
        ensure!(
            is_new || array.is_some() || declaration != Declaration::default(),
            "no grid is declared. Write, for example, %grid --cells nx,ny --origin left,bottom --ghost 1"
        );
        let sized =
            declaration.cells.is_some() || declaration.storage.shape.is_some() || array.is_some();
        let Some(job) = jobs.and_then(Jobs::open).filter(|_| sized) else {
            let known = &mut *self.0.borrow_mut();
            (known.declaration, known.of_job.stated) = (declaration, None);
            return Ok(None);
        };
        let nodes = &mut self.nodes(job);
        let stated = nodes.evaluate(&declaration, &nodes.all_ranks())?;
        let before = (
            std::mem::replace(&mut nodes.known.declaration, declaration.clone()),
            nodes.known.of_job.stated.take(),
        );
        let laid = Field::of(nodes, array.as_slice(), &Storage::default(), None);
        let (mut field, faults) = match laid.map_err(anyhow::Error::downcast::<BadGrid>) {
            Ok(field) => (Some(field), Vec::new()),
            // What is wrong with a grid is easiest to see in its picture.
            Err(Ok(bad)) => (Field::infer(nodes, &declaration, &stated, None).ok(), bad.0),
            Err(Err(other)) => {
                (nodes.known.declaration, nodes.known.of_job.stated) = before;
                return Err(other);
            }
        };
        let doubt = field.as_mut().and_then(|it| it.doubt.take());
        let mut report = match &field {
            Some(field) => describe(field)?,
            None => Report::default(),
        };
        if !faults.is_empty() {
            report.headline = Some((Tone::Bad, "The grid does not fit.".into()));
        }
        Ok(Some(report.findings(faults).findings(doubt)))
    }
}

fn neighbours(grid: &Decomposition, block: &haloscope_grids::Block) -> Vec<(String, Vec<u32>)> {
    let ranks = |side| grid.neighbours(block, side).iter().map(|other| other.rank).collect();
    Side::faces(grid.dims).map(|(_, side)| (side.to_string(), ranks(side))).collect()
}

/// Where blocks overlap, and where there is none.
fn flaws(grid: &Decomposition) -> Vec<Vec<Region>> {
    let all = grid.overlapping().map(|(.., shared)| shared).chain(grid.holes());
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
            false => ranks.iter().copied().collect::<haloscope_base::RankSet>().to_string(),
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
