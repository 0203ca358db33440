//! C and C++, after the preprocessor and with templates instantiated.

mod calls;
mod expressions;
mod library;
mod statements;
mod tree;

use std::collections::HashMap;
use std::io::BufRead;
use std::path::Path;

use anyhow::Result;
use haloscope_scoping::program::{
    Expression, Function, Kind, Label, Language, Line, Storage, Variable, VariableId,
};

use crate::{Builder, resolve};
use tree::{Node, Position};

/// What makes clang print the syntax tree that [`add`] reads.
pub const DUMP_FLAGS: [&str; 3] = ["-fsyntax-only", "-Xclang", "-ast-dump=json"];

/// Adds a source whose compiler ran in `folder`.
pub fn add(builder: &mut Builder, dump: impl BufRead, folder: &Path) -> Result<()> {
    let tree = tree::read(dump)?;
    let files = tree.files.iter().map(|name| builder.file(&resolve(folder, name))).collect();
    let unit = builder.label();
    let mut lowering = Lowering {
        builder,
        unit,
        files,
        declarations: HashMap::new(),
        definitions: Vec::new(),
        variables: HashMap::new(),
        labels: HashMap::new(),
        current: Current::default(),
    };
    tree.declarations.iter().for_each(|node| lowering.index(node, None, false));
    for definition in lowering.definitions.clone() {
        lowering.function(definition);
    }
    Ok(())
}

#[derive(Clone, Copy)]
struct Declaration<'a> {
    node: &'a Node,
    /// The class or namespace that it is declared in.
    parent: Option<&'a Node>,
    is_in_function: bool,
}

/// What belongs to the function that is being lowered.
#[derive(Default)]
struct Current {
    this: Option<VariableId>,
    result: Option<VariableId>,
    on_break: Label,
    on_continue: Label,
    /// The labels of the innermost switch, each with whether it is the default.
    cases: Vec<(Label, bool)>,
}

struct Lowering<'a> {
    builder: &'a mut Builder,
    /// Tells this source's `static` names from another's.
    unit: Label,
    files: Vec<usize>,
    /// By clang's id, as are the next two maps.
    declarations: HashMap<&'a str, Declaration<'a>>,
    variables: HashMap<String, VariableId>,
    labels: HashMap<String, Label>,
    definitions: Vec<&'a Node>,
    current: Current,
}

impl<'a> Lowering<'a> {
    fn index(&mut self, node: &'a Node, parent: Option<&'a Node>, is_in_function: bool) {
        if node.kind.ends_with("Decl") {
            let declaration = Declaration { node, parent, is_in_function };
            self.declarations.entry(&node.id).or_insert(declaration);
        }
        if let Some(named) = node.referenced_decl.as_ref().filter(|it| it.is("FunctionDecl")) {
            *self.builder.program.mentions.entry(named.name.clone()).or_default() += 1;
        }
        // A template's own text has no mangled name; its instances do.
        let is_real = !node.is_implicit && !node.mangled_name.is_empty();
        if node.is_function() && node.body().is_some() && is_real {
            self.definitions.push(node);
        }
        let is_inside = node.is_function() || (is_in_function && !node.kind.contains("Record"));
        node.inner.iter().for_each(|inner| self.index(inner, Some(node), is_inside));
    }

    fn line_at(&self, position: &Position) -> Line {
        let (file, number) = position.in_file().at;
        Line { file: self.files.get(file).copied().unwrap_or_default(), number }
    }

    fn line(&self, node: &Node) -> Line {
        self.line_at(&node.range.begin)
    }

