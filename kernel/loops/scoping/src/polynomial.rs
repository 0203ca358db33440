//! Integer values in terms of unknowns.

use std::collections::BTreeMap;
use std::ops::{Add, Neg, Sub};

pub type Symbol = u32;
/// A product of symbols, sorted. The empty one is 1.
pub type Monomial = Vec<Symbol>;

const HIGHEST_DEGREE: usize = 5;
const MOST_TERMS: usize = 64;

/// No coefficient is zero.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Polynomial(BTreeMap<Monomial, i128>);

impl From<i64> for Polynomial {
    fn from(value: i64) -> Polynomial {
        Polynomial::from_terms([(Vec::new(), value.into())])
    }
}

impl Polynomial {
    pub fn symbol(symbol: Symbol) -> Polynomial {
        Polynomial::from_terms([(vec![symbol], 1)])
    }

    fn from_terms(terms: impl IntoIterator<Item = (Monomial, i128)>) -> Polynomial {
        let mut sum = BTreeMap::new();
        for (mut monomial, coefficient) in terms {
            monomial.sort_unstable();
            *sum.entry(monomial).or_insert(0) += coefficient;
        }
        sum.retain(|_, coefficient| *coefficient != 0);
        Polynomial(sum)
    }

    pub fn terms(&self) -> impl Iterator<Item = (&Monomial, i128)> {
        self.0.iter().map(|(monomial, coefficient)| (monomial, *coefficient))
    }

    pub fn symbols(&self) -> impl Iterator<Item = Symbol> + '_ {
        self.0.keys().flatten().copied()
    }

    pub fn degree(&self) -> usize {
        self.0.keys().map(Vec::len).max().unwrap_or(0)
    }

    pub fn constant(&self) -> Option<i64> {
        let value = self.0.get(&Vec::new()).copied().unwrap_or(0);
        value.try_into().ok().filter(|_| self.degree() == 0)
    }

    /// Small enough that sums and products of it cannot overflow.
    pub fn is_modest(&self) -> bool {
        let fits = |coefficient: &i128| coefficient.abs() < 1 << 48;
        self.degree() <= HIGHEST_DEGREE && self.0.len() <= MOST_TERMS && self.0.values().all(fits)
    }

    pub fn plus(&self, amount: i64) -> Polynomial {
        self + &amount.into()
    }

    pub fn times(&self, other: &Polynomial) -> Polynomial {
        Polynomial::from_terms(self.terms().flat_map(|(left, a)| {
            other.terms().map(move |(right, b)| ([&left[..], right].concat(), a * b))
        }))
    }

    pub fn renamed(&self, rename: impl Fn(Symbol) -> Symbol) -> Polynomial {
        let renamed = |monomial: &Monomial| monomial.iter().copied().map(&rename).collect();
        Polynomial::from_terms(self.terms().map(|(monomial, factor)| (renamed(monomial), factor)))
    }

    /// Quotient and remainder, going by the divisor's term of the highest degree.
    pub fn divided(&self, divisor: &Polynomial) -> (Polynomial, Polynomial) {
        let Some((leading, scale)) = divisor.terms().max_by_key(|(monomial, _)| monomial.len())
        else {
            return (Polynomial::default(), self.clone());
        };
        let quotient = Polynomial::from_terms(self.terms().filter_map(|(monomial, factor)| {
            let mut rest = monomial.clone();
            for symbol in leading {
                rest.remove(rest.iter().position(|other| other == symbol)?);
            }
            (factor % scale == 0).then_some((rest, factor / scale))
        }));
        let remainder = self - &quotient.times(divisor);
        (quotient, remainder)
    }

    /// The factor of `symbol`, and the terms without it.
    pub fn split(&self, symbol: Symbol) -> (Polynomial, Polynomial) {
        self.divided(&Polynomial::symbol(symbol))
    }
}

impl Add for &Polynomial {
    type Output = Polynomial;

    fn add(self, other: &Polynomial) -> Polynomial {
        Polynomial::from_terms(self.0.clone().into_iter().chain(other.0.clone()))
    }
}

impl Neg for &Polynomial {
    type Output = Polynomial;

    fn neg(self) -> Polynomial {
        self.times(&(-1).into())
    }
}

impl Sub for &Polynomial {
    type Output = Polynomial;

    fn sub(self, other: &Polynomial) -> Polynomial {
        self + &-other
    }
}
