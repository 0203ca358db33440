//! Who waits for whom. The root of a deadlock is a ring, and the queue runs towards it from the left.

use std::collections::{BTreeMap, BTreeSet};
use std::f64::consts::TAU;

use anyhow::Result;
use plotters::prelude::*;
use plotters::style::text_anchor::HPos;

use super::canvas::{Area, Picture, TITLE_HEIGHT, text};
use super::colours::{ALARM, BLANK, INK, SERIES};

type Point = (f64, f64);

/// Half a box's width and height.
const HALF: Point = (62.0, 22.0);
const COLUMN: f64 = 164.0;
const ROW: f64 = 62.0;
const MOST_ROOTS: usize = 8;
const MOST_COLUMNS: usize = 3;
const MOST_ROWS: usize = 5;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Waiter {
    Root,
    Queued,
    Ended,
}

#[derive(Default)]
pub struct WaitGraph {
    boxes: Vec<(Waiter, [String; 2])>,
    /// Every box of the first set waits for every box of the second.
    waits: Vec<(BTreeSet<usize>, BTreeSet<usize>)>,
}

impl WaitGraph {
    pub fn add(&mut self, kind: Waiter, name: String, detail: String) -> usize {
        self.boxes.push((kind, [name, detail]));
        self.boxes.len() - 1
    }

    pub fn connect(&mut self, from: &BTreeSet<usize>, to: &BTreeSet<usize>) {
        self.waits.push((from.clone(), to.clone()));
    }

    fn of_kind(&self, kind: Waiter) -> impl Iterator<Item = usize> + '_ {
        (0..self.boxes.len()).filter(move |&place| self.boxes[place].0 == kind)
    }

    /// The centres of the boxes that there is room for, with the root's ring around the origin.
    fn lay_out(&self) -> BTreeMap<usize, Point> {
        let roots: Vec<usize> = self.of_kind(Waiter::Root).take(MOST_ROOTS).collect();
        let count = roots.len() as f64;
        let radius = if roots.len() > 1 { (18.0 * count).max(50.0) } else { 0.0 };
        let mut centres: BTreeMap<usize, Point> = BTreeMap::new();
        for (turn, &root) in (0..).zip(&roots) {
            let (sine, cosine) = (TAU * f64::from(turn) / count).sin_cos();
            centres.insert(root, (1.8 * radius * sine, -radius * cosine));
        }
        let edge = centres.values().fold(0.0, |edge: f64, centre| edge.max(centre.0.abs()));
        centres.extend(self.of_kind(Waiter::Ended).map(|ended| (ended, (edge + COLUMN, 0.0))));
        for column in 1..=MOST_COLUMNS {
            let behind = self
                .waits
                .iter()
                .filter(|(_, to)| centres.keys().any(|placed| to.contains(placed)));
            let behind: BTreeSet<usize> = (behind.flat_map(|(from, _)| from).copied())
                .filter(|place| {
                    self.boxes[*place].0 == Waiter::Queued && !centres.contains_key(place)
                })
                .collect();
            let middle = (behind.len().min(MOST_ROWS) as f64 - 1.0) / 2.0;
            for (row, place) in behind.into_iter().take(MOST_ROWS).enumerate() {
                centres
                    .insert(place, (-edge - COLUMN * column as f64, (row as f64 - middle) * ROW));
            }
        }
        centres
    }

    /// The PNG, and its width.
    pub fn png(&self) -> Result<(Vec<u8>, u32)> {
        let (picture, width) = self.draw()?;
        Ok((picture.png()?, width))
    }

    fn draw(&self) -> Result<(Picture, u32)> {
        let mut centres = self.lay_out();
        let reach = |of: fn(&Point) -> f64| centres.values().map(of).fold(0.0, f64::max);
        let (left, top) = (
            reach(|c| -c.0) + HALF.0 + 16.0,
            reach(|c| -c.1) + HALF.1 + f64::from(TITLE_HEIGHT) + 8.0,
        );
        let size = (
            (left + reach(|c| c.0) + HALF.0 + 16.0).max(420.0),
            top + reach(|c| c.1) + HALF.1 + 14.0,
        );
        centres.values_mut().for_each(|centre| *centre = (centre.0 + left, centre.1 + top));

        let part = if centres.len() < self.boxes.len() { ", in part" } else { "" };
        let picture = Picture::draw((size.0 as u32, size.1 as u32), |area| {
            super::canvas::titled(
                area,
                &format!("Who waits for whom{part}; those that cause it are filled"),
            )?;
            for (from, to) in &self.waits {
                let shown = |set: &BTreeSet<usize>| {
                    Vec::from_iter(centres.iter().filter(|(place, _)| set.contains(place)))
                };
                for (waiter, start) in shown(from) {
                    let colour =
                        if self.boxes[*waiter].0 == Waiter::Root { ALARM } else { SERIES[0] };
                    for (_, end) in shown(to).into_iter().filter(|(awaited, _)| *awaited != waiter)
                    {
                        arrow(area, *start, *end, colour)?;
                    }
                }
            }
            centres
                .iter()
                .try_for_each(|(&place, &centre)| draw_box(area, centre, &self.boxes[place]))
        })?;
        Ok((picture, size.0 as u32))
    }
}

