//! Statements, with `break`, `continue`, `switch` and `return` as jumps.

use haloscope_scoping::program::{
    Anchors, Counter, Expression, Kind, Label, Loop, Operator, Place, RETURN, Statement, Step,
    Storage, Variable,
};

use super::Lowering;
use super::tree::Node;
use crate::not_followed;

impl<'a> Lowering<'a> {
    fn block(&mut self, node: &'a Node) -> Vec<Statement> {
        let mut block = Vec::new();
        self.statement(node, &mut block);
        block
    }

    fn named_label(&mut self, id: &str) -> Label {
        let fresh = self.builder.label();
        *self.labels.entry(id.to_owned()).or_insert(fresh)
    }

    pub(super) fn statement(&mut self, node: &'a Node, out: &mut Vec<Statement>) {
        let line = self.line(node);
        match node.kind.as_str() {
            "" | "NullStmt" => {}
            "CompoundStmt" | "DeclStmt" | "AttributedStmt" | "ExprWithCleanups" | "ParenExpr" => {
                node.inner.iter().for_each(|part| self.statement(part, out));
            }
            "BinaryOperator" if node.opcode == "," => {
                node.inner.iter().for_each(|part| self.statement(part, out))
            }
            "VarDecl" => self.declaration(node, out),
            "IfStmt" => {
                let condition = node.inner.len().saturating_sub(2 + usize::from(node.has_else));
                node.inner[..condition].iter().for_each(|part| self.statement(part, out));
                let test = self.value(node.part(condition));
                let [yes, no] = [1, 2].map(|arm| self.block(node.part(condition + arm)));
                out.push(Statement::If(test, yes, no));
            }
            "ForStmt" | "WhileStmt" | "DoStmt" | "CXXForRangeStmt" => self.repetition(node, out),
            "SwitchStmt" => self.switch(node, out),
            "CaseStmt" | "DefaultStmt" => {
                let label = self.builder.label();
                self.current.cases.push((label, node.is("DefaultStmt")));
                out.push(Statement::Label(label));
                node.inner.last().into_iter().for_each(|part| self.statement(part, out));
            }
            "LabelStmt" => {
                out.push(Statement::Label(self.named_label(&node.decl_id)));
                self.statement(node.part(0), out);
            }
            "GotoStmt" => {
                out.push(Statement::Jump(self.named_label(&node.target_label_decl_id), line))
            }
            "BreakStmt" => out.push(Statement::Jump(self.current.on_break, line)),
            "ContinueStmt" => out.push(Statement::Jump(self.current.on_continue, line)),
            "ReturnStmt" => {
                if let (Some(value), Some(result)) = (node.inner.first(), self.current.result) {
                    let kind = if value.is_place() { Kind::Pointer } else { value.type_.kind() };
                    let assignment =
                        Expression::assign(Place::of(result, kind, line), self.argument(value));
                    out.push(Statement::Evaluate(assignment));
                }
                out.push(Statement::Jump(RETURN, line));
            }
            "CXXTryStmt" | "CXXCatchStmt" => {
                out.push(Statement::Evaluate(not_followed("a `try` block", line, Vec::new())));
                let parts = node.inner.iter().map(|part| self.block(part));
                out.extend(
                    parts.map(|part| {
                        Statement::If(Expression::opaque(Vec::new()), part, Vec::new())
                    }),
                );
            }
            kind if kind.ends_with("Attr")
                || (kind.ends_with("Decl") && kind != "DecompositionDecl") => {}
            _ if self.is_failure(node) => {
                let operands = node.arguments().iter().map(|each| self.argument(each)).collect();
                out.extend([Statement::Evaluate(Expression::opaque(operands)), Statement::Fail]);
            }
            _ => out.push(Statement::Evaluate(self.effect(node))),
        }
    }

