//! What the whole program does with each variable, in whatever order.

use crate::program::{
    Base, CONVERSION, Call, Expression, Kind, Operator, Place, Program, Statement, Storage,
    VariableId,
};
use crate::visit::Node;

const DEEPEST_WRAPPER: usize = 8;

#[derive(Clone, Default)]
pub struct Use<'a> {
    /// What is assigned to it; `None` for a change that has no such expression.
    values: Vec<Option<&'a Expression>>,
    changes_in_a_loop: bool,
    /// Its address is kept somewhere.
    pub escapes: bool,
    /// The pointer that it holds is kept somewhere.
    is_copied: bool,
    /// Its address is passed to a function of the program.
    pub is_lent: bool,
}

pub struct Usage<'a> {
    pub program: &'a Program,
    uses: Vec<Use<'a>>,
    pub calls: Vec<&'a Call>,
    /// An address, or the pointer in a variable, goes to this parameter.
    handovers: Vec<(Handed, VariableId)>,
}

#[derive(Clone, Copy)]
enum Handed {
    AddressOf(VariableId),
    PointerIn(VariableId),
}

/// What becomes of a pointer value.
#[derive(Clone, Copy, PartialEq)]
enum Fate {
    Followed,
    /// Given to a library that does not keep it.
    Borrowed,
    Passed(VariableId),
    Kept,
}

impl<'a> Usage<'a> {
    pub fn of(program: &'a Program) -> Usage<'a> {
        let uses = vec![Use::default(); program.variables.len()];
        let mut usage = Usage { program, uses, calls: Vec::new(), handovers: Vec::new() };
        for statement in program.functions.iter().flat_map(|function| &function.body) {
            usage.statement(statement, false);
        }
        while let Some(place) = usage.handovers.iter().position(|&(_, to)| usage.keeps(to)) {
            let (handed, _) = usage.handovers.swap_remove(place);
            usage.hand(handed, Fate::Kept);
        }
        usage
    }

    pub fn get(&self, variable: VariableId) -> &Use<'a> {
        &self.uses[variable]
    }

    pub fn is_copied(&self, pointer: VariableId) -> bool {
        self.uses[pointer].is_copied
    }

    pub fn is_never_changed(&self, variable: VariableId) -> bool {
        self.uses[variable].values.is_empty()
    }

    /// A pointer that only ever holds memory that was allocated for it.
    pub fn owns_its_target(&self, variable: VariableId) -> bool {
        self.is_all_seen(variable) && self.holds_only_new(variable, 0)
    }

    fn holds_only_new(&self, variable: VariableId, depth: usize) -> bool {
        let values = &self.uses[variable].values;
        let is_new = |value: &Option<&Expression>| value.is_some_and(|it| self.is_new(it, depth));
        !values.is_empty() && values.iter().all(is_new) && depth < DEEPEST_WRAPPER
    }

    /// At a `depth` above 0 this is inside a function that wraps `malloc`, whose locals are new
    /// with each call.
    fn is_new(&self, value: &Expression, depth: usize) -> bool {
        match value {
            Expression::Allocate(_) | Expression::Integer(0) => true,
            Expression::Pure(name, Kind::Pointer, operands) if name.starts_with(CONVERSION) => {
                operands.iter().all(|operand| self.is_new(operand, depth))
            }
            Expression::Call(call) => {
                let result = self.program.function(&call.key).and_then(|callee| callee.result);
                result.is_some_and(|result| self.holds_only_new(result, depth + 1))
            }
            Expression::Load(place) if depth > 0 => place.whole().is_some_and(|local| {
                self.program.variables[local].storage == Storage::Local
                    && self.holds_only_new(local, depth + 1)
            }),
            _ => false,
        }
    }

