//! From places in the source to locations, and the reads and writes of them.

use super::values::Value;
use super::{Access, Location, Machine, Origin, Part, Root, Span};
use crate::polynomial::Polynomial;
use crate::program::{Base, Expression, Kind, Language, Line, Operator, Place, Step, VariableId};
use crate::solver::Constraint;

impl<'a> Machine<'a> {
    pub(super) fn variable(&self, variable: VariableId) -> Location {
        self.references.get(&variable).cloned().unwrap_or(Location::of(variable))
    }

    pub(super) fn locate(&mut self, place: &'a Place) -> Location {
        let mut location = match &place.base {
            Base::Variable(variable) => {
                self.named_by_callees.extend((self.frames.len() > 1).then_some(*variable));
                self.variable(*variable)
            }
            Base::Pointee(pointer) => match self.evaluate(pointer) {
                Value::Pointer(target) => target,
                _ => Location::unknown(pointer.origin()),
            },
        };
        // Subscripts go first to the open dimensions of what a dummy array stands for.
        let mut open: Vec<_> = (0..location.path.len())
            .filter(|&at| matches!(location.path[at], Part::Span(_)))
            .rev()
            .collect();
        for step in &place.steps {
            let part = match step {
                Step::Field(name) => Part::Field(name.clone()),
                Step::Index(index) => Part::Index(self.number(index)),
                Step::Section(limits) => {
                    Part::Span(self.section(&location, limits, !open.is_empty()))
                }
                Step::Offset(amount) => {
                    location = location.offset(&self.number(amount));
                    continue;
                }
                Step::Anywhere => {
                    self.blur(&mut location);
                    continue;
                }
            };
            match open.pop_if(|_| !matches!(part, Part::Field(_))) {
                Some(at) => location.path[at] = self.narrow(&location.path[at], step, part),
                None => location.path.push(part),
            }
        }
        location
    }

    /// Makes it some unknown part of the same object.
    pub(super) fn blur(&mut self, location: &mut Location) {
        let inside = location.split().0.len();
        let first = location.path[inside..].iter().position(|part| !matches!(part, Part::Field(_)));
        location.path.truncate(inside + first.unwrap_or(0));
        location.path.push(Part::Index(self.unknown()));
        location.path.push(Part::Field(String::new()));
    }

    fn narrow(&mut self, outer: &Part, step: &Step, part: Part) -> Part {
        let Part::Span(outer) = outer else { unreachable!("only spans are open") };
        if matches!(step, Step::Section(limits) if limits.iter().all(Option::is_none)) {
            return Part::Span(outer.clone());
        }
        let shift =
            outer.known_as.as_ref().filter(|_| outer.is_dense).map(|as_| &outer.first - as_);
        match (part, shift) {
            (Part::Index(index), Some(shift)) => Part::Index(&index + &shift),
            (Part::Span(span), Some(shift)) => {
                Part::Span(Span { first: &span.first + &shift, last: &span.last + &shift, ..span })
            }
            (Part::Index(_), None) => {
                let somewhere = self.unknown();
                self.state.facts.extend(outer.holds(&somewhere));
                Part::Index(somewhere)
            }
            _ => Part::Span(Span { is_full: false, is_dense: false, ..outer.clone() }),
        }
    }

    fn section(
        &mut self,
        array: &Location,
        limits: &'a [Option<Expression>; 3],
        is_dummy: bool,
    ) -> Span {
        let dimension = array.path.iter().rev().take_while(|part| is_subscript(part)).count();
        let array = Location {
            root: array.root,
            path: array.path[..array.path.len() - dimension].to_vec(),
        };
        let [first, last] = [0, 1].map(|side| match &limits[side] {
            Some(limit) => self.number(limit),
            None if is_dummy => self.unknown(),
            None => self.bound(&array, dimension, side),
        });
        match limits[2].as_ref().map_or(Some(1), |stride| self.number(stride).constant()) {
            Some(1) => Span { is_full: limits[..2] == [None, None], ..Span::dense(first, last) },
            Some(2..) => Span { is_dense: false, ..Span::dense(first, last) },
            _ => Span { is_dense: false, ..Span::dense(self.unknown(), self.unknown()) },
        }
    }

