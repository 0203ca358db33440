//! Axes that stay sane on what buggy programs hold: constant data, 1e308, a spread of one ulp.

use std::ops::Range;

use plotters::coord::ranged1d::{KeyPointHint, NoDefaultFormatting, Ranged, ValueFormatter};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Spacing {
    Linear,
    /// Linear, with ticks at whole numbers only.
    Whole,
    Log,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Axis {
    pub low: f64,
    pub high: f64,
    pub spacing: Spacing,
}

impl Spacing {
    pub fn shows(self, value: f64) -> bool {
        value.is_finite() && (self != Spacing::Log || value > 0.0)
    }
}

impl Axis {
    /// The axis along which cells `range` lie, each centred on its index.
    pub fn of_cells(range: &Range<i64>) -> Axis {
        Axis {
            low: range.start as f64 - 0.5,
            high: range.end as f64 - 0.5,
            spacing: Spacing::Whole,
        }
    }

    /// The shortest axis that holds those of `values` that it can show.
    pub fn around(values: impl IntoIterator<Item = f64>, spacing: Spacing) -> Axis {
        let shown = values.into_iter().filter(|&value| spacing.shows(value));
        let (low, high) = shown.fold((f64::MAX, f64::MIN), |(l, h), v| (l.min(v), h.max(v)));
        let (low, high) = if low > high { (1.0, 1.0) } else { (low, high) };
        let (low, high) = match spacing {
            _ if high - low > (low.abs() * 1e-14).max(1e-300) => (low, high),
            Spacing::Log => (low / 2.0, high * 2.0),
            Spacing::Linear if low.abs() > 1e-290 => {
                (low - low.abs() / 8.0, high + low.abs() / 8.0)
            }
            _ => (low - 1.0, high + 1.0),
        };
        Axis { low: low.max(f64::MIN), high: high.min(f64::MAX), spacing }
    }

    /// With room at both ends, so that no point lies on the frame.
    pub fn padded(self) -> Axis {
        Axis { low: self.at(-0.06).max(f64::MIN), high: self.at(1.06).min(f64::MAX), ..self }
    }

    /// How far along the axis `value` lies, from 0 to 1.
    pub fn fraction(&self, value: f64) -> f64 {
        // Halved, since the difference of two finite numbers can overflow.
        let along = |v: f64| if self.spacing == Spacing::Log { v.ln() } else { v / 2.0 };
        ((along(value) - along(self.low)) / (along(self.high) - along(self.low))).clamp(0.0, 1.0)
    }

    pub fn at(&self, fraction: f64) -> f64 {
        match self.spacing {
            Spacing::Log => (self.low.ln() * (1.0 - fraction) + self.high.ln() * fraction).exp(),
            _ => self.low * (1.0 - fraction) + self.high * fraction,
        }
    }

    pub fn ticks(&self, most: usize) -> Vec<f64> {
        if self.spacing == Spacing::Log && self.high / self.low >= 100.0 {
            let decades =
                Axis { low: self.low.log10(), high: self.high.log10(), spacing: Spacing::Whole };
            return decades.ticks(most).into_iter().map(|power| 10f64.powf(power)).collect();
        }
        if self.spacing == Spacing::Log && self.high / self.low >= 10.0 {
            // Even steps would all crowd into the upper end.
            let first = self.low.log10().floor();
            let decades = [0.0, 1.0, 2.0].map(|n| 10f64.powf(first + n));
            let round = decades.into_iter().flat_map(|decade| [1.0, 2.0, 5.0].map(|m| m * decade));
            let shown: Vec<f64> =
                round.filter(|tick| (self.low..=self.high).contains(tick)).collect();
            return shown.iter().copied().step_by(shown.len().div_ceil(most.max(2))).collect();
        }
        let least = (self.high / 2.0 - self.low / 2.0) / most.max(2) as f64 * 2.0;
        let decade = 10f64.powf(least.log10().floor());
        let round = [1.0, 2.0, 5.0].map(|m| m * decade).into_iter().find(|&step| step >= least);
        let step = round.unwrap_or(10.0 * decade);
        let step = if self.spacing == Spacing::Whole { step.max(1.0) } else { step };
        let first = (self.low / step).ceil();
        (0..=most).map(|n| (first + n as f64) * step).filter(|&tick| tick <= self.high).collect()
    }

    pub fn label(&self, tick: f64) -> String {
        let size = self.low.abs().max(self.high.abs());
        let shared_digits = (size / (self.high - self.low)).log10().clamp(0.0, 13.0) as usize;
        match self.spacing {
            Spacing::Whole => format!("{:.0}", tick + 0.0),
            _ => short_number(tick, shared_digits + 3),
        }
    }

    /// The width in pixels that its labels need, written beside it.
    pub fn label_width(&self) -> u32 {
        let longest = self.ticks(8).into_iter().map(|tick| self.label(tick).len()).max();
        14 + 8 * longest.unwrap_or(0) as u32
    }
}

impl Ranged for Axis {
    type FormatOption = NoDefaultFormatting;
    type ValueType = f64;

    fn map(&self, value: &f64, (start, end): (i32, i32)) -> i32 {
        start + (f64::from(end - start) * self.fraction(*value)).round() as i32
    }

    fn key_points<Hint: KeyPointHint>(&self, hint: Hint) -> Vec<f64> {
        if hint.weight().allow_light_points() || hint.max_num_points() == 0 {
            return Vec::new();
        }
        self.ticks(hint.max_num_points())
    }

    fn range(&self) -> Range<f64> {
        self.low..self.high
    }
}

impl ValueFormatter<f64> for Axis {
    fn format_ext(&self, tick: &f64) -> String {
        self.label(*tick)
    }
}

/// `value` to at most `digits` significant digits, with an exponent only where that is shorter.
pub fn short_number(value: f64, digits: usize) -> String {
    let rounded = format!("{value:.*e}", digits.saturating_sub(1)).parse().unwrap_or(value) + 0.0;
    if rounded == 0.0 || (1e-3..1e7).contains(&rounded.abs()) {
        format!("{rounded}")
    } else {
        format!("{rounded:e}")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn labels(values: &[f64], spacing: Spacing) -> Vec<String> {
        let axis = Axis::around(values.iter().copied(), spacing);
        axis.ticks(5).into_iter().map(|tick| axis.label(tick)).collect()
    }

    #[test]
    fn ticks_are_round() {
        assert_eq!(labels(&[-0.1, 0.65], Spacing::Linear), ["0", "0.2", "0.4", "0.6"]);
        assert_eq!(labels(&[0.0, 2.0], Spacing::Whole), ["0", "1", "2"]);
        assert_eq!(labels(&[-1.0, 2e-6, 20.0], Spacing::Log), ["1e-4", "0.01", "1"]);
        assert_eq!(labels(&[12.0, 616.0], Spacing::Log), ["20", "50", "100", "200", "500"]);
    }

    #[test]
    fn extreme_data_still_gets_distinct_labels() {
        let cases: [&[f64]; 7] = [
            &[],
            &[f64::NAN, f64::INFINITY],
            &[0.0, 5e-324],
            &[12.0, 12.0 + 1e-11],
            &[1.0, 1.0 + f64::EPSILON],
            &[f64::MIN, f64::MAX],
            &[-3e200],
        ];
        for values in cases {
            let found = labels(values, Spacing::Linear);
            assert!(found.len() >= 2, "{values:?} gave {found:?}");
            assert!(found.windows(2).all(|pair| pair[0] != pair[1]), "{values:?} gave {found:?}");
        }
    }
}
