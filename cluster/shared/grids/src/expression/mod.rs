//! Arithmetic over whole arrays, such as `sum(density * volume)`.
//!
//! An operand is anything that names an array or a number in the program. Its text is not
//! interpreted here, but left to the debugger.

mod parse;

use std::borrow::Cow;
use std::fmt;

use serde::{Deserialize, Serialize};

pub use parse::SyntaxError;

pub(crate) use parse::{Parser, fortran_number};

use crate::{AXES, Number, Region};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Expr {
    Number(f64),
    Operand(String),
    /// The cell's global index along an axis: `@x`.
    Index(usize),
    Unary(Function, Box<Expr>),
    Binary(Operator, Box<Expr>, Box<Expr>),
    Reduce(Reduction, Box<Expr>),
}

/// A reduction that gave NaN stays in the tree as a number, and the tree must still equal itself.
impl PartialEq for Expr {
    fn eq(&self, other: &Expr) -> bool {
        match (self, other) {
            (Expr::Number(a), Expr::Number(b)) => a == b || (a.is_nan() && b.is_nan()),
            (Expr::Operand(a), Expr::Operand(b)) => a == b,
            (Expr::Index(a), Expr::Index(b)) => a == b,
            (Expr::Unary(f, a), Expr::Unary(g, b)) => (f, a) == (g, b),
            (Expr::Binary(f, a, c), Expr::Binary(g, b, d)) => (f, a, c) == (g, b, d),
            (Expr::Reduce(f, a), Expr::Reduce(g, b)) => (f, a) == (g, b),
            _ => false,
        }
    }
}

/// Declares an enum whose variants are written as words or signs.
macro_rules! spelled {
    ($name:ident { $($variant:ident $text:literal),* $(,)? }) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
        pub enum $name { $($variant),* }

        impl $name {
            pub const ALL: &[$name] = &[$($name::$variant),*];

            pub fn text(self) -> &'static str {
                match self { $($name::$variant => $text),* }
            }

            fn spelled(text: &str) -> Option<$name> {
                Self::ALL.iter().copied().find(|one| one.text().eq_ignore_ascii_case(text))
            }
        }
    };
}

spelled!(Function {
    Negate "-", Not "!", Abs "abs", Sqrt "sqrt", Exp "exp", Log "log", Log10 "log10", Sin "sin",
    Cos "cos", Tanh "tanh", Floor "floor",
});

spelled!(Operator {
    Or "||", And "&&", Equal "==", Unequal "!=", AtMost "<=", AtLeast ">=", Less "<", Greater ">",
    Add "+", Subtract "-", Power "**", Multiply "*", Divide "/", Min "min", Max "max",
});

spelled!(Reduction {
    Sum "sum", Min "min", Max "max", Mean "mean", Norm "norm", Count "count", First "first",
    Last "last",
});

impl Function {
    fn apply(self, x: f64) -> f64 {
        match self {
            Function::Negate => -x,
            Function::Not if x.is_nan() => x,
            Function::Not => f64::from(x == 0.0),
            Function::Abs => x.abs(),
            Function::Sqrt => x.sqrt(),
            Function::Exp => x.exp(),
            Function::Log => x.ln(),
            Function::Log10 => x.log10(),
            Function::Sin => x.sin(),
            Function::Cos => x.cos(),
            Function::Tanh => x.tanh(),
            Function::Floor => x.floor(),
        }
    }
}

impl Operator {
    /// A comparison gives 1 or 0. Unlike in C, every operator passes a NaN on, so none can hide.
    #[inline(always)]
    pub(crate) fn apply(self, a: f64, b: f64) -> f64 {
        match self {
            Operator::Add => a + b,
            Operator::Subtract => a - b,
            Operator::Multiply => a * b,
            Operator::Divide => a / b,
            _ if a.is_nan() || b.is_nan() => f64::NAN,
            Operator::Power if b == 2.0 => a * a,
            Operator::Power => a.powf(b),
            Operator::Min => a.min(b),
            Operator::Max => a.max(b),
            Operator::Or => f64::from(a != 0.0 || b != 0.0),
            Operator::And => f64::from(a != 0.0 && b != 0.0),
            Operator::Equal => f64::from(a == b),
            Operator::Unequal => f64::from(a != b),
            Operator::AtMost => f64::from(a <= b),
            Operator::AtLeast => f64::from(a >= b),
            Operator::Less => f64::from(a < b),
            Operator::Greater => f64::from(a > b),
        }
    }

    /// Higher binds tighter. `None` for those written as calls.
    fn precedence(self) -> Option<u8> {
        match self {
            Operator::Or => Some(1),
            Operator::And => Some(2),
            Operator::Add | Operator::Subtract => Some(4),
            Operator::Multiply | Operator::Divide => Some(5),
            Operator::Power => Some(7),
            Operator::Min | Operator::Max => None,
            _ => Some(3),
        }
    }

    pub(crate) fn compares(self) -> bool {
        self.precedence() == Some(3)
    }
}

/// The precedence of a sign in front: `-a**2` is `-(a**2)`.
const PREFIX: u8 = 6;

impl Expr {
    pub fn unary(function: Function, of: Expr) -> Expr {
        Expr::Unary(function, Box::new(of))
    }

    pub fn binary(operator: Operator, left: Expr, right: Expr) -> Expr {
        Expr::Binary(operator, Box::new(left), Box::new(right))
    }

