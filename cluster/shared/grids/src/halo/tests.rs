//! Faults planted in made-up halos.

use haloscope_base::Rank;
use proptest::prelude::*;

use super::*;
use crate::task::{Goal, Task};
use crate::testing::{Field, code, decompositions, seeded};

/// Every rank's array after a correct exchange. Ghosts beyond a wall hold zero.
fn exchanged(grid: &Decomposition, value: impl Fn(Index) -> f64) -> Vec<Field> {
    let at = |cell| Some(grid.wrap(cell)).filter(|&c| grid.domain.contains(c)).map_or(0.0, &value);
    grid.blocks.iter().map(|block| Field::new(block.held(), at)).collect()
}

fn edges(grid: &Decomposition, fields: &mut [Field]) -> Edges {
    let task = Task::new("u".parse().unwrap(), grid.domain, Goal::Edges);
    let each = grid.blocks.iter().zip(fields);
    Edges(
        each.map(|(block, field)| (block.id(), task.run(block, field).unwrap().patches)).collect(),
    )
}

/// Three blocks of 8 × 5 cells in a row, with two layers of ghosts.
fn row() -> Decomposition {
    let block = |rank| Block::new(rank, [8 * i64::from(rank), 0, 0], [8, 5, 1], [2, 2, 0]);
    Decomposition::new(2, [false; 3], (0..3).map(block).collect()).unwrap()
}

/// The likeliest cause when rank 1's x- halo, at x 6 and 7, holds `planted`.
fn cause_of(planted: impl Fn(i64, i64) -> f64) -> Option<Cause> {
    let grid = row();
    let before = edges(&grid, &mut exchanged(&grid, |cell| code(cell) - 0.5));
    let mut fields = exchanged(&grid, |cell| code(cell) + 0.1);
    for [x, y, _] in Region::sized([6, 0, 0], [2, 5, 1]).cells() {
        *fields[1].at([x, y, 0]) = planted(x, y);
    }
    let found = compare(&grid, &edges(&grid, &mut fields), &[before], &Options::default());
    let [mismatch] = &found.mismatches[..] else { panic!("{found:?}") };
    assert_eq!((mismatch.block.rank, mismatch.side.to_string()), (1, "x-".into()));
    mismatch.causes.first().copied()
}

#[test]
fn each_mistake_is_recognised() {
    let u = |x, y| code([x, y, 0]) + 0.1;
    let shifted = |axis, by, in_pack| Some(Cause::Shifted { axis, by, in_pack });
    let blank = |value| Some(Cause::NeverWritten(Number::Double(value)));
    assert_eq!(cause_of(|x, y| u(x - 1, y)), shifted(0, -1, true));
    assert_eq!(cause_of(|x, y| u(x + 1, y)), shifted(0, 1, true));
    assert_eq!(cause_of(|x, y| if y > 0 { u(x, y - 1) } else { -1.0 }), shifted(1, -1, false));
    assert_eq!(cause_of(|x, y| u(x - 6, y)), Some(Cause::OppositeSide { in_pack: true }));
    assert_eq!(cause_of(|x, y| u(x + 10, y)), Some(Cause::OppositeSide { in_pack: false }));
    let packed_y_first = |n: i64| u(6 + n / 5, n % 5);
    assert_eq!(cause_of(|x, y| packed_y_first(x - 6 + 2 * y)), Some(Cause::Transposed));
    assert_eq!(cause_of(|x, y| u(13 - x, y)), Some(Cause::Reversed));
    assert_eq!(cause_of(|x, y| u(15 - x, y)), Some(Cause::OwnEdge));
    assert_eq!(cause_of(|x, y| u(x + 16, y)), Some(Cause::WrongNeighbour(2)));
    assert_eq!(cause_of(|x, y| u(x, 4 - y)), Some(Cause::Reordered));
    assert_eq!(cause_of(|x, y| f64::from(u(x, y) as f32)), Some(Cause::SinglePrecision));
    assert_eq!(cause_of(|x, y| code([x, y, 0]) - 0.5), Some(Cause::PreviousPass(1)));
    assert_eq!(cause_of(|_, _| f64::NAN), blank(f64::NAN));
    assert_eq!(cause_of(|x, y| if y < 4 { u(x, y) } else { -7.0 }), blank(-7.0));
}

#[test]
fn arbitrary_values_get_no_cause() {
    assert_eq!(cause_of(|x, y| (x * y) as f64 + 0.3), None);
    assert_eq!(cause_of(|x, y| if (x, y) == (7, 2) { 9.0 } else { code([x, y, 0]) + 0.1 }), None);
}

#[test]
fn walls_are_checked_only_by_rule() {
    let grid = row().staggered(0);
    let mut fields = exchanged(&grid, code);
    for y in 0..5 {
        for depth in 1..=2 {
            *fields[0].at([-depth, y, 0]) = -code([depth, y, 0]);
            *fields[2].at([24 + depth, y, 0]) = code([24, y, 0]);
        }
    }
    let edges = edges(&grid, &mut fields);
    let wrong = |rules: &str| {
        let options = Options { boundaries: rules.parse().unwrap(), ..Options::default() };
        let found = compare(&grid, &edges, &[], &options).mismatches;
        found
            .iter()
            .map(|m| format!("{} {} {}", m.block.rank, m.side, m.wrong.len()))
            .collect::<Vec<_>>()
    };
    assert_eq!(wrong("x-=negate,x+=copy,y=0"), [""; 0]);
    assert_eq!(wrong("x=reflect"), ["0 x- 10", "2 x+ 10"]);
}

