//! Calls, and the few classes of the C++ library that numerical loops are made of.

use haloscope_scoping::program::{Call, Expression, Kind, Place, Step};

use super::tree::Node;
use super::{Lowering, library};
use crate::{PRINTS, forbidden, not_followed, operation};

/// These hold their elements themselves.
const CONTAINERS: [&str; 3] = ["std::vector", "std::array", "std::valarray"];
const POINTERS: [&str; 3] = ["std::span", "std::unique_ptr", "std::shared_ptr"];

fn is_one_of(type_: &str, classes: &[&str]) -> bool {
    let name = type_.trim_start_matches("const ").split('<').next().unwrap_or_default();
    // The elements of a `vector<bool>` share their bytes.
    classes.iter().any(|class| *class == name || class[5..] == *name)
        && !type_.contains("vector<bool")
}

impl<'a> Lowering<'a> {
    /// A call that ends the program with an error.
    pub(super) fn is_failure(&self, node: &Node) -> bool {
        let callee = node.part(0).bare().referenced_decl.as_ref().filter(|_| node.is("CallExpr"));
        callee.is_some_and(|callee| match callee.name.as_str() {
            "exit" | "_exit" | "_Exit" => node.part(1).bare().value != "0",
            name => {
                ["abort", "__assert_fail", "MPI_Abort", "__builtin_unreachable"].contains(&name)
            }
        })
    }

    pub(super) fn element(
        &self,
        type_: &str,
        container: Place,
        index: Expression,
        kind: Kind,
    ) -> Option<Place> {
        let data =
            Expression::Load(container.clone().then(Step::Field("data".into()), Kind::Pointer));
        if is_one_of(type_, &POINTERS) {
            return Some(Place::behind(data, kind, container.line).then(Step::Offset(index), kind));
        }
        // Reading its size makes a thread's copy start as the original, and not empty.
        let size =
            Expression::Load(container.clone().then(Step::Field("size".into()), Kind::Pointer));
        let index =
            if size.may_have_effects() { index } else { Expression::Sequence(vec![size, index]) };
        is_one_of(type_, &CONTAINERS).then(|| {
            container.then(Step::Field("elements".into()), kind).then(Step::Index(index), kind)
        })
    }

    pub(super) fn call(&mut self, node: &'a Node) -> Expression {
        let (callee, line, kind) = (node.part(0).bare(), self.line(node), node.type_.kind());
        let named = callee.referenced_decl.as_deref().filter(|named| named.is_function());
        let (id, name) = named.map_or((&callee.referenced_member_decl, &callee.name), |named| {
            (&named.id, &named.name)
        });
        let declared = self.declarations.get(id.as_str()).map(|declaration| declaration.node);
        let is_member = node.is("CXXMemberCallExpr") && callee.is("MemberExpr");
        let given = node.arguments();
        let is_users = |function: &&Node| {
            function.is_function()
                && !function.is_implicit
                && !name.starts_with("MPI_")
                && !name.starts_with("omp_")
        };
        let Some(function) = declared.filter(is_users) else {
            return match named {
                _ if is_member => self.library_method(node, name, Some(callee), given),
                Some(named) if named.is("CXXMethodDecl") && node.is("CXXOperatorCallExpr") => {
                    self.library_method(node, name, None, given)
                }
                Some(_) if self.is_failure(node) => Expression::opaque(self.values(given)),
                Some(_) => self.library_function(node, name, given),
                None => not_followed(
                    "a call through a pointer",
                    line,
                    node.inner.iter().map(|part| self.argument(part)).collect(),
                ),
            };
        };
        let object = (is_member && self.has_this(function))
            .then(|| Expression::Address(self.object(callee)));
        let arguments =
            object.into_iter().chain(given.iter().map(|each| self.argument(each))).collect();
        let first = self.first_declaration(function);
        let is_overridable =
            first.node.is_virtual || first.node.inner.iter().any(|part| part.is("OverrideAttr"));
        let call = if is_overridable {
            not_followed(&format!("a call of the virtual function `{name}`"), line, arguments)
        } else if first.parent.is_some_and(|class| class.is_implicit) {
            not_followed("a call of a lambda", line, arguments)
        } else {
            Expression::Call(Call {
                key: self.key(function),
                name: name.clone(),
                arguments,
                kind,
                line,
            })
        };
        if node.is_place() { Expression::Load(Place::behind(call, kind, line)) } else { call }
    }

