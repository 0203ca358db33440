//! Whether two objects that are reached in different ways may be the same memory.

use crate::iteration::{Access, Location, Part, Root};
use crate::program::{
    Base, Call, Expression, Function, Kind, Place, Statement, Step, Storage, Variable, VariableId,
};
use crate::usage::Usage;
use crate::visit::{Node, walk};

/// How far up the callers a promise of no overlap is checked.
const CALLERS_CHECKED: usize = 6;

pub fn may_overlap(usage: &Usage, home: &Function, a: &Access, b: &Access) -> bool {
    if let (Some(a), Some(b)) = (a.location.inside(), b.location.inside())
        && are_overlaid(usage, a, b)
    {
        return true;
    }
    // Only characters and whole records may stand for a value of another type.
    let is_typed = |kind| matches!(kind, Kind::Integer | Kind::Real | Kind::Pointer);
    if is_typed(a.kind) && is_typed(b.kind) && a.kind != b.kind {
        return false;
    }
    let (a, b) = (object(usage, &a.location), object(usage, &b.location));
    let test = Test { usage, home };
    ![(a, b), (b, a)].into_iter().any(|(a, b)| test.are_apart(a, b) || test.is_promised_apart(a, b))
}

fn are_overlaid(usage: &Usage, a: VariableId, b: VariableId) -> bool {
    let [a, b] = [a, b].map(|variable| usage.program.variables[variable].overlay.as_ref());
    a.zip(b).is_some_and(|(a, b)| a.area == b.area && a.layout != b.layout)
}

#[derive(Clone, Copy, PartialEq)]
enum Object {
    /// A variable's own storage.
    Named(VariableId),
    /// What a pointer variable or a reference stands for.
    Behind(VariableId),
    /// What a pointer further away points to.
    Beyond(Option<VariableId>),
}

fn object(usage: &Usage, location: &Location) -> Object {
    let Root::Variable(variable) = location.root else { return Object::Beyond(None) };
    let is_reference = usage.program.variables[variable].storage == Storage::Reference;
    match (location.split().0, is_reference) {
        ([], false) => Object::Named(variable),
        ([], true) | ([Part::Follow], false) => Object::Behind(variable),
        _ => Object::Beyond(Some(variable)),
    }
}

struct Test<'a> {
    usage: &'a Usage<'a>,
    home: &'a Function,
}