    /// The declaration that came first, which says whether a name is `static` or `virtual`.
    fn first_declaration(&self, node: &'a Node) -> Declaration<'a> {
        let known = |id: &String| self.declarations.get(id.as_str()).copied();
        let own =
            known(&node.id).unwrap_or(Declaration { node, parent: None, is_in_function: false });
        let chain = std::iter::successors(Some(own), |later| known(&later.node.previous_decl));
        // The bound ends a chain that a damaged tree has closed.
        chain.take(self.declarations.len()).last().unwrap_or(own)
    }

    /// What all sources know a function or a global by.
    fn key(&self, node: &'a Node) -> String {
        let first = self.first_declaration(node);
        let is_member = first.parent.is_some_and(|parent| !parent.tag_used.is_empty());
        let is_hidden = first.node.storage_class == "static" && !is_member;
        match is_hidden || node.mangled_name.contains("_GLOBAL__N") {
            true => format!("{} {}", self.unit, node.mangled_name),
            false => node.mangled_name.clone(),
        }
    }

    fn function(&mut self, node: &'a Node) {
        let key = self.key(node);
        if self.builder.program.function(&key).is_some() {
            return;
        }
        let mut unnamed = |name: &str, kind, storage| {
            let name = name.to_owned();
            self.builder.variable(Variable {
                name,
                kind,
                storage,
                is_unlisted: true,
                ..Variable::default()
            })
        };
        let this = unnamed("this", Kind::Pointer, Storage::Parameter);
        let result = unnamed("", Kind::Other, Storage::Local);
        let this = self.has_this(node).then_some(this);
        self.current = Current { this, result: Some(result), ..Current::default() };
        let declared = node.inner.iter().filter(|part| part.is("ParmVarDecl"));
        let parameters = this.into_iter().chain(declared.map(|each| self.variable(each))).collect();
        let mut body = Vec::new();
        for initialiser in node.inner.iter().filter(|part| part.is("CXXCtorInitializer")) {
            self.member_initialiser(initialiser, &mut body);
        }
        node.body().into_iter().for_each(|part| self.statement(part, &mut body));
        let (name, language, result) = (node.name.clone(), Language::C, Some(result));
        self.builder.program.functions.push(Function {
            key,
            name,
            language,
            parameters,
            result,
            body,
        });
    }

    fn has_this(&self, function: &'a Node) -> bool {
        !function.is("FunctionDecl")
            && self.first_declaration(function).node.storage_class != "static"
    }

    /// `node` is a declaration, or the short form of one that a reference has.
    fn variable(&mut self, node: &Node) -> VariableId {
        if let Some(&known) = self.variables.get(&node.id) {
            return known;
        }
        let declaration = self.declarations.get(node.id.as_str()).copied();
        let declared = declaration.map_or(node, |declaration| declaration.node);
        let is_static = declaration.is_none_or(|declaration| !declaration.is_in_function)
            || matches!(declared.storage_class.as_str(), "static" | "extern");
        let type_ = &declared.type_;
        let bounds = |extent: &str| {
            let last = extent.parse().ok().map(|extent: i64| Expression::Integer(extent - 1));
            [Some(Expression::Integer(0)), last]
        };
        let variable = Variable {
            name: declaration.map_or(node.name.clone(), |declaration| self.qualified(declaration)),
            kind: type_.kind(),
            storage: match declared.kind.as_str() {
                _ if type_.is_reference() || declared.is("BindingDecl") => Storage::Reference,
                "ParmVarDecl" => Storage::Parameter,
                _ if is_static => Storage::Static,
                _ => Storage::Local,
            },
            dimensions: type_
                .extents()
                .into_iter()
                .filter(|_| !type_.is_reference())
                .map(bounds)
                .collect(),
            is_exclusive: type_.is_restricted(),
            is_constant: type_.is_constant(),
            is_per_thread: !declared.tls.is_empty(),
            is_uncopyable: type_.extents().first() == Some(&"")
                || type_.text().contains("volatile"),
            ..Variable::default()
        };
        let id = match declaration {
            None => self.builder.shared_variable(format!("system {}", node.name), variable),
            Some(local) if local.is_in_function && local.node.storage_class != "extern" => {
                self.builder.variable(variable)
            }
            Some(global) => self.builder.shared_variable(self.key(global.node), variable),
        };
        self.variables.insert(node.id.clone(), id);
        id
    }

    /// With its namespaces and classes, as a clause may always name it.
    fn qualified(&self, declaration: Declaration<'a>) -> String {
        let first = self.first_declaration(declaration.node);
        let is_scope = |parent: &&Node| parent.is("NamespaceDecl") || parent.is("CXXRecordDecl");
        match first.parent.filter(is_scope).filter(|parent| !parent.name.is_empty()) {
            Some(parent) => format!(
                "{}::{}",
                self.qualified(self.declarations[parent.id.as_str()]),
                first.node.name
            ),
            None => first.node.name.clone(),
        }
    }
}
