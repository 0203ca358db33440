//! Values and places.

use haloscope_scoping::program::{CONVERSION, Expression, Kind, Operator, Place, Statement, Step};

use super::Lowering;
use super::tree::Node;
use crate::{not_followed, operation};

impl<'a> Lowering<'a> {
    /// An expression whose value is not used.
    pub(super) fn effect(&mut self, node: &'a Node) -> Expression {
        match node.opcode.as_str() {
            "++" | "--" => self.count(node),
            _ if node.is("ParenExpr") => self.effect(node.part(0)),
            _ => self.value(node),
        }
    }

    /// As it is passed: a reference if it is a place.
    pub(super) fn argument(&mut self, node: &'a Node) -> Expression {
        match node.is_place() && !node.bare().is("MaterializeTemporaryExpr") {
            true => Expression::Address(self.place(node)),
            false => self.value(node),
        }
    }

    pub(super) fn values(&mut self, nodes: &'a [Node]) -> Vec<Expression> {
        nodes.iter().map(|node| self.value(node)).collect()
    }

    pub(super) fn this(&mut self, node: &Node) -> Expression {
        let load = |this| Expression::Load(Place::of(this, Kind::Pointer, self.line(node)));
        self.current.this.map_or(Expression::opaque(Vec::new()), load)
    }

    pub(super) fn value(&mut self, node: &'a Node) -> Expression {
        let (line, first) = (self.line(node), node.part(0));
        let text = node.value.as_str().unwrap_or_default();
        match node.kind.as_str() {
            _ if !node.cast_kind.is_empty() => self.conversion(node),
            "IntegerLiteral" => {
                text.parse().map_or(Expression::opaque(Vec::new()), Expression::Integer)
            }
            "FloatingLiteral" => Expression::Constant(text.to_owned()),
            "CXXBoolLiteralExpr" => Expression::Integer((node.value == true).into()),
            "CXXNullPtrLiteralExpr" | "GNUNullExpr" => Expression::Integer(0),
            ""
            | "StringLiteral"
            | "CharacterLiteral"
            | "ImaginaryLiteral"
            | "PredefinedExpr"
            | "ImplicitValueInitExpr"
            | "CXXScalarValueInitExpr"
            | "UnaryExprOrTypeTraitExpr"
            | "OffsetOfExpr"
            | "CXXDefaultArgExpr"
            | "SourceLocExpr" => Expression::opaque(Vec::new()),
            "ParenExpr"
            | "ConstantExpr"
            | "ExprWithCleanups"
            | "MaterializeTemporaryExpr"
            | "CXXBindTemporaryExpr"
            | "CompoundLiteralExpr"
            | "CXXStdInitializerListExpr"
            | "CXXRewrittenBinaryOperator" => self.value(first),
            "SubstNonTypeTemplateParmExpr" => {
                self.value(node.part(node.inner.len().saturating_sub(1)))
            }
            "InitListExpr" if node.inner.len() == 1 && node.type_.text() == first.type_.text() => {
                self.value(first)
            }
            "InitListExpr" => {
                Expression::opaque(node.inner.iter().map(|part| self.argument(part)).collect())
            }
            "CXXThisExpr" => self.this(node),
            "DeclRefExpr" => match node.referenced_decl.as_deref() {
                Some(named) if named.is("EnumConstantDecl") => self.enumerator(named),
                Some(named) if named.is_function() => Expression::opaque(Vec::new()),
                _ => Expression::Load(self.place(node)),
            },
            "ArraySubscriptExpr" | "MemberExpr" => Expression::Load(self.place(node)),
            "UnaryOperator" => self.unary(node),
            "BinaryOperator" | "CompoundAssignOperator" => self.binary(node),
            "ConditionalOperator" => {
                let [condition, yes, no] = [0, 1, 2].map(|part| self.value(node.part(part)));
                Expression::select(condition, yes, no)
            }
            "CallExpr" | "CXXMemberCallExpr" | "CXXOperatorCallExpr" => self.call(node),
            "CXXConstructExpr" | "CXXTemporaryObjectExpr" => self.construction(node),
            "CXXNewExpr" => Expression::Allocate(self.values(&node.inner)),
            "CXXDeleteExpr" => super::library::touch(self.value(first), true, line),
            "StmtExpr" => {
                let mut block = Vec::new();
                self.statement(first, &mut block);
                flattened(block).unwrap_or_else(|| {
                    not_followed("statements inside an expression", line, Vec::new())
                })
            }
            kind => {
                let mut named = Vec::new();
                self.named_in(node, &mut named);
                let what = match kind {
                    "LambdaExpr" => "a lambda".to_owned(),
                    "CXXThrowExpr" => "a `throw`".to_owned(),
                    "GCCAsmStmt" => "assembly code".to_owned(),
                    _ => format!("what clang calls a {kind}"),
                };
                not_followed(
                    &what,
                    line,
                    vec![Expression::assign(self.temporary(node), Expression::opaque(named))],
                )
            }
        }
    }

