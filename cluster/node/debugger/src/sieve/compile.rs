//! From an expression to code for a sieve. What it does not understand is left to gdb.

use std::sync::LazyLock;

use haloscope_binary::places::{Code, Number, Place};
use haloscope_trail::sieve::Step;
use regex_lite::Regex;

use super::terms::Term;

/// The loosest first.
const LEVELS: [&[&str]; 9] = [
    &["||"],
    &["&&"],
    &["|"],
    &["^"],
    &["&"],
    &["==", "!="],
    &["<", "<=", ">", ">="],
    &["+", "-"],
    &["*", "/", "%"],
];
const IN_FORTRAN: [(&str, &str); 13] = [
    (".or.", "||"),
    (".and.", "&&"),
    (".not.", "!"),
    (".eq.", "=="),
    (".ne.", "!="),
    ("/=", "!="),
    (".lt.", "<"),
    (".le.", "<="),
    (".gt.", ">"),
    (".ge.", ">="),
    (".true.", "true"),
    (".false.", "false"),
    ("%", "."),
];
const LONGEST: usize = 200;

/// `--` and `**` are never two signs.
static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"\.[a-z]+\.|(\d+\.?\d*|\.\d+)([eEdD][-+]?\d+)?\w*|\w+(::\w+)*|->|&&|\|\||[<>=!/]=|\*\*|\+\+|--|<<|>>|\S";
    Regex::new(pattern).expect("it is valid")
});

/// A thread that stands at the line, where each guess is held against gdb's own answer.
pub trait Witness<'a> {
    fn candidates(&self, name: &str) -> Vec<Place<'a>>;
    fn run(&self, code: &[Step]) -> Option<u64>;
    fn address(&mut self, expression: &str) -> Option<u64>;
    /// Of a name that has no address, such as an enumerator's.
    fn constant(&mut self, name: &str) -> Option<i64>;
}

struct Parser<'t, 'a> {
    text: &'t str,
    /// Each with where it starts and ends.
    tokens: Vec<(&'t str, usize, usize)>,
    next: usize,
    is_fortran: bool,
    witness: &'t mut dyn Witness<'a>,
}

pub fn compile(text: &str, is_fortran: bool, witness: &mut dyn Witness) -> Option<Term> {
    let mut parser = parser(text, is_fortran, witness)?;
    parser.binary(0).filter(|_| parser.next == parser.tokens.len())
}

/// For the layout of a variable, a member or an element.
pub fn compile_place(text: &str, is_fortran: bool, witness: &mut dyn Witness) -> Option<Vec<Code>> {
    let mut parser = parser(text, is_fortran, witness)?;
    let name = parser.word()?;
    let layout = parser.place(name).filter(|_| parser.next == parser.tokens.len())?.layout()?;
    (witness.run(&layout[0])? == witness.address(text)?).then_some(layout)
}

fn parser<'t, 'a>(
    text: &'t str,
    is_fortran: bool,
    witness: &'t mut dyn Witness<'a>,
) -> Option<Parser<'t, 'a>> {
    let (mut tokens, mut start) = (Vec::new(), 0);
    while let Some(found) = TOKEN.find_at(text, start) {
        let word = found.as_str();
        // In C, `.a.` chooses two members.
        let length = if word.starts_with('.') && word.ends_with('.') && !is_fortran {
            1
        } else {
            word.len()
        };
        let word = &word[..length];
        let in_c = IN_FORTRAN.iter().find(|it| is_fortran && it.0 == word).map_or(word, |it| it.1);
        start = found.start() + length;
        tokens.push((in_c, found.start(), start));
    }
    (tokens.len() <= LONGEST).then_some(Parser { text, tokens, next: 0, is_fortran, witness })
}

impl<'t, 'a> Parser<'t, 'a> {
    fn word(&mut self) -> Option<&'t str> {
        self.next += 1;
        Some(self.tokens.get(self.next - 1)?.0)
    }