    pub(super) fn declared_bound(
        &mut self,
        array: VariableId,
        dimension: usize,
        side: usize,
    ) -> Option<Polynomial> {
        let bound =
            self.usage.program.variables[array].dimensions.get(dimension)?[side].as_ref()?;
        let has_changed = |node: crate::Node| {
            node.variable().is_some_and(|variable| !self.usage.is_never_changed(variable))
        };
        if crate::Node::Expression(bound).any(has_changed) {
            return None;
        }
        Some(self.unnoticed(bound))
    }

    /// A value that the program does not itself work out here.
    fn unnoticed(&mut self, expression: &'a Expression) -> Polynomial {
        let before = (self.accesses.len(), self.named_by_callees.clone());
        let value = self.number(expression);
        self.accesses.truncate(before.0);
        self.named_by_callees = before.1;
        value
    }

    pub(super) fn bound(&mut self, array: &Location, dimension: usize, side: usize) -> Polynomial {
        let whole = array.inside().filter(|_| array.path.is_empty());
        if let Some(known) = whole.and_then(|array| self.declared_bound(array, dimension, side)) {
            return known;
        }
        match array.root {
            Root::Variable(variable) if !self.is_reshaped(variable) => {
                self.named(format!("bound {dimension} {side}"), array)
            }
            _ => self.unknown(),
        }
    }

    /// Its shape may differ between iterations.
    fn is_reshaped(&self, variable: VariableId) -> bool {
        self.locals.contains(&variable) || self.reshaped.contains(&variable)
    }

    /// A number that depends on nothing but the location.
    fn named(&mut self, what: String, location: &Location) -> Polynomial {
        let fields: Vec<_> = location.path.iter().filter(|part| !is_subscript(part)).collect();
        let name = format!("{what} {:?} {fields:?}", location.root);
        self.symbols
            .derived(name, location.subscripts().cloned().collect(), Origin::Data, |_| Vec::new())
    }

    pub(super) fn read(
        &mut self,
        location: Location,
        place: &Place,
        update: Option<Operator>,
    ) -> Value {
        let access = self.access(location.clone(), place.kind, false, place.line, update);
        let location_read = access.location.clone();
        if !self.state.is_dead {
            self.accesses.push(access);
        }
        let Root::Variable(variable) = location.root else { return Value::Unknown };
        let declared = &self.usage.program.variables[variable];
        let is_scalar = location.path.is_empty() && declared.dimensions.is_empty();
        if let Some(value) = self.state.values.get(&variable).filter(|_| is_scalar).cloned() {
            if value != Value::Unknown || place.kind != Kind::Integer {
                return value;
            }
            let value = Value::Number(self.unknown());
            self.state.values.insert(variable, value.clone());
            return value;
        }
        let may_change = self.changing.contains(&variable)
            || self.locals.contains(&variable)
            || self.rewritten.contains(&(variable, place.kind));
        match place.kind {
            Kind::Pointer if !self.is_repointed(&location) => {
                let mut target = location;
                target.path.push(Part::Follow);
                Value::Pointer(target)
            }
            Kind::Integer if may_change => Value::Number(self.unknown()),
            Kind::Integer if is_scalar => Value::Number(self.initial(variable)),
            Kind::Integer if declared.dimensions.is_empty() || !location.path.is_empty() => {
                Value::Number(self.named("value".into(), &location_read))
            }
            _ => Value::Unknown,
        }
    }

    /// The pointer there may not be the one that it was before the loop.
    fn is_repointed(&self, pointer: &Location) -> bool {
        pointer.root.variable().is_none_or(|variable| {
            self.locals.contains(&variable)
                || [Kind::Pointer, Kind::Other]
                    .iter()
                    .any(|&kind| self.rewritten.contains(&(variable, kind)))
        })
    }

    /// The value of an integer that the loop does not change.
    fn initial(&mut self, variable: VariableId) -> Polynomial {
        let Some(definition) = self.usage.definition(variable).filter(|_| self.defining < 8) else {
            return self.named("value".into(), &Location::of(variable));
        };
        let (before, frames) = (self.accesses.len(), self.frames.split_off(1));
        self.defining += 1;
        let value = self.evaluate(definition);
        self.defining -= 1;
        self.frames.extend(frames);
        self.accesses.truncate(before);
        match value {
            Value::Number(value) if self.symbols.depth(&value) == 0 => value,
            _ => self.named("value".into(), &Location::of(variable)),
        }
    }

