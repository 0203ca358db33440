//! Where two runs' copies of an array differ.

use crate::{Index, Number, Patch};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Difference {
    pub cells: u64,
    /// The first cell that differs, in the second run's numbering, and its value in each run.
    pub first: Option<(Index, [Number; 2])>,
    /// The largest difference between finite values, relative to the larger of the two.
    pub largest: f64,
}

impl Difference {
    /// Compares two patches of one size. Returns the second minus the first, or 0 where they agree.
    pub fn add(&mut self, reference: &Patch, other: &Patch, tolerance: f64) -> Vec<f64> {
        let pairs = reference.numbers().zip(other.numbers()).enumerate();
        let compare = |(offset, (a, b)): (usize, (Number, Number))| {
            if b.near(a, tolerance) {
                return 0.0;
            }
            self.cells += 1;
            self.first.get_or_insert_with(|| (other.region.nth(offset), [a, b]));
            let (a, b) = (a.to_f64(), b.to_f64());
            self.largest = self.largest.max((b - a).abs() / a.abs().max(b.abs()));
            b - a
        };
        pairs.map(compare).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Region;

    #[test]
    fn the_tolerance_decides_which_cell_is_first() {
        let patch = |x, values| Patch::of_doubles(Region::sized([x, 0, 0], [3, 1, 1]), values);
        let first = |tolerance| {
            let mut found = Difference::default();
            found.add(
                &patch(0, [f64::NAN, 1.0, 4.0]),
                &patch(1, [f64::NAN, 1.001, 5.0]),
                tolerance,
            );
            (found.cells, found.first.unwrap().0[0], found.largest)
        };
        assert_eq!(first(0.0), (2, 2, 0.2));
        assert_eq!(first(0.01), (1, 3, 0.2));
    }
}
