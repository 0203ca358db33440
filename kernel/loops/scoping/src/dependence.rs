//! Whether two accesses may touch the same memory in different iterations.

use crate::alias;
use crate::iteration::{Access, Iteration, Origin, Part, Root};
use crate::polynomial::Polynomial;
use crate::program::Function;
use crate::solver::Constraint;
use crate::usage::Usage;

const EFFORT_OF_A_PAIR: usize = 10;

/// Why the source does not tell.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Doubt {
    Subscripts,
    Straying,
    /// The rows of an array of pointers may overlap.
    Rows,
    Aliasing,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Meeting {
    Never,
    Perhaps(Doubt),
    Surely,
}

pub struct Tester<'a> {
    pub usage: &'a Usage<'a>,
    pub home: &'a Function,
    pub iteration: &'a Iteration,
}

impl Tester<'_> {
    /// Whether `later`, in a later iteration, touches what `earlier` did.
    pub fn meeting(&self, earlier: &Access, later: &Access) -> Meeting {
        let (a, b) = (&earlier.location, &later.location);
        self.iteration.symbols.spend(EFFORT_OF_A_PAIR);
        let ((way_a, _), (way_b, _)) = (a.split(), b.split());
        let is_alike =
            |(a, b): (&Part, &Part)| a == b || matches!((a, b), (Part::Index(_), Part::Index(_)));
        let is_same_way = a.root == b.root
            && matches!(a.root, Root::Variable(_))
            && way_a.len() == way_b.len()
            && way_a.iter().zip(way_b).all(is_alike);
        if !is_same_way {
            return match alias::may_overlap(self.usage, self.home, earlier, later) {
                true => self.if_both_happen(earlier, later, Doubt::Aliasing),
                false => Meeting::Never,
            };
        }
        let is_fixed = |part: &Part| !matches!(part, Part::Index(index) if self.iteration.symbols.depth(index) > 0);
        let is_one_object = way_a == way_b && way_a.iter().all(is_fixed);
        match self.by_subscripts(earlier, later) {
            Meeting::Never if !is_one_object => self.if_both_happen(earlier, later, Doubt::Rows),
            Meeting::Never if earlier.strays || later.strays => {
                self.if_both_happen(earlier, later, Doubt::Straying)
            }
            meeting => meeting,
        }
    }

    fn if_both_happen(&self, earlier: &Access, later: &Access, doubt: Doubt) -> Meeting {
        match self.iteration.symbols.may_hold(self.facts(earlier, later)) {
            true => Meeting::Perhaps(doubt),
            false => Meeting::Never,
        }
    }

    fn order(&self) -> Constraint {
        let first = Polynomial::symbol(self.iteration.counter);
        let second = self.iteration.symbols.second(&first);
        match self.iteration.descends {
            true => Constraint::less(&second, &first),
            false => Constraint::less(&first, &second),
        }
    }

    fn facts(&self, earlier: &Access, later: &Access) -> Vec<Constraint> {
        let second =
            later.facts.iter().map(|fact| fact.map(|value| self.iteration.symbols.second(value)));
        earlier.facts.iter().cloned().chain(second).chain([self.order()]).collect()
    }

    fn by_subscripts(&self, earlier: &Access, later: &Access) -> Meeting {
        let symbols = &self.iteration.symbols;
        let mut differences = Vec::new();
        for parts in earlier.location.path.iter().zip(&later.location.path) {
            match parts {
                (Part::Index(a), Part::Index(b)) => differences.push(a - &symbols.second(b)),
                (Part::Field(a), Part::Field(b)) if a.is_empty() || b.is_empty() => break,
                (Part::Field(a), Part::Field(b)) if a != b => return Meeting::Never,
                (a, b) if a == b => {}
                _ => break,
            }
        }
        let equal = |differences: &[Polynomial]| {
            differences.iter().cloned().map(Constraint::Zero).collect::<Vec<_>>()
        };
        // Most pairs are settled without the loops' bounds.
        if !symbols.may_hold(equal(&differences).into_iter().chain([self.order()])) {
            return Meeting::Never;
        }
        let facts = self.facts(earlier, later);
        let differences: Vec<_> =
            differences.into_iter().flat_map(|one| self.separated(one, &facts)).collect();
        if !symbols.may_hold(equal(&differences).into_iter().chain(facts.iter().cloned())) {
            return Meeting::Never;
        }
        let is_plain = |difference: &Polynomial| {
            difference.degree() <= 1
                && difference.symbols().all(|symbol| symbols.origin(symbol) == Origin::Counter)
        };
        // A test such as `i % 2 == 0` may keep the two apart in a way that is not seen here.
        let is_subtle = |fact: &Constraint| {
            let is_parity =
                |symbol| symbols.varies(symbol) && symbols.origin(symbol) == Origin::Arithmetic;
            !matches!(fact, Constraint::NotNegative(_))
                && fact.polynomial().symbols().any(is_parity)
        };
        // So may an inner loop's range that is taken from data, as a sparse matrix's rows are.
        let counters: Vec<_> = differences.iter().flat_map(Polynomial::symbols).collect();
        let is_ranged_by_data = facts.iter().map(Constraint::polynomial).any(|fact| {
            let is_data =
                |symbol| symbols.varies(symbol) && symbols.origin(symbol) != Origin::Counter;
            fact.symbols().any(is_data) && fact.symbols().any(|symbol| counters.contains(&symbol))
        });
        match differences.iter().all(is_plain)
            && !is_ranged_by_data
            && (differences.is_empty() || !facts.iter().any(is_subtle))
        {
            true => Meeting::Surely,
            false => Meeting::Perhaps(Doubt::Subscripts),
        }
    }

    /// `n * row + column` is zero only if both are, as long as the column is smaller than `n`.
    fn separated(&self, difference: Polynomial, facts: &[Constraint]) -> Vec<Polynomial> {
        let symbols = &self.iteration.symbols;
        let factors = difference
            .symbols()
            .filter(|&symbol| symbols.varies(symbol))
            .map(|symbol| difference.split(symbol).0);
        let mut strides: Vec<_> =
            factors.filter(|factor| factor.degree() > 0 && symbols.depth(factor) == 0).collect();
        strides.sort_by_key(Polynomial::degree);
        for stride in strides {
            let (rows, columns) = difference.divided(&stride);
            let is_within = [columns.clone(), -&columns]
                .iter()
                .all(|side| symbols.proves(facts, &Constraint::less(side, &stride)));
            if is_within && rows.degree() < difference.degree() {
                return [self.separated(rows, facts), vec![columns]].concat();
            }
        }
        vec![difference]
    }
}
