//! Made-up grids, arrays and expressions.

use std::array::from_fn;
use std::convert::Infallible;

use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

use crate::expression::{Expr, Function, Operator, Reduction};
use crate::task::Memory;
use crate::{
    Block, Bounds, Declared, Decomposition, Element, Home, Index, Notation, Patch, Region,
};

pub fn seeded(cases: u32) -> ProptestConfig {
    ProptestConfig { cases, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() }
}

/// A different positive value for each cell.
pub fn code([x, y, z]: Index) -> f64 {
    (100_000 + x + 100 * y + 10_000 * z) as f64
}

/// One rank's array, which answers to any name.
#[derive(Clone)]
pub struct Field {
    pub region: Region,
    pub values: Vec<f64>,
}

impl Field {
    pub fn new(region: Region, value: impl Fn(Index) -> f64) -> Field {
        Field { region, values: region.cells().map(value).collect() }
    }

    pub fn at(&mut self, cell: Index) -> &mut f64 {
        assert!(self.region.contains(cell), "{cell:?} is outside {:?}", self.region);
        &mut self.values[self.region.offset(cell)]
    }
}

impl Memory for Field {
    type Error = Infallible;

    fn stored(&mut self, _: &str) -> Result<Region, Infallible> {
        Ok(self.region)
    }

    fn read(&mut self, _: &str, region: &Region) -> Result<Patch, Infallible> {
        Ok(Patch::of_doubles(*region, region.cells().map(|cell| *self.at(cell))))
    }
}

pub fn pointer(room: Option<i64>) -> Declared {
    let axes = vec![Bounds { lower: 0, extent: None }];
    Declared {
        boxes: Default::default(),
        element: Element::F64,
        notation: Notation::C,
        axes,
        room,
        home: Home::Host,
        pointed: Default::default(),
    }
}

pub fn fortran(bounds: &[(i64, i64)]) -> Declared {
    let axis = |&(lower, upper): &(i64, i64)| Bounds { lower, extent: Some(upper - lower + 1) };
    Declared {
        pointed: Default::default(),
        notation: Notation::Fortran,
        axes: bounds.iter().map(axis).collect(),
        ..pointer(None)
    }
}

/// Grids cut again and again at random, so that blocks are uneven and need not line up.
pub fn decompositions() -> impl Strategy<Value = Decomposition> {
    let domain = (1usize..=3, [-2i64..3, -2..3, -2..3], [4i64..11, 4..9, 4..7]);
    let cuts = prop::collection::vec((any::<usize>(), 0usize..3, 0i64..100), 0..7);
    let options = (1i64..=2, any::<[bool; 3]>(), prop::option::of(0usize..3));
    (domain, cuts, options).prop_map(|((dims, start, size), cuts, (ghost, periodic, stagger))| {
        let within =
            |values: Index, rest| from_fn(|axis| if axis < dims { values[axis] } else { rest });
        let mut parts = vec![Region::sized(within(start, 0), within(size, 1))];
        for (pick, axis, place) in cuts {
            let (pick, axis) = (pick % parts.len(), axis % dims);
            let part = parts[pick];
            if part.size()[axis] >= 4 {
                let cut = part.start[axis] + 2 + place % (part.size()[axis] - 3);
                parts[pick] = part.with(axis, cut..part.end[axis]);
                parts.push(part.with(axis, part.start[axis]..cut));
            }
        }
        let block = |(rank, part): (_, Region)| {
            Block::new(rank, part.start, part.size(), within([ghost; 3], 0))
        };
        let periodic = from_fn(|axis| axis < dims && periodic[axis]);
        let grid = Decomposition::new(dims, periodic, (0..).zip(parts).map(block).collect());
        stagger.into_iter().fold(grid.unwrap(), |grid, axis| grid.staggered(axis % dims))
    })
}

pub fn expressions() -> impl Strategy<Value = Expr> {
    let names = ["u", "a(i,2)%b", "s->v[1]", "m::w", "p + 3", "*q", "(int *)r", "sum", "$2", "d"];
    let leaf = prop_oneof![
        prop::num::f64::POSITIVE.prop_map(Expr::Number),
        (0usize..3).prop_map(Expr::Index),
        select(names.to_vec()).prop_map(|name| Expr::Operand(name.to_owned())),
    ];
    leaf.prop_recursive(4, 20, 2, |inner| {
        prop_oneof![
            1 => (select(Function::ALL), inner.clone()).prop_map(|(f, of)| Expr::unary(f, of)),
            1 => (select(Reduction::ALL), inner.clone()).prop_map(|(r, of)| Expr::Reduce(r, of.into())),
            3 => (select(Operator::ALL), inner.clone(), inner).prop_map(|(o, a, b)| Expr::binary(o, a, b)),
        ]
    })
}
