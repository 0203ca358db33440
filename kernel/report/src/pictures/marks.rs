//! Symbols that draw the eye to single points, and their legend.

use anyhow::Result;
use plotters::prelude::*;
use plotters::style::text_anchor::HPos;

use super::canvas::{Area, text};
use super::colours::{ALARM, INFINITE, INK, NOT_A_NUMBER};

pub(crate) const LEGEND_HEIGHT: u32 = 26;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum MarkKind {
    Minimum,
    Maximum,
    NotANumber,
    Infinite,
    /// Something is wrong here; the text is for the legend.
    Alarm(&'static str),
}

/// A symbol at a point, in the units of the axes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Mark {
    pub kind: MarkKind,
    pub at: (f64, f64),
}

impl MarkKind {
    pub(crate) fn of_non_finite(value: f64) -> Option<MarkKind> {
        let kind = if value.is_nan() { MarkKind::NotANumber } else { MarkKind::Infinite };
        (!value.is_finite()).then_some(kind)
    }

    pub fn name(self) -> &'static str {
        match self {
            MarkKind::Minimum => "minimum",
            MarkKind::Maximum => "maximum",
            MarkKind::NotANumber => "NaN",
            MarkKind::Infinite => "infinite",
            MarkKind::Alarm(name) => name,
        }
    }

    /// Draws an open shape, which leaves the point itself in view, around a pixel of `root`.
    pub(crate) fn draw(self, root: &Area, (x, y): (i32, i32)) -> Result<()> {
        let (corners, colour): (&[(i32, i32)], _) = match self {
            MarkKind::Minimum => (&[(-7, -5), (7, -5), (0, 8)], INK),
            MarkKind::Maximum => (&[(-7, 5), (7, 5), (0, -8)], INK),
            MarkKind::NotANumber => (&[(-7, -7), (7, -7), (7, 7), (-7, 7)], NOT_A_NUMBER),
            MarkKind::Infinite => (&[(-9, 0), (0, -9), (9, 0), (0, 9)], INFINITE),
            MarkKind::Alarm(_) => {
                (&[(-9, -4), (-4, -9), (4, -9), (9, -4), (9, 4), (4, 9), (-4, 9), (-9, 4)], ALARM)
            }
        };
        let around = corners.iter().cycle().take(corners.len() + 1);
        let path: Vec<_> = around.map(|(dx, dy)| (x + dx, y + dy)).collect();
        for style in [WHITE.stroke_width(4), colour.stroke_width(2)] {
            path.windows(2).try_for_each(|ends| root.draw(&PathElement::new(ends, style)))?;
        }
        Ok(())
    }
}

/// Names each kind of mark once, along the foot of `root`.
pub(crate) fn legend(root: &Area, kinds: impl IntoIterator<Item = MarkKind>) -> Result<()> {
    let y = (root.dim_in_pixel().1 - LEGEND_HEIGHT / 2) as i32 - 2;
    let mut x = 24;
    let style = text(14, HPos::Left);
    for kind in std::collections::BTreeSet::from_iter(kinds) {
        kind.draw(root, (x, y))?;
        root.draw_text(kind.name(), &style, (x + 15, y))?;
        x += 46 + root.estimate_text_size(kind.name(), &style)?.0 as i32;
    }
    Ok(())
}
