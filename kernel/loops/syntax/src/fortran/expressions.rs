//! Values and places, from tokens.

use haloscope_fortran::tokens::{bracketed, depth, find, is_name, outer, split};
use haloscope_scoping::program::{Expression, Kind, Operator, Place, Step};

use super::Lowering;
use super::names::Named;
use super::symbols::Symbol;
use crate::{not_followed, operation};

/// Each level reads all that is inside it again.
const DEEPEST: i32 = 200;

/// From the loosest to the tightest, each with its spelling in C.
const OPERATORS: [&[(&str, &str)]; 9] = [
    &[(".eqv.", "eqv"), (".neqv.", "neqv"), (".xor.", "neqv")],
    &[(".or.", "||")],
    &[(".and.", "&&")],
    &[(".not.", "!")],
    &[
        ("==", "=="),
        (".eq.", "=="),
        ("/=", "!="),
        (".ne.", "!="),
        ("<", "<"),
        (".lt.", "<"),
        ("<=", "<="),
        (".le.", "<="),
        (">", ">"),
        (".gt.", ">"),
        (">=", ">="),
        (".ge.", ">="),
    ],
    &[("//", "join")],
    &[("+", "+"), ("-", "-")],
    &[("*", "*"), ("/", "/")],
    &[("**", "power")],
];

/// A variable, or a part of one.
pub struct Designated {
    pub place: Place,
    /// Where the pointer is, if the place is all that a pointer points to.
    pub pointer: Option<Place>,
    /// Of the last name in it.
    pub symbol: Symbol,
}

pub fn kind_of(value: &Expression) -> Kind {
    use Operator::{And, AtMost, Equal, Less, Or};
    match value {
        Expression::Integer(_) | Expression::Bound { .. } => Kind::Integer,
        Expression::Constant(_) => Kind::Real,
        Expression::Load(place) => place.kind,
        Expression::Pure(_, kind, _) => *kind,
        Expression::Call(call) => call.kind,
        Expression::Not(_) | Expression::Binary(And | Or | Less | AtMost | Equal, _) => {
            Kind::Narrow
        }
        Expression::Binary(_, sides) => kind_of(&sides[0]).max(kind_of(&sides[1])),
        _ => Kind::Other,
    }
}

