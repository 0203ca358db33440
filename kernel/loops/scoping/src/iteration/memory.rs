//! Pieces of memory, in terms of an iteration's symbols.

use crate::polynomial::Polynomial;
use crate::program::{Kind, Line, Operator, VariableId};
use crate::solver::Constraint;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Root {
    Variable(VariableId),
    /// Allocated in this iteration.
    Fresh,
    /// Behind a pointer that could not be followed, which came from this variable.
    Unknown(Option<VariableId>),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Part {
    Index(Polynomial),
    Span(Span),
    Field(String),
    /// Goes on to what a pointer points to.
    Follow,
}

/// Subscripts from `first` to `last`.
#[derive(Clone, Debug, PartialEq)]
pub struct Span {
    pub first: Polynomial,
    pub last: Polynomial,
    /// All of the dimension.
    pub is_full: bool,
    /// None in between is left out.
    pub is_dense: bool,
    /// The subscript by which a dummy array knows `first`.
    pub known_as: Option<Polynomial>,
}

/// A path that stops early means all that lies below it.
#[derive(Clone, Debug, PartialEq)]
pub struct Location {
    pub root: Root,
    pub path: Vec<Part>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Access {
    /// Has no spans: counters stand for them.
    pub location: Location,
    pub kind: Kind,
    pub is_write: bool,
    pub line: Line,
    /// What holds whenever it is made.
    pub facts: Vec<Constraint>,
    /// It is the read or the write of an update such as `s = s + x`.
    pub update: Option<Operator>,
    /// What this iteration has surely written to the same variable before.
    pub written: Vec<Location>,
    /// A traced run may miss it, as library code could make it.
    pub is_untraceable: bool,
    /// A subscript runs out of its dimension, into a neighbouring row.
    pub strays: bool,
}

impl Root {
    pub fn variable(self) -> Option<VariableId> {
        match self {
            Root::Variable(variable) => Some(variable),
            Root::Unknown(variable) => variable,
            Root::Fresh => None,
        }
    }
}

impl Location {
    pub fn of(variable: VariableId) -> Location {
        Location { root: Root::Variable(variable), path: Vec::new() }
    }

    pub fn unknown(from: Option<VariableId>) -> Location {
        Location { root: Root::Unknown(from), path: vec![Part::Follow] }
    }

    /// The way to the object, up to the last pointer, and the way inside it.
    pub fn split(&self) -> (&[Part], &[Part]) {
        let last = self.path.iter().rposition(|part| *part == Part::Follow);
        self.path.split_at(last.map_or(0, |place| place + 1))
    }

    /// The variable, if this is in its own storage.
    pub fn inside(&self) -> Option<VariableId> {
        self.root.variable().filter(|_| self.split().0.is_empty())
    }

    pub fn subscripts(&self) -> impl Iterator<Item = &Polynomial> {
        self.path.iter().flat_map(|part| match part {
            Part::Index(index) => vec![index],
            Part::Span(span) => vec![&span.first, &span.last],
            _ => Vec::new(),
        })
    }

    /// Pointer arithmetic.
    pub fn offset(mut self, amount: &Polynomial) -> Location {
        match self.path.last_mut() {
            Some(Part::Index(index)) => *index = &*index + amount,
            Some(Part::Follow) => self.path.push(Part::Index(amount.clone())),
            _ if amount.constant() == Some(0) => {}
            _ => return Location::unknown(self.root.variable()),
        }
        self
    }
}

impl Span {
    pub fn dense(first: Polynomial, last: Polynomial) -> Span {
        Span { first, last, is_full: false, is_dense: true, known_as: None }
    }

    pub fn holds(&self, index: &Polynomial) -> [Constraint; 2] {
        [Constraint::at_most(&self.first, index), Constraint::at_most(index, &self.last)]
    }
}