    fn library_function(&mut self, node: &'a Node, name: &str, given: &'a [Node]) -> Expression {
        let (line, kind) = (self.line(node), node.type_.kind());
        let is_complex = |part: &Node| part.type_.class().ends_with("complex");
        match (name.strip_prefix("operator"), given) {
            (Some("<<" | ">>"), [stream, _]) if stream.type_.text().contains("stream") => {
                forbidden(PRINTS, line, self.values(given))
            }
            (Some("+" | "-" | "*" | "/" | "==" | "!="), _) if given.iter().any(is_complex) => {
                Expression::opaque(self.values(given))
            }
            (None, [a, b]) if name == "swap" => {
                let [a, b] = [a, b].map(|side| self.place(side));
                let old = Expression::opaque(vec![
                    Expression::Load(a.clone()),
                    Expression::Load(b.clone()),
                ]);
                let changes = [a, b].map(|side| Expression::assign(side, old.clone()));
                Expression::Sequence(changes.into())
            }
            _ => {
                let name = name.trim_start_matches("__builtin_");
                library::function(name, kind, line, self.values(given)).unwrap_or_else(|| {
                    let arguments = given.iter().map(|each| self.argument(each)).collect();
                    Expression::Call(Call {
                        key: String::new(),
                        name: name.to_owned(),
                        arguments,
                        kind,
                        line,
                    })
                })
            }
        }
    }

    /// `member` is absent for an operator, whose object is the first of `given`.
    fn library_method(
        &mut self,
        node: &'a Node,
        name: &str,
        member: Option<&'a Node>,
        given: &'a [Node],
    ) -> Expression {
        let (line, kind) = (self.line(node), node.type_.kind());
        let (type_, object, given) = match member {
            Some(member) => (&member.part(0).bare().type_, self.object(member), given),
            None => {
                let rest = given.get(1..).unwrap_or_default();
                (&node.part(1).bare().type_, self.place(node.part(1)), rest)
            }
        };
        let mut values = self.values(given);
        let index = values.first().cloned().unwrap_or(Expression::Integer(0));
        let element = self.element(type_.text(), object.clone(), index, kind);
        let is_value = element.is_some() || type_.class().ends_with("complex");
        match (name, element) {
            ("operator[]" | "at" | "front" | "operator*", Some(element)) => {
                Expression::Load(element)
            }
            ("data" | "get" | "operator->", Some(element)) => Expression::Address(element),
            ("size" | "empty", Some(_)) => {
                let size = Expression::Load(object.then(Step::Field("size".into()), Kind::Integer));
                if name == "size" { size } else { size.negation() }
            }
            ("real" | "imag", _) if is_value && values.is_empty() => {
                Expression::Pure(name.into(), kind, vec![Expression::Load(object)])
            }
            ("operator=", _) if is_value || !type_.class().starts_with("std::") => {
                Expression::assign(object, Expression::opaque(values))
            }
            ("operator+=" | "operator-=" | "operator*=" | "operator/=", _) if is_value => {
                Expression::assign(
                    object,
                    operation(&name[8..9], kind, Expression::Current, Expression::opaque(values)),
                )
            }
            (
                "push_back" | "emplace_back" | "pop_back" | "resize" | "reserve" | "assign"
                | "clear" | "fill",
                Some(_),
            ) => {
                values.push(Expression::Current);
                Expression::assign(object, Expression::opaque(values))
            }
            _ if type_.text().contains("stream") => forbidden(PRINTS, line, values),
            _ => {
                values.push(Expression::Address(object));
                let name = format!("{}::{name}", type_.class());
                Expression::Call(Call { key: String::new(), name, arguments: values, kind, line })
            }
        }
    }

    pub(super) fn construction(&mut self, node: &'a Node) -> Expression {
        let (line, type_) = (self.line(node), &node.type_);
        let class = type_.class().rsplit("::").next().unwrap_or_default();
        let written = |kind: &str, name: &str| -> Vec<&'a Node> {
            let all = self.declarations.values().map(|declaration| declaration.node);
            all.filter(|each| {
                each.is(kind)
                    && !each.is_implicit
                    && each.name == name
                    && !each.mangled_name.is_empty()
            })
            .collect()
        };
        let mut functions = written("CXXConstructorDecl", class);
        functions.retain(|each| each.type_.text() == node.ctor_type.text());
        // Its effects are those of the end of the object's life, wherever that is.
        functions.extend(written("CXXDestructorDecl", &format!("~{class}")));
        let mut keys: Vec<_> =
            functions.iter().map(|each| (each.is("CXXDestructorDecl"), self.key(each))).collect();
        keys.sort();
        keys.dedup();
        let is_plain = !type_.class().starts_with("std::")
            || is_one_of(
                type_.text(),
                &[
                    &CONTAINERS[..],
                    &POINTERS,
                    &["std::complex", "std::allocator", "std::pair", "std::basic_string"],
                ]
                .concat(),
            );
        if !is_plain {
            let arguments = node.inner.iter().map(|each| self.argument(each)).collect();
            return not_followed(&format!("a `{}`", type_.class()), line, arguments);
        }
        let mut parts = self.values(&node.inner);
        for (is_destructor, key) in keys {
            let mut arguments = vec![Expression::Allocate(Vec::new())];
            arguments.extend(
                node.inner.iter().filter(|_| !is_destructor).map(|each| self.argument(each)),
            );
            parts.push(Expression::Call(Call {
                key,
                name: class.to_owned(),
                arguments,
                kind: Kind::Other,
                line,
            }));
        }
        Expression::opaque(parts)
    }
}
