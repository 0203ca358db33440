//! What every reduction is taken from: counts, a compensated sum, and the extremes with places.

use haloscope_base::Rank;
use serde::{Deserialize, Serialize};

use crate::{Index, Region};

/// Independent accumulators, so that the compiler can use vector instructions.
const LANES: usize = 4;

/// A value and where it is.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Spot {
    pub value: f64,
    pub rank: Rank,
    pub cell: Index,
}

impl Spot {
    /// Ties go to the first cell in memory order, so that no answer depends on the decomposition.
    fn order(&self) -> Index {
        [self.cell[2], self.cell[1], self.cell[0]]
    }
}

/// How many cells are of some kind, and the first of them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Tally {
    pub count: u64,
    pub first: Option<Spot>,
}

impl Tally {
    pub(crate) fn one(spot: Spot) -> Tally {
        Tally { count: 1, first: Some(spot) }
    }

    pub(crate) fn and(self, other: Tally) -> Tally {
        let first = self.first.into_iter().chain(other.first).min_by_key(Spot::order);
        Tally { count: self.count + other.count, first }
    }
}

/// Knuth's error-free addition: the rounded sum, and what the rounding lost.
fn two_sum(a: f64, b: f64) -> (f64, f64) {
    let sum = a + b;
    let part = sum - a;
    (sum, (a - (sum - part)) + (b - part))
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Summary {
    pub cells: u64,
    /// The sum of the finite values, and its rounding error.
    sum: (f64, f64),
    /// The least finite value.
    pub min: Option<Spot>,
    /// The greatest finite value.
    pub max: Option<Spot>,
    pub nan: Tally,
    pub plus_infinity: Tally,
    pub minus_infinity: Tally,
}

impl Summary {
    /// Takes in `values`, which fill `region` on `rank`.
    pub fn add(&mut self, rank: Rank, region: &Region, values: &[f64]) {
        let spot = |offset: usize| Spot { value: values[offset], rank, cell: region.nth(offset) };
        self.cells += values.len() as u64;
        let (groups, rest) = values.as_chunks::<LANES>();
        let (mut sum, mut error) = ([0.0; LANES], [0.0; LANES]);
        let (mut low, mut high) = ([f64::INFINITY; LANES], [f64::NEG_INFINITY; LANES]);
        for group in groups {
            for (lane, &value) in group.iter().enumerate() {
                let (total, lost) = two_sum(sum[lane], value);
                sum[lane] = total;
                error[lane] += lost;
                low[lane] = if value < low[lane] { value } else { low[lane] };
                high[lane] = if value > high[lane] { value } else { high[lane] };
            }
        }
        let mut singly = 0;
        if !groups.is_empty() && error.iter().all(|lost| lost.is_finite()) {
            singly = values.len() - rest.len();
            (0..LANES).for_each(|lane| self.add_to_sum((sum[lane], error[lane])));
            let low = low.into_iter().fold(f64::INFINITY, f64::min);
            let high = high.into_iter().fold(f64::NEG_INFINITY, f64::max);
            let find = |wanted| values.iter().position(|&value| value == wanted).map(spot);
            let lower = self.min.is_none_or(|min| low <= min.value).then(|| find(low));
            let higher = self.max.is_none_or(|max| high >= max.value).then(|| find(high));
            self.add_extremes(lower.flatten(), higher.flatten());
        }
        (singly..values.len()).for_each(|offset| self.add_spot(spot(offset)));
    }

    fn add_spot(&mut self, spot: Spot) {
        let tally = match spot.value {
            value if value.is_finite() => {
                self.add_to_sum((value, 0.0));
                return self.add_extremes(Some(spot), Some(spot));
            }
            f64::INFINITY => &mut self.plus_infinity,
            f64::NEG_INFINITY => &mut self.minus_infinity,
            _ => &mut self.nan,
        };
        *tally = tally.and(Tally::one(spot));
    }

    fn add_to_sum(&mut self, (sum, error): (f64, f64)) {
        let (total, lost) = two_sum(self.sum.0, sum);
        self.sum = (total, self.sum.1 + error + lost);
    }

    fn add_extremes(&mut self, low: Option<Spot>, high: Option<Spot>) {
        let best = |sign: f64, old: Option<Spot>, new: Option<Spot>| {
            let key = |spot: Spot| (sign * spot.value, spot.order());
            old.into_iter().chain(new).reduce(|a, b| if key(b) < key(a) { b } else { a })
        };
        self.min = best(1.0, self.min, low);
        self.max = best(-1.0, self.max, high);
    }

    pub fn merge(&mut self, other: &Summary) {
        self.cells += other.cells;
        self.add_to_sum(other.sum);
        self.add_extremes(other.min, other.max);
        self.nan = self.nan.and(other.nan);
        self.plus_infinity = self.plus_infinity.and(other.plus_infinity);
        self.minus_infinity = self.minus_infinity.and(other.minus_infinity);
    }

    pub fn infinite(&self) -> Tally {
        self.plus_infinity.and(self.minus_infinity)
    }

    pub fn not_finite(&self) -> Tally {
        self.nan.and(self.infinite())
    }

    fn finite_sum(&self) -> f64 {
        // After an overflow the error term is NaN, and means nothing.
        if self.sum.0.is_finite() { self.sum.0 + self.sum.1 } else { self.sum.0 }
    }

    pub fn finite_mean(&self) -> f64 {
        self.finite_sum() / (self.cells - self.not_finite().count) as f64
    }

    /// The sum of all values, finite or not.
    pub fn sum(&self) -> f64 {
        let others = [self.nan, self.plus_infinity, self.minus_infinity];
        others.iter().filter_map(|tally| tally.first).fold(self.finite_sum(), |s, at| s + at.value)
    }

    /// The least of all values, or a NaN if there is one.
    pub fn least(&self) -> Option<Spot> {
        self.nan.first.or(self.minus_infinity.first).or(self.min).or(self.plus_infinity.first)
    }

    /// The greatest of all values, or a NaN if there is one.
    pub fn greatest(&self) -> Option<Spot> {
        self.nan.first.or(self.plus_infinity.first).or(self.max).or(self.minus_infinity.first)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn summary(values: &[f64]) -> Summary {
        let mut summary = Summary::default();
        summary.add(3, &Region::sized([10, 0, 0], [values.len() as i64, 1, 1]), values);
        summary
    }

    #[test]
    fn small_terms_survive_beside_large_ones() {
        let mut values = vec![1.0; 1001];
        (values[0], values[700]) = (1e100, -1e100);
        assert_eq!(summary(&values).sum(), 999.0);
        let mut merged = summary(&[1e100, 1.0]);
        merged.merge(&summary(&[1.0, -1e100]));
        assert_eq!(merged.sum(), 2.0);
    }

    #[test]
    fn what_is_not_finite_is_counted_apart() {
        let found = summary(&[2.0, f64::INFINITY, 4.0, f64::NAN, f64::NAN, 0.0]);
        assert_eq!((found.nan.count, found.nan.first.unwrap().cell[0]), (2, 13));
        assert_eq!((found.finite_mean(), found.max.unwrap().cell[0]), (2.0, 12));
        assert!(found.sum().is_nan() && found.least().unwrap().value.is_nan());
        assert_eq!(summary(&[1.0, f64::NEG_INFINITY]).sum(), f64::NEG_INFINITY);
        assert_eq!(summary(&[f64::MAX; 8]).sum(), f64::INFINITY);
    }
}