    /// This expression and all inside it, from left to right.
    pub(crate) fn parts(&self) -> Vec<&Expr> {
        let inner = match self {
            Expr::Unary(_, of) | Expr::Reduce(_, of) => of.parts(),
            Expr::Binary(_, left, right) => [left.parts(), right.parts()].concat(),
            _ => Vec::new(),
        };
        [vec![self], inner].concat()
    }

    /// The operands, each once.
    pub fn operands(&self) -> Vec<&str> {
        let mut names = Vec::new();
        for part in self.parts() {
            match part {
                Expr::Operand(name) if !names.contains(&name.as_str()) => names.push(name),
                _ => {}
            }
        }
        names
    }

    /// The operands that stand outside any reduction.
    pub fn unreduced_operands(&self) -> Vec<String> {
        let mut rest = self.clone();
        rest.replace(&mut |part| matches!(part, Expr::Reduce(..)).then_some(Expr::Number(0.0)));
        rest.operands().into_iter().map(str::to_owned).collect()
    }

    pub fn reduces(&self) -> bool {
        self.parts().iter().any(|part| matches!(part, Expr::Reduce(..)))
    }

    /// Puts in what `replacement` gives for a part, without looking inside that part again.
    pub(crate) fn replace(&mut self, replacement: &mut impl FnMut(&Expr) -> Option<Expr>) {
        match (replacement(self), self) {
            (Some(new), this) => *this = new,
            (None, Expr::Unary(_, of) | Expr::Reduce(_, of)) => of.replace(replacement),
            (None, Expr::Binary(_, left, right)) => {
                left.replace(replacement);
                right.replace(replacement);
            }
            (None, _) => {}
        }
    }

    /// The value, if nothing has to be read for it.
    pub(crate) fn constant(&self) -> Option<f64> {
        match self {
            Expr::Number(value) => Some(*value),
            Expr::Unary(function, of) => Some(function.apply(of.constant()?)),
            Expr::Binary(operator, a, b) => Some(operator.apply(a.constant()?, b.constant()?)),
            _ => None,
        }
    }

    /// The value at each cell of `region`, given each operand's. Reductions must have been
    /// replaced by their values; one that is left counts as NaN.
    pub(crate) fn evaluate<'v>(
        &self,
        region: &Region,
        operand: &impl Fn(&str) -> &'v [f64],
    ) -> Cow<'v, [f64]> {
        let everywhere = |value| vec![value; region.volume() as usize].into();
        match self {
            Expr::Number(value) => everywhere(*value),
            Expr::Reduce(..) => everywhere(f64::NAN),
            Expr::Operand(name) => operand(name).into(),
            Expr::Index(axis) => region.cells().map(|cell| cell[*axis] as f64).collect(),
            Expr::Unary(function, of) => {
                of.evaluate(region, operand).iter().map(|&x| function.apply(x)).collect()
            }
            Expr::Binary(operator, left, right) => {
                let (left, right) =
                    (left.evaluate(region, operand), right.evaluate(region, operand));
                left.iter().zip(right.iter()).map(|(&a, &b)| operator.apply(a, b)).collect()
            }
        }
    }

    fn write(&self, f: &mut fmt::Formatter<'_>, context: u8) -> fmt::Result {
        let own = match self {
            Expr::Binary(operator, ..) => operator.precedence(),
            Expr::Unary(Function::Negate | Function::Not, _) => Some(PREFIX),
            Expr::Number(value) if *value < 0.0 => Some(PREFIX),
            _ => None,
        };
        match (self, own) {
            (_, Some(own)) if own < context => write!(f, "({self})"),
            (Expr::Number(value), _) => write!(f, "{}", Number::Double(*value)),
            (Expr::Operand(name), _) if parse::is_bare_operand(name) => f.write_str(name),
            (Expr::Operand(name), _) => write!(f, "{{{name}}}"),
            (Expr::Index(axis), _) => write!(f, "@{}", AXES[*axis]),
            (Expr::Reduce(reduction, of), _) => write!(f, "{}({of})", reduction.text()),
            (Expr::Unary(function, of), None) => write!(f, "{}({of})", function.text()),
            (Expr::Unary(sign, of), Some(own)) => f.write_str(sign.text()).and(of.write(f, own)),
            (Expr::Binary(call, a, b), None) => write!(f, "{}({a}, {b})", call.text()),
            (Expr::Binary(operator, left, right), Some(own)) => {
                let power = *operator == Operator::Power;
                left.write(f, own + u8::from(power || operator.compares()))?;
                write!(f, " {} ", operator.text())?;
                right.write(f, own + u8::from(!power))
            }
        }
    }
}

impl fmt::Display for Expr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.write(f, 0)
    }
}

/// The function that an operand such as `summ(a)` was probably meant to call.
pub fn misspelled_function(operand: &str) -> Option<&'static str> {
    let (name, _) = operand.split_once('(')?;
    let functions = Function::ALL.iter().map(|function| function.text());
    let names = Reduction::ALL.iter().map(|reduction| reduction.text()).chain(functions);
    closest(name, names)
}

pub(crate) fn closest(
    word: &str,
    known: impl Iterator<Item = &'static str>,
) -> Option<&'static str> {
    let distance = |name: &&str| strsim::damerau_levenshtein(&word.to_lowercase(), name);
    known.filter(|name| name.len() > 2 && distance(name) <= name.len() / 3).min_by_key(distance)
}
