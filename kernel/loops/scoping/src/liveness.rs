//! Whether the value that a loop leaves in a variable may be read.

use std::collections::HashSet;

use crate::program::{
    Expression, Function, Label, Loop, Program, RETURN, Statement, Storage, VariableId,
};
use crate::usage::Usage;
use crate::visit::{Node, walk};

pub fn is_read_after(usage: &Usage, home: &Function, target: &Loop, variable: VariableId) -> bool {
    let (program, declared) = (usage.program, &usage.program.variables[variable]);
    let is_seen_elsewhere = match declared.storage {
        Storage::Reference => true,
        Storage::Static => !program.is_whole || declared.overlay.is_some(),
        Storage::Local | Storage::Parameter => home.result == Some(variable),
    };
    if is_seen_elsewhere || declared.is_target || usage.get(variable).escapes {
        return true;
    }
    // Globals, and a Fortran host's variables, are also within reach of other functions.
    let outlives_the_call = declared.storage == Storage::Static;
    let others_read = program.functions.iter().any(|function| {
        let is_other = outlives_the_call || !std::ptr::eq(function, home);
        is_other && names(function, variable) && {
            let mut flow = Flow::new(program, variable, target);
            flow.settle(function, false) || flow.is_live_after_a_call
        }
    });
    let mut flow = Flow::new(program, variable, target);
    flow.calls_read = others_read;
    flow.settle(home, others_read);
    flow.is_live_after_target
}

fn names(function: &Function, variable: VariableId) -> bool {
    let mut found = false;
    walk(&function.body, |node| found |= node.variable() == Some(variable));
    found
}

/// Goes backwards through a function, with whether the variable's value is still wanted.
struct Flow<'a> {
    program: &'a Program,
    variable: VariableId,
    target: &'a Loop,
    calls_read: bool,
    live_labels: HashSet<Label>,
    /// Loops, by their exit labels, at whose head it is wanted.
    live_heads: HashSet<Label>,
    is_live_after_target: bool,
    is_live_after_a_call: bool,
}

impl<'a> Flow<'a> {
    fn new(program: &'a Program, variable: VariableId, target: &'a Loop) -> Self {
        Flow {
            program,
            variable,
            target,
            calls_read: false,
            live_labels: HashSet::new(),
            live_heads: HashSet::new(),
            is_live_after_target: false,
            is_live_after_a_call: false,
        }
    }

    /// Whether it is wanted on entry.
    fn settle(&mut self, function: &Function, at_exit: bool) -> bool {
        self.live_labels.extend(at_exit.then_some(RETURN));
        loop {
            let known = self.live_labels.len() + self.live_heads.len();
            let at_entry = self.statements(&function.body, at_exit);
            if known == self.live_labels.len() + self.live_heads.len() {
                return at_entry;
            }
        }
    }

    fn statements(&mut self, statements: &[Statement], after: bool) -> bool {
        statements.iter().rev().fold(after, |live, statement| self.statement(statement, live))
    }

    fn statement(&mut self, statement: &Statement, after: bool) -> bool {
        match statement {
            Statement::Evaluate(value) | Statement::Bind(_, value) => self.expression(value, after),
            Statement::Declare(variable) => {
                let is_kept = self.program.variables[*variable].storage == Storage::Static;
                after && (is_kept || *variable != self.variable)
            }
            Statement::If(condition, yes, no) => {
                let live = self.statements(yes, after) | self.statements(no, after);
                self.expression(condition, live)
            }
            Statement::Loop(inner) => self.repetition(inner, after),
            Statement::Jump(label, _) => self.live_labels.contains(label),
            Statement::Label(label) => {
                self.live_labels.extend(after.then_some(*label));
                after
            }
            Statement::Fail => false,
        }
    }

    fn repetition(&mut self, inner: &Loop, after: bool) -> bool {
        self.is_live_after_target |= after && std::ptr::eq(inner, self.target);
        self.live_labels.extend(after.then_some(inner.exit));
        let again = self.live_heads.contains(&inner.exit);
        let body = self.statements(&inner.body, again);
        let header = inner.header().fold(false, |live, part| self.expression(part, live));
        let head = body || header || (after && inner.counter.is_some());
        self.live_heads.extend(head.then_some(inner.exit));
        let counts = inner.counter.as_ref().is_some_and(|each| each.variable == self.variable);
        header || (head && !counts)
    }

    fn expression(&mut self, expression: &Expression, after: bool) -> bool {
        match expression {
            Expression::Sequence(parts) => {
                parts.iter().rev().fold(after, |live, part| self.expression(part, live))
            }
            Expression::Assign(place, value) if place.whole() == Some(self.variable) => {
                let is_update = |node| matches!(node, Node::Expression(Expression::Current));
                self.expression(value, false) || Node::Expression(value).any(is_update)
            }
            _ => {
                let (mut reads, mut calls, mut updates, mut assigns) = (false, false, false, false);
                Node::Expression(expression).visit(&mut |node| match node {
                    Node::Expression(Expression::Call(call)) => {
                        calls |= self.program.function(&call.key).is_some();
                    }
                    Node::Expression(Expression::Current) => updates = true,
                    Node::Expression(Expression::Assign(..)) => {
                        assigns |= node.variable() == Some(self.variable);
                    }
                    Node::Expression(Expression::Bound { .. }) => {}
                    _ => reads |= node.variable() == Some(self.variable),
                });
                self.is_live_after_a_call |= calls && (after || reads);
                after || reads || (assigns && updates) || (calls && self.calls_read)
            }
        }
    }
}
