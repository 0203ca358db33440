//! One call from the program, on its way to the library.

use crate::entry::{FORMS, PROFILING, WIDE};
use crate::library::Real;
use crate::table::{SPECS, Spec};

/// An argument of any type. Above a narrower type's own bits it holds rubbish.
pub type Word = usize;

pub const MOST_ARGUMENTS: usize = 13;

static REALS: [Real; SPECS.len() * FORMS as usize] =
    [const { Real::new() }; SPECS.len() * FORMS as usize];

pub struct Call {
    pub spec: &'static Spec,
    pub args: [Word; MOST_ARGUMENTS],
    /// Where the call returns to.
    pub caller: usize,
    /// The caller's stack pointer.
    pub stack: usize,
    number: u32,
}

impl Call {
    pub fn new(number: u32, caller: usize, stack: usize) -> Self {
        Call {
            spec: &SPECS[(number / FORMS) as usize],
            args: [0; MOST_ARGUMENTS],
            caller,
            stack,
            number,
        }
    }

    /// Makes the call, by the name that the program used: another tool may be next in line.
    pub fn forward(&self) -> i32 {
        let name = || {
            let prefix = if self.number & PROFILING != 0 { "P" } else { "" };
            let suffix = if self.number & WIDE != 0 { "_c" } else { "" };
            format!("{prefix}{}{suffix}", self.spec.name)
        };
        // SAFETY: these are the program's own arguments.
        unsafe { REALS[self.number as usize].call(name, &self.args) }
    }
}