    fn enumerator(&self, named: &Node) -> Expression {
        let declared = self.declarations.get(named.id.as_str());
        let given = declared.and_then(|it| it.node.part(0).bare().value.as_str()?.parse().ok());
        let unknown =
            || Expression::Pure(named.id.clone(), Kind::Integer, vec![Expression::Integer(0)]);
        given.map_or_else(unknown, Expression::Integer)
    }

    /// The address of every variable that is named: anything may be done with them.
    fn named_in(&mut self, node: &'a Node, found: &mut Vec<Expression>) {
        if let Some(named) =
            node.referenced_decl.as_deref().filter(|it| it.kind.ends_with("VarDecl"))
        {
            let variable = Place::of(self.variable(named), node.type_.kind(), self.line(node));
            found.push(Expression::Address(variable));
        }
        node.inner.iter().for_each(|part| self.named_in(part, found));
    }

    pub(super) fn temporary(&mut self, node: &Node) -> Place {
        Place::behind(Expression::Allocate(Vec::new()), node.type_.kind(), self.line(node))
    }

    fn conversion(&mut self, node: &'a Node) -> Expression {
        let (operand, kind) = (node.part(0), node.type_.kind());
        match node.cast_kind.as_str() {
            "ArrayToPointerDecay"
                if matches!(operand.bare().kind.as_str(), "StringLiteral" | "PredefinedExpr") =>
            {
                Expression::Allocate(Vec::new())
            }
            "ArrayToPointerDecay" => Expression::Address(
                self.place(operand).then(Step::Index(Expression::Integer(0)), Kind::Other),
            ),
            "IntegralCast" if kind == Kind::Integer => self.value(operand),
            "LValueToRValue"
            | "NoOp"
            | "FloatingCast"
            | "NullToPointer"
            | "ToVoid"
            | "ConstructorConversion"
            | "UserDefinedConversion"
            | "DerivedToBase"
            | "UncheckedDerivedToBase"
            | "IntegralToBoolean"
            | "FloatingRealToComplex" => self.value(operand),
            // Arithmetic on a truth value or a short integer is done in `int`, and converted back.
            "IntegralCast"
                if matches!(operand.bare().opcode.as_str(), "&&" | "||" | "&" | "|" | "^") =>
            {
                self.value(operand)
            }
            conversion => match self.value(operand) {
                new @ (Expression::Allocate(_) | Expression::Integer(0))
                    if kind == Kind::Pointer =>
                {
                    new
                }
                pointer if conversion == "BitCast" && node.type_.text().ends_with("void *") => {
                    pointer
                }
                other => Expression::Pure(
                    format!("{CONVERSION}{}", node.type_.text()),
                    kind,
                    vec![other],
                ),
            },
        }
    }

    fn count(&mut self, node: &'a Node) -> Expression {
        let amount = Expression::Integer(if node.opcode == "++" { 1 } else { -1 });
        Expression::assign(
            self.place(node.part(0)),
            Expression::binary(Operator::Add, Expression::Current, amount),
        )
    }

    fn unary(&mut self, node: &'a Node) -> Expression {
        let operand = node.part(0);
        match node.opcode.as_str() {
            "++" | "--" if node.is_postfix => {
                let back = Expression::Integer(if node.opcode == "++" { -1 } else { 1 });
                Expression::binary(Operator::Add, self.count(node), back)
            }
            "++" | "--" => self.count(node),
            "&" => Expression::Address(self.place(operand)),
            "*" => Expression::Load(self.place(node)),
            "!" => self.value(operand).negation(),
            "+" | "__extension__" => self.value(operand),
            "-" => {
                Expression::binary(Operator::Subtract, Expression::Integer(0), self.value(operand))
            }
            other => {
                Expression::Pure(other.to_owned(), node.type_.kind(), vec![self.value(operand)])
            }
        }
    }

    fn binary(&mut self, node: &'a Node) -> Expression {
        let (opcode, kind, right) =
            (node.opcode.as_str(), node.type_.kind(), self.value(node.part(1)));
        if opcode == "=" {
            Expression::assign(self.place(node.part(0)), right)
        } else if node.is("CompoundAssignOperator") {
            let value = operation(opcode.trim_end_matches('='), kind, Expression::Current, right);
            Expression::assign(self.place(node.part(0)), value)
        } else {
            operation(opcode, kind, self.value(node.part(0)), right)
        }
    }

