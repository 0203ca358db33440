//! Branches, jumps and loops.

use std::collections::BTreeSet;

use super::values::Value;
use super::{Location, Machine, Origin, Part, Root, Span, State};
use crate::polynomial::{Polynomial, Symbol};
use crate::program::{Counter, Kind, Label, Language, Line, Loop, Statement, VariableId};
use crate::solver::Constraint;
use crate::visit::Node;

impl<'a> Machine<'a> {
    pub(super) fn branch(
        &mut self,
        condition: Value,
        yes: impl FnOnce(&mut Self),
        no: impl FnOnce(&mut Self),
    ) {
        let [if_true, if_false] = condition.truth();
        let mut other = self.state.clone();
        self.state.facts.extend(if_true);
        other.facts.extend(if_false);
        yes(self);
        std::mem::swap(&mut self.state, &mut other);
        no(self);
        self.merge(other);
    }

    /// The order of what is printed on the way to a failure does not matter.
    pub(super) fn arm(&mut self, statements: &'a [Statement]) {
        let before = self.obstacles.len();
        self.run(statements);
        let jumps = |node| matches!(node, Node::Statement(Statement::Jump(..)));
        let is_straight = || !statements.iter().any(|each| Node::Statement(each).any(jumps));
        if matches!(statements.last(), Some(Statement::Fail)) && is_straight() {
            self.obstacles.truncate(before);
        }
    }

    /// Keeps what is also true of `other`.
    fn merge(&mut self, other: State) {
        if self.state.is_dead {
            self.state = other;
            return;
        } else if other.is_dead {
            return;
        }
        let state = &mut self.state;
        for variable in other.values.keys() {
            state.values.entry(*variable).or_insert(Value::Unknown);
        }
        for (variable, value) in &mut state.values {
            if other.values.get(variable) != Some(value) {
                *value = Value::Unknown;
            }
        }
        state.facts.retain(|fact| other.facts.contains(fact));
        let within = |these: &[Location], those: &[Location]| -> Vec<Location> {
            let is_covered = |one: &&Location| those.iter().any(|all| super::contains(all, one));
            these.iter().filter(is_covered).cloned().collect()
        };
        let mut both = within(&state.written, &other.written);
        let more = within(&other.written, &state.written);
        both.extend(more.into_iter().filter(|one| !state.written.contains(one)));
        state.written = both;
    }

    pub(super) fn jump(&mut self, label: Label, line: Line) {
        if !self.state.is_dead {
            self.land(label);
            let state = self.state.clone();
            self.frame().jumps.insert(label, (state, line));
            self.state.is_dead = true;
        }
    }

    pub(super) fn land(&mut self, label: Label) {
        if let Some((state, _)) = self.frame().jumps.remove(&label) {
            self.merge(state);
        }
    }

    /// Runs the loop under study. Gives its counter, and whether that goes down.
    pub(super) fn study(&mut self, target: &'a Loop) -> (Symbol, bool) {
        let counter = target.counter.as_ref().expect("only counted loops are studied");
        let limits = self.limits(counter);
        let header = std::mem::take(&mut self.accesses);
        self.counters.push((0, None));
        let changed = self.rehearse(target);
        self.counters.pop();
        self.forget(&changed);
        let scalars = header.iter().filter(|read| read.location.path.is_empty());
        for variable in scalars.filter_map(|read| read.location.inside()) {
            if changed.contains(&variable) {
                let name = &self.usage.program.variables[variable].name;
                self.obstacle(format!("changes `{name}`, which sets its range"), true, target.line);
            }
        }
        // Each thread works the range out for itself, perhaps after another has begun.
        self.accesses = header;
        self.accesses.retain(|read| !read.location.path.is_empty());
        if changed.contains(&counter.variable) {
            self.obstacle("changes its own index", true, target.line);
        }
        let descends = limits[2].constant() == Some(-1);
        let symbol = self.open(counter, limits.clone());
        let others = changed.iter().copied().filter(|&variable| variable != counter.variable);
        self.start_integers(others, symbol, &limits);
        self.state.written.push(Location::of(counter.variable));
        self.run(&target.body);
        for (label, (_, line)) in std::mem::take(&mut self.frame().jumps) {
            let is_inside =
                |node| matches!(node, Node::Statement(Statement::Label(l)) if *l == label);
            match target.body.iter().any(|each| Node::Statement(each).any(is_inside)) {
                true => self.obstacles.push(super::Obstacle::backward_jump(line)),
                false => self.obstacles.push(super::Obstacle::early_exit(line)),
            }
        }
        (symbol, descends)
    }

    fn limits(&mut self, counter: &'a Counter) -> [Polynomial; 3] {
        [&counter.first, &counter.last, &counter.step].map(|part| self.number(part))
    }

    /// The variables that the body writes.
    fn rehearse(&mut self, inner: &'a Loop) -> BTreeSet<VariableId> {
        let saved = (self.state.clone(), self.frame().clone(), self.references.clone());
        let (accesses, obstacles) = (self.accesses.len(), self.obstacles.len());
        let was_rehearsal = std::mem::replace(&mut self.is_rehearsal, true);
        self.state.is_dead = false;
        self.run(&inner.body);
        self.is_rehearsal = was_rehearsal;
        self.obstacles.truncate(obstacles);
        (self.state, *self.frame(), self.references) = saved;
        let mut changed = BTreeSet::new();
        for access in self.accesses.drain(accesses..).filter(|access| access.is_write) {
            changed.extend(access.location.inside());
            self.rewritten.extend(access.location.root.variable().map(|root| (root, access.kind)));
        }
        self.changing.extend(&changed);
        changed
    }

