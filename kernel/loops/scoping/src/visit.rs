//! Walking over statements and all that is in them.

use crate::program::{Base, Expression, Loop, Place, Statement, Step, VariableId};

#[derive(Clone, Copy)]
pub enum Node<'a> {
    Statement(&'a Statement),
    Expression(&'a Expression),
}

impl<'a> Node<'a> {
    pub fn children(self) -> Vec<Node<'a>> {
        let statements = |list: &'a [Statement]| list.iter().map(Node::Statement);
        match self {
            Node::Expression(expression) => {
                let inside = expression.place().into_iter().flat_map(Place::operands);
                inside.chain(expression.operands()).map(Node::Expression).collect()
            }
            Node::Statement(Statement::Evaluate(value) | Statement::Bind(_, value)) => {
                vec![Node::Expression(value)]
            }
            Node::Statement(Statement::If(condition, yes, no)) => {
                let branches = statements(yes).chain(statements(no));
                [Node::Expression(condition)].into_iter().chain(branches).collect()
            }
            Node::Statement(Statement::Loop(inner)) => {
                inner.header().map(Node::Expression).chain(statements(&inner.body)).collect()
            }
            Node::Statement(_) => Vec::new(),
        }
    }

    pub fn visit(self, see: &mut impl FnMut(Node<'a>)) {
        see(self);
        self.children().into_iter().for_each(|child| child.visit(see));
    }

    pub fn any(self, holds: impl Fn(Node<'a>) -> bool) -> bool {
        let mut found = false;
        self.visit(&mut |node| found |= holds(node));
        found
    }

    /// How deeply loops are nested in it, itself included.
    pub fn loop_depth(self) -> usize {
        let inside = self.children().into_iter().map(Node::loop_depth).max().unwrap_or(0);
        inside + usize::from(matches!(self, Node::Statement(Statement::Loop(_))))
    }

    /// The variable that this node itself names.
    pub fn variable(self) -> Option<VariableId> {
        match self {
            Node::Statement(Statement::Loop(inner)) => Some(inner.counter.as_ref()?.variable),
            Node::Statement(_) => None,
            Node::Expression(expression) => match expression.place()?.base {
                Base::Variable(variable) => Some(variable),
                Base::Pointee(_) => None,
            },
        }
    }
}

pub fn walk<'a>(statements: &'a [Statement], mut see: impl FnMut(Node<'a>)) {
    statements.iter().for_each(|statement| Node::Statement(statement).visit(&mut see));
}

/// Outer loops come before those inside them.
pub fn loops(statements: &[Statement]) -> Vec<&Loop> {
    let mut found = Vec::new();
    walk(statements, |node| {
        if let Node::Statement(Statement::Loop(inner)) = node {
            found.push(&**inner);
        }
    });
    found
}

impl Loop {
    pub fn header(&self) -> impl Iterator<Item = &Expression> {
        self.counter.iter().flat_map(|counter| [&counter.first, &counter.last, &counter.step])
    }
}

impl Place {
    /// The pointer, if there is one, and the subscripts.
    pub fn operands(&self) -> Vec<&Expression> {
        let mut found = Vec::new();
        if let Base::Pointee(pointer) = &self.base {
            found.push(&**pointer);
        }
        for step in &self.steps {
            match step {
                Step::Index(index) | Step::Offset(index) => found.push(index),
                Step::Section(limits) => found.extend(limits.iter().flatten()),
                Step::Field(_) | Step::Anywhere => {}
            }
        }
        found
    }
}

impl Expression {
    pub fn place(&self) -> Option<&Place> {
        match self {
            Expression::Load(place)
            | Expression::Address(place)
            | Expression::Assign(place, _)
            | Expression::Bound { array: place, .. } => Some(place),
            _ => None,
        }
    }

    /// Leaves out those of its place.
    pub fn operands(&self) -> &[Expression] {
        match self {
            Expression::Assign(_, value) | Expression::Not(value) => std::slice::from_ref(value),
            Expression::Binary(_, sides) => &**sides,
            Expression::Select(parts) => &**parts,
            Expression::Pure(_, _, operands)
            | Expression::Sequence(operands)
            | Expression::Allocate(operands)
            | Expression::Obstacle { operands, .. } => operands,
            Expression::Call(call) => &call.arguments,
            _ => &[],
        }
    }

    pub fn may_have_effects(&self) -> bool {
        use Expression::{Assign, Call, Obstacle};
        let acts = |node| matches!(node, Node::Expression(Assign(..) | Call(_) | Obstacle { .. }));
        Node::Expression(self).any(acts)
    }
}
