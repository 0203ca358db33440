//! Boxes of cells.

use std::array::from_fn;
use std::ops::Range;

use serde::{Deserialize, Serialize};

pub type Index = [i64; 3];

pub const AXES: [&str; 3] = ["x", "y", "z"];

pub fn axis_named(name: &str) -> Result<usize, String> {
    let axis = AXES.iter().position(|axis| axis.eq_ignore_ascii_case(name.trim()));
    axis.ok_or_else(|| format!("`{name}` is not an axis; the axes are x, y and z"))
}

/// The first `dims` numbers of `index`, joined by `separator`.
pub fn written(index: Index, dims: usize, separator: &str) -> String {
    index[..dims].iter().map(i64::to_string).collect::<Vec<_>>().join(separator)
}

pub(crate) fn plus(a: Index, b: Index) -> Index {
    from_fn(|axis| a[axis] + b[axis])
}

pub(crate) fn minus(a: Index, b: Index) -> Index {
    from_fn(|axis| a[axis] - b[axis])
}

/// Every order of the three axes, starting with x, y, z.
pub(crate) fn permutations() -> impl Iterator<Item = [usize; 3]> + Clone {
    [[0, 1, 2], [0, 2, 1], [1, 0, 2], [1, 2, 0], [2, 0, 1], [2, 1, 0]].into_iter()
}

/// From `start` up to but not including `end`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Region {
    pub start: Index,
    pub end: Index,
}

impl Region {
    pub fn sized(start: Index, size: Index) -> Region {
        Region { start, end: plus(start, size) }
    }

    pub fn cell(cell: Index) -> Region {
        Region::sized(cell, [1; 3])
    }

    pub fn along(&self, axis: usize) -> Range<i64> {
        self.start[axis]..self.end[axis]
    }

    pub fn with(mut self, axis: usize, range: Range<i64>) -> Region {
        (self.start[axis], self.end[axis]) = (range.start, range.end);
        self
    }

    pub fn size(&self) -> Index {
        minus(self.end, self.start).map(|length| length.max(0))
    }

    pub fn volume(&self) -> u64 {
        self.size().iter().fold(1, |volume, &length| volume.saturating_mul(length as u64))
    }

    pub fn is_empty(&self) -> bool {
        self.volume() == 0
    }

    pub fn contains(&self, cell: Index) -> bool {
        (0..3).all(|axis| self.along(axis).contains(&cell[axis]))
    }

    pub fn encloses(&self, other: &Region) -> bool {
        other.is_empty() || self.intersect(other) == *other
    }

    pub fn intersect(&self, other: &Region) -> Region {
        Region {
            start: from_fn(|axis| self.start[axis].max(other.start[axis])),
            end: from_fn(|axis| self.end[axis].min(other.end[axis])),
        }
    }

    /// The smallest region that holds both.
    pub fn hull(&self, other: &Region) -> Region {
        Region {
            start: from_fn(|axis| self.start[axis].min(other.start[axis])),
            end: from_fn(|axis| self.end[axis].max(other.end[axis])),
        }
    }

    pub fn grown(&self, by: Index) -> Region {
        Region { start: minus(self.start, by), end: plus(self.end, by) }
    }

    pub fn shifted(&self, by: Index) -> Region {
        Region { start: plus(self.start, by), end: plus(self.end, by) }
    }

    /// The position of `cell` among the region's cells, x varying fastest.
    pub fn offset(&self, cell: Index) -> usize {
        let ([x, y, z], [width, height, _]) = (minus(cell, self.start), self.size());
        (x + width * (y + height * z)) as usize
    }

    pub fn nth(&self, offset: usize) -> Index {
        let (n, [width, height, _]) = (offset as i64, self.size());
        plus(self.start, [n % width, n / width % height, n / width / height])
    }

    pub fn cells(self) -> impl Iterator<Item = Index> {
        self.rows().flat_map(move |[_, y, z]| self.along(0).map(move |x| [x, y, z]))
    }

    /// The first cell of each row along x.
    pub fn rows(self) -> impl Iterator<Item = Index> {
        let planes = if self.is_empty() { 0..0 } else { self.along(2) };
        planes.flat_map(move |z| self.along(1).map(move |y| [self.start[0], y, z]))
    }

    /// Pieces of at most `most` cells, which follow each other in the order of `cells`.
    pub fn pieces(self, most: i64) -> impl Iterator<Item = Region> {
        let [width, height, _] = self.size().map(|length| length.max(1));
        let step = [most, most / width, most / width / height].map(|length| length.max(1));
        let counts = from_fn(|axis| (self.size()[axis] + step[axis] - 1) / step[axis]);
        Region::sized([0; 3], counts).cells().map(move |piece| {
            let start = from_fn(|axis| self.start[axis] + piece[axis] * step[axis]);
            Region::sized(start, step).intersect(&self)
        })
    }

    /// Disjoint regions that make up what lies outside `hole`.
    pub fn without(mut self, hole: &Region) -> Vec<Region> {
        let hole = self.intersect(hole);
        if hole.is_empty() {
            return vec![self];
        }
        let mut parts = Vec::new();
        for axis in (0..3).rev() {
            parts.push(self.with(axis, self.start[axis]..hole.start[axis]));
            parts.push(self.with(axis, hole.end[axis]..self.end[axis]));
            self = self.with(axis, hole.along(axis));
        }
        parts.retain(|part| !part.is_empty());
        parts
    }

    /// Such as "x 0 to 9, y 4".
    pub fn describe(&self, dims: usize) -> String {
        let span = |axis: usize| match (self.start[axis], self.end[axis] - 1) {
            (first, last) if first == last => format!("{} {first}", AXES[axis]),
            (first, last) => format!("{} {first} to {last}", AXES[axis]),
        };
        (0..dims).map(span).collect::<Vec<_>>().join(", ")
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    fn regions() -> impl Strategy<Value = Region> {
        ([-3i64..3, -3..3, -3..3], [0i64..7, 0..7, 0..7]).prop_map(|(at, n)| Region::sized(at, n))
    }

    proptest! {
        #![proptest_config(seeded(128))]

        #[test]
        fn pieces_keep_every_cell_in_order(region in regions(), most in 1i64..120) {
            prop_assert!(region.pieces(most).all(|piece| piece.volume() <= most as u64));
            let cells: Vec<_> = region.pieces(most).flat_map(Region::cells).collect();
            prop_assert_eq!(cells.len() as u64, region.volume());
            for (n, cell) in cells.into_iter().enumerate() {
                prop_assert_eq!((region.offset(cell), region.nth(n)), (n, cell));
            }
        }

        #[test]
        fn what_is_left_without_a_hole(region in regions(), hole in regions()) {
            let mut left: Vec<_> = region.without(&hole).into_iter().flat_map(Region::cells).collect();
            left.sort_by_key(|&cell| region.offset(cell));
            prop_assert_eq!(left, region.cells().filter(|&c| !hole.contains(c)).collect::<Vec<_>>());
        }
    }
}
