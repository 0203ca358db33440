//! A field as colours, with a colour bar.

use std::collections::HashSet;

use anyhow::{Context, Result, ensure};
use plotters::element::BitMapElement;
use plotters::prelude::*;
use plotters::style::text_anchor::HPos;

use super::canvas::{Area, Chart, Picture, X_LABEL_HEIGHT, text, titled};
use super::colours::{BLANK, ColourMap, INK, Scale};
use super::layout::{Outline, Plane};
use super::marks::{LEGEND_HEIGHT, Mark, MarkKind, legend};

const BAR_GAP: u32 = 18;
const BAR_WIDTH: u32 = 16;
/// Beyond this many symbols, NaNs are plain to see by their colour alone.
const MOST_MARKS: usize = 24;

type Pixel = (i32, i32);

#[derive(Clone, Debug)]
pub struct HeatMap {
    pub title: String,
    pub plane: Plane,
    /// How many cells one value stands for, across and up. The last may stand for fewer.
    pub bin: [i64; 2],
    /// Row by row from the bottom. `None` is left grey.
    pub values: Vec<Option<f64>>,
    pub scale: Scale,
    /// The ends of the colour bar, if not those of the values.
    pub range: Option<(f64, f64)>,
    pub outlines: Vec<Outline>,
    /// NaN and infinity are marked without being listed here.
    pub marks: Vec<Mark>,
}

impl HeatMap {
    pub fn draw(&self) -> Result<Picture> {
        ensure!(self.values.len() == self.bins(0) * self.bins(1), "values must fill the plane");
        let colours = match self.range {
            Some((low, high)) => ColourMap::new(self.scale, [low, high].into_iter()),
            None => ColourMap::new(self.scale, self.values.iter().flatten().copied()),
        };
        let (width, height) = self.plane.size();
        let bar = BAR_GAP + BAR_WIDTH + colours.axis.label_width() + 8;
        Picture::draw((width + bar, height), |root| {
            let body = titled(root, &self.title)?.margin(0, LEGEND_HEIGHT, 0, 0);
            let (left, right) = body.split_horizontally(width);
            let chart = self.plane.chart(&left)?;
            self.paint(root, &chart, &colours)?;
            colour_bar(&right, &colours)?;
            self.outlines.iter().try_for_each(|outline| outline.draw(root, &chart))?;
            let (mut marks, mut kinds) = self.non_finite(&chart);
            marks.extend(self.marks.iter().map(|mark| (mark.kind, chart.backend_coord(&mark.at))));
            marks.iter().try_for_each(|&(kind, pixel)| kind.draw(root, pixel))?;
            kinds.extend(self.marks.iter().map(|mark| mark.kind));
            legend(root, kinds)
        })
    }

    fn cells(&self, axis: usize) -> i64 {
        self.plane.cells[axis].end - self.plane.cells[axis].start
    }

    fn bins(&self, axis: usize) -> usize {
        (self.cells(axis) as usize).div_ceil(self.bin[axis] as usize)
    }

    fn paint(&self, root: &Area, chart: &Chart, colours: &ColourMap) -> Result<()> {
        let (across, up) = chart.plotting_area().get_pixel_range();
        let (width, height) = (across.len(), up.len());
        let bin_of = |axis: usize, pixel: usize, pixels: usize| {
            let cell = (2 * pixel as i64 + 1) * self.cells(axis) / (2 * pixels as i64);
            (cell / self.bin[axis]) as usize
        };
        let columns: Vec<usize> = (0..width).map(|pixel| bin_of(0, pixel, width)).collect();
        let shade = |value: &Option<f64>| value.map_or(BLANK, |value| colours.colour(value));
        let shades: Vec<[u8; 3]> = self.values.iter().map(shade).map(|c| [c.0, c.1, c.2]).collect();
        let mut pixels = Vec::with_capacity(width * height);
        for line in (0..height).rev() {
            let row = &shades[bin_of(1, line, height) * self.bins(0)..];
            pixels.extend(columns.iter().map(|&column| row[column]));
        }
        let rgb = pixels.into_flattened();
        let size = (width as u32, height as u32);
        let image = BitMapElement::with_owned_buffer((across.start, up.start), size, rgb);
        Ok(root.draw(&image.context("the image must fill the plot")?)?)
    }

    /// Symbols for NaN and infinity, no two in one patch of pixels, and which of the two occur.
    fn non_finite(&self, chart: &Chart) -> (Vec<(MarkKind, Pixel)>, Vec<MarkKind>) {
        let centre = |axis: usize, bin: usize| {
            self.plane.cells[axis].start as f64 + (bin as f64 + 0.5) * self.bin[axis] as f64 - 0.5
        };
        let mut patches = HashSet::new();
        let mut marks = Vec::new();
        for (n, value) in self.values.iter().enumerate() {
            let Some(kind) = value.and_then(MarkKind::of_non_finite) else { continue };
            let at = (centre(0, n % self.bins(0)), centre(1, n / self.bins(0)));
            let (x, y) = chart.backend_coord(&at);
            if patches.insert((kind == MarkKind::Infinite, x / 24, y / 24)) {
                marks.push((kind, (x, y)));
            }
        }
        let kinds: Vec<MarkKind> = marks.iter().map(|&(kind, _)| kind).collect();
        marks.retain(|(kind, _)| kinds.iter().filter(|k| *k == kind).count() <= MOST_MARKS);
        (marks, kinds)
    }
}

fn colour_bar(area: &Area, colours: &ColourMap) -> Result<()> {
    let axis = colours.axis;
    let height = (area.dim_in_pixel().1 - X_LABEL_HEIGHT) as i32;
    let (left, right) = (BAR_GAP as i32, (BAR_GAP + BAR_WIDTH) as i32);
    for row in 0..height {
        let colour = colours.colour(axis.at(1.0 - f64::from(row) / f64::from(height)));
        area.draw(&PathElement::new([(left, row), (right, row)], colour))?;
    }
    for tick in axis.ticks((height / 28).clamp(3, 8) as usize) {
        let row = (f64::from(height - 1) * (1.0 - axis.fraction(tick))) as i32;
        area.draw(&PathElement::new([(right, row), (right + 4, row)], INK))?;
        area.draw_text(&axis.label(tick), &text(15, HPos::Left), (right + 8, row))?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::pictures::colours::{INFINITE, NOT_A_NUMBER};

    #[test]
    fn one_nan_among_ninety_thousand_values_is_marked() {
        let mut map = HeatMap {
            title: "u".into(),
            plane: Plane { names: ["x".into(), "y".into()], cells: [0..2995, 1..3001] },
            bin: [10, 10],
            values: (0..90_000).map(|n| Some(f64::from(n))).collect(),
            scale: Scale::Log,
            range: None,
            outlines: Vec::new(),
            marks: Vec::new(),
        };
        assert_eq!(map.draw().unwrap().count(NOT_A_NUMBER), 0);
        map.values[45_100] = Some(f64::NAN);
        let picture = map.draw().unwrap();
        assert!(picture.count(NOT_A_NUMBER) > 100);
        assert_eq!(picture.count(INFINITE), 0);
    }
}