impl Lowering<'_> {
    pub(super) fn value(&mut self, tokens: &[String]) -> Expression {
        if depth(tokens) >= DEEPEST {
            return self.not_understood(tokens);
        }
        self.at_level(tokens, 0)
    }

    fn at_level(&mut self, tokens: &[String], level: usize) -> Expression {
        let Some(operators) = OPERATORS.get(level) else { return self.primary(tokens) };
        let spelling = |at: usize| {
            operators.iter().find(|(own, _)| *own == tokens[at]).map(|(_, in_c)| (at, *in_c))
        };
        let follows_an_operator =
            |at: usize| at > 0 && ["*", "/", "**", "+", "-"].contains(&tokens[at - 1].as_str());
        let mut found = outer(tokens).filter(|&at| !follows_an_operator(at)).filter_map(spelling);
        let from_the_left = matches!(operators[0].1, "power" | "!");
        match if from_the_left { found.next() } else { found.next_back() } {
            None => self.at_level(tokens, level + 1),
            Some((0, "!")) => self.at_level(&tokens[1..], level).negation(),
            Some((0, sign @ ("+" | "-"))) => operation(
                sign,
                Kind::Other,
                Expression::Integer(0),
                self.at_level(&tokens[1..], level),
            ),
            Some((0, _) | (_, "!")) => self.not_understood(tokens),
            Some((at, opcode)) => {
                let [left, right] = [&tokens[..at], &tokens[at + 1..]].map(|side| self.value(side));
                let kind = kind_of(&left).max(kind_of(&right));
                match kind == Kind::Other && self.defines_operators {
                    true => not_followed(
                        "an operator that the program may define",
                        self.line,
                        vec![left, right],
                    ),
                    false => operation(opcode, kind, left, right),
                }
            }
        }
    }

    fn primary(&mut self, tokens: &[String]) -> Expression {
        let Some(first) = tokens.first() else { return self.not_understood(tokens) };
        match (first.as_str(), bracketed(tokens)) {
            ("(", Some((inside, []))) if find(inside, ",").is_none() => self.value(inside),
            (_, Some((inside, []))) => {
                self.list(find(inside, "::").map_or(inside, |at| &inside[at + 1..]))
            }
            (name, _)
                if is_name(name) && tokens.get(1).is_none_or(|next| !next.starts_with('"')) =>
            {
                self.reference(tokens)
            }
            (".true." | ".false.", _) => Expression::Pure(first.clone(), Kind::Narrow, Vec::new()),
            _ if tokens.iter().any(|token| token.starts_with('"')) && tokens.len() <= 2 => {
                Expression::Pure("text".into(), Kind::Narrow, Vec::new())
            }
            (number, _)
                if tokens.len() == 1
                    && number.starts_with(|c: char| c.is_ascii_digit() || c == '.') =>
            {
                let digits = number.split('_').next().unwrap_or_default();
                digits.parse().map_or(
                    Expression::Constant(digits.replace(['d', 'q'], "e")),
                    Expression::Integer,
                )
            }
            _ => self.not_understood(tokens),
        }
    }

    /// An array constructor, a complex number or an implied loop.
    fn list(&mut self, tokens: &[String]) -> Expression {
        let items = split(tokens, ",");
        let counted = items.iter().position(|item| item.get(1).is_some_and(|sign| sign == "="));
        let outer_names = self.locals.len();
        self.locals.extend(
            counted.map(|at| (items[at][0].clone(), Named::Value(Expression::opaque(Vec::new())))),
        );
        let values: Vec<_> = (0..items.len())
            .map(|at| self.value(&items[at][if Some(at) == counted { 2 } else { 0 }..]))
            .collect();
        self.locals.truncate(outer_names);
        let kind = if values.iter().any(|value| kind_of(value) == Kind::Real) {
            Kind::Real
        } else {
            Kind::Narrow
        };
        Expression::Pure("list".into(), kind, values)
    }

    fn reference(&mut self, tokens: &[String]) -> Expression {
        if let Some(designated) = self.designator(tokens) {
            return Expression::Load(designated.place);
        }
        match (self.named(&tokens[0]), bracketed(&tokens[1..])) {
            (Some(Named::Value(value)), _) if tokens.len() == 1 => value,
            (Some(Named::Value(value)), _) => {
                let subscripts = self.mentioned(&tokens[1..], Expression::Load);
                let kind = if kind_of(&value) == Kind::Real { Kind::Real } else { Kind::Narrow };
                Expression::Pure(tokens[0].clone(), kind, subscripts)
            }
            (None, Some((arguments, []))) => self.call(&tokens[0], arguments),
            _ => self.not_understood(tokens),
        }
    }

    pub(super) fn not_understood(&mut self, tokens: &[String]) -> Expression {
        let shown: String = tokens.concat().chars().take(40).collect();
        not_followed(&format!("`{shown}`"), self.line, self.mentioned(tokens, Expression::Address))
    }

    /// The whole of each variable that is named.
    pub(super) fn mentioned(
        &mut self,
        tokens: &[String],
        wrap: fn(Place) -> Expression,
    ) -> Vec<Expression> {
        let names = (0..tokens.len())
            .filter(|&at| is_name(&tokens[at]) && (at == 0 || tokens[at - 1] != "%"));
        let whole = names.filter_map(|at| self.designator(&tokens[at..=at]));
        whole.map(|designated| wrap(designated.place)).collect()
    }

    pub(super) fn designator(&mut self, tokens: &[String]) -> Option<Designated> {
        let Named::Variable(variable, symbol) = self.named(tokens.first()?)? else { return None };
        let (mut symbol, mut rest, line) = (*symbol, &tokens[1..], self.line);
        let mut place = Place::of(variable, symbol.kind(), line);
        loop {
            let kind = symbol.kind();
            let mut pointer =
                symbol.has("POINTER").then(|| Place { kind: Kind::Pointer, ..place.clone() });
            if let Some(pointer) = &pointer {
                place = Place::behind(Expression::Load(pointer.clone()), kind, line);
            }
            let subscripts = bracketed(rest).filter(|_| rest[0] == "(" && symbol.shape.rank > 0);
            if let Some((subscripts, after)) = subscripts {
                place
                    .steps
                    .extend(split(subscripts, ",").into_iter().map(|each| self.subscript(each)));
                (rest, pointer) = (after, None);
            } else if place.whole().is_none() || !rest.is_empty() {
                place.steps.extend(vec![Step::Section(Box::default()); symbol.shape.rank]);
            }
            if let Some((substring, after)) = bracketed(rest).filter(|_| rest[0] == "(") {
                symbol.type_.starts_with("CHARACTER").then_some(())?;
                let limits = self.mentioned(substring, Expression::Load);
                place.steps.push(Step::Index(Expression::opaque(limits)));
                rest = after;
            }
            match rest {
                [] => return Some(Designated { place, pointer, symbol }),
                [mark, name, after @ ..] if mark == "%" => {
                    symbol = self.component(&symbol, name)?;
                    place = place.then(Step::Field(name.clone()), symbol.kind());
                    rest = after;
                }
                _ => return None,
            }
        }
    }

    fn subscript(&mut self, tokens: &[String]) -> Step {
        let colons = |token: &String| {
            if token == "::" { vec![":".to_owned(); 2] } else { vec![token.clone()] }
        };
        let tokens: Vec<_> = tokens.iter().flat_map(colons).collect();
        let limits = split(&tokens, ":");
        if limits.len() < 2 {
            return Step::Index(self.value(&tokens));
        }
        let limit = |at: usize| {
            limits.get(at).filter(|limit| !limit.is_empty()).map(|limit| self.value(limit))
        };
        Step::Section(Box::new([0, 1, 2].map(limit)))
    }
}
