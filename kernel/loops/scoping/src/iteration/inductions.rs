//! Integers that go up or down by a fixed step, as a `linear` clause has them.

use std::collections::BTreeMap;

use super::values::Value;
use super::{Access, Location, Machine, Origin};
use crate::polynomial::{Polynomial, Symbol};
use crate::program::{Kind, VariableId};

pub type Steps = BTreeMap<VariableId, i64>;

impl Machine<'_> {
    /// Gives each integer among `changed` the value that it has as an iteration starts.
    pub(super) fn start_integers(
        &mut self,
        changed: impl Iterator<Item = VariableId>,
        counter: Symbol,
        [first, _, stride]: &[Polynomial; 3],
    ) {
        let counter = Polynomial::symbol(counter);
        let iterations_before = match stride.constant() {
            None | Some(0) => None,
            Some(1 | -1) => Some((&counter - first).times(stride)),
            Some(_) => Some(counter),
        };
        for variable in changed {
            let declared = &self.usage.program.variables[variable];
            let is_integer = declared.kind == Kind::Integer && declared.dimensions.is_empty();
            if !is_integer || self.locals.contains(&variable) {
                continue;
            }
            let start = match (self.steps.get(&variable), &iterations_before) {
                (Some(&step), Some(count)) => {
                    let original = Polynomial::symbol(self.symbols.fresh(0, Origin::Data));
                    &original + &count.times(&step.into())
                }
                _ => self.unknown(),
            };
            self.state.values.insert(variable, Value::Number(start.clone()));
            self.starts.push((variable, start));
        }
    }

    /// At the end of the iteration. A counter that is only added to is left to be a reduction.
    pub(super) fn steps_taken(&self) -> Steps {
        let step_of = |(variable, start): &(VariableId, Polynomial)| {
            let Value::Number(end) = self.state.values.get(variable)? else { return None };
            let step = (end - start).constant().filter(|&step| step != 0)?;
            let uses_it = |access: &Access| {
                access.location == Location::of(*variable) && access.update.is_none()
            };
            self.accesses.iter().any(uses_it).then_some((*variable, step))
        };
        self.starts.iter().filter(|_| !self.state.is_dead).filter_map(step_of).collect()
    }
}
