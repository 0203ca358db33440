use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use haloscope_grids::expression::{Expr, Operator};
use haloscope_grids::{AXES, Number, Patch, Region, written};
use haloscope_pictures::{Scale, short_number};
use serde_json::Value;

use super::animation::Animation;
use super::lines::{self, Shared};
use crate::arrays::checks::{self, When};
use crate::arrays::field::cellwise;
use crate::arrays::nodes::Nodes;
use crate::arrays::save::{self, Format};
use crate::arrays::selection::{Part, Selection};
use crate::arrays::survey::{Survey, survey};
use crate::files;
use crate::magics::{CellMagic, Magic};
use crate::report::{Block, Entry, Report, Table, Tone};
use crate::session::Session;

/// The largest table of numbers, across and up.
const MOST_NUMBERS: [i64; 2] = [32, 64];

/// Show an array, stitched across the ranks
///
/// The picture is a heat map or a line plot of the owned cells, or of one rank's block with its ghosts. It
/// can show an expression, such as `%view host_u - device_u`. A `--window` also lists its numbers. With
/// `--at`, each pass of that line adds a frame to an animation.
#[derive(Clone, clap::Parser)]
#[command(name = "view", args_override_self = true)]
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
    #[command(flatten)]
    when: When,
    /// An array, or arithmetic on arrays
    #[arg(required_unless_present = "clear")]
    array: Option<String>,
}

/// Show several arrays, one a line
///
/// Each line takes the options of `%view`, and those after `%%view` apply to every line.
#[derive(clap::Parser)]
#[command(name = "view")]
pub struct Views {
    #[command(flatten)]
    shared: Shared,
}

fn range(text: &str) -> Result<(f64, f64)> {
    let (low, high) = text.split_once(',').context("write two numbers, as in 0,1.5")?;
    let (low, high): (f64, f64) = (low.trim().parse()?, high.trim().parse()?);
    ensure!(low < high && (high - low).is_finite(), "the first number must be below the second");
    Ok((low, high))
}

impl Magic for View {
    const TAKES_EXPRESSION: bool = true;

    fn completions(session: &mut Session) -> Vec<String> {
        crate::magics::debug::variable_names(session)
    }

    fn run(self, session: &mut Session) -> Result<Report> {
        run(session, vec![self])
    }
}

impl CellMagic for Views {
    fn run(self, body: &str, session: &mut Session) -> Result<Report> {
        run(session, self.shared.each_line(body, &session.host)?)
    }
}

fn run(session: &mut Session, views: Vec<View>) -> Result<Report> {
    let mut requests = Vec::new();
    for mut view in views {
        if view.when.clear {
            return checks::clear(session, "view");
        }
        view.save = view.save.map(|path| session.writable(&path)).transpose()?;
        let format = view.save.as_deref().map(Format::of).transpose()?;
        let expr = cellwise(view.array.as_deref().unwrap_or_default())?;
        let animated = view.when.at.is_some();
        ensure!(
            !animated || format.is_none_or(|format| format == Format::Png),
            "an animation is saved as .png"
        );
        requests.push((view, expr, format));
    }
    let (later, now): (Vec<_>, Vec<_>) =
        requests.into_iter().partition(|(view, ..)| view.when.at.is_some());
    let mut reports = Vec::new();
    for (view, expr, format) in now {
        let shown = Nodes::of(session).and_then(|mut nodes| view.show(&mut nodes, expr, format));
        reports.push(crate::arrays::explained(session, shown)?);
    }
    let later = later
        .into_iter()
        .map(|(view, expr, _)| (view.when.clone(), Animation::new(view, expr).boxed()));
    reports.extend(checks::arm(session, later.collect())?);
    Ok(lines::joined(reports))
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

    fn show(&self, nodes: &mut Nodes, expr: Expr, format: Option<Format>) -> Result<Report> {
        let part = self.selection.of(nodes, expr)?;
        let found = self.survey(nodes, &part, part.region, 1)?;
        let (field, dims) = (&part.field, part.field.grid.dims);
        let element = field.fits.values().next().map(|(declared, _)| declared.element);
        let element = element.filter(|_| matches!(part.expr, Expr::Operand(_)));
        let ranks: haloscope_analysis::RankSet =
            field.grid.blocks.iter().map(|block| block.rank).collect();
        let size = written(part.region.size(), dims, " × ");
        let kind = element.map(|element| format!(" of {element}")).unwrap_or_default();
        let headline = format!("`{}`: {size} values{kind} on {}.", part.expr, ranks.named());
        let mut report = found
            .report(headline, dims, |spot| field.place(spot))?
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
        if let Some((path, format)) = self.save.as_ref().zip(format) {
            match format {
                Format::Png => files::write(path, found.sketch.draw()?.png()?)?,
                _ => save::values(nodes, &part, path, format)?,
            }
            let name = path.file_name().unwrap_or_default().display();
            report = report.block(Block::Note(format!("Saved as `{name}`.")));
        }
        report.blocks.extend(field.note_blocks());
        Ok(report)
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