    fn declaration(&mut self, node: &'a Node, out: &mut Vec<Statement>) {
        let (variable, line) = (self.variable(node), self.line(node));
        let initialiser =
            node.inner.iter().find(|part| !node.init.is_empty() && !part.kind.ends_with("Attr"));
        match (self.builder.program.variables[variable].storage, initialiser) {
            (Storage::Static, _) => out.push(Statement::Declare(variable)),
            (Storage::Reference, Some(target)) => {
                out.push(Statement::Bind(variable, self.argument(target)))
            }
            (_, initialiser) => {
                out.push(Statement::Declare(variable));
                // The tree does not have the expressions that size an array.
                let sizes = node.type_.extents().join(" ");
                let names: Vec<_> =
                    sizes.split(|c: char| !c.is_alphanumeric() && c != '_').collect();
                let variables = &self.builder.program.variables;
                let named = names.iter().filter_map(|name| {
                    self.variables
                        .values()
                        .filter(|&&known| !name.is_empty() && variables[known].name == *name)
                        .max()
                });
                let loads = named
                    .map(|&size| Expression::Load(Place::of(size, variables[size].kind, line)));
                out.extend(loads.map(Statement::Evaluate));
                let place = Place::of(variable, node.type_.kind(), line);
                out.extend(initialiser.map(|value| {
                    Statement::Evaluate(Expression::assign(place, self.value(value)))
                }));
            }
        }
    }

    pub(super) fn member_initialiser(&mut self, node: &'a Node, out: &mut Vec<Statement>) {
        let value = self.argument(node.part(0));
        let object = Place::behind(self.this(node), Kind::Other, self.line(node.part(0)));
        out.push(Statement::Evaluate(Expression::assign(
            object.then(Step::Anywhere, Kind::Other),
            value,
        )));
    }

    fn switch(&mut self, node: &'a Node, out: &mut Vec<Statement>) {
        let Some((body, header)) = node.inner.split_last() else { return };
        header.iter().for_each(|part| self.statement(part, out));
        let (end, line) = (self.builder.label(), self.line(node));
        let outer = (
            std::mem::replace(&mut self.current.on_break, end),
            std::mem::take(&mut self.current.cases),
        );
        let body = self.block(body);
        self.current.on_break = outer.0;
        let cases = std::mem::replace(&mut self.current.cases, outer.1);
        let perhaps = |&(label, _): &(Label, bool)| {
            Statement::If(
                Expression::opaque(Vec::new()),
                vec![Statement::Jump(label, line)],
                Vec::new(),
            )
        };
        out.extend(cases.iter().map(perhaps));
        let default = cases.iter().find(|(_, is_default)| *is_default);
        out.push(Statement::Jump(default.map_or(end, |(label, _)| *label), line));
        out.extend(body);
        out.push(Statement::Label(end));
    }

