//! From what an iteration does to a class for each variable.

use std::collections::{BTreeMap, BTreeSet};

use crate::cover::is_covered;
use crate::dependence::{Doubt, Meeting, Tester};
use crate::iteration::{Access, Iteration, Location, Origin, Root, contains};
use crate::liveness::is_read_after;
use crate::program::{Function, Kind, Loop, Operator, Program, Statement, Variable, VariableId};
use crate::scope::{Class, Conflict, Obstacle, Scope, Scoped, Touch};
use crate::usage::Usage;
use crate::visit::{Node, walk};

/// The work grows with a high power of the depth.
const DEEPEST_NEST: usize = 24;

/// `target` is one of the loops of `home`.
pub fn scope(program: &Program, home: &Function, target: &Loop) -> Scope {
    let language = home.language;
    let refusal = |what: String, is_certain| {
        let obstacles = vec![Obstacle { what, is_certain, line: target.line }];
        Scope { language, variables: Vec::new(), obstacles }
    };
    if target.counter.is_none() {
        let what = "does not count an integer from one value to another, as OpenMP needs";
        return refusal(what.into(), true);
    }
    if target.body.iter().any(|inner| Node::Statement(inner).loop_depth() >= DEEPEST_NEST) {
        return refusal(format!("has loops nested more than {DEEPEST_NEST} deep"), false);
    }
    let usage = Usage::of(program);
    let iteration = Iteration::of(&usage, home, target);
    let judge = Judge { tester: Tester { usage: &usage, home, iteration: &iteration }, target };
    let (mut variables, mut obstacles) = (judge.variables(), iteration.obstacles.clone());
    if iteration.symbols.is_exhausted() {
        let what = "has more accesses and conditions than can be compared".into();
        obstacles.push(Obstacle { what, is_certain: false, line: target.line });
        variables.clear();
    }
    Scope { language, variables, obstacles }
}

struct Judge<'a> {
    tester: Tester<'a>,
    target: &'a Loop,
}

/// The gravest meeting that a variable has a part in.
#[derive(Clone, Copy)]
struct Clash<'a> {
    meeting: Meeting,
    earlier: &'a Access,
    later: &'a Access,
}

impl Clash<'_> {
    /// Of those that are equally sure, a value that flows between iterations explains the most.
    fn gravity(&self) -> (bool, bool, bool, bool) {
        let Access { location, written, is_write, .. } = self.later;
        let takes_over = !is_write && !written.iter().any(|own| contains(own, location));
        let is_blind = self.earlier.is_untraceable || self.later.is_untraceable;
        (self.meeting == Meeting::Surely, is_blind, takes_over, self.earlier.is_write && *is_write)
    }
}

