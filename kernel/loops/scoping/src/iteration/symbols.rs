//! The unknowns of an iteration, and what is known of each.

use std::cell::Cell;
use std::collections::{BTreeSet, HashMap};

use crate::polynomial::{Polynomial, Symbol};
use crate::solver::{Constraint, may_hold};

/// Marks a symbol as that of a second iteration.
const SECOND: Symbol = 1 << 31;
/// Bounds the solver's work on one loop, in squares of the numbers of constraints.
const MOST_EFFORT: usize = 1_000_000;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Origin {
    /// Takes every value in its range.
    Counter,
    /// Computed from other integers, in a way that is not linear.
    Arithmetic,
    Data,
}

struct Entry {
    /// How many loops deep it changes: 0 if never, 1 with the loop under study.
    depth: usize,
    origin: Origin,
    facts: Vec<Constraint>,
}

#[derive(Default)]
pub struct Symbols {
    entries: Vec<Entry>,
    named: HashMap<(String, Vec<Polynomial>), Symbol>,
    effort: Cell<usize>,
}

impl Symbols {
    pub fn fresh(&mut self, depth: usize, origin: Origin) -> Symbol {
        self.entries.push(Entry { depth, origin, facts: Vec::new() });
        self.entries.len() as Symbol - 1
    }

    /// The same name and operands give the same symbol.
    pub fn derived(
        &mut self,
        name: String,
        operands: Vec<Polynomial>,
        origin: Origin,
        facts: impl FnOnce(&Polynomial) -> Vec<Constraint>,
    ) -> Polynomial {
        let key = (name, operands);
        if let Some(&known) = self.named.get(&key) {
            return Polynomial::symbol(known);
        }
        let depth = key.1.iter().map(|operand| self.depth(operand)).max().unwrap_or(0);
        let of_data = key
            .1
            .iter()
            .flat_map(Polynomial::symbols)
            .any(|operand| self.varies(operand) && self.origin(operand) == Origin::Data);
        let symbol = self.fresh(depth, if of_data { Origin::Data } else { origin });
        self.named.insert(key, symbol);
        self.entries[symbol as usize].facts = facts(&Polynomial::symbol(symbol));
        Polynomial::symbol(symbol)
    }

    fn entry(&self, symbol: Symbol) -> &Entry {
        &self.entries[(symbol & !SECOND) as usize]
    }

    pub fn origin(&self, symbol: Symbol) -> Origin {
        self.entry(symbol).origin
    }

    pub fn varies(&self, symbol: Symbol) -> bool {
        self.entry(symbol).depth > 0
    }

    pub fn depth(&self, value: &Polynomial) -> usize {
        value.symbols().map(|symbol| self.entry(symbol).depth).max().unwrap_or(0)
    }

    /// The same value in another iteration.
    pub fn second(&self, value: &Polynomial) -> Polynomial {
        value.renamed(|symbol| if self.varies(symbol) { symbol | SECOND } else { symbol })
    }

    /// Whether the constraints can hold, with all that is known of their symbols.
    pub fn may_hold(&self, constraints: impl IntoIterator<Item = Constraint>) -> bool {
        if self.is_exhausted() {
            return true;
        }
        let mut all: Vec<_> = constraints.into_iter().collect();
        let (mut seen, mut next) = (BTreeSet::new(), 0);
        while let Some(constraint) = all.get(next) {
            let symbols: Vec<_> = constraint.polynomial().symbols().collect();
            for symbol in symbols.into_iter().filter(|&symbol| seen.insert(symbol)) {
                all.extend(self.entry(symbol).facts.iter().map(|fact| match symbol & SECOND {
                    0 => fact.clone(),
                    _ => fact.map(|value| self.second(value)),
                }));
            }
            next += 1;
        }
        self.spend(all.len().pow(2));
        may_hold(&all)
    }

    pub fn spend(&self, effort: usize) {
        self.effort.set(self.effort.get() + effort);
    }

    /// From now on nothing is proved.
    pub fn is_exhausted(&self) -> bool {
        self.effort.get() > MOST_EFFORT
    }

    pub fn proves(&self, facts: &[Constraint], claim: &Constraint) -> bool {
        !self.may_hold(facts.iter().cloned().chain([claim.negation()]))
    }
}