    /// Gives the value as it is stored.
    pub(super) fn write(
        &mut self,
        location: Location,
        kind: Kind,
        line: Line,
        value: Value,
        update: Option<Operator>,
    ) -> Value {
        let value = match (kind, value) {
            (Kind::Integer, value @ Value::Number(_))
            | (Kind::Pointer, value @ Value::Pointer(_)) => value,
            _ => Value::Unknown,
        };
        let access = self.access(location.clone(), kind, true, line, update);
        if self.state.is_dead {
            return value;
        }
        self.accesses.push(access);
        if matches!(location.root, Root::Unknown(_)) {
            let usage = self.usage;
            let reachable =
                self.state.values.iter_mut().filter(|(variable, _)| usage.get(**variable).escapes);
            reachable.for_each(|(_, value)| *value = Value::Unknown);
        } else if let Some(variable) = location.inside() {
            let is_scalar = self.usage.program.variables[variable].dimensions.is_empty();
            let held =
                if is_scalar && location.path.is_empty() { value.clone() } else { Value::Unknown };
            self.state.values.insert(variable, held);
            // `a = a + b` keeps the shape that `a` has.
            if !is_scalar && location.path.is_empty() && update.is_none() {
                self.reshaped.insert(variable);
            }
        }
        let has_gaps =
            location.path.iter().any(|part| matches!(part, Part::Span(span) if !span.is_dense));
        if !has_gaps && !self.state.written.contains(&location) {
            self.state.written.push(location);
        }
        value
    }

    fn access(
        &mut self,
        mut location: Location,
        kind: Kind,
        is_write: bool,
        line: Line,
        update: Option<Operator>,
    ) -> Access {
        let mut facts = self.state.facts.clone();
        let strays = self.strays(&location);
        if let Some(variable) = location.inside().filter(|_| location.path.is_empty()) {
            for dimension in 0..self.usage.program.variables[variable].dimensions.len() {
                let [first, last] =
                    [0, 1].map(|side| self.bound(&Location::of(variable), dimension, side));
                location.path.push(Part::Span(Span::dense(first, last)));
            }
        }
        for part in &mut location.path {
            if let Part::Span(span) = part {
                let origin = if span.is_dense { Origin::Counter } else { Origin::Arithmetic };
                let each = Polynomial::symbol(self.symbols.fresh(self.counters.len() + 1, origin));
                facts.extend(span.holds(&each));
                *part = Part::Index(each);
            }
        }
        let written = self
            .state
            .written
            .iter()
            .filter(|earlier| earlier.root == location.root)
            .cloned()
            .collect();
        let is_untraceable = self.is_in_library;
        Access { location, kind, is_write, line, facts, update, written, is_untraceable, strays }
    }

    /// Whether a subscript, other than the slowest, surely leaves its dimension.
    fn strays(&mut self, location: &Location) -> bool {
        let Some(array) = location.root.variable().filter(|_| !self.is_rehearsal) else {
            return false;
        };
        let is_direct = location.inside().is_some();
        let inside = location.split().1;
        let rank = inside.iter().take_while(|part| is_subscript(part)).count();
        let slowest =
            if self.frame().function.language == Language::C { 0 } else { rank.saturating_sub(1) };
        (0..rank).filter(|&dimension| dimension != slowest).any(|dimension| {
            let Part::Index(index) = &inside[dimension] else { return false };
            [0, 1].into_iter().any(|side| {
                let in_c = (slowest == 0 && side == 0).then(Polynomial::default);
                let declared = is_direct.then(|| self.declared_bound(array, dimension, side));
                let allocated = self.usage.program.variables[array]
                    .allocated
                    .get(dimension)
                    .filter(|_| is_direct);
                let likely = allocated.map(|bounds| self.unnoticed(&bounds[side]));
                let Some(bound) = declared.flatten().or(likely).or(in_c) else { return false };
                let excess = if side == 0 { &bound - index } else { index - &bound };
                self.greatest(&excess).is_some_and(|most| most > 0)
                    && !self.symbols.proves(&self.state.facts, &Constraint::NotNegative(-&excess))
            })
        })
    }

    /// The most that a value gets to in the open loops, if that is a plain number.
    fn greatest(&self, value: &Polynomial) -> Option<i64> {
        let mut value = value.clone();
        for (counter, range) in self.counters.iter().rev() {
            let Some(range) = range else { continue };
            let (factor, rest) = value.split(*counter);
            let end = if factor.constant()? > 0 { &range.last } else { &range.first };
            value = &rest + &factor.times(end);
        }
        value.constant()
    }
}

fn is_subscript(part: &Part) -> bool {
    matches!(part, Part::Index(_) | Part::Span(_))
}