impl<'a> Judge<'a> {
    fn declared(&self, variable: VariableId) -> &'a Variable {
        &self.tester.usage.program.variables[variable]
    }

    fn own_accesses(&self, variable: VariableId) -> Vec<&'a Access> {
        let all = self.tester.iteration.accesses.iter();
        all.filter(|access| access.location.inside() == Some(variable)).collect()
    }

    /// Those that the loop's own text names, in order.
    fn named(&self) -> Vec<VariableId> {
        let mut named: Vec<_> =
            self.target.counter.iter().map(|counter| counter.variable).collect();
        let mut see = |node: Node| named.extend(node.variable().filter(|new| !named.contains(new)));
        self.target.header().for_each(|part| Node::Expression(part).visit(&mut see));
        walk(&self.target.body, see);
        named
    }

    fn variables(&self) -> Vec<Scoped> {
        let named = self.named();
        let mut clashes = self.clashes(&BTreeSet::new());
        let mut copies = BTreeMap::new();
        for &variable in &named {
            let clashes_itself = clashes.contains_key(&Some(variable))
                && self.meetings(variable).any(|meeting| meeting != Meeting::Never);
            if variable == named[0] || clashes_itself {
                copies.extend(self.copy_for_each_thread(variable).map(|copy| (variable, copy)));
            }
        }
        if copies.len() > 1 {
            clashes = self.clashes(&copies.keys().copied().collect());
        }
        let unnamed = clashes.keys().filter(|key| key.is_none_or(|key| !named.contains(&key)));
        let all: Vec<_> = named.iter().copied().map(Some).chain(unnamed.copied()).collect();
        let hidden =
            Variable { name: "(a pointer)".into(), is_unlisted: true, ..Variable::default() };
        let scoped = all.into_iter().filter_map(|variable| {
            let declared = variable.map_or(&hidden, |variable| self.declared(variable));
            let is_local = variable.is_some_and(|v| self.tester.iteration.locals.contains(&v));
            let copy = variable.and_then(|variable| copies.remove(&variable));
            let clash = clashes.get(&variable);
            let (class, reason) = match (clash, copy) {
                _ if declared.is_per_thread => (
                    Class::Unresolved,
                    "Each thread has its own already, which would not hold this thread's value."
                        .into(),
                ),
                // Its own class stands: the doubt is about the pointer, and is listed there.
                (Some(clash), Some(copy))
                    if clash.meeting != Meeting::Surely
                        && clash.earlier.location.root != clash.later.location.root
                        && !self.is_followed(variable)
                        && declared.overlay.is_none() =>
                {
                    copy
                }
                (Some(clash), copy) => {
                    let (class, reason) = self.explain(clash, declared);
                    // A traced run would share it, and so prove nothing about the copy.
                    (
                        if copy.is_some() && class == Class::Doubtful {
                            Class::Unresolved
                        } else {
                            class
                        },
                        reason,
                    )
                }
                (None, _) if declared.name.is_empty() => return None,
                (None, _) if is_local => (Class::Private, "Declared inside the loop.".into()),
                (None, Some(copy)) => copy,
                (None, None) => (Class::Shared, self.why_shared(variable?).into()),
            };
            let is_named = variable.is_some_and(|variable| named.contains(&variable));
            Some(Scoped {
                name: declared.aliases.get(&self.tester.home.key).unwrap_or(&declared.name).clone(),
                class,
                reason,
                is_listed: is_named
                    && !is_local
                    && !variable.is_some_and(|v| self.is_declared_inside(v))
                    && !declared.is_unlisted,
                conflict: clash.filter(|_| !class.is_settled()).map(|clash| self.conflict(clash)),
                is_rounded: declared.kind != Kind::Integer
                    && matches!(class, Class::Reduction(Operator::Add | Operator::Multiply)),
            })
        });
        scoped.collect()
    }

    fn is_declared_inside(&self, variable: VariableId) -> bool {
        let declares =
            |node| matches!(node, Node::Statement(Statement::Declare(v)) if *v == variable);
        self.target.body.iter().any(|statement| Node::Statement(statement).any(declares))
    }

    fn is_followed(&self, variable: Option<VariableId>) -> bool {
        let mut all = self.tester.iteration.accesses.iter().map(|access| &access.location);
        all.any(|location| location.root.variable() == variable && location.inside().is_none())
    }

    /// Of each pair of accesses to the variable itself, of which one writes.
    fn meetings(&self, variable: VariableId) -> impl Iterator<Item = Meeting> {
        let own = self.own_accesses(variable);
        let pairs: Vec<_> = own.iter().flat_map(|&a| own.iter().map(move |&b| (a, b))).collect();
        pairs
            .into_iter()
            .filter(|(a, b)| a.is_write || b.is_write)
            .map(|(a, b)| self.tester.meeting(a, b))
    }

    /// By variable. Those in `copied` no longer meet themselves.
    fn clashes(&self, copied: &BTreeSet<VariableId>) -> BTreeMap<Option<VariableId>, Clash<'a>> {
        let mut distinct: Vec<&Access> = Vec::new();
        for access in &self.tester.iteration.accesses {
            let is_same = |known: &&Access| {
                (known.is_write, known.is_untraceable) == (access.is_write, access.is_untraceable)
                    && known.location == access.location
                    && known.facts == access.facts
            };
            if !distinct.iter().any(is_same) {
                distinct.push(access);
            }
        }
        let mut gravest: BTreeMap<_, Clash> = BTreeMap::new();
        for (&earlier, &later) in distinct.iter().flat_map(|a| distinct.iter().map(move |b| (a, b)))
        {
            if self.tester.iteration.symbols.is_exhausted() {
                break;
            }
            let inside = earlier.location.inside();
            let is_copied =
                inside == later.location.inside() && inside.is_some_and(|v| copied.contains(&v));
            if is_copied || !(earlier.is_write || later.is_write) {
                continue;
            }
            let clash = Clash { meeting: self.tester.meeting(earlier, later), earlier, later };
            for access in [earlier, later].into_iter().filter(|_| clash.meeting != Meeting::Never) {
                let known = gravest.entry(access.location.root.variable()).or_insert(clash);
                if clash.gravity() > known.gravity() {
                    *known = clash;
                }
            }
        }
        gravest
    }

    /// The class that frees the iterations from each other by giving each thread a copy.
    fn copy_for_each_thread(&self, variable: VariableId) -> Option<(Class, String)> {
        let Tester { usage, home, iteration } = self.tester;
        let (declared, own) = (self.declared(variable), self.own_accesses(variable));
        let is_out_of_reach = declared.is_unlisted || self.is_declared_inside(variable);
        if declared.is_uncopyable
            || is_out_of_reach
            || iteration.named_by_callees.contains(&variable)
        {
            return None;
        }
        let is_wanted = is_read_after(usage, home, self.target, variable);
        if self.target.counter.as_ref().is_some_and(|counter| counter.variable == variable) {
            return Some(match is_wanted {
                true => {
                    (Class::LastPrivate, "The loop's index, which may be read afterwards.".into())
                }
                false => (Class::Private, "The loop's index.".into()),
            });
        }
        let line = own.iter().find(|access| access.is_write)?.line.number;
        if let Some(operator) = common_update(&own)
            && declared.kind != Kind::Other
            && own.iter().all(|access| self.has_plain_subscripts(access))
            && self.meetings(variable).any(|meeting| meeting == Meeting::Surely)
        {
            let cost = match declared.dimensions.is_empty() {
                true => "",
                false => " Each thread has a copy of the whole array, on its stack.",
            };
            let reason = format!("Only {} (line {line}).{cost}", accumulation(operator));
            return Some((Class::Reduction(operator), reason));
        }
        if let Some(&step) = iteration.steps.get(&variable) {
            let reason = format!("Every iteration adds {step} to it (line {line}).");
            return Some((Class::Linear(step), reason));
        }
        let (writes, reads): (Vec<&Access>, Vec<_>) =
            own.iter().partition(|access| access.is_write);
        let mut exposed = reads
            .iter()
            .filter(|read| !is_covered(&iteration.symbols, read, &read.written))
            .peekable();
        let reads_the_original = exposed.peek().is_some();
        let is_rewritten = |read: &&Access| {
            writes.iter().any(|write| {
                [self.tester.meeting(write, read), self.tester.meeting(read, write)]
                    != [Meeting::Never; 2]
            })
        };
        // An array that is only written is a result, even if nothing here reads it.
        let is_output =
            reads.is_empty() && writes.iter().any(|write| !write.location.path.is_empty());
        if is_output || exposed.any(is_rewritten) {
            return None;
        }
        let set = format!("Set in each iteration (line {line}) before it is used");
        if !is_wanted {
            return Some(match reads_the_original {
                true => (
                    Class::FirstPrivate,
                    format!(
                        "Part of it is scratch space (line {line}); the rest is set before the loop."
                    ),
                ),
                false => (Class::Private, format!("{set}, and not read afterwards.")),
            });
        }
        // The last iteration's copy is right only if every iteration writes the same elements.
        let is_fixed =
            |region: &&Location| region.subscripts().all(|each| iteration.symbols.depth(each) == 0);
        let always: Vec<_> = iteration.written.iter().filter(is_fixed).cloned().collect();
        let class = match always.contains(&Location::of(variable)) && !reads_the_original {
            true => Class::LastPrivate,
            false => Class::FirstAndLastPrivate,
        };
        let is_always_written =
            writes.iter().all(|write| is_covered(&iteration.symbols, write, &always));
        is_always_written.then(|| (class, format!("{set}; its last value may be read afterwards.")))
    }

    /// Subscripts from data may never collide. A traced run tells, and may spare the copies.
    fn has_plain_subscripts(&self, access: &Access) -> bool {
        let symbols = &self.tester.iteration.symbols;
        let mut all = access.location.subscripts().flat_map(|subscript| subscript.symbols());
        all.all(|symbol| !symbols.varies(symbol) || symbols.origin(symbol) == Origin::Counter)
    }

    fn why_shared(&self, variable: VariableId) -> &'static str {
        let mut all = self.tester.iteration.accesses.iter();
        match all.any(|access| access.is_write && access.location.root == Root::Variable(variable))
        {
            true => "No element that one iteration writes is touched by another.",
            false => "Only read.",
        }
    }

    fn explain(&self, clash: &Clash, declared: &Variable) -> (Class, String) {
        let Conflict { earlier, later, .. } = self.conflict(clash);
        let (first, second) = (earlier.line.number, later.line.number);
        let Meeting::Perhaps(doubt) = clash.meeting else {
            let (before, after) = (earlier.verb(), later.verb());
            return (
                Class::Dependent,
                format!(
                    "What is {before} on line {first} is {after} on line {second} by a later iteration."
                ),
            );
        };
        let lines = if first == second {
            format!("line {first}")
        } else {
            format!("lines {first} and {second}")
        };
        let names = [clash.earlier, clash.later]
            .into_iter()
            .filter_map(|access| access.location.root.variable());
        let other = names
            .map(|variable| &self.declared(variable).name)
            .find(|name| **name != declared.name && !name.is_empty());
        let reason = match (doubt, other) {
            (Doubt::Subscripts, _) => {
                format!("Its subscripts ({lines}) depend on values that the source does not give.")
            }
            (Doubt::Straying, _) => {
                format!("A subscript ({lines}) runs out of its row, into the next.")
            }
            (Doubt::Rows, _) => {
                format!("The pointers in it may lead to the same memory ({lines}).")
            }
            (Doubt::Aliasing, Some(other)) => {
                format!("It may be the same memory as `{other}` ({lines}).")
            }
            (Doubt::Aliasing, None) => {
                format!("Where it points cannot be told from the source ({lines}).")
            }
        };
        let is_blind = clash.earlier.is_untraceable || clash.later.is_untraceable;
        (if is_blind { Class::Unresolved } else { Class::Doubtful }, reason)
    }

    fn conflict(&self, clash: &Clash) -> Conflict {
        let touch = |access: &Access| Touch { line: access.line, is_write: access.is_write };
        Conflict {
            earlier: touch(clash.earlier),
            later: touch(clash.later),
            advice: self.advice(&clash.earlier.location).into(),
        }
    }

    fn advice(&self, location: &Location) -> &'static str {
        let iteration = self.tester.iteration;
        let is_alike = |access: &&Access| {
            access.location.root == location.root && access.location.split().0 == location.split().0
        };
        let all: Vec<_> = iteration.accesses.iter().filter(is_alike).collect();
        let is_scratch = all.iter().all(|access| {
            access.is_write || is_covered(&iteration.symbols, access, &access.written)
        });
        match location.inside() {
            Some(variable)
                if iteration.named_by_callees.contains(&variable)
                    && self.declared(variable).dimensions.is_empty() =>
            {
                "A called function uses it directly, and would not see a thread's own copy. Pass it as an argument."
            }
            _ if common_update(&all).is_some() => {
                "It is only accumulated into. Use a plain variable for that, an array reduction, or `omp atomic`."
            }
            Some(_) if is_scratch && location.path.is_empty() => {
                "Not every iteration sets it, and its last value may be read afterwards. `lastprivate(conditional: …)` gives that, where the compiler has it."
            }
            _ if is_scratch && all.iter().any(|access| !access.is_write) => {
                "It is scratch space that all iterations share. Declare or allocate it inside the loop."
            }
            Some(_)
                if location.path.is_empty()
                    && all.iter().any(|access| access.update == Some(Operator::Add)) =>
            {
                "Its running value is used, and it is no integer with a constant step. Compute it from the loop's index if you can."
            }
            _ => "",
        }
    }
}

/// The operator, if all the accesses are parts of updates with the same one.
fn common_update(accesses: &[&Access]) -> Option<Operator> {
    let operator = accesses.first()?.update?;
    accesses.iter().all(|access| access.update == Some(operator)).then_some(operator)
}

fn accumulation(operator: Operator) -> &'static str {
    match operator {
        Operator::Add => "added to",
        Operator::Multiply => "multiplied",
        Operator::Min => "lowered to a minimum",
        Operator::Max => "raised to a maximum",
        Operator::And | Operator::Or => "combined with truth values",
        _ => "combined bit by bit",
    }
}
