//! Whether constraints on integers can all hold, by Fourier-Motzkin elimination.
//!
//! A product of unknowns is taken for one more unknown. "No" is a proof; "yes" may be wrong.

use std::collections::{BTreeMap, BTreeSet};

use crate::polynomial::Polynomial;

const MOST_ROWS: usize = 400;
/// Each `NotZero` doubles the work.
const MOST_SPLITS: usize = 4;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Constraint {
    NotNegative(Polynomial),
    Zero(Polynomial),
    NotZero(Polynomial),
}

impl Constraint {
    pub fn at_most(small: &Polynomial, large: &Polynomial) -> Constraint {
        Constraint::NotNegative(large - small)
    }

    pub fn less(small: &Polynomial, large: &Polynomial) -> Constraint {
        Constraint::at_most(&small.plus(1), large)
    }

    pub fn polynomial(&self) -> &Polynomial {
        let (Self::NotNegative(value) | Self::Zero(value) | Self::NotZero(value)) = self;
        value
    }

    pub fn map(&self, change: impl Fn(&Polynomial) -> Polynomial) -> Constraint {
        match self {
            Self::NotNegative(value) => Self::NotNegative(change(value)),
            Self::Zero(value) => Self::Zero(change(value)),
            Self::NotZero(value) => Self::NotZero(change(value)),
        }
    }

    pub fn negation(&self) -> Constraint {
        match self {
            Self::NotNegative(value) => Self::less(value, &0.into()),
            Self::Zero(value) => Self::NotZero(value.clone()),
            Self::NotZero(value) => Self::Zero(value.clone()),
        }
    }
}

/// Coefficients by unknown, after a constant.
type Row = Vec<i128>;

pub fn may_hold(constraints: &[Constraint]) -> bool {
    let mut columns = BTreeMap::from([(&[][..], 0)]);
    for (monomial, _) in constraints.iter().flat_map(|each| each.polynomial().terms()) {
        let next = columns.len();
        columns.entry(monomial).or_insert(next);
    }
    let (mut zero, mut not_negative, mut not_zero) = (Vec::new(), Vec::new(), Vec::new());
    for constraint in constraints {
        let mut row = vec![0; columns.len()];
        for (monomial, coefficient) in constraint.polynomial().terms() {
            row[columns[&monomial[..]]] = coefficient;
        }
        match constraint {
            Constraint::Zero(_) => zero.push(row),
            Constraint::NotNegative(_) => not_negative.push(row),
            Constraint::NotZero(_) => not_zero.push(row),
        }
    }
    not_zero.truncate(MOST_SPLITS);
    (0..1 << not_zero.len()).any(|signs: usize| {
        let sides = not_zero.iter().enumerate().map(|(place, row)| {
            let mut side = scaled(row, if signs >> place & 1 == 1 { -1 } else { 1 });
            side[0] -= 1;
            side
        });
        let rows = not_negative.iter().cloned().chain(sides).collect();
        // An overflow proves nothing.
        solve(zero.clone(), rows).unwrap_or(true)
    })
}

fn solve(mut equations: Vec<Row>, mut rows: Vec<Row>) -> Option<bool> {
    while let Some(mut equation) = equations.pop() {
        let divisor = common_divisor(&equation);
        if equation[0].checked_rem(divisor).unwrap_or(equation[0]) != 0 {
            return Some(false);
        }
        equation.iter_mut().for_each(|value| *value /= divisor.max(1));
        let Some(unit) = (1..equation.len()).find(|&column| equation[column].abs() == 1) else {
            rows.extend([scaled(&equation, -1), equation]);
            continue;
        };
        for row in equations.iter_mut().chain(&mut rows) {
            *row = combined(row, 1, &equation, -row[unit] * equation[unit])?;
        }
    }
    loop {
        let mut open = BTreeSet::new();
        for row in rows {
            match common_divisor(&row) {
                0 if row[0] < 0 => return Some(false),
                0 => {}
                // Rounding the constant down is what tells integers from fractions.
                divisor => drop(open.insert(row.iter().map(|x| x.div_euclid(divisor)).collect())),
            }
        }
        let Some(column) = cheapest(&open).filter(|_| open.len() <= MOST_ROWS) else {
            return Some(true);
        };
        let with = |sign| open.iter().filter(move |row| row[column].signum() == sign);
        rows = with(0).cloned().collect();
        for lower in with(1) {
            for upper in with(-1) {
                rows.push(combined(lower, -upper[column], upper, lower[column])?);
            }
        }
    }
}

/// The unknown whose elimination makes the fewest rows.
fn cheapest(rows: &BTreeSet<Row>) -> Option<usize> {
    let count =
        |column: usize, sign| rows.iter().filter(|row| row[column].signum() == sign).count();
    let costs =
        (1..rows.first()?.len()).map(|column| (count(column, 1), count(column, -1), column));
    let used = costs.filter(|(lower, upper, _)| lower + upper > 0);
    used.min_by_key(|(lower, upper, _)| lower * upper).map(|(.., column)| column)
}

fn scaled(row: &Row, factor: i128) -> Row {
    row.iter().map(|value| value * factor).collect()
}

fn combined(left: &Row, a: i128, right: &Row, b: i128) -> Option<Row> {
    left.iter().zip(right).map(|(x, y)| x.checked_mul(a)?.checked_add(y.checked_mul(b)?)).collect()
}

fn common_divisor(row: &Row) -> i128 {
    fn euclid(a: i128, b: i128) -> i128 {
        if b == 0 { a.abs() } else { euclid(b, a % b) }
    }
    row[1..].iter().copied().fold(0, euclid)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    fn linear([constant, x, y]: [i64; 3]) -> Polynomial {
        let term = |symbol, factor: i64| Polynomial::symbol(symbol).times(&factor.into());
        (&term(0, x) + &term(1, y)).plus(constant)
    }

    #[test]
    fn fractions_are_no_solutions() {
        assert!(!may_hold(&[Constraint::Zero(linear([1, 2, -2]))]));
        let between = [linear([-1, 3, 0]), linear([2, -3, 0])].map(Constraint::NotNegative);
        assert!(!may_hold(&between));
        assert!(may_hold(&between[..1]));
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn what_has_a_solution_is_never_denied(
            rows in prop::collection::vec((0..3, prop::array::uniform3(-4i64..5)), 1..5)
        ) {
            let holds = |x: i64, y: i64| rows.iter().all(|&(form, [c, a, b])| {
                let value = c + a * x + b * y;
                [value >= 0, value == 0, value != 0][form as usize]
            });
            let forms = [Constraint::NotNegative, Constraint::Zero, Constraint::NotZero];
            let constraints: Vec<_> =
                rows.iter().map(|&(form, row)| forms[form as usize](linear(row))).collect();
            let solvable = (-9..10).any(|x| (-9..10).any(|y| holds(x, y)));
            prop_assert!(may_hold(&constraints) || !solvable);
        }
    }
}
