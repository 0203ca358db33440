//! Following a call into the function's body.

use std::collections::BTreeMap;

use super::values::Value;
use super::{Frame, Location, Machine, Part, Span};
use crate::polynomial::Polynomial;
use crate::program::{Call, Kind, RETURN, Storage, VariableId};
use crate::scope::Obstacle;

/// A tree of calls can grow as the power of its depth.
const MOST_CALLS: usize = 20_000;

impl<'a> Machine<'a> {
    pub(super) fn call(&mut self, call: &'a Call) -> Value {
        let mut arguments: Vec<_> = call.arguments.iter().map(|each| self.evaluate(each)).collect();
        let name = &call.name;
        let Some(function) = self.usage.program.function(&call.key) else {
            self.obstacle(format!("calls `{name}`, whose source is not at hand"), false, call.line);
            return Value::Unknown;
        };
        self.calls_followed += 1;
        if self.calls_followed > MOST_CALLS {
            self.obstacle("makes too many calls to follow", false, call.line);
            return Value::Unknown;
        }
        if std::ptr::eq(function, self.frames[0].function) {
            self.obstacle(format!("calls `{name}`, the function that it is in"), false, call.line);
            return Value::Unknown;
        }
        // One more pass, with nothing known of the arguments, stands for all deeper ones.
        let depth = self.frames.iter().filter(|open| std::ptr::eq(open.function, function)).count();
        match depth {
            0 => {}
            1 => arguments.iter_mut().for_each(|argument| *argument = self.vague(argument)),
            _ => return Value::Unknown,
        }
        let saved = (self.references.clone(), self.state.values.clone());
        self.frames.push(Frame { function, jumps: BTreeMap::new() });
        arguments.resize(function.parameters.len(), Value::Unknown);
        // Arrays last, as their bounds may name other parameters.
        let mut pairs: Vec<_> = function.parameters.iter().copied().zip(arguments).collect();
        pairs.sort_by_key(|(parameter, _)| {
            self.usage.program.variables[*parameter].dimensions.len()
        });
        pairs.into_iter().for_each(|(parameter, argument)| self.bind(parameter, argument));
        function.result.iter().for_each(|&result| self.declare(result));
        self.run(&function.body);
        self.land(RETURN);
        let left = self.frames.pop().expect("it was pushed above").jumps;
        self.obstacles.extend(left.values().map(|(_, line)| Obstacle::backward_jump(*line)));
        let result = function.result.and_then(|result| self.state.values.get(&result).cloned());
        self.references = saved.0;
        if depth > 0 {
            // The inner call has used the same variables as the outer one.
            let overwritten =
                self.state.values.iter_mut().filter(|(v, now)| saved.1.get(v) != Some(now));
            overwritten.for_each(|(_, value)| *value = Value::Unknown);
        }
        result.unwrap_or(Value::Unknown)
    }

    fn vague(&mut self, argument: &Value) -> Value {
        match argument {
            Value::Pointer(target) => Value::Pointer(Location::unknown(target.root.variable())),
            _ => Value::Unknown,
        }
    }

    /// Gives a parameter its argument, or a reference its target.
    pub(super) fn bind(&mut self, variable: VariableId, value: Value) {
        self.declare(variable);
        let declared = &self.usage.program.variables[variable];
        match (declared.storage, declared.kind, value) {
            (Storage::Reference, _, Value::Pointer(target)) => {
                let target = self.reshape(variable, target);
                self.references.insert(variable, target);
            }
            (_, Kind::Integer, value @ Value::Number(_))
            | (_, Kind::Pointer, value @ Value::Pointer(_)) => {
                self.state.values.insert(variable, value);
            }
            _ => {}
        }
    }

    /// Works out which of the argument's elements a dummy array's subscripts mean.
    fn reshape(&mut self, dummy: VariableId, mut target: Location) -> Location {
        let variables = &self.usage.program.variables;
        let rank = variables[dummy].dimensions.len();
        if rank == 0 {
            return target;
        }
        let is_open = |part: &Part| matches!(part, Part::Span(_));
        let is_element = matches!(target.path.last(), Some(Part::Index(_)));
        if !is_element && !target.path.iter().any(is_open) {
            let whole = target.inside().filter(|_| target.path.is_empty());
            let array = target.clone();
            let own_rank = whole.map(|whole| variables[whole].dimensions.len());
            for dimension in
                0..own_rank.or(variables[dummy].takes_shape.then_some(rank)).unwrap_or(0)
            {
                let [first, last] = [0, 1].map(|side| self.bound(&array, dimension, side));
                target.path.push(Part::Span(Span { is_full: true, ..Span::dense(first, last) }));
            }
        }
        let mut spans: Vec<_> = target
            .path
            .iter_mut()
            .filter_map(|part| match part {
                Part::Span(span) => Some(span),
                _ => None,
            })
            .collect();
        if spans.len() != rank {
            self.blur(&mut target);
            return target;
        }
        let mut is_aligned = true;
        for (dimension, span) in spans.iter_mut().enumerate() {
            let [lower, upper] = [0, 1].map(|side| self.declared_bound(dummy, dimension, side));
            let extent = lower.as_ref().zip(upper).map(|(lower, upper)| &upper - lower);
            let fits = variables[dummy].takes_shape || extent == Some(&span.last - &span.first);
            is_aligned &= fits || dimension + 1 == rank;
            span.known_as = lower;
            if !fits {
                // The dummy may be shorter, so that assigning all of it is not assigning all of this.
                span.is_full = false;
                span.last = extent.map_or_else(|| self.unknown(), |extent| &span.first + &extent);
            }
        }
        if !is_aligned {
            self.blur(&mut target);
        }
        target
    }

    pub(super) fn bound_of_dummy(
        &mut self,
        dummy: VariableId,
        dimension: usize,
        side: usize,
    ) -> Value {
        let mut spans = self.references[&dummy].path.iter().filter_map(|part| match part {
            Part::Span(span) => Some(span),
            _ => None,
        });
        let bound = spans.nth(dimension).filter(|span| span.is_dense).and_then(|span| {
            let extent = if side == 0 { Polynomial::default() } else { &span.last - &span.first };
            Some(span.known_as.as_ref()? + &extent)
        });
        bound.map_or(Value::Unknown, Value::Number)
    }
}
