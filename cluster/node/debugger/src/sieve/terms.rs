//! The arithmetic of conditions, typed as gdb types it.

use haloscope_binary::places::{Code, Number};
use haloscope_trail::sieve::{Op, Step};

pub const INT: Number = Number::Whole { bits: 32, is_signed: true };
pub const LONG: Number = Number::Whole { bits: 64, is_signed: true };

#[derive(Clone)]
pub struct Term {
    pub code: Code,
    pub number: Number,
}

impl Term {
    pub fn whole(value: i64) -> Term {
        let number = if i32::try_from(value).is_ok() { INT } else { LONG };
        Term { code: vec![Op::Constant.with(value as u64)], number }
    }

    pub fn real(value: f64, number: Number) -> Term {
        Term { code: vec![Op::Constant.with(value.to_bits())], number }.kept_as(number)
    }

    pub fn is_real(&self) -> bool {
        matches!(self.number, Number::Single | Number::Double)
    }

    fn then(mut self, steps: &[Step], number: Number) -> Term {
        self.code.extend(steps);
        Term { number, ..self }
    }

    /// Drops what a narrower type has no room for.
    fn kept_as(self, number: Number) -> Term {
        let step = match number {
            Number::Whole { bits: bits @ ..64, is_signed: true } => Some(Op::SignExtend.with(bits)),
            Number::Whole { bits: bits @ ..64, .. } => Some(Op::ZeroExtend.with(bits)),
            Number::Single => Some(Op::RoundToSingle.step()),
            _ => None,
        };
        self.then(step.as_slice(), number)
    }

    fn converted(self, number: Number) -> Term {
        match (self.number, number) {
            (own, _) if own == number => self,
            (Number::Whole { is_signed, .. }, Number::Single | Number::Double) => {
                let op = if is_signed { Op::FromSigned } else { Op::FromUnsigned };
                self.then(&[op.step()], number).kept_as(number)
            }
            _ => self.kept_as(number),
        }
    }

    pub fn negation(self) -> Term {
        match self.is_real() {
            true => self.then(&[Op::Constant.with(0), Op::EqualReal.step()], INT),
            false => self.then(&[Op::IsZero.step()], INT),
        }
    }

    /// 1 or 0.
    pub fn truth(self) -> Term {
        self.negation().negation()
    }

    pub fn negated(self, is_fortran: bool) -> Option<Term> {
        // Unlike a subtraction from zero, this keeps the sign of a zero right.
        self.with("*", Term::whole(-1), is_fortran)
    }

    pub fn absolute(self) -> Option<Term> {
        let number = self.number;
        self.is_real()
            .then(|| self.then(&[Op::Constant.with(u64::MAX >> 1), Op::And.step()], number))
    }

    /// In Fortran, gdb works in the longest types.
    fn common(&self, other: &Term, is_fortran: bool) -> Option<Number> {
        let promoted = |number| match number {
            Number::Whole { bits: bits @ 32.., is_signed } => (bits, !is_signed),
            _ => (32, false),
        };
        Some(match [self.number, other.number] {
            [Number::Pointer, _] | [_, Number::Pointer] if self.is_real() || other.is_real() => {
                return None;
            }
            [Number::Pointer, _] | [_, Number::Pointer] => Number::Pointer,
            [Number::Double, _] | [_, Number::Double] => Number::Double,
            [Number::Single, _] | [_, Number::Single] if is_fortran => Number::Double,
            [Number::Single, _] | [_, Number::Single] => Number::Single,
            _ if is_fortran => LONG,
            [a, b] => {
                let (bits, is_unsigned) = promoted(a).max(promoted(b));
                Number::Whole { bits, is_signed: !is_unsigned }
            }
        })
    }

    /// `operator` is spelled as in C.
    pub fn with(self, operator: &str, other: Term, is_fortran: bool) -> Option<Term> {
        match operator {
            "&&" | "||" => {
                let (skip, rest) = (
                    if operator == "&&" { Op::SkipIfZero } else { Op::SkipUnlessZero },
                    other.truth().code,
                );
                return Some(
                    self.truth().then(&[skip.with(rest.len() as u64)], INT).then(&rest, INT),
                );
            }
            "!=" => return Some(self.with("==", other, is_fortran)?.negation()),
            ">" => return other.with("<", self, is_fortran),
            ">=" => return other.with("<=", self, is_fortran),
            // With a NaN, neither is at most the other.
            "<=" if !self.is_real() && !other.is_real() => {
                return Some(other.with("<", self, is_fortran)?.negation());
            }
            _ => {}
        }
        let number = self.common(&other, is_fortran)?;
        let (signed, unsigned, real) = match operator {
            "+" => (Op::Add, Op::Add, Some(Op::AddReal)),
            "-" => (Op::Subtract, Op::Subtract, Some(Op::SubtractReal)),
            "*" => (Op::Multiply, Op::Multiply, Some(Op::MultiplyReal)),
            "/" => (Op::Divide, Op::DivideUnsigned, Some(Op::DivideReal)),
            "%" => (Op::Remainder, Op::RemainderUnsigned, None),
            "&" => (Op::And, Op::And, None),
            "|" => (Op::Or, Op::Or, None),
            "^" => (Op::Xor, Op::Xor, None),
            "==" => (Op::Equal, Op::Equal, Some(Op::EqualReal)),
            "<" => (Op::Less, Op::LessUnsigned, Some(Op::LessReal)),
            _ => (Op::Less, Op::Less, Some(Op::AtMostReal)),
        };
        let compares = operator.starts_with(['=', '<']);
        let op = match number {
            Number::Whole { is_signed: true, .. } => signed,
            Number::Whole { .. } => unsigned,
            Number::Pointer => compares.then_some(unsigned)?,
            _ => real?,
        };
        let both = self.converted(number).then(&other.converted(number).code, number);
        let result = both.then(&[op.step()], INT);
        Some(if compares { result } else { result.kept_as(number) })
    }
}
