//! The terms that statements are made of: references with their subscripts, brackets, and the rest.
//!
//! Keywords are not reserved in Fortran, so `if (x)` is a reference until a statement is known.
//! Operators stay in a row, since nothing here depends on their precedence.

use std::fmt;

use haloscope_fortran::tokens::{self, is_word};

/// Each bracket costs a few stack frames.
pub const DEEPEST: usize = 200;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Expression(pub Vec<Term>);

#[derive(Clone, Debug, PartialEq)]
pub enum Term {
    Reference(Reference),
    Group(Bracket, Vec<Argument>),
    /// A literal, an operator or punctuation.
    Other(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Bracket {
    Round,
    Square,
    Chevrons,
}

/// Such as `mesh%cells(i, j)`. It has at least one part.
#[derive(Clone, Debug, PartialEq)]
pub struct Reference(pub Vec<Part>);

#[derive(Clone, Debug, PartialEq)]
pub struct Part {
    /// In lower case.
    pub name: String,
    pub lists: Vec<Vec<Argument>>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Argument {
    pub keyword: Option<String>,
    pub value: Expression,
}

impl Bracket {
    fn marks(self) -> (&'static str, &'static str) {
        match self {
            Bracket::Round => ("(", ")"),
            Bracket::Square => ("[", "]"),
            Bracket::Chevrons => ("<<<", ">>>"),
        }
    }
}

impl Term {
    pub fn is(&self, mark: &str) -> bool {
        matches!(self, Term::Other(text) if text == mark)
    }

    /// The only part of a reference without `%`.
    pub fn part(&self) -> Option<&Part> {
        match self {
            Term::Reference(Reference(parts)) if parts.len() == 1 => parts.first(),
            _ => None,
        }
    }

    /// Empty unless it is such a reference.
    pub fn name(&self) -> &str {
        self.part().map_or("", |part| &part.name)
    }
}

impl Part {
    /// Its subscripts or arguments.
    pub fn list(&self) -> &[Argument] {
        self.lists.first().map_or(&[], Vec::as_slice)
    }
}

impl Reference {
    pub fn base(&self) -> &Part {
        &self.0[0]
    }
}

impl Expression {
    /// `None` where brackets do not match.
    pub fn parse(text: &str) -> Option<Expression> {
        let mut parser = Parser { rest: text, depth: 0 };
        let terms = parser.terms(false)?;
        parser.rest.is_empty().then_some(terms)
    }

    /// Whether [`parse`](Self::parse) declines it for its depth.
    pub fn is_too_deep(text: &str) -> bool {
        let mut parser = Parser { rest: text, depth: 0 };
        parser.terms(false).is_none() && parser.depth + 1 == DEEPEST
    }

    pub fn has(&self, mark: &str) -> bool {
        self.0.iter().any(|term| term.is(mark))
    }

    pub fn is_range(&self) -> bool {
        self.has(":") || self.has("::")
    }

    pub fn as_reference(&self) -> Option<&Reference> {
        match self.0.as_slice() {
            [Term::Reference(reference)] => Some(reference),
            _ => None,
        }
    }

    /// The name that it starts with, or nothing.
    pub fn name(&self) -> &str {
        self.0.first().map_or("", Term::name)
    }

    /// Every term at any depth, outer ones first.
    pub fn walk(&self) -> Vec<&Term> {
        fn inside(term: &Term) -> Vec<&Argument> {
            match term {
                Term::Reference(it) => it.0.iter().flat_map(|part| &part.lists).flatten().collect(),
                Term::Group(_, list) => list.iter().collect(),
                Term::Other(_) => Vec::new(),
            }
        }
        let below = |term| inside(term).into_iter().flat_map(|argument| argument.value.walk());
        self.0.iter().flat_map(|term| std::iter::once(term).chain(below(term))).collect()
    }

    pub fn references(&self) -> impl Iterator<Item = &Reference> {
        self.walk().into_iter().filter_map(|term| match term {
            Term::Reference(reference) => Some(reference),
            _ => None,
        })
    }
}

struct Parser<'a> {
    rest: &'a str,
    depth: usize,
}

impl<'a> Parser<'a> {
    fn take(&mut self, length: usize) -> &'a str {
        let (taken, rest) = self.rest.split_at(length);
        self.rest = rest;
        taken
    }

    fn eat(&mut self, mark: &str) -> bool {
        self.rest = self.rest.trim_start();
        self.rest.strip_prefix(mark).map(|rest| self.rest = rest).is_some()
    }

    fn word(&mut self) -> String {
        self.rest = self.rest.trim_start();
        self.take(self.rest.find(|it| !is_word(it)).unwrap_or(self.rest.len())).to_lowercase()
    }

    fn terms(&mut self, in_list: bool) -> Option<Expression> {
        let mut terms = Vec::new();
        loop {
            self.rest = self.rest.trim_start();
            let closes = [")", "]", ">>>"].iter().any(|mark| self.rest.starts_with(mark));
            if self.rest.is_empty() || closes || (in_list && self.rest.starts_with(',')) {
                return Some(Expression(terms));
            }
            terms.push(self.term()?);
        }
    }

    fn term(&mut self) -> Option<Term> {
        for bracket in [Bracket::Round, Bracket::Square, Bracket::Chevrons] {
            if self.eat(bracket.marks().0) {
                return Some(Term::Group(bracket, self.list(bracket)?));
            }
        }
        let token = &self.rest[..tokens::length(self.rest)?];
        if token.chars().all(is_word) && !token.starts_with(|it: char| it.is_ascii_digit()) {
            return self.reference().map(Term::Reference);
        }
        let is_dotted = token.starts_with('.') && token[1..].starts_with(char::is_alphabetic);
        self.take(token.len());
        Some(Term::Other(if is_dotted { token.to_lowercase() } else { token.to_owned() }))
    }

    fn reference(&mut self) -> Option<Reference> {
        let mut parts = Vec::new();
        while parts.is_empty() || self.eat("%") {
            let mut part = Part { name: self.word(), lists: Vec::new() };
            while self.eat("(") {
                part.lists.push(self.list(Bracket::Round)?);
            }
            parts.push(part);
        }
        Some(Reference(parts))
    }

    fn list(&mut self, bracket: Bracket) -> Option<Vec<Argument>> {
        self.depth = Some(self.depth + 1).filter(|&depth| depth < DEEPEST)?;
        let mut list = Vec::new();
        while !self.eat(bracket.marks().1) {
            (list.is_empty() || self.eat(",")).then_some(())?;
            let mut value = self.terms(true)?;
            let named = matches!(&value.0[..], [name, mark, ..]
                if mark.is("=") && name.part().is_some_and(|part| part.lists.is_empty()));
            let keyword = named.then(|| value.0.drain(..2).next().map(|it| it.name().to_owned()));
            list.push(Argument { keyword: keyword.flatten(), value });
        }
        self.depth -= 1;
        Some(list)
    }
}

fn join(f: &mut fmt::Formatter<'_>, items: &[impl fmt::Display], between: &str) -> fmt::Result {
    f.write_str(&items.iter().map(ToString::to_string).collect::<Vec<_>>().join(between))
}

fn bracketed(f: &mut fmt::Formatter<'_>, bracket: Bracket, list: &[Argument]) -> fmt::Result {
    f.write_str(bracket.marks().0)?;
    join(f, list, ", ")?;
    f.write_str(bracket.marks().1)
}

impl fmt::Display for Expression {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        join(f, &self.0, " ")
    }
}

