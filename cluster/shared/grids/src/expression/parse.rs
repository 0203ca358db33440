//! Reads expressions. Numbers and operators may be written as in C or as in Fortran.

use std::fmt;
use std::str::FromStr;

use super::{Expr, Function, Operator, PREFIX, Reduction};
use crate::axis_named;

/// Bounds the depth of a tree, and so the stack that walks it.
const MOST_TERMS: usize = 250;
const OTHER_SPELLINGS: [(&str, Operator); 2] = [("/=", Operator::Unequal), ("^", Operator::Power)];

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub struct SyntaxError {
    pub problem: String,
    text: String,
    column: usize,
}

impl fmt::Display for SyntaxError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let text = self.text.replace('\t', " ");
        write!(f, "{}\n  {text}\n  {}^", self.problem, " ".repeat(self.column))
    }
}

/// Reads a number as C or Fortran prints it: `1.0D+00`, or `0.1234-100` with no room for the E.
pub(crate) fn fortran_number(text: &str) -> Option<f64> {
    text.parse().ok().or_else(|| text.replacen(['d', 'D'], "e", 1).parse().ok()).or_else(|| {
        let (digits, exponent) = text.split_at(text.rfind(['+', '-'])?);
        (digits.contains('.') && exponent.len() == 4).then_some(())?;
        format!("{digits}e{exponent}").parse().ok()
    })
}

pub(super) fn is_bare_operand(text: &str) -> bool {
    matches!(text.parse(), Ok(Expr::Operand(name)) if name == text)
}

fn in_word(c: char) -> bool {
    c.is_alphanumeric() || c == '_' || c == '$'
}

pub(crate) struct Parser<'t> {
    text: &'t str,
    pub rest: &'t str,
    terms: usize,
}

impl FromStr for Expr {
    type Err = SyntaxError;

    fn from_str(text: &str) -> Result<Expr, SyntaxError> {
        let mut parser = Parser::new(text);
        let expr = parser.expression()?;
        parser.end("an operator").map(|()| expr)
    }
}

impl<'t> Parser<'t> {
    pub fn new(text: &'t str) -> Parser<'t> {
        Parser { text, rest: text.trim(), terms: 0 }
    }

    pub fn error(&self, problem: impl Into<String>) -> SyntaxError {
        let column = self.text.trim_end().chars().count() - self.rest.chars().count();
        SyntaxError { problem: problem.into(), text: self.text.to_owned(), column }
    }

    pub fn expected(&self, what: &str) -> SyntaxError {
        match self.rest.split_whitespace().next() {
            Some(found) => self.error(format!("expected {what}, but found `{found}`")),
            None => self.error(format!("expected {what}, but the line ends")),
        }
    }

    pub fn end(&self, what: &str) -> Result<(), SyntaxError> {
        if self.rest.is_empty() { Ok(()) } else { Err(self.expected(what)) }
    }

    /// Takes `length` bytes and the space after them.
    pub fn advance(&mut self, length: usize) -> &'t str {
        let (taken, rest) = self.rest.split_at(length);
        self.rest = rest.trim_start();
        taken
    }

    pub fn take(&mut self, sign: &str) -> bool {
        self.rest.starts_with(sign).then(|| self.advance(sign.len())).is_some()
    }

