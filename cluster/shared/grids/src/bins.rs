//! Downsampling that keeps what a debugger must not lose: a NaN, or one wrong cell.

use std::array::from_fn;

use bytemuck::{Pod, Zeroable};
use serde::{Deserialize, Serialize};

use crate::{Index, Region};

/// A bin's spread must be this many times its surroundings' for one cell in it to count as odd.
const ODD: f64 = 8.0;

/// The least value, the greatest, the sum and the count. A NaN shows in the sum.
#[derive(Clone, Copy, Debug, PartialEq, Pod, Zeroable)]
#[repr(C)]
struct Bin(f64, f64, f64, u64);

impl Bin {
    const EMPTY: Bin = Bin(f64::INFINITY, f64::NEG_INFINITY, 0.0, 0);

    fn of(values: &[f64]) -> Bin {
        values.iter().fold(Bin::EMPTY, |bin, &value| bin.and(Bin(value, value, value, 1)))
    }

    fn and(self, other: Bin) -> Bin {
        let low = if other.0 < self.0 { other.0 } else { self.0 };
        let high = if other.1 > self.1 { other.1 } else { self.1 };
        Bin(low, high, self.2 + other.2, self.3 + other.3)
    }

    /// The mean, unless one extreme lies much further from it than the other: then that extreme.
    fn shown(self) -> Option<f64> {
        let Bin(low, high, sum, count) = self;
        let mean = sum / count as f64;
        (count > 0).then_some(match (mean - low, high - mean) {
            _ if sum.is_nan() => f64::NAN,
            _ if low.is_infinite() => low,
            _ if sum.is_infinite() || count == 2 => {
                if -low > high {
                    low
                } else {
                    high
                }
            }
            (below, above) if above > 1.5 * below => high,
            (below, above) if below > 1.5 * above => low,
            _ => mean.clamp(low, high),
        })
    }
}

/// Part or all of a region, cut into bins of equal size.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Bins {
    pub whole: Region,
    /// Cells per bin.
    pub size: Index,
    /// Which bins are here, counted from the start of `whole`.
    kept: Region,
    #[serde(with = "as_bytes")]
    bins: Vec<Bin>,
}

/// A picture has 90,000 bins, and number by number they take longer to send than to fill.
mod as_bytes {
    use serde::{Deserialize, Deserializer, Serializer};

    use super::Bin;

    pub fn serialize<S: Serializer>(bins: &[Bin], serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bytes(bytemuck::cast_slice(bins))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<Bin>, D::Error> {
        Ok(bytemuck::pod_collect_to_vec(&serde_bytes::ByteBuf::deserialize(deserializer)?))
    }
}

impl Bins {
    /// Cells per bin, for `whole` to have at most `most` bins along each axis.
    pub fn size_for(whole: &Region, most: i64) -> Index {
        whole.size().map(|cells| ((cells + most - 1) / most).max(1))
    }

    /// The empty bins of `whole` that `part` reaches into.
    pub fn new(whole: Region, size: Index, part: &Region) -> Bins {
        let bin = |axis: usize, cell: i64| (cell - whole.start[axis]) / size[axis];
        let kept = Region {
            start: from_fn(|axis| bin(axis, part.start[axis])),
            end: from_fn(|axis| bin(axis, part.end[axis] - 1) + 1),
        };
        Bins { whole, size, kept, bins: vec![Bin::EMPTY; kept.volume() as usize] }
    }

    pub fn add(&mut self, region: &Region, values: &[f64]) {
        let width = self.size[0] as usize;
        for (row, values) in region.rows().zip(values.chunks(region.size()[0] as usize)) {
            let first = from_fn(|axis| (row[axis] - self.whole.start[axis]) / self.size[axis]);
            let into_first = (row[0] - self.whole.start[0]) as usize % width;
            let (head, tail) = values.split_at(values.len().min(width - into_first));
            let bins = &mut self.bins[self.kept.offset(first)..];
            for (bin, run) in bins.iter_mut().zip([head].into_iter().chain(tail.chunks(width))) {
                *bin = bin.and(Bin::of(run));
            }
        }
    }

    pub fn merge(&mut self, part: &Bins) {
        for (place, &bin) in part.kept.cells().zip(&part.bins) {
            let mine = &mut self.bins[self.kept.offset(place)];
            *mine = mine.and(bin);
        }
    }

    /// One value to show for each bin; `None` where no rank has cells.
    pub fn values(&self) -> Vec<Option<f64>> {
        self.bins.iter().map(|bin| bin.shown()).collect()
    }

    /// The least and the greatest value of each bin.
    pub fn envelope(&self) -> Vec<Option<(f64, f64)>> {
        let ends = |bin: &Bin| if bin.2.is_nan() { (f64::NAN, f64::NAN) } else { (bin.0, bin.1) };
        self.bins.iter().map(|bin| (bin.3 > 0).then(|| ends(bin))).collect()
    }

    /// Bins in which a value lies far outside those of all bins around, the worst first.
    ///
    /// Each comes with whether that value is above the others.
    pub fn odd_ones(&self) -> Vec<(Region, bool)> {
        let mut odd = Vec::new();
        for (place, bin) in self.kept.cells().zip(&self.bins) {
            let around = Region::cell(place).grown([1; 3]).intersect(&self.kept);
            let (own, mut others) = (self.kept.offset(place), Bin::EMPTY);
            for row in around.rows().map(|first| self.kept.offset(first)) {
                let row = (row..row + around.size()[0] as usize).filter(|&at| at != own);
                others = row.fold(others, |all, at| all.and(self.bins[at]));
            }
            let (above, below) = (bin.1 - others.1, others.0 - bin.0);
            let rounding = 1e-6 * others.0.abs().max(others.1.abs());
            let limit = ODD * (others.1 - others.0) + rounding;
            if others.3 > 1 && bin.2.is_finite() && above.max(below) > limit {
                let start = from_fn(|axis| self.whole.start[axis] + place[axis] * self.size[axis]);
                let cells = Region::sized(start, self.size).intersect(&self.whole);
                odd.push((above.max(below), cells, above > below));
            }
        }
        odd.sort_by(|a, b| b.0.total_cmp(&a.0));
        odd.into_iter().map(|(_, cells, above)| (cells, above)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const CELL: Index = [137, 58, 0];

    /// A smooth ramp from 0 to 6, with `value` at `CELL` if given.
    fn ramp(value: Option<f64>) -> Bins {
        let whole = Region::sized([1, 1, 0], [400, 200, 1]);
        let at = |cell: Index| {
            value.filter(|_| cell == CELL).unwrap_or((cell[0] + cell[1]) as f64 / 100.0)
        };
        let mut bins = Bins::new(whole, Bins::size_for(&whole, 70), &whole);
        bins.add(&whole, &whole.cells().map(at).collect::<Vec<_>>());
        bins
    }

    #[test]
    fn one_bad_cell_survives() {
        for bad in [5.5, -1e300, f64::INFINITY, f64::NEG_INFINITY, f64::NAN] {
            let shown = ramp(Some(bad)).values().into_iter().flatten();
            assert!(shown.filter(|value| value.total_cmp(&bad).is_eq()).count() >= 1, "{bad}");
        }
    }

    #[test]
    fn a_bad_cell_is_odd_even_within_the_range_of_the_field() {
        assert_eq!(ramp(None).odd_ones(), []);
        let odd = ramp(Some(5.5)).odd_ones();
        assert!(matches!(odd[..], [(cells, true)] if cells.contains(CELL)), "{odd:?}");
    }
}