    fn forget(&mut self, variables: &BTreeSet<VariableId>) {
        self.state.values.extend(variables.iter().map(|&variable| (variable, Value::Unknown)));
    }

    /// Gives the index the value of any one iteration.
    fn open(&mut self, counter: &Counter, [first, last, step]: [Polynomial; 3]) -> Symbol {
        let symbol = self.symbols.fresh(self.counters.len() + 1, Origin::Counter);
        let mut index = Polynomial::symbol(symbol);
        let stride = step.constant().unwrap_or(0);
        let is_dense = stride.abs() == 1;
        if stride != 0 && !is_dense {
            self.state.facts.push(Constraint::NotNegative(index.clone()));
            index = &first + &index.times(&step);
        }
        let range = if stride > 0 { Span::dense(first, last) } else { Span::dense(last, first) };
        if stride != 0 {
            self.state.facts.extend(range.holds(&index));
        }
        self.counters.push((symbol, is_dense.then_some(range)));
        self.locals.extend(counter.is_declared.then_some(counter.variable));
        self.state.values.insert(counter.variable, Value::Number(index));
        symbol
    }

    /// Runs a loop inside the one under study.
    pub(super) fn repeat(&mut self, inner: &'a Loop) {
        let mut limits = inner.counter.as_ref().map(|counter| self.limits(counter));
        let index = inner.counter.as_ref().map(|counter| self.variable(counter.variable));
        if let Some(index) = &index {
            self.write(index.clone(), Kind::Integer, inner.line, Value::Unknown, None);
        }
        let mut changed = if self.is_rehearsal { BTreeSet::new() } else { self.rehearse(inner) };
        let index = index.and_then(|index| index.inside());
        let moves_its_bound = inner.header().any(|part| {
            Node::Expression(part).any(|n| n.variable().is_some_and(|v| changed.contains(&v)))
        });
        if index.is_some_and(|index| changed.contains(&index))
            || (moves_its_bound && self.frame().function.language == Language::C)
        {
            limits = None;
        }
        changed.extend(index);
        self.forget(&changed);
        let (mut after, first_access) = (self.state.clone(), self.accesses.len());
        let waiting: Vec<_> = self.frame().jumps.values().map(|(_, line)| *line).collect();
        let ascends = limits.as_ref().is_some_and(|[.., step]| step.constant() == Some(1));
        match (&inner.counter, limits, index) {
            (Some(counter), Some(limits), Some(variable)) => {
                self.open(&Counter { variable, ..counter.clone() }, limits);
            }
            _ => self.counters.push((0, None)),
        }
        self.run(&inner.body);
        let depth = self.counters.len();
        let (symbol, range) = self.counters.pop().expect("it was pushed above");
        let is_left_early = self.frame().jumps.values().any(|(_, line)| !waiting.contains(line));
        if let Some(range) = range.filter(|_| !self.state.is_dead && !self.is_rehearsal) {
            let mut each = std::mem::take(&mut self.state.written);
            each.retain(|location| !after.written.contains(location));
            let now = Polynomial::symbol(symbol);
            let so_far = match ascends {
                true => Span::dense(range.first.clone(), now.plus(-1)),
                false => Span::dense(now.plus(1), range.last.clone()),
            };
            let swept = each.iter().filter_map(|one| self.swept(one, symbol, &so_far, depth));
            for earlier in swept.collect::<Vec<_>>() {
                let later = self.accesses[first_access..].iter_mut();
                let same = later.filter(|access| access.location.root == earlier.root);
                same.for_each(|access| access.written.push(earlier.clone()));
            }
            if !is_left_early {
                let runs = Constraint::at_most(&range.first, &range.last);
                let runs = self.symbols.proves(&after.facts, &runs);
                after.written.extend(each.iter().filter_map(|one| {
                    let is_fixed = one.subscripts().all(|each| self.symbols.depth(each) < depth);
                    self.swept(one, symbol, &range, depth)
                        .or((runs && is_fixed).then(|| one.clone()))
                }));
            }
        }
        // An uncounted loop ends only by a jump, which knows what was written before it.
        after.is_dead |= inner.counter.is_none();
        self.state = after;
        self.land(inner.exit);
        self.forget(&changed);
    }

    /// What writing `one` in each iteration of `range` amounts to, if that is a block.
    fn swept(
        &self,
        one: &Location,
        counter: Symbol,
        range: &Span,
        depth: usize,
    ) -> Option<Location> {
        let is_fixed = |value: &Polynomial| self.symbols.depth(value) < depth;
        let mut moving = 0;
        let path = one.path.iter().map(|part| match part {
            Part::Index(index) if !is_fixed(index) => {
                moving += 1;
                let (factor, rest) = index.split(counter);
                let span = match factor.constant().filter(|_| is_fixed(&rest))? {
                    1 => Span::dense(&rest + &range.first, &rest + &range.last),
                    -1 => Span::dense(&rest - &range.last, &rest - &range.first),
                    _ => return None,
                };
                Some(Part::Span(span))
            }
            Part::Span(span) if !is_fixed(&span.first) || !is_fixed(&span.last) => None,
            other => Some(other.clone()),
        });
        let path = path.collect::<Option<_>>()?;
        (moving == 1 && one.root != Root::Fresh).then_some(Location { root: one.root, path })
    }
}