fn pixel((x, y): Point) -> (i32, i32) {
    (x.round() as i32, y.round() as i32)
}

fn draw_box(area: &Area, (x, y): Point, (kind, lines): &(Waiter, [String; 2])) -> Result<()> {
    const MOST_LETTERS: usize = 17;
    let (fill, border, ink) = match kind {
        Waiter::Root => (ALARM, ALARM, WHITE),
        Waiter::Queued => (WHITE, SERIES[0], INK),
        Waiter::Ended => (BLANK, BLANK, INK),
    };
    let corners = [pixel((x - HALF.0, y - HALF.1)), pixel((x + HALF.0, y + HALF.1))];
    area.draw(&Rectangle::new(corners, fill.filled()))?;
    area.draw(&Rectangle::new(corners, border.stroke_width(2)))?;
    for (line, (size, drop)) in lines.iter().zip([(16, -9.0), (14, 10.0)]) {
        let mut shown: String = line.chars().take(MOST_LETTERS).collect();
        shown.extend((shown.len() < line.len()).then_some('…'));
        area.draw_text(&shown, &text(size, HPos::Center).color(&ink), pixel((x, y + drop)))?;
    }
    Ok(())
}

/// From the edge of one box to the edge of another, a little to the right so that two ways part.
fn arrow(area: &Area, from: Point, to: Point, colour: RGBColor) -> Result<()> {
    let length = (to.0 - from.0).hypot(to.1 - from.1);
    let along = ((to.0 - from.0) / length, (to.1 - from.1) / length);
    let point = |distance: f64, aside: f64| {
        (
            from.0 + along.0 * distance - along.1 * aside,
            from.1 + along.1 * distance + along.0 * aside,
        )
    };
    let (at, lane) = (|distance, aside| pixel(point(distance, aside)), 7.0);
    let is_clear = |&distance: &f64| {
        let (x, y) = point(distance, lane);
        (x - to.0).abs() > HALF.0 + 3.0 || (y - to.1).abs() > HALF.1 + 3.0
    };
    let tip = (0..length as u32).rev().map(f64::from).find(is_clear).unwrap_or(length);
    area.draw(&PathElement::new([at(0.0, lane), at(tip - 8.0, lane)], colour.stroke_width(2)))?;
    let head = [at(tip, lane), at(tip - 12.0, lane - 5.0), at(tip - 12.0, lane + 5.0)];
    Ok(area.draw(&Polygon::new(head, colour.filled()))?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_queue_is_cut_and_its_root_kept() {
        let mut graph = WaitGraph::default();
        let mut last = graph.add(Waiter::Root, "rank 0".into(), "MPI_Recv".into());
        for rank in 1..1000 {
            let next = graph.add(Waiter::Queued, format!("rank {rank}"), "MPI_Recv".into());
            graph.connect(&[next].into(), &[last].into());
            last = next;
        }
        assert!(graph.lay_out().into_keys().eq(0..=MOST_COLUMNS));
        assert!(graph.draw().unwrap().0.count(ALARM) > 1000);
    }
}