#[test]
fn only_a_shared_face_may_differ_by_rounding() {
    let grid = row().staggered(0);
    let wrong = |x, factor: f64| {
        let mut fields = exchanged(&grid, code);
        *fields[0].at([x, 2, 0]) *= factor;
        compare(&grid, &edges(&grid, &mut fields), &[], &Options::default()).mismatches.len()
    };
    assert_eq!([wrong(8, 1.0 + 1e-15), wrong(8, 1.0 + 1e-9), wrong(9, 1.0 + 1e-15)], [0, 1, 1]);
}

#[test]
fn a_spare_layer_is_a_face_only_if_it_holds_data() {
    let mut fields = exchanged(&row().staggered(0), code);
    assert!(edges(&row(), &mut fields).looks_staggered(&row(), 0));
    for field in &mut fields {
        let last = field.region.end[0] - 1;
        field.region.with(0, last..last + 1).cells().for_each(|cell| *field.at(cell) = -1.0);
    }
    assert!(!edges(&row(), &mut fields).looks_staggered(&row(), 0));
}

proptest! {
    #![proptest_config(seeded(96))]

    #[test]
    fn exactly_the_spoiled_ghosts_are_found(grid in decompositions(), picks: [usize; 4], corners: bool) {
        let mut fields = exchanged(&grid, code);
        let mut ghosts = Vec::new();
        for block in &grid.blocks {
            for cell in block.held().cells().filter(|&cell| grid.domain.contains(grid.wrap(cell))) {
                let outside = (0..3).filter(|&a| !block.owned().along(a).contains(&cell[a])).count();
                if outside == 1 || corners && outside > 1 {
                    ghosts.push((block.rank, cell));
                }
            }
        }
        let options = Options { corners, ..Options::default() };
        let clean = compare(&grid, &edges(&grid, &mut fields), &[], &options);
        prop_assert_eq!((clean.compared, clean.mismatches), (ghosts.len(), vec![]));

        let spoiled: HashSet<_> = picks.iter().filter_map(|pick| ghosts.get(pick % ghosts.len().max(1))).copied().collect();
        for &(rank, cell) in &spoiled {
            *fields[rank as usize].at(cell) += 0.5;
        }
        let found = compare(&grid, &edges(&grid, &mut fields), &[], &options).mismatches;
        let cells = found.iter().flat_map(|m| m.wrong.iter().map(|ghost| (m.block.rank, ghost.cell)));
        prop_assert_eq!(cells.collect::<HashSet<_>>(), spoiled);
    }
}

/// What is taken to be left out when each outer ghost of `row()` holds `outer`.
fn omitted_with(value: impl Fn(Index) -> f64, outer: impl Fn(Rank, Index) -> f64) -> Option<i64> {
    let grid = row();
    let mut fields = exchanged(&grid, value);
    for (block, field) in grid.blocks.iter().zip(&mut fields) {
        let inner = Block { ghost: [1, 2, 0], ..*block }.held();
        let cells = block.held().intersect(&grid.domain).cells();
        cells
            .filter(|&it| !inner.contains(it))
            .for_each(|it| *field.at(it) = outer(block.rank, it));
    }
    omitted::find(&grid, &edges(&grid, &mut fields), &[], &Options::default()).beyond
}

#[test]
fn an_outer_layer_that_still_has_its_first_values_is_left_out() {
    // A step in y, which a wave has disturbed only around the first border.
    let first = |[x, y, _]: Index| if x < 8 && y < 3 { 1.0 } else { 0.08 };
    let now = |cell: Index| first(cell) + f64::from((6..10).contains(&cell[0])) * code(cell);
    assert_eq!(omitted_with(now, |_, cell| first(cell)), Some(1));
}

#[test]
fn an_outer_layer_that_is_misplaced_or_missing_on_one_side_is_not() {
    assert_eq!(omitted_with(code, |_, [x, y, z]| code([x + 1, y, z])), None);
    assert_eq!(omitted_with(code, |rank, cell| if rank == 0 { 0.0 } else { code(cell) }), None);
}

#[test]
fn two_blocks_of_one_rank_each_have_their_own_halos() {
    let blocks =
        row().blocks.into_iter().map(|it| Block { rank: it.rank / 2, number: it.rank % 2, ..it });
    let grid = Decomposition::new(2, [false; 3], blocks.collect()).unwrap();
    let mut fields = exchanged(&grid, code);
    *fields[1].at([7, 2, 0]) = -1.0;
    let found = compare(&grid, &edges(&grid, &mut fields), &[], &Options::default());
    let [Mismatch { block, wrong, .. }] = &found.mismatches[..] else { panic!("{found:?}") };
    assert_eq!(
        (*block, wrong[0].source),
        (grid.blocks[1].id(), Some((grid.blocks[0].id(), [7, 2, 0])))
    );
}