impl Test<'_> {
    fn are_apart(&self, a: Object, b: Object) -> bool {
        let (usage, variables) = (self.usage, &self.usage.program.variables);
        match (a, b) {
            (Object::Named(_), Object::Named(_)) => true,
            (Object::Named(named), other) => {
                let used = usage.get(named);
                let is_static = variables[named].storage == Storage::Static;
                let is_out_of_reach = !used.escapes
                    && !variables[named].is_target
                    && (!is_static || (usage.program.is_whole && !used.is_lent));
                let is_own = !is_static && !self.is_hosts(named);
                (is_out_of_reach && (is_static || is_own || !used.is_lent))
                    || matches!(other, Object::Behind(way) if is_own && self.is_as_passed(way))
                    || matches!(other, Object::Behind(way) if usage.owns_its_target(way))
            }
            (Object::Behind(own), Object::Behind(other)) if usage.owns_its_target(own) => {
                let is_newer = variables[own].storage == Storage::Local && self.is_as_passed(other);
                is_newer || usage.owns_its_target(other)
            }
            (Object::Behind(a), Object::Behind(b)) => self.are_always_passed_apart(a, b),
            _ => false,
        }
    }

    /// Every call gives the two parameters memory of different allocations, and all calls are known.
    fn are_always_passed_apart(&self, a: VariableId, b: VariableId) -> bool {
        let (usage, home) = (self.usage, self.home);
        let calls: Vec<_> = usage.calls.iter().filter(|call| call.key == home.key).collect();
        let are_all_known =
            usage.program.is_whole && usage.program.mentions.get(&home.name) == Some(&calls.len());
        let owner = |call: &Call, parameter| {
            let position = home.parameters.iter().position(|own| *own == parameter)?;
            let pointer = match call.arguments.get(position)? {
                Expression::Address(Place { base: Base::Pointee(pointer), .. }) => pointer,
                other => other,
            };
            let Expression::Load(place) = pointer else { return None };
            place.whole().filter(|&owner| usage.owns_its_target(owner))
        };
        let differ = |call: &Call| owner(call, a).zip(owner(call, b)).is_some_and(|(a, b)| a != b);
        are_all_known
            && self.is_as_passed(a)
            && self.is_as_passed(b)
            && calls.iter().all(|call| differ(call))
    }

    /// `restrict`, and Fortran's rule for dummies, unless a call is seen to break it.
    fn is_promised_apart(&self, a: Object, b: Object) -> bool {
        let variables = &self.usage.program.variables;
        let Object::Behind(own) = a else { return false };
        let (Object::Named(other) | Object::Behind(other) | Object::Beyond(Some(other))) = b else {
            return false;
        };
        // A local pointer may have been made from the exclusive one.
        let may_be_derived = b != Object::Named(other)
            && !variables[other].is_exclusive
            && (variables[own].is_target
                || self.usage.is_copied(own)
                || (variables[own].storage == Storage::Reference && self.usage.get(own).escapes));
        variables[own].is_exclusive
            && own != other
            && !may_be_derived
            && !self.are_passed_alike(own, other, CALLERS_CHECKED)
    }

    /// Some call gives both the same variable, or a pointer that could be to it.
    fn are_passed_alike(&self, a: VariableId, b: VariableId, reach: usize) -> bool {
        let program = self.usage.program;
        let takes =
            |function: &&Function| [a, b].iter().any(|one| function.parameters.contains(one));
        program.functions.iter().filter(takes).any(|function| {
            self.usage.calls.iter().filter(|call| call.key == function.key).any(|call| {
                let passed =
                    |variable| match function.parameters.iter().position(|p| *p == variable) {
                        Some(position) => call.arguments.get(position).and_then(Passed::of),
                        None => Some(Passed { variable, field: None }),
                    };
                let (Some(a), Some(b)) = (passed(a), passed(b)) else { return false };
                let [x, y] = [a.variable, b.variable].map(|variable| &program.variables[variable]);
                let may_point = |from: &Variable| from.kind == Kind::Pointer && from.takes_shape;
                match a.variable == b.variable {
                    true => a.field.zip(b.field).is_none_or(|(a, b)| a == b),
                    false => {
                        (may_point(x) && (may_point(y) || y.is_target))
                            || (may_point(y) && x.is_target)
                            || are_overlaid(self.usage, a.variable, b.variable)
                            || (reach > 0
                                && self.are_passed_alike(a.variable, b.variable, reach - 1))
                    }
                }
            })
        })
    }

    /// A parameter that still holds what the caller gave.
    fn is_as_passed(&self, variable: VariableId) -> bool {
        let is_reference = self.usage.program.variables[variable].storage == Storage::Reference;
        self.home.parameters.contains(&variable)
            && (is_reference || self.usage.is_never_changed(variable))
    }

    /// A variable of the Fortran procedure that contains this one.
    fn is_hosts(&self, variable: VariableId) -> bool {
        let mut is_declared =
            self.home.parameters.contains(&variable) || self.home.result == Some(variable);
        walk(&self.home.body, |node| {
            is_declared |= matches!(node, Node::Statement(Statement::Declare(v)) if *v == variable);
        });
        !is_declared
    }
}

/// An argument, as far as telling it from another goes.
struct Passed<'a> {
    variable: VariableId,
    field: Option<&'a str>,
}

impl<'a> Passed<'a> {
    fn of(argument: &'a Expression) -> Option<Passed<'a>> {
        let steps = argument.place().map_or(&[][..], |place| &place.steps);
        let field = steps.iter().rev().find_map(|step| match step {
            Step::Field(name) => Some(name.as_str()),
            _ => None,
        });
        Some(Passed { variable: argument.origin()?, field })
    }
}
