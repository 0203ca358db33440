//! Line plots, alone or stacked.

use anyhow::Result;
use plotters::prelude::*;

use super::axis::{Axis, Spacing};
use super::canvas::{
    Area, Chart, Picture, TITLE_HEIGHT, X_LABEL_HEIGHT, Y_NAME_WIDTH, chart, label_font, titled,
};
use super::colours::{BLANK, INK, SERIES};
use super::marks::{LEGEND_HEIGHT, Mark, MarkKind, legend};

const WIDTH: u32 = 720;
/// A series of up to this many points shows each as a dot.
const MOST_DOTS: usize = 80;

#[derive(Clone, Debug, Default)]
pub struct Series {
    /// For the legend; may be empty.
    pub name: String,
    /// The line breaks at NaN and infinity, which are marked at the top.
    pub points: Vec<(f64, f64)>,
}

#[derive(Clone, Debug, Default)]
pub struct LinePlot {
    pub title: String,
    /// The names of the axes: across, then up.
    pub names: [String; 2],
    pub series: Vec<Series>,
    pub log: bool,
    /// The ends of the vertical axis, if not those of the values.
    pub range: Option<(f64, f64)>,
    /// Where to draw vertical lines, such as the borders between ranks.
    pub borders: Vec<f64>,
    pub marks: Vec<Mark>,
}

/// Plots one above the other, each `height` pixels high between its axes.
pub fn stack(plots: &[LinePlot], height: u32) -> Result<Picture> {
    let each = TITLE_HEIGHT + height + X_LABEL_HEIGHT;
    let labels = plots.iter().map(|plot| plot.axes().1.label_width()).max().unwrap_or(0);
    Picture::draw((WIDTH, each * plots.len() as u32 + LEGEND_HEIGHT), |root| {
        let mut kinds = Vec::new();
        let panels = root.margin(0, LEGEND_HEIGHT, 0, 24).split_evenly((plots.len(), 1));
        for (plot, panel) in plots.iter().zip(&panels) {
            let area = titled(panel, &plot.title)?;
            let names = [&plot.names[0][..], &plot.names[1]];
            let chart = chart(&area, plot.axes(), names, Y_NAME_WIDTH + labels)?;
            kinds.extend(plot.paint(root, chart)?);
        }
        legend(root, kinds)
    })
}

impl LinePlot {
    pub fn draw(&self) -> Result<Picture> {
        stack(std::slice::from_ref(self), 280)
    }

    fn points(&self) -> impl Iterator<Item = (f64, f64)> + '_ {
        self.series.iter().flat_map(|series| series.points.iter().copied())
    }

    fn axes(&self) -> (Axis, Axis) {
        let whole = self.points().all(|(x, _)| x.fract() == 0.0);
        let across = if whole { Spacing::Whole } else { Spacing::Linear };
        let up = if self.log { Spacing::Log } else { Spacing::Linear };
        let y = match self.range {
            Some((low, high)) => Axis::around([low, high], up),
            None => Axis::around(self.points().map(|(_, y)| y), up),
        };
        let x = Axis::around(self.points().map(|(x, _)| x), across);
        (Axis { low: x.at(-0.02), high: x.at(1.02), ..x }, y.padded())
    }

    /// Returns the kinds of mark that it drew.
    fn paint<'c, 'a: 'c>(&self, root: &Area, mut chart: Chart<'c, 'a>) -> Result<Vec<MarkKind>> {
        let y = self.axes().1;
        let border = |&x: &f64| PathElement::new([(x, y.low), (x, y.high)], INK.mix(0.5));
        chart.draw_series(self.borders.iter().map(border))?;
        for (series, &colour) in self.series.iter().zip(SERIES.iter().cycle()) {
            let runs = series.points.split(|&(_, value)| !y.spacing.shows(value));
            let dotted = |run: &&[_]| series.points.len() <= MOST_DOTS || run.len() == 1;
            let dots = runs.clone().filter(dotted).flatten();
            chart.draw_series(dots.map(|&point| Circle::new(point, 3, colour.filled())))?;
            // Segment by segment: the joins of a thick path spike at sharp turns.
            let segments = runs.flat_map(|run| run.windows(2));
            let lines = segments.map(|ends| PathElement::new(ends, colour.stroke_width(2)));
            let drawn = chart.draw_series(lines)?;
            if !series.name.is_empty() {
                drawn.label(&series.name).legend(move |(x, y)| {
                    PathElement::new([(x, y), (x + 18, y)], colour.stroke_width(2))
                });
            }
        }
        if self.series.iter().any(|series| !series.name.is_empty()) {
            let mut key = chart.configure_series_labels();
            key.position(SeriesLabelPosition::UpperLeft).label_font(label_font());
            key.background_style(WHITE.mix(0.85)).border_style(BLANK).draw()?;
        }
        let mut marks: Vec<_> = (self.points())
            .filter_map(|(x, value)| {
                Some(Mark { kind: MarkKind::of_non_finite(value)?, at: (x, value) })
            })
            .chain(self.marks.iter().copied())
            .map(|Mark { kind, at: (x, value) }| {
                let value = if value.is_finite() { value } else { y.high };
                (kind, chart.backend_coord(&(x, value.max(y.low))))
            })
            .collect();
        marks.dedup_by(|next, kept| next.0 == kept.0 && (next.1.0 - kept.1.0).abs() < 16);
        marks.iter().try_for_each(|&(kind, pixel)| kind.draw(root, pixel))?;
        Ok(marks.into_iter().map(|(kind, _)| kind).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::pictures::colours::NOT_A_NUMBER;

    #[test]
    fn a_line_goes_on_after_a_nan_and_marks_it() {
        let points = vec![(0.0, f64::NAN), (1.0, f64::MAX), (2.0, f64::MIN)];
        let series = vec![Series { name: "u".into(), points }];
        let picture = LinePlot { series, ..LinePlot::default() }.draw().unwrap();
        assert!(picture.count(NOT_A_NUMBER) > 100);
        assert!(picture.count(SERIES[0]) > 400);
    }
}
