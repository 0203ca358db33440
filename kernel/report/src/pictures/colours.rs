//! Viridis and ColorBrewer's red to blue for fields; Okabe and Ito's palette for the rest.

use plotters::style::RGBColor;

use super::axis::{Axis, Spacing};

pub(crate) const INK: RGBColor = RGBColor(32, 32, 32);
pub(crate) const RULING: RGBColor = RGBColor(228, 228, 228);
/// Where there is nothing to show.
pub(crate) const BLANK: RGBColor = RGBColor(205, 205, 205);
pub(crate) const ALARM: RGBColor = RGBColor(213, 94, 0);
/// Lighter than `ALARM`, so that a mark shows on it.
pub(crate) const FAULT: RGBColor = RGBColor(245, 165, 60);
pub(crate) const NOT_A_NUMBER: RGBColor = RGBColor(255, 0, 200);
pub(crate) const INFINITE: RGBColor = RGBColor(255, 60, 0);
pub(crate) const SERIES: [RGBColor; 5] = [
    RGBColor(0, 114, 178),
    RGBColor(230, 159, 0),
    RGBColor(0, 158, 115),
    RGBColor(204, 121, 167),
    RGBColor(86, 180, 233),
];

/// How numbers become colours.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Scale {
    #[default]
    Linear,
    /// Values that are not positive are left grey.
    Log,
    /// White at zero, for differences.
    Diverging,
}

impl Scale {
    /// From the low end to the high, each as red, green and blue.
    pub fn palette(self) -> Vec<[u8; 3]> {
        let shade = |step| match self {
            Scale::Diverging => colorous::RED_BLUE.eval_rational(255 - step, 256),
            _ => colorous::VIRIDIS.eval_rational(step, 256),
        };
        (0..256).map(|step| shade(step).into_array()).collect()
    }
}

pub(crate) struct ColourMap {
    pub axis: Axis,
    table: Vec<RGBColor>,
}

impl ColourMap {
    pub fn new(scale: Scale, values: impl Iterator<Item = f64>) -> ColourMap {
        let axis = match scale {
            Scale::Linear => Axis::around(values, Spacing::Linear),
            Scale::Log => Axis::around(values, Spacing::Log),
            Scale::Diverging => Axis::around(values.flat_map(|v| [v, -v]), Spacing::Linear),
        };
        let table = scale.palette().into_iter().map(|[r, g, b]| RGBColor(r, g, b)).collect();
        ColourMap { axis, table }
    }

    pub fn colour(&self, value: f64) -> RGBColor {
        match value {
            _ if value.is_nan() => NOT_A_NUMBER,
            _ if value.is_infinite() => INFINITE,
            _ if !self.axis.spacing.shows(value) => BLANK,
            _ => self.table[(self.axis.fraction(value) * 255.0).round() as usize],
        }
    }
}