    /// The expression that an integer is equal to wherever it is used.
    pub fn definition(&self, variable: VariableId) -> Option<&'a Expression> {
        let [Some(value)] = self.uses[variable].values[..] else { return None };
        let varies = |node: Node| match node {
            Node::Expression(Expression::Integer(_) | Expression::Binary(..)) => false,
            Node::Expression(Expression::Load(place)) => {
                place.whole().is_none_or(|other| other == variable || !self.is_settled(other))
            }
            _ => true,
        };
        let declared = &self.program.variables[variable];
        let is_initialised = declared.storage == Storage::Local || declared.is_constant;
        (is_initialised && self.is_settled(variable) && !Node::Expression(value).any(varies))
            .then_some(value)
    }

    /// It has one value from its first use on.
    fn is_settled(&self, variable: VariableId) -> bool {
        let (declared, used) = (&self.program.variables[variable], &self.uses[variable]);
        match declared.storage {
            Storage::Local => used.values.len() == 1 && !used.changes_in_a_loop,
            Storage::Parameter | Storage::Reference => used.values.is_empty(),
            Storage::Static => declared.is_constant,
        }
    }

    fn is_all_seen(&self, variable: VariableId) -> bool {
        match self.program.variables[variable].storage {
            Storage::Local => true,
            Storage::Static => self.program.is_whole,
            Storage::Parameter | Storage::Reference => false,
        }
    }

    fn keeps(&self, parameter: VariableId) -> bool {
        match self.program.variables[parameter].storage {
            Storage::Reference => self.uses[parameter].escapes,
            _ => self.uses[parameter].is_copied || self.uses[parameter].escapes,
        }
    }

    fn change(&mut self, variable: VariableId, value: Option<&'a Expression>, in_loop: bool) {
        self.uses[variable].values.push(value);
        self.uses[variable].changes_in_a_loop |= in_loop;
    }

    fn statement(&mut self, statement: &'a Statement, mut in_loop: bool) {
        if let Statement::Loop(inner) = statement {
            in_loop = true;
            inner.counter.iter().for_each(|counter| self.change(counter.variable, None, true));
        }
        let fate =
            if matches!(statement, Statement::Bind(..)) { Fate::Kept } else { Fate::Borrowed };
        for child in Node::Statement(statement).children() {
            match child {
                Node::Statement(inner) => self.statement(inner, in_loop),
                Node::Expression(expression) => self.expression(expression, fate, in_loop),
            }
        }
    }

    fn hand(&mut self, handed: Handed, fate: Fate) {
        match (handed, fate) {
            (_, Fate::Passed(parameter)) => self.handovers.push((handed, parameter)),
            (Handed::AddressOf(variable), Fate::Kept) => self.uses[variable].escapes = true,
            (Handed::PointerIn(variable), Fate::Kept) => self.uses[variable].is_copied = true,
            _ => {}
        }
    }

    fn place(&mut self, place: &'a Place, fate: Fate, in_loop: bool) {
        place.operands().into_iter().for_each(|operand| self.expression(operand, fate, in_loop));
    }

    fn expression(&mut self, expression: &'a Expression, fate: Fate, in_loop: bool) {
        let mut operand_fate = fate;
        match expression {
            Expression::Address(place) => {
                self.place(place, fate, in_loop);
                if let Base::Variable(variable) = place.base {
                    self.take_address(variable, fate, in_loop);
                }
            }
            Expression::Load(place) | Expression::Bound { array: place, .. } => {
                self.place(place, Fate::Followed, in_loop);
                if let Some(variable) = place.whole().filter(|_| place.kind == Kind::Pointer) {
                    self.hand(Handed::PointerIn(variable), fate);
                }
            }
            Expression::Assign(place, value) => {
                self.place(place, Fate::Followed, in_loop);
                if let Base::Variable(variable) = place.base {
                    self.change(variable, place.steps.is_empty().then_some(value), in_loop);
                }
                operand_fate = Fate::Kept;
            }
            Expression::Binary(Operator::Less | Operator::AtMost | Operator::Equal, _) => {
                operand_fate = Fate::Followed;
            }
            Expression::Obstacle { .. } => operand_fate = Fate::Borrowed,
            Expression::Call(call) => return self.call(call, in_loop),
            _ => {}
        }
        for operand in expression.operands() {
            self.expression(operand, operand_fate, in_loop);
        }
    }

    fn take_address(&mut self, variable: VariableId, fate: Fate, in_loop: bool) {
        self.hand(Handed::AddressOf(variable), fate);
        self.uses[variable].is_lent |= matches!(fate, Fate::Passed(_));
        let is_only_read = matches!(fate, Fate::Passed(parameter) if {
            let parameter = &self.program.variables[parameter];
            parameter.storage == Storage::Reference && parameter.is_constant
        });
        if !is_only_read && !self.program.variables[variable].is_constant {
            self.change(variable, None, in_loop);
        }
    }

    fn call(&mut self, call: &'a Call, in_loop: bool) {
        self.calls.push(call);
        let parameters = self.program.function(&call.key).map(|callee| &callee.parameters);
        for (position, argument) in call.arguments.iter().enumerate() {
            let parameter = parameters.and_then(|parameters| parameters.get(position));
            let fate = parameter.map_or(Fate::Kept, |&parameter| Fate::Passed(parameter));
            self.expression(argument, fate, in_loop);
        }
    }
}
