//! The faces, edges and corners of a block, and what lies beyond the domain.

use std::fmt;
use std::str::FromStr;

use crate::expression::fortran_number;
use crate::{AXES, Region, axis_named};

/// -1, 0 or 1 along each axis; written `x-`, or `x-y+` for a corner.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Side(pub [i64; 3]);

impl Side {
    /// The faces first, then the edges and corners.
    pub fn all(dims: usize) -> Vec<Side> {
        let around = Region::cell([0; 3]).grown(std::array::from_fn(|axis| (axis < dims).into()));
        let mut sides: Vec<Side> =
            around.cells().filter(|&step| step != [0; 3]).map(Side).collect();
        sides.sort_by_key(|side| (side.axes().count(), side.axes().next(), *side));
        sides
    }

    pub fn faces(dims: usize) -> impl Iterator<Item = (usize, Side)> {
        Side::all(dims).into_iter().filter_map(|side| Some((side.normal()?, side)))
    }

    fn axes(self) -> impl Iterator<Item = usize> {
        (0..3).filter(move |&axis| self.0[axis] != 0)
    }

    /// The axis across a face; `None` for an edge or a corner.
    pub fn normal(self) -> Option<usize> {
        self.axes().next().filter(|_| self.axes().count() == 1)
    }

    /// The cells of `outer` that lie on this side of `inner`.
    pub fn of(self, inner: &Region, outer: &Region) -> Region {
        self.axes().fold(*inner, |region, axis| match self.0[axis] {
            1 => region.with(axis, inner.end[axis]..outer.end[axis]),
            _ => region.with(axis, outer.start[axis]..inner.start[axis]),
        })
    }
}

impl fmt::Display for Side {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let sign = |axis: usize| if self.0[axis] > 0 { '+' } else { '-' };
        self.axes().try_for_each(|axis| write!(f, "{}{}", AXES[axis], sign(axis)))
    }
}

/// What the ghosts beyond a physical boundary should hold.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Boundary {
    Reflect,
    /// Reflected with the sign changed, as a velocity across a wall is.
    Negate,
    /// The nearest owned cell.
    Copy,
    Value(f64),
}

/// Boundary rules by axis, low side first; written `reflect` or `x=negate,y-=0`.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Boundaries(pub [[Option<Boundary>; 2]; 3]);

impl FromStr for Boundaries {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut rules = Boundaries::default();
        for item in text.split(',') {
            let (place, rule) = item.split_once('=').unwrap_or(("", item));
            let rule = match rule.trim() {
                "reflect" => Boundary::Reflect,
                "negate" => Boundary::Negate,
                "copy" => Boundary::Copy,
                other => Boundary::Value(fortran_number(other).ok_or_else(|| {
                    format!("`{other}` is no boundary rule; use reflect, negate, copy or a number")
                })?),
            };
            let ends = match place.trim().chars().last() {
                Some('-') => 0..1,
                Some('+') => 1..2,
                _ => 0..2,
            };
            let axes = match place.trim().trim_end_matches(['-', '+']) {
                "" => 0..3,
                name => axis_named(name).map(|axis| axis..axis + 1)?,
            };
            axes.for_each(|axis| rules.0[axis][ends.clone()].fill(Some(rule)));
        }
        Ok(rules)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sides_are_named_x_first() {
        let names: Vec<_> = Side::all(2).iter().map(Side::to_string).collect();
        assert_eq!(names, ["x-", "x+", "y-", "y+", "x-y-", "x-y+", "x+y-", "x+y+"]);
        assert_eq!(Side::all(3).len(), 26);
    }

    #[test]
    fn later_boundary_rules_refine_earlier_ones() {
        let Boundaries([x, y, _]) = "reflect,y+=1d2".parse().unwrap();
        assert_eq!(x, [Some(Boundary::Reflect); 2]);
        assert_eq!(y, [Some(Boundary::Reflect), Some(Boundary::Value(100.0))]);
        assert!("w=copy".parse::<Boundaries>().is_err() && "mirror".parse::<Boundaries>().is_err());
    }
}
