//! The picture, the figures and the numbers of an array.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use haloscope_grids::expression::{Expr, Operator};
use haloscope_grids::{AXES, Number, Patch, Region, written};
use haloscope_host::files;
use haloscope_report::pictures::{Scale, short_number};
use haloscope_report::{Block, Entry, Report, Table, Tone};
use serde_json::Value;

use crate::nodes::Nodes;
use crate::save::{self, Format};
use crate::scene::{Scene, Scenes, ends};
use crate::selection::{Part, Selection};
use crate::survey::{Survey, survey};

/// The largest table of numbers, across and up.
const MOST_NUMBERS: [i64; 2] = [32, 64];

#[derive(Clone, clap::Args)]
#[group(id = "picture")]
pub struct View {
    #[command(flatten)]
    pub selection: Selection,
    /// Use a logarithmic scale
    #[arg(long)]
    pub log: bool,
    /// The ends of the scale
    #[arg(long, value_name = "LOW,HIGH", value_parser = range, allow_hyphen_values = true)]
    pub range: Option<(f64, f64)>,
    /// Write the values to a .npy or .csv file, or the picture to a .png
    #[arg(long, value_name = "FILE")]
    pub save: Option<PathBuf>,
}

fn range(text: &str) -> Result<(f64, f64)> {
    let (low, high) = text.split_once(',').context("write two numbers, as in 0,1.5")?;
    let (low, high): (f64, f64) = (low.trim().parse()?, high.trim().parse()?);
    ensure!(low < high && (high - low).is_finite(), "the first number must be below the second");
    Ok((low, high))
}

impl View {
    /// `region` is all of `part` or some of it.
    pub(super) fn survey(
        &self,
        nodes: &mut Nodes,
        part: &Part,
        region: Region,
        coarseness: i64,
    ) -> Result<Survey> {
        let work = |region, goal| part.work(nodes, region, goal);
        let mut found = survey(part.expr.to_string(), region, coarseness, work)?;
        let (sketch, grid) = (&mut found.sketch, &part.field.grid);
        for axis in (0..grid.dims).filter(|axis| !sketch.axes.contains(axis)) {
            sketch.title +=
                &format!(", {} = {}", AXES[axis], sketch.bins.whole.start[axis] + part.shift[axis]);
        }
        if part.ghosts {
            sketch.title += ", with ghosts";
        }
        match part.field.array {
            Some(_) => sketch.outline_blocks(grid),
            None => sketch.names[0] = "rank",
        }
        (sketch.shift, sketch.range) = (part.shift, self.range);
        sketch.scale = match part.expr {
            _ if self.log => Scale::Log,
            Expr::Binary(Operator::Subtract, ..) if self.range.is_none() => Scale::Diverging,
            _ => Scale::Linear,
        };
        Ok(found)
    }

    /// Fails if what is to be saved cannot be, before any work is done.
    pub fn check(&self, is_animated: bool) -> Result<()> {
        let format = self.save.as_deref().map(Format::of).transpose()?;
        ensure!(
            !is_animated || format.is_none_or(|it| it == Format::Png),
            "an animation is saved as .png"
        );
        Ok(())
    }

    pub fn show(&self, nodes: &mut Nodes, expr: Expr, scenes: &Scenes) -> Result<Report> {
        let part = self.selection.of(nodes, expr)?;
        let found = self.survey(nodes, &part, part.region, 1)?;
        let (field, dims) = (&part.field, part.field.grid.dims);
        let element = field.fits.values().next().map(|(declared, _)| declared.element);
        let element = element.filter(|_| matches!(part.expr, Expr::Operand(_)));
        let ranks: haloscope_base::RankSet =
            field.grid.blocks.iter().map(|block| block.rank).collect();
        let size = written(part.region.size(), dims, " × ");
        let kind = element.map(|element| format!(" of {element}")).unwrap_or_default();
        let headline = format!("`{}`: {size} values{kind} on {}.", part.expr, ranks.named());
        let range = self.range.or_else(|| ends(found.values(), found.sketch.scale));
        let scene = Scene::new(part.clone(), &[&found.sketch], range, Some(nodes.job.standpoint()));
        let mut report = found
            .report(headline, dims, scenes.keep(scene, found.picture()?), |spot| field.place(spot))?
            .field("array", part.expr.to_string())
            .field("shape", part.shape())
            .field("element", element.map(|element| element.to_string()));
        let plane = found.sketch.bins.whole;
        let fits = found
            .sketch
            .axes
            .iter()
            .rev()
            .zip(MOST_NUMBERS.iter().rev())
            .all(|(&axis, &most)| plane.size()[axis] <= most);
        let asked = !self.selection.window.is_empty();
        if fits && (asked || field.grid.holes().is_empty()) {
            let (table, values) = numbers(&part, &part.values(nodes, plane)?, &found.sketch.axes);
            report = report.field("values", values).block(match asked {
                true => table.into(),
                false => Block::Fold { summary: "The numbers".into(), blocks: vec![table.into()] },
            });
        } else if asked {
            let [across, up] = MOST_NUMBERS;
            report = report.block(Block::Note(format!(
                "Numbers are listed for a window of up to {across} × {up}."
            )));
        }
        if let Some(path) = &self.save {
            match Format::of(path)? {
                Format::Png => files::write(path, found.sketch.draw()?.png()?)?,
                format => save::values(nodes, &part, path, format)?,
            }
            let name = path.file_name().unwrap_or_default().display();
            report = report.block(Block::Note(format!("Saved as `{name}`.")));
        }
        report.blocks.extend(field.assumptions());
        Ok(report.findings(field.doubt.clone()))
    }
}

/// A table laid out as the picture is, with ghosts set off; and its rows in memory order, as JSON.
fn numbers(part: &Part, patch: &Patch, axes: &[usize]) -> (Table, Value) {
    let region = patch.region;
    let entry = |cell| {
        let number = patch.get(cell).expect("the patch fills its region");
        let text = match number {
            Number::Double(value) => short_number(value, 8),
            exact => exact.to_string(),
        };
        Entry::from(text).toned(match part.field.grid.owner(cell) {
            _ if !number.to_f64().is_finite() => Tone::Bad,
            None => Tone::Warning,
            Some(_) => Tone::Plain,
        })
    };
    let label = |axis: usize, index: i64| format!("{} = {}", AXES[axis], index + part.shift[axis]);
    let all: Vec<Value> = patch.numbers().map(Value::from).collect();
    let &[across, up] = axes else {
        let mut table = Table::default();
        region
            .cells()
            .for_each(|cell| table.row([label(axes[0], cell[axes[0]]).into(), entry(cell)]));
        return (table, all.into());
    };
    let mut table = Table::new(
        [String::new()].into_iter().chain(region.along(across).map(|index| label(across, index))),
    );
    for index in region.along(up).rev() {
        let cells = region.with(up, index..index + 1).cells();
        table.row([label(up, index).into()].into_iter().chain(cells.map(entry)));
    }
    (table, all.chunks(region.size()[across] as usize).collect())
}