    /// The word that comes next, which may be empty.
    pub fn word(&self) -> &'t str {
        self.rest.split(|c| !in_word(c)).next().unwrap_or_default()
    }

    pub fn take_word(&mut self, word: &str) -> bool {
        self.word().eq_ignore_ascii_case(word).then(|| self.advance(word.len())).is_some()
    }

    pub fn expression(&mut self) -> Result<Expr, SyntaxError> {
        self.binding(0)
    }

    fn operator(&self) -> Option<(&'static str, Operator, u8)> {
        let usual = Operator::ALL.iter().map(|&operator| (operator.text(), operator));
        let mut known = OTHER_SPELLINGS.into_iter().chain(usual);
        let (sign, operator) = known.find(|(sign, _)| self.rest.starts_with(sign))?;
        Some((sign, operator, operator.precedence()?))
    }

    /// An expression whose operators have at least the precedence `least`.
    fn binding(&mut self, least: u8) -> Result<Expr, SyntaxError> {
        let mut left = self.term()?;
        let mut compared = false;
        while let Some((sign, operator, precedence)) = self.operator().filter(|o| o.2 >= least) {
            if compared && operator.compares() {
                return Err(self.error("comparisons do not chain; join them with &&"));
            }
            compared = operator.compares();
            self.advance(sign.len());
            let right = self.binding(precedence + u8::from(operator != Operator::Power))?;
            left = Expr::binary(operator, left, right);
        }
        Ok(left)
    }

    fn term(&mut self) -> Result<Expr, SyntaxError> {
        self.terms += 1;
        if self.terms > MOST_TERMS {
            return Err(self.error(format!("an expression may have at most {MOST_TERMS} terms")));
        }
        if let Some(sign) = self.rest.get(..1).and_then(Function::spelled) {
            self.advance(1);
            return Ok(Expr::unary(sign, self.binding(PREFIX)?));
        }
        match self.rest.chars().next() {
            Some('+') if self.take("+") => self.binding(PREFIX),
            Some('0'..='9' | '.') => self.number().map(Expr::Number),
            Some('@') if self.take("@") => {
                let axis = axis_named(self.word()).map_err(|why| self.error(why))?;
                self.advance(1);
                Ok(Expr::Index(axis))
            }
            Some('{') => {
                let length = self.group(0)?;
                Ok(Expr::Operand(self.advance(length)[1..length - 1].trim().to_owned()))
            }
            Some('(') if !self.is_cast()? && self.take("(") => {
                let inner = self.expression()?;
                self.close().map(|()| inner)
            }
            _ => self.call().unwrap_or_else(|| self.operand()),
        }
    }

    fn close(&mut self) -> Result<(), SyntaxError> {
        if self.take(")") { Ok(()) } else { Err(self.expected("`)`")) }
    }

    pub fn number(&mut self) -> Result<f64, SyntaxError> {
        let mut previous = ' ';
        let length = self.rest.find(|c: char| {
            let signed_exponent = "+-".contains(c) && "eEdD".contains(previous);
            previous = c;
            !(in_word(c) || c == '.' || signed_exponent)
        });
        let text = &self.rest[..length.unwrap_or(self.rest.len())];
        let value = fortran_number(text).filter(|value| value.is_finite());
        let value = value.ok_or_else(|| self.expected("a number"))?;
        self.advance(text.len());
        Ok(value)
    }

    /// `None` unless a function that is known here is called. Anything else is a subscript.
    fn call(&mut self) -> Option<Result<Expr, SyntaxError>> {
        let word = self.word();
        let name = match word.to_lowercase().as_str() {
            "minval" => "min",
            "maxval" => "max",
            _ => word,
        };
        let (function, reduction) = (Function::spelled(name), Reduction::spelled(name));
        if function.is_none() && reduction.is_none() {
            return None;
        }
        let inside = self.rest[word.len()..].trim_start().strip_prefix('(')?;
        self.rest = inside.trim_start();
        let called = self.expression().and_then(|of| match (Operator::spelled(name), reduction) {
            (Some(pair), _) if self.take(",") => Ok(Expr::binary(pair, of, self.expression()?)),
            (_, Some(reduction)) => Ok(Expr::Reduce(reduction, Box::new(of))),
            _ => Ok(function.into_iter().fold(of, |of, function| Expr::unary(function, of))),
        });
        Some(called.and_then(|called| self.close().map(|()| called)))
    }

    /// Where the bracket that opens at byte `start` has closed.
    fn group(&self, start: usize) -> Result<usize, SyntaxError> {
        let mut open = Vec::new();
        for (position, c) in self.rest[start..].char_indices() {
            match "([{".find(c) {
                Some(kind) => open.push([')', ']', '}'][kind]),
                None if ")]}".contains(c) && open.pop() != Some(c) => break,
                None if open.is_empty() => return Ok(start + position + 1),
                None => {}
            }
        }
        Err(self.error(format!("a `{}` is not closed", &self.rest[start..=start])))
    }

    /// Whether the parentheses that come next belong to an operand: `(float *)p` or `(*p).u`.
    fn is_cast(&self) -> Result<bool, SyntaxError> {
        let (group, after) = self.rest.split_at(self.group(0)?);
        let to_pointer = group[..group.len() - 1].trim_end().ends_with('*');
        let selected = ["[", ".", "->"].iter().any(|sign| after.starts_with(sign));
        Ok(selected || to_pointer && after.trim_start().starts_with(|c| in_word(c) || c == '&'))
    }

    fn operand(&mut self) -> Result<Expr, SyntaxError> {
        let whole = self.rest;
        let skip = |from: usize, over: fn(char) -> bool| {
            whole.len() - whole[from..].trim_start_matches(over).len()
        };
        let mut end = if whole.starts_with('(') { self.group(0)? } else { 0 };
        if end == 0 || whole[..end - 1].trim_end().ends_with('*') {
            let name = skip(end, |c| "*& ".contains(c));
            end = skip(name, in_word);
            if end == name && !whole[name..].starts_with("::") {
                return Err(self.expected("a name or a number"));
            }
        }
        loop {
            let member =
                ["::", "->", ".", "%"].iter().find(|sign| whole[end..].starts_with(**sign));
            end = match member.map(|sign| end + sign.len()) {
                Some(name) if whole[name..].starts_with(in_word) => skip(name, in_word),
                None if whole[end..].starts_with(['(', '[']) => self.group(end)?,
                _ if end == 0 => return Err(self.expected("a name or a number")),
                _ => return Ok(Expr::Operand(self.advance(end).to_owned())),
            };
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::{expressions, seeded};

    #[test]
    fn operands_are_taken_whole() {
        let text = "chunks(n+1)%field%rho*s->u[k-1] - ns::a.b/(float *) p + {q + 4}**2-(*g).v + *r";
        assert_eq!(
            text.parse::<Expr>().unwrap().operands(),
            [
                "chunks(n+1)%field%rho",
                "s->u[k-1]",
                "ns::a.b",
                "(float *) p",
                "q + 4",
                "(*g).v",
                "*r"
            ]
        );
        assert_eq!("sum + MAXVAL (max)".parse::<Expr>().unwrap().to_string(), "sum + max(max)");
    }

    #[test]
    fn arithmetic_follows_the_usual_rules() {
        let cases = [
            ("-2**2", -4.0),
            ("2^3^2", 512.0),
            ("2**-1", 0.5),
            ("1 - 2 - 3", -4.0),
            ("1.5d1 / 2.5E-1-1", 59.0),
            ("max(1, 2) * abs(-3)", 6.0),
            ("1 /= 2 && 3 <= 2 || !0", 1.0),
        ];
        for (text, value) in cases {
            assert_eq!(text.parse::<Expr>().unwrap().constant(), Some(value), "{text}");
        }
    }

    #[test]
    fn an_error_points_at_its_place() {
        let error = "sum(a *) + 1".parse::<Expr>().unwrap_err().to_string();
        assert_eq!(error, "expected a name or a number, but found `)`\n  sum(a *) + 1\n         ^");
        assert!("-".repeat(100_000).parse::<Expr>().unwrap_err().problem.contains("at most"));
    }

    proptest! {
        #![proptest_config(seeded(512))]

        #[test]
        fn what_is_written_reads_back(expr in expressions()) {
            prop_assert_eq!(expr.to_string().parse(), Ok(expr));
        }
    }
}
