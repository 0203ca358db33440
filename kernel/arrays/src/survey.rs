//! What a view says of a field: its figures, its odd cells and a picture.

use anyhow::{Context, Result, ensure};
use haloscope_grids::task::{Goal, Outcome};
use haloscope_grids::{Bins, Index, Region, Spot, Summary, written};
use haloscope_report::pictures::{MarkKind, Scale, short_number};
use haloscope_report::{Block, Entry, Report, Table, Tone};
use serde_json::json;

use crate::sketch::{Sketch, image};

/// Bins along each axis of a line, a plane and a volume. In a plane each gets two pixels or so.
const BINS: [i64; 3] = [1200, 300, 40];
const MOST_ODD_CELLS: usize = 3;

/// A look at a part: all of it in numbers, and a line or a plane of it to draw.
pub struct Survey {
    pub summary: Summary,
    odd: Vec<Spot>,
    pub sketch: Sketch,
}

/// The axes along which `region` is more than a cell thick, or else the first.
pub fn long_axes(region: &Region) -> Vec<usize> {
    let long: Vec<usize> = (0..3).filter(|&axis| region.size()[axis] > 1).collect();
    if long.is_empty() { vec![0] } else { long }
}

/// Cells per bin, for a picture with `coarseness` times fewer bins than usual along each axis.
pub fn bin_size(region: &Region, coarseness: i64) -> Index {
    Bins::size_for(region, BINS[long_axes(region).len() - 1] / coarseness)
}

/// Bins `region`, with what `work` finds there. A volume is cut where something is wrong, or else
/// in the middle.
pub fn survey(
    title: String,
    region: Region,
    coarseness: i64,
    mut work: impl FnMut(Region, Goal) -> Result<Outcome>,
) -> Result<Survey> {
    let bins_of = |region: &Region| Goal::Bins(bin_size(region, coarseness));
    let Outcome { summary, bins, .. } = work(region, bins_of(&region))?;
    let mut bins = bins.context("the nodes sent no picture")?;
    let mut odd = Vec::new();
    for (cells, above) in bins.odd_ones().into_iter().take(MOST_ODD_CELLS) {
        let found = work(cells, Goal::Summary)?.summary;
        odd.extend(if above { found.max } else { found.min });
    }
    if long_axes(&region).len() == 3 {
        let notable = summary.not_finite().first.or(odd.first().copied());
        let z = notable.map_or(region.start[2] + region.size()[2] / 2, |spot| spot.cell[2]);
        let plane = region.with(2, z..z + 1);
        bins = work(plane, bins_of(&plane))?.bins.context("the nodes sent no picture")?;
    }
    let axes = long_axes(&bins.whole);
    let mut sketch = Sketch::new(title, bins, axes);
    let varies = summary.min.zip(summary.max).is_some_and(|(min, max)| min.value < max.value);
    let extremes = [(MarkKind::Minimum, summary.min), (MarkKind::Maximum, summary.max)];
    let extremes =
        extremes.into_iter().filter_map(|(kind, spot)| Some((kind, spot.filter(|_| varies)?)));
    let marks = extremes.chain(odd.iter().map(|&spot| (MarkKind::Alarm("stands out"), spot)));
    sketch.marks = marks.map(|(kind, spot)| (kind, spot.cell, spot.value)).collect();
    Ok(Survey { summary, odd, sketch })
}

impl Survey {
    pub fn picture(&self) -> Result<Block> {
        image(&self.sketch.draw()?, format!("picture: {}", self.sketch.title))
    }

    /// The ends of the finite values, and those that the picture shows.
    pub fn values(&self) -> impl Iterator<Item = f64> + use<> {
        let ends = [self.summary.min, self.summary.max].into_iter().flatten().map(|it| it.value);
        ends.chain(self.sketch.bins.values().into_iter().flatten())
    }

    pub fn report(
        &self,
        headline: String,
        dims: usize,
        picture: Block,
        place: impl Fn(Spot) -> String,
    ) -> Result<Report> {
        let Survey { summary, odd, sketch } = self;
        let mut report = Report::titled(
            if summary.not_finite().count > 0 { Tone::Warning } else { Tone::Plain },
            headline,
        )
        .block(picture);
        let as_json =
            |spot: Spot| json!({"value": spot.value, "rank": spot.rank, "cell": spot.cell[..dims]});
        let mut table = Table::default();
        let mut row = |name: &str, tone, value: String, spot: Option<Spot>| {
            let place = spot.map(&place).unwrap_or_default().replace('`', "");
            table.row([Entry::from(name).toned(tone), value.into(), place.into()]);
        };
        let digits = |value| short_number(value, 10);
        for (name, spot) in [("minimum", summary.min), ("maximum", summary.max)] {
            row(name, Tone::Plain, spot.map_or("none".into(), |spot| digits(spot.value)), spot);
            report = report.field(&name[..3], spot.map(as_json));
        }
        row("mean", Tone::Plain, digits(summary.finite_mean()), None);
        for (name, tally) in [("NaN", summary.nan), ("infinite", summary.infinite())] {
            if tally.count > 0 {
                row(name, Tone::Bad, format!("{} of {}", tally.count, summary.cells), tally.first);
            }
            report = report.field(
                &name.to_lowercase(),
                json!({"count": tally.count, "first": tally.first.map(as_json)}),
            );
        }
        odd.iter()
            .for_each(|&spot| row("stands out", Tone::Warning, digits(spot.value), Some(spot)));
        let mut notes = Vec::new();
        if summary.not_finite().count > 0 {
            notes.push("Minimum, maximum and mean are those of the finite values.".to_owned());
        }
        if sketch.bins.whole.volume() < summary.cells {
            notes.push(
                "The figures are for the whole volume; `--slice` picks another plane.".into(),
            );
        }
        if sketch.scale == Scale::Log && summary.min.is_some_and(|min| min.value <= 0.0) {
            notes.push("Values that are not positive have no place on this scale.".into());
        }
        report.blocks.push(table.into());
        report.blocks.extend(notes.into_iter().map(Block::Note));
        Ok(report
            .field("mean", summary.finite_mean())
            .field("odd", odd.iter().copied().map(as_json).collect::<Vec<_>>()))
    }
}

/// The picture and figures of `%view` for numbers that are at hand. `shape` has the slowest axis first.
pub fn picture(title: &str, shape: &[usize], values: &[f64], log: bool) -> Result<Report> {
    ensure!((1..=3).contains(&shape.len()), "only arrays of one to three dimensions can be drawn");
    ensure!(
        !values.is_empty() && shape.iter().product::<usize>() == values.len(),
        "the values do not fill the shape"
    );
    let size =
        std::array::from_fn(|axis| shape.iter().rev().nth(axis).map_or(1, |&length| length as i64));
    let whole = Region::sized([0; 3], size);
    let mut found = survey(title.to_owned(), whole, 1, |region, goal| {
        let values: Vec<f64> = region.cells().map(|cell| values[whole.offset(cell)]).collect();
        let mut outcome = Outcome::default();
        outcome.summary.add(0, &region, &values);
        if let Goal::Bins(size) = goal {
            outcome.bins.insert(Bins::new(region, size, &region)).add(&region, &values);
        }
        Ok(outcome)
    })?;
    found.sketch.scale = if log { Scale::Log } else { Scale::Linear };
    let headline = format!("`{title}`: {} values.", written(size, shape.len(), " × "));
    found.report(headline, shape.len(), found.picture()?, |spot| {
        format!("at ({})", written(spot.cell, shape.len(), ", "))
    })
}