    pub(super) fn place(&mut self, node: &'a Node) -> Place {
        let (line, kind, first) = (self.line(node), node.type_.kind(), node.part(0));
        let at =
            |pointer, offset| Place::behind(pointer, kind, line).then(Step::Offset(offset), kind);
        match (node.kind.as_str(), node.referenced_decl.as_deref()) {
            ("DeclRefExpr", Some(named)) if !named.is_function() => {
                Place::of(self.variable(named), kind, line)
            }
            ("ParenExpr" | "ExprWithCleanups", _) => self.place(first),
            ("UnaryOperator", _) if node.opcode == "__extension__" => self.place(first),
            _ if matches!(
                node.cast_kind.as_str(),
                "NoOp" | "DerivedToBase" | "UncheckedDerivedToBase"
            ) =>
            {
                self.place(first)
            }
            ("UnaryOperator", _) if node.opcode == "*" => {
                at(self.value(first), Expression::Integer(0))
            }
            ("ArraySubscriptExpr", _) if first.type_.kind() == Kind::Pointer => {
                let index = self.value(node.part(1));
                match first.cast_kind == "ArrayToPointerDecay" {
                    true => self.place(first.part(0)).then(Step::Index(index), kind),
                    false => at(self.value(first), index),
                }
            }
            ("MemberExpr", _) => self.member(node),
            ("CallExpr" | "CXXMemberCallExpr" | "CXXOperatorCallExpr", _) if node.is_place() => {
                match self.call(node) {
                    Expression::Load(place) => place,
                    other => self.stored(node, other),
                }
            }
            (
                "MaterializeTemporaryExpr"
                | "CompoundLiteralExpr"
                | "StringLiteral"
                | "PredefinedExpr"
                | "CXXDefaultArgExpr",
                _,
            )
            | ("DeclRefExpr", Some(_)) => {
                let value = self.value(node);
                self.stored(node, value)
            }
            // `value` would send these two back here.
            _ if !node.is_place() && !node.is("DeclRefExpr") && !node.is("ArraySubscriptExpr") => {
                let value = self.value(node);
                self.stored(node, value)
            }
            _ => {
                let mut named = Vec::new();
                self.named_in(node, &mut named);
                let unknown =
                    not_followed("a place given by an unusual expression", line, Vec::new());
                named.push(unknown);
                Place::behind(Expression::opaque(named), kind, line)
            }
        }
    }

    /// A temporary that holds the value.
    fn stored(&mut self, node: &Node, value: Expression) -> Place {
        Place::behind(Expression::Allocate(vec![value]), node.type_.kind(), self.line(node))
    }

    /// The object before a `.` or `->`.
    pub(super) fn object(&mut self, member: &'a Node) -> Place {
        match member.is_arrow {
            true => Place::behind(self.value(member.part(0)), Kind::Other, self.line(member))
                .then(Step::Offset(Expression::Integer(0)), Kind::Other),
            false => self.place(member.part(0)),
        }
    }

    fn member(&mut self, node: &'a Node) -> Place {
        let (line, kind) = (self.line(node), node.type_.kind());
        let declaration = self.declarations.get(node.referenced_member_decl.as_str()).copied();
        let Some(field) = declaration else {
            return self.object(node).then(Step::Field(node.name.clone()), kind);
        };
        if field.node.is("VarDecl") {
            return Place::of(self.variable(field.node), kind, line);
        }
        // Members that share their bytes have no name here, which makes them overlap all others.
        let overlaps =
            field.node.is_bitfield || field.parent.is_some_and(|record| record.tag_used == "union");
        let step = Step::Field(if overlaps { String::new() } else { format!("{}.", node.name) });
        match field.node.type_.is_reference() {
            true => Place::behind(
                Expression::Load(self.object(node).then(step, Kind::Pointer)),
                kind,
                line,
            ),
            false => self.object(node).then(step, kind),
        }
    }
}

/// Statements as an expression, if they are as simple as those of `assert`.
fn flattened(block: Vec<Statement>) -> Option<Expression> {
    let parts = block.into_iter().map(|statement| match statement {
        Statement::Evaluate(value) => Some(value),
        Statement::If(test, yes, no) => {
            Some(Expression::select(test, flattened(yes)?, flattened(no)?))
        }
        Statement::Fail => Some(Expression::opaque(Vec::new())),
        _ => None,
    });
    parts.collect::<Option<_>>().map(Expression::Sequence)
}