    fn take(&mut self, wanted: &[&str]) -> Option<&'t str> {
        self.tokens.get(self.next).filter(|it| wanted.contains(&it.0))?;
        self.word()
    }

    fn binary(&mut self, level: usize) -> Option<Term> {
        let Some(operators) = LEVELS.get(level) else { return self.unary() };
        let mut term = self.binary(level + 1)?;
        while let Some(operator) = self.take(operators) {
            term = term.with(operator, self.binary(level + 1)?, self.is_fortran)?;
        }
        Some(term)
    }

    fn closed_by(&mut self, end: &str) -> Option<Term> {
        self.binary(0).filter(|_| self.take(&[end]).is_some())
    }

    fn unary(&mut self) -> Option<Term> {
        let first = self.next;
        match self.word()? {
            "-" => self.unary()?.negated(self.is_fortran),
            "!" => Some(self.unary()?.negation()),
            "(" => self.closed_by(")"),
            "true" => Some(Term::whole(1)),
            "false" => Some(Term::whole(0)),
            "abs" if self.is_fortran && self.take(&["("]).is_some() => {
                self.closed_by(")")?.absolute()
            }
            "mod" if self.is_fortran && self.take(&["("]).is_some() => {
                self.closed_by(",")?.with("%", self.closed_by(")")?, true)
            }
            "*" => {
                let name = self.word()?;
                let place = self.place(name)?.pointee()?;
                self.value(place, first)
            }
            word if word.starts_with(|it: char| it.is_ascii_digit() || it == '.') => {
                self.literal(word)
            }
            name if self.witness.address(name).is_none() => {
                self.witness.constant(name).map(Term::whole)
            }
            name => {
                let place = self.place(name)?;
                self.value(place, first)
            }
        }
    }

    fn literal(&self, word: &str) -> Option<Term> {
        if word.bytes().all(|it| it.is_ascii_digit()) {
            // With a zero before it, it is octal.
            return word
                .parse()
                .ok()
                .filter(|_| word == "0" || !word.starts_with('0'))
                .map(Term::whole);
        }
        match word.strip_suffix('f').filter(|_| !self.is_fortran) {
            Some(single) => Some(Term::real(single.parse::<f32>().ok()?.into(), Number::Single)),
            None => Some(Term::real(word.replace('d', "e").parse().ok()?, Number::Double)),
        }
    }

    /// The variable that gdb takes the name for, with the subscripts and members that follow it.
    fn place(&mut self, name: &str) -> Option<Place<'a>> {
        let address = self.witness.address(name)?;
        let mut candidates = self.witness.candidates(name.rsplit(':').next()?).into_iter();
        let mut place = candidates
            .find(|it| it.address().and_then(|code| self.witness.run(&code)) == Some(address))?;
        let index = |term: Term| matches!(term.number, Number::Whole { .. }).then_some(term.code);
        while let Some(mark) =
            self.take(if self.is_fortran { &["(", "."] } else { &["[", ".", "->"] })
        {
            place = match mark {
                "[" => place.subscript(&index(self.closed_by("]")?)?)?,
                "(" => {
                    let mut indices = vec![index(self.binary(0)?)?];
                    while self.take(&[",", ")"])? == "," {
                        indices.push(index(self.binary(0)?)?);
                    }
                    place.element(&indices)?
                }
                _ => place.pointee().unwrap_or(place).member(self.word()?)?,
            };
        }
        Some(place)
    }

    /// `first` is the token that it began with. Behind a guard, it may have no address just now.
    fn value(&mut self, place: Place, first: usize) -> Option<Term> {
        let text = &self.text[self.tokens[first].1..self.tokens[self.next - 1].2];
        let (ours, gdbs) = (self.witness.run(&place.address()?), self.witness.address(text));
        let (code, number) = place.value().filter(|_| gdbs.is_none() || ours == gdbs)?;
        Some(Term { code, number })
    }
}
