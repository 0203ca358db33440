//! Works indices out again where they are used, so that they need not be kept across a cut.
//!
//! The optimiser cannot tell that indices which come from a frame are consecutive.

use super::spread::{Spread, Spreads, only_value};
use super::step::Step;
use crate::llvm::{Builder, Kind, Op, Value};

/// Of instructions, for one value.
const MOST_WORK: usize = 32;

/// The variables among `kept` may still be read; the other operands come from parameters.
pub fn recompute(step: &Step, spreads: &Spreads, kept: &[Value]) {
    let recipes = Recipes { step, kept };
    let is_orderly = |v: &&Value| spreads.get(**v) != Spread::Scattered && !kept.contains(v);
    for &variable in spreads.variables.iter().filter(is_orderly) {
        let mut budget = MOST_WORK;
        let Some(value) = only_value(variable).filter(|&v| recipes.affords(v, &mut budget)) else {
            continue;
        };
        for load in variable.users().into_iter().filter(|user| user.op() == Op::Load) {
            load.replace_with(recipes.repeat(&Builder::before(load), value));
            load.erase();
        }
    }
}

fn loaded_variable(value: Value) -> Option<Value> {
    (value.op() == Op::Load).then(|| value.operand(0)).filter(|from| from.op() == Op::Alloca)
}

struct Recipes<'a> {
    step: &'a Step,
    kept: &'a [Value],
}

impl Recipes<'_> {
    fn affords(&self, value: Value, budget: &mut usize) -> bool {
        if value.kind() != Kind::Instruction {
            return true;
        }
        let Some(left) = budget.checked_sub(1) else { return false };
        *budget = left;
        match loaded_variable(value) {
            Some(variable) => only_value(variable)
                .is_some_and(|held| self.kept.contains(&variable) || self.affords(held, budget)),
            None => {
                // The optimiser could not lift a division out of a loop again.
                self.step.is_pure(value)
                    && !value.may_trap()
                    && value.operands().iter().all(|&o| self.affords(o, budget))
            }
        }
    }

    fn repeat(&self, builder: &Builder, value: Value) -> Value {
        match loaded_variable(value) {
            Some(variable) if self.kept.contains(&variable) => {
                builder.load(value.type_of(), variable)
            }
            Some(variable) => self.repeat(builder, only_value(variable).expect("it was afforded")),
            None if value.kind() != Kind::Instruction => value,
            None => {
                let operands: Vec<_> =
                    value.operands().iter().map(|&o| self.repeat(builder, o)).collect();
                builder.repeat(value, &operands)
            }
        }
    }
}
