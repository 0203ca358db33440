//! Pictures of index space: which rank has which cells, and where something is wrong.

use std::ops::Range;

use anyhow::Result;
use plotters::prelude::*;
use plotters::style::text_anchor::HPos;

use super::axis::Axis;
use super::canvas::{
    Area, Chart, Picture, TITLE_HEIGHT, X_LABEL_HEIGHT, Y_NAME_WIDTH, chart, text, titled,
};
use super::colours::{BLANK, FAULT, INK, SERIES};
use super::marks::{LEGEND_HEIGHT, MarkKind, legend};

const LONGEST_SIDE: f64 = 600.0;
const TALLEST: f64 = 460.0;
/// A long thin domain is stretched to this.
const SHORTEST_SIDE: f64 = 140.0;

/// A rectangle of cells with named axes: across, then up.
#[derive(Clone, Debug, PartialEq)]
pub struct Plane {
    pub names: [String; 2],
    pub cells: [Range<i64>; 2],
}

/// A labelled rectangle of cells, such as a rank's block.
#[derive(Clone, Debug, PartialEq)]
pub struct Outline {
    pub cells: [Range<i64>; 2],
    pub label: String,
}

impl Plane {
    fn axes(&self) -> (Axis, Axis) {
        (Axis::of_cells(&self.cells[0]), Axis::of_cells(&self.cells[1]))
    }

    fn left(&self) -> u32 {
        Y_NAME_WIDTH + self.axes().1.label_width()
    }

    /// The size of a picture of the plane, without whatever stands to its right.
    pub(crate) fn size(&self) -> (u32, u32) {
        let [across, up] = self.cells.clone().map(|cells| (cells.end - cells.start).max(1) as f64);
        let cell = (LONGEST_SIDE / across).min(TALLEST / up);
        let width = (across * cell).max(2.5 * SHORTEST_SIDE) as u32;
        let height = (up * cell).max(SHORTEST_SIDE) as u32;
        (self.left() + width, TITLE_HEIGHT + height + X_LABEL_HEIGHT + LEGEND_HEIGHT)
    }

    pub(crate) fn chart<'c, 'a>(&self, area: &'c Area<'a>) -> Result<Chart<'c, 'a>> {
        chart(area, self.axes(), [&self.names[0], &self.names[1]], self.left())
    }
}

/// The top left and bottom right pixels of `cells`.
fn corners(chart: &Chart, [across, up]: &[Range<i64>; 2]) -> [(i32, i32); 2] {
    [(across.start, up.end), (across.end, up.start)]
        .map(|(x, y)| chart.backend_coord(&(x as f64 - 0.5, y as f64 - 0.5)))
}

impl Outline {
    /// Draws a line that shows on any colour, and the label if there is room for it.
    pub(crate) fn draw(&self, root: &Area, chart: &Chart) -> Result<()> {
        let [(left, top), (right, bottom)] = corners(chart, &self.cells);
        root.draw(&Rectangle::new([(left + 1, top + 1), (right - 1, bottom - 1)], WHITE.mix(0.6)))?;
        root.draw(&Rectangle::new([(left, top), (right, bottom)], INK))?;
        let style = text(13, HPos::Left);
        let width = root.estimate_text_size(&self.label, &style)?.0 as i32;
        if !self.label.is_empty() && right - left > width + 20 && bottom - top > 30 {
            let (x, y) = (left + 10, top + 16);
            let plate = [(x - 3, y - 8), (x + width + 3, y + 8)];
            root.draw(&Rectangle::new(plate, WHITE.mix(0.8).filled()))?;
            root.draw_text(&self.label, &style, (x, y))?;
        }
        Ok(())
    }
}

/// Blocks in a plane, with faults picked out.
pub struct Layout {
    pub title: String,
    pub plane: Plane,
    pub blocks: Vec<Outline>,
    /// Groups of rectangles. Each group is filled in and gets one mark.
    pub faults: Vec<Vec<[Range<i64>; 2]>>,
    /// What the legend calls a fault.
    pub fault_name: &'static str,
}

impl Layout {
    pub fn draw(&self) -> Result<Picture> {
        let (width, height) = self.plane.size();
        Picture::draw((width + 24, height), |root| {
            let area = titled(root, &self.title)?.margin(0, LEGEND_HEIGHT, 0, 24);
            let chart = self.plane.chart(&area)?;
            chart.plotting_area().fill(&BLANK)?;
            for (block, colour) in self.blocks.iter().zip([0, 2, 4].iter().cycle()) {
                let pixels = corners(&chart, &block.cells);
                root.draw(&Rectangle::new(pixels, WHITE.filled()))?;
                root.draw(&Rectangle::new(pixels, SERIES[*colour].mix(0.16).filled()))?;
            }
            // Faults lie along borders, and must not be hidden under them.
            self.blocks.iter().try_for_each(|block| block.draw(root, &chart))?;
            for cells in self.faults.iter().flatten() {
                // One cell of a huge grid must still be seen.
                let [(left, top), (right, bottom)] = corners(&chart, cells);
                let (dx, dy) = ((6 - (right - left)).max(0) / 2, (6 - (bottom - top)).max(0) / 2);
                let grown = [(left - dx, top - dy), (right + dx, bottom + dy)];
                root.draw(&Rectangle::new(grown, FAULT.filled()))?;
            }
            let kind = MarkKind::Alarm(self.fault_name);
            for cells in self.faults.iter().filter_map(|group| group.get(group.len() / 2)) {
                let [(left, top), (right, bottom)] = corners(&chart, cells);
                kind.draw(root, ((left + right) / 2, (top + bottom) / 2))?;
            }
            legend(root, self.faults.first().map(|_| kind))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_faulty_cell_of_a_huge_grid_is_drawn() {
        let cells = [0..100_000, 0..100_000];
        let mut layout = Layout {
            title: String::new(),
            plane: Plane { names: ["x".into(), "y".into()], cells: cells.clone() },
            blocks: vec![Outline { cells, label: "rank 0".into() }],
            faults: Vec::new(),
            fault_name: "wrong",
        };
        assert_eq!(layout.draw().unwrap().count(FAULT), 0);
        layout.faults.push(vec![[500..501, 70_000..70_001]]);
        assert!(layout.draw().unwrap().count(FAULT) >= 25);
    }
}