impl fmt::Display for Term {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Term::Reference(reference) => reference.fmt(f),
            Term::Group(bracket, list) => bracketed(f, *bracket, list),
            Term::Other(text) => f.write_str(text),
        }
    }
}

impl fmt::Display for Reference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        join(f, &self.0, "%")
    }
}

impl fmt::Display for Part {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)?;
        self.lists.iter().try_for_each(|list| bracketed(f, Bracket::Round, list))
    }
}

impl fmt::Display for Argument {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.keyword.iter().try_for_each(|keyword| write!(f, "{keyword}="))?;
        self.value.fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn shown(text: &str) -> String {
        Expression::parse(text).unwrap().to_string()
    }

    #[test]
    fn literals_stay_whole() {
        assert_eq!(shown("1.e-3+2._DP-1.EQ.x.And..5d+0"), "1.e-3 + 2._DP - 1 .eq. x .and. .5d+0");
        assert_eq!(shown("z'FF'//'It''s (A'//.TRUE._4"), "z'FF' // 'It''s (A' // .true._4");
        assert_eq!(shown("1.0_wide-2"), "1.0_wide - 2");
    }

    #[test]
    fn chevrons_are_brackets_and_comparisons_are_not() {
        assert_eq!(
            shown("k<<<Max(n,1),m>>>(a>=b,N=(/1/))"),
            "k <<<max(n, 1), m>>> (a >= b, n=(/ 1 /))"
        );
        assert_eq!(Expression::parse("k<<<1,2>>(a)"), None);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]
        #[test]
        fn any_text_is_parsed_or_declined(text in "[a1.e_%(),'=<>é \\[\\]-]{0,24}") {
            let squeezed = |text: &str| text.replace(' ', "");
            if let Some(parsed) = Expression::parse(&text) {
                prop_assert_eq!(squeezed(&parsed.to_string()), squeezed(&text));
            }
        }
    }
}
