//! A breakpoint's condition as code that a rank runs by itself, at the line's tick.
//!
//! A sieve only ever lets a pass go by. Where the condition holds or cannot be worked out, the rank
//! traps, and the debugger judges. Sieves and their log lie in a file, which outlasts the rank.

use bytemuck::{Contiguous, Pod, Zeroable};

pub const FILE: &str = "sieves";
/// Named pipes: for a rank's [`Arrival`] at a checkpoint, and for the answer, [`GO`] or [`TRAP`].
pub const BELL: &str = "bell";
pub const ANSWER: &str = "answer";
pub const GO: u8 = 1;
pub const TRAP: u8 = 2;
pub const MOST_SIEVES: usize = 16;
pub const MOST_STEPS: usize = 512;
pub const MOST_LOGGED: usize = 8;
pub const LOG_ROWS: usize = 1 << 14;
const DEEPEST: usize = 32;

/// The stack holds 64 bits for each number. Every real number is a double.
#[repr(u64)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Contiguous)]
pub enum Op {
    /// Pushes the operand.
    Constant,
    /// Pushes the frame pointer plus the operand.
    Frame,
    /// Replaces an address with the operand's number of bytes from there.
    Load,
    /// These two keep the operand's number of bits.
    SignExtend,
    ZeroExtend,
    FromSingle,
    FromSigned,
    FromUnsigned,
    RoundToSingle,
    IsZero,
    /// These two pass over the operand's number of steps and keep the top, or else drop it.
    SkipIfZero,
    SkipUnlessZero,
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
    DivideUnsigned,
    RemainderUnsigned,
    And,
    Or,
    Xor,
    Equal,
    Less,
    LessUnsigned,
    AddReal,
    SubtractReal,
    MultiplyReal,
    DivideReal,
    EqualReal,
    LessReal,
    AtMostReal,
}

#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Pod, Zeroable)]
pub struct Step {
    op: u64,
    pub operand: u64,
}

impl Op {
    pub fn with(self, operand: u64) -> Step {
        Step { op: self.into_integer(), operand }
    }

    pub fn step(self) -> Step {
        self.with(0)
    }

    fn of_two(self, a: u64, b: u64) -> Option<u64> {
        let ([x, y], [i, j]) = ([a, b].map(f64::from_bits), [a as i64, b as i64]);
        Some(match self {
            Op::Add => a.wrapping_add(b),
            Op::Subtract => a.wrapping_sub(b),
            Op::Multiply => a.wrapping_mul(b),
            Op::Divide => i.checked_div(j)? as u64,
            Op::Remainder => i.checked_rem(j)? as u64,
            Op::DivideUnsigned => a.checked_div(b)?,
            Op::RemainderUnsigned => a.checked_rem(b)?,
            Op::And => a & b,
            Op::Or => a | b,
            Op::Xor => a ^ b,
            Op::Equal => (a == b).into(),
            Op::Less => (i < j).into(),
            Op::LessUnsigned => (a < b).into(),
            Op::AddReal => (x + y).to_bits(),
            Op::SubtractReal => (x - y).to_bits(),
            Op::MultiplyReal => (x * y).to_bits(),
            Op::DivideReal => (x / y).to_bits(),
            Op::EqualReal => (x == y).into(),
            Op::LessReal => (x < y).into(),
            Op::AtMostReal => (x <= y).into(),
            _ => return None,
        })
    }
}

/// `None` where memory cannot be read, or a whole number is divided by zero.
pub fn evaluate(
    steps: &[Step],
    frame: u64,
    load: &mut impl FnMut(u64, usize) -> Option<u64>,
) -> Option<u64> {
    let (mut below, mut depth, mut top, mut next) = ([0; DEEPEST], 0, 0u64, 0);
    while let Some(&Step { op, operand }) = steps.get(next) {
        next += 1;
        let unused = 64u32.wrapping_sub(operand as u32);
        top = match Op::from_integer(op)? {
            op @ (Op::Constant | Op::Frame) => {
                *below.get_mut(depth)? = top;
                depth += 1;
                if op == Op::Frame { frame.wrapping_add(operand) } else { operand }
            }
            Op::Load => load(top, Some(operand as usize).filter(|&it| it <= 8)?)?,
            Op::SignExtend => (top.checked_shl(unused)? as i64 >> unused) as u64,
            Op::ZeroExtend => top.checked_shl(unused)? >> unused,
            Op::FromSingle => f64::from(f32::from_bits(top as u32)).to_bits(),
            Op::FromSigned => (top as i64 as f64).to_bits(),
            Op::FromUnsigned => (top as f64).to_bits(),
            Op::RoundToSingle => f64::from(f64::from_bits(top) as f32).to_bits(),
            Op::IsZero => (top == 0).into(),
            op @ (Op::SkipIfZero | Op::SkipUnlessZero) if (top == 0) == (op == Op::SkipIfZero) => {
                next = next.checked_add(operand as usize)?;
                top
            }
            op => {
                depth = depth.checked_sub(1)?;
                match op {
                    Op::SkipIfZero | Op::SkipUnlessZero => below[depth],
                    _ => op.of_two(below[depth], top)?,
                }
            }
        };
    }
    Some(top)
}

/// What the debugger writes.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Sieve {
    /// The rank lets hits go by until it has counted this many.
    pub allowed: u64,
    /// In a kernel, the address of the word that says that this wavefront has had its hit; else 0.
    pub quiet: u64,
    /// How many values a hit logs.
    pub logged: u64,
    /// Not 0 if the main thread rings and waits, where it would trap.
    pub rings: u64,
    /// Where each piece of code ends: the condition's, which may be empty, and each logged value's.
    pub ends: [u64; 1 + MOST_LOGGED],
    pub steps: [Step; MOST_STEPS],
}

impl Sieve {
    pub fn piece(&self, number: usize) -> Option<&[Step]> {
        let start = number.checked_sub(1).map_or(0, |before| self.ends[before]);
        self.steps.get(start as usize..*self.ends.get(number)? as usize)
    }
}

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Row {
    pub sieve: u64,
    pub values: [u64; MOST_LOGGED],
}

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Arrival {
    pub sieve: u64,
    pub frame: u64,
}

/// What the rank writes.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Counts {
    /// By sieve, the hits that went by without a row.
    pub hits: [u64; MOST_SIEVES],
    pub rows: u64,
}

#[repr(C)]
pub struct Sieves {
    pub counts: Counts,
    /// The rows that the debugger has taken. The log is a ring.
    pub taken: u64,
    pub all: [Sieve; MOST_SIEVES],
    pub log: [Row; LOG_ROWS],
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_skipped_is_not_read() {
        let null_or_zero = |pointer| {
            let test = [Op::Constant.with(pointer), Op::IsZero.step(), Op::SkipUnlessZero.with(3)];
            let rest = [Op::Constant.with(pointer), Op::Load.with(4), Op::IsZero.step()];
            evaluate(&[test, rest].concat(), 0, &mut |address, _| (address == 8).then_some(5))
        };
        assert_eq!([0, 8, 16].map(null_or_zero), [Some(1), Some(0), None]);
    }

    #[test]
    fn broken_code_has_no_value() {
        let deep = vec![Op::Constant.step(); DEEPEST + 1];
        for steps in [&[Op::Add.step()][..], &deep, &[Step { op: 99, operand: 0 }]] {
            assert_eq!(evaluate(steps, 0, &mut |_, _| None), None);
        }
    }
}