    fn repetition(&mut self, node: &'a Node, out: &mut Vec<Statement>) {
        let (line, exit, next) = (self.line(node), self.builder.label(), self.builder.label());
        let last = node.inner.len().saturating_sub(1);
        let inside = node.part(if node.is("DoStmt") { 0 } else { last });
        let mut body = Vec::new();
        let leave_unless = |it: &mut Self, test: &'a Node| {
            let test = if test.is("") { Expression::Integer(1) } else { it.value(test) };
            Statement::If(test, Vec::new(), vec![Statement::Jump(exit, line)])
        };
        let counter = match node.kind.as_str() {
            "ForStmt" => self.counter(node),
            "CXXForRangeStmt" => self.range_counter(node, &mut body),
            _ => None,
        };
        match node.kind.as_str() {
            _ if counter.is_some() => {}
            "ForStmt" => {
                self.statement(node.part(0), out);
                self.statement(node.part(1), &mut body);
                body.push(leave_unless(self, node.part(2)));
            }
            "CXXForRangeStmt" => {
                node.inner.iter().take(4).for_each(|part| self.statement(part, out));
                body.push(leave_unless(self, node.part(4)));
                self.statement(node.part(6), &mut body);
            }
            "WhileStmt" => {
                let condition = last.saturating_sub(1);
                node.inner[..condition].iter().for_each(|part| self.statement(part, &mut body));
                body.push(leave_unless(self, node.part(condition)));
            }
            _ => {}
        }
        let outer = (self.current.on_break, self.current.on_continue);
        (self.current.on_break, self.current.on_continue) = (exit, next);
        self.statement(inside, &mut body);
        (self.current.on_break, self.current.on_continue) = outer;
        body.push(Statement::Label(next));
        match node.kind.as_str() {
            "ForStmt" if counter.is_none() => self.statement(node.part(3), &mut body),
            "DoStmt" => body.push(leave_unless(self, node.part(1))),
            _ => {}
        }
        let [start, first] = [node, inside].map(|part| part.range.begin.in_file());
        // A body that starts where the loop does came out of the same macro.
        let is_written_out = first.at.0 == start.at.0 && first.offset > start.offset;
        let anchors =
            is_written_out.then_some(Anchors::C { start: start.offset, body: first.offset });
        let last_line = self.line_at(&node.range.end).number.max(line.number);
        out.push(Statement::Loop(Box::new(Loop { line, last_line, counter, body, exit, anchors })));
    }

    /// For a header in the form that OpenMP asks for.
    fn counter(&mut self, node: &'a Node) -> Option<Counter> {
        use Operator::{Add, AtMost, Equal, Less, Subtract};
        let is_declared = node.part(0).is("DeclStmt");
        let mut start = self.block(node.part(0));
        let Statement::Evaluate(Expression::Assign(index, first)) = start.pop()? else {
            return None;
        };
        let variable = index
            .whole()
            .filter(|_| index.kind == Kind::Integer && start.len() == usize::from(is_declared))?;
        let is_index = |side: &Expression| match side {
            Expression::Load(place) => *place == index,
            other => *other == Expression::Current,
        };
        let Expression::Assign(_, next) =
            Some(self.effect(node.part(3))).filter(|it| it.place() == Some(&index))?
        else {
            return None;
        };
        let Expression::Binary(operator, sides) = *next else { return None };
        let step = match (operator, *sides) {
            (Add, [old, step] | [step, old]) if is_index(&old) => step,
            (Subtract, [old, step]) if is_index(&old) => {
                Expression::binary(Subtract, Expression::Integer(0), step)
            }
            _ => return None,
        };
        let (operator, sides) = match self.value(node.part(2)) {
            Expression::Binary(operator @ (Less | AtMost), sides) => (operator, sides),
            Expression::Not(test) => match *test {
                Expression::Binary(Equal, sides)
                    if step == Expression::Integer(1) && is_index(&sides[0]) =>
                {
                    (Less, sides)
                }
                _ => return None,
            },
            _ => return None,
        };
        let margin = Expression::Integer((operator == Less).into());
        let last = match *sides {
            [index, bound] if is_index(&index) => Expression::binary(Subtract, bound, margin),
            [bound, index] if is_index(&index) => Expression::binary(Add, bound, margin),
            _ => return None,
        };
        let names_index = |part| {
            haloscope_scoping::Node::Expression(part).any(|each| each.variable() == Some(variable))
        };
        let is_fixed = !names_index(&last) && !names_index(&step);
        is_fixed.then_some(Counter { variable, is_declared, first: *first, last, step })
    }

    /// `for (x : array)` counts through the elements.
    fn range_counter(&mut self, node: &'a Node, body: &mut Vec<Statement>) -> Option<Counter> {
        let (range, declared) = (node.part(1).part(0).part(0), node.part(6).part(0));
        let (line, kind) = (self.line(node), declared.type_.kind());
        let variable =
            self.builder.variable(Variable { kind: Kind::Integer, ..Variable::default() });
        let index = Expression::Load(Place::of(variable, Kind::Integer, line));
        let whole = self.place(range);
        let element = match range.type_.extents().is_empty() {
            true => self.element(range.type_.text(), whole, index, kind)?,
            false => whole.then(Step::Index(index), kind),
        };
        let each = declared.is("VarDecl").then(|| self.variable(declared))?;
        match declared.type_.is_reference() {
            true => body.push(Statement::Bind(each, Expression::Address(element))),
            false => {
                let copy =
                    Expression::assign(Place::of(each, kind, line), Expression::Load(element));
                body.extend([Statement::Declare(each), Statement::Evaluate(copy)]);
            }
        }
        let [first, step] = [0, 1].map(Expression::Integer);
        Some(Counter {
            variable,
            is_declared: true,
            first,
            last: Expression::opaque(Vec::new()),
            step,
        })
    }
}
