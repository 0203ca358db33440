//! Which names each statement can see.

use std::collections::{BTreeMap, BTreeSet};

use crate::symbols::{Procedure, Role, Space, Symbol, Symbols, cuda_prefixes};
use crate::syntax::{Declaration, Heading, Kind, Reference, Statement, Use};

pub type ScopeId = usize;
/// Gives the public names of a module that was translated earlier.
pub type Importer<'a> = &'a dyn Fn(&str) -> Option<Symbols>;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Form {
    #[default]
    File,
    Module(String),
    Program,
    Procedure(String),
    Interface,
    Type(String),
    Construct,
}

#[derive(Debug, Default)]
pub struct Scope {
    pub form: Form,
    pub parent: Option<ScopeId>,
    pub role: Role,
    pub own: Symbols,
    pub dummies: Vec<String>,
    /// Whether it uses a module whose names are not known.
    pub is_open: bool,
    spans_grid: bool,
    imported: Symbols,
    private_by_default: bool,
    /// The names that are public in a private module, or the other way round.
    access: BTreeMap<String, bool>,
}

#[derive(Default)]
pub struct Scopes {
    all: Vec<Scope>,
    /// By statement. A heading and its `end` belong to the scope that they enclose.
    pub of: Vec<ScopeId>,
    /// The public names of this file's modules.
    pub modules: BTreeMap<String, Symbols>,
    /// Modules that are used, but were not translated.
    pub foreign: BTreeSet<String>,
    /// Modules with a public name that is also their own, which only nvfortran allows.
    pub namesakes: BTreeSet<String>,
}

impl std::ops::Index<ScopeId> for Scopes {
    type Output = Scope;

    fn index(&self, id: ScopeId) -> &Scope {
        &self.all[id]
    }
}

impl Scopes {
    pub fn resolve(statements: &mut [Statement], importer: Importer) -> Scopes {
        let mut scopes = Scopes { all: vec![Scope::default()], ..Scopes::default() };
        let mut current = 0;
        for statement in statements {
            current = scopes.enter(current, statement, importer);
            scopes.of.push(current);
            match &statement.kind {
                Kind::Use(used) => scopes.import(current, used, importer),
                Kind::Declaration(declaration) => scopes.declare(current, declaration),
                Kind::Specification => scopes.specify(current, statement),
                Kind::End => current = scopes.leave(current),
                _ => {}
            }
        }
        scopes
    }

    /// The scope and those around it, innermost first.
    pub fn chain(&self, scope: ScopeId) -> impl Iterator<Item = &Scope> {
        std::iter::successors(Some(&self[scope]), |scope| scope.parent.map(|id| &self[id]))
    }

    pub fn find(&self, scope: ScopeId, name: &str) -> Option<&Symbol> {
        self.chain(scope).find_map(|scope| scope.own.get(name).or(scope.imported.get(name)))
    }

    /// The symbol of each part of a reference, as far as they are known.
    pub fn follow(&self, scope: ScopeId, reference: &Reference) -> Vec<&Symbol> {
        let mut names = reference.0[1..].iter().map(|part| &part.name);
        let base = self.find(scope, &reference.base().name);
        std::iter::successors(base, |symbol| symbol.components.get(names.next()?)).collect()
    }

    fn open(&mut self, parent: ScopeId, form: Form) -> ScopeId {
        let role = if self[parent].role == Role::Kernel { Role::Device } else { self[parent].role };
        self.all.push(Scope { form, parent: Some(parent), role, ..Scope::default() });
        self.all.len() - 1
    }

    fn enter(
        &mut self,
        current: ScopeId,
        statement: &mut Statement,
        importer: Importer,
    ) -> ScopeId {
        // Outside an interface block, `module procedure` opens the body of a submodule's procedure.
        if let [first, second, name] = &statement.terms.0[..]
            && (first.name(), second.name()) == ("module", "procedure")
            && self[current].form != Form::Interface
        {
            let (name, rest) = (name.name().to_owned(), statement.terms.clone());
            statement.kind =
                Kind::Procedure(Heading { prefixes: vec![], name, dummies: vec![], rest });
        }
        match &statement.kind {
            Kind::Verbatim => current,
            Kind::Module { name, parent } => {
                let id = self.open(current, Form::Module(name.clone()));
                if let Some(module) = parent.clone() {
                    self.import(id, &Use { module, only: false, names: Vec::new() }, importer);
                }
                id
            }
            Kind::Procedure(heading) => {
                let id = self.open(current, Form::Procedure(heading.name.clone()));
                let scope = &mut self.all[id];
                scope.role =
                    Some(Role::of(heading)).filter(|&it| it != Role::Host).unwrap_or(scope.role);
                scope.spans_grid = cuda_prefixes(heading).contains(&"grid_global");
                scope.dummies = heading.dummies.clone();
                let dummy =
                    |name: &String| (name.clone(), Symbol { is_dummy: true, ..Symbol::default() });
                scope.own = heading.dummies.iter().map(dummy).collect();
                id
            }
            // A main program needs no heading.
            _ if current == 0 => {
                let program = self.open(current, Form::Program);
                self.enter(program, statement, importer)
            }
            Kind::Interface(generic) => {
                let procedure = Some(Procedure::default());
                let symbol = Symbol { procedure, ..Symbol::default() };
                self.all[current].own.entry(generic.clone()).or_insert(symbol);
                self.open(current, Form::Interface)
            }
            Kind::Type(name) => self.open(current, Form::Type(name.clone())),
            Kind::Construct(names) => {
                let id = self.open(current, Form::Construct);
                self.all[id].own.extend(names.iter().map(|name| (name.clone(), Symbol::default())));
                id
            }
            _ => current,
        }
    }

    /// Makes a finished scope known to the one around it, and returns that.
    fn leave(&mut self, id: ScopeId) -> ScopeId {
        let (scope, parent) = (&self[id], self[id].parent.unwrap_or(0));
        let (name, symbol) = match &scope.form {
            Form::Module(name) => {
                let is_public =
                    |name| *scope.access.get(name).unwrap_or(&!scope.private_by_default);
                let public = scope.imported.iter().chain(&scope.own).filter(|it| is_public(it.0));
                let public: Symbols =
                    public.map(|(name, symbol)| (name.clone(), symbol.clone())).collect();
                let name = name.clone();
                self.namesakes.extend(public.contains_key(&name).then(|| name.clone()));
                self.modules.insert(name, public);
                return parent;
            }
            Form::Type(name) => {
                (name, Symbol { components: scope.own.clone(), ..Symbol::default() })
            }
            Form::Procedure(name) => {
                let dummies = scope.dummies.iter().map(|it| (it.clone(), scope.own[it].by_value));
                let procedure = Procedure {
                    role: Some(scope.role),
                    spans_grid: scope.spans_grid,
                    dummies: dummies.collect(),
                };
                (name, Symbol { procedure: Some(procedure), ..Symbol::default() })
            }
            _ => return parent,
        };
        let (name, outer) = (name.clone(), &self[parent]);
        let owner = outer.parent.filter(|_| outer.form == Form::Interface).unwrap_or(parent);
        // A generic name may also be that of one of its procedures.
        let is_generic = |known: &Symbol| known.procedure.is_some() && known.role().is_none();
        if symbol.procedure.is_none() || !self[owner].own.get(&name).is_some_and(is_generic) {
            self.all[owner].own.insert(name, symbol);
        }
        parent
    }

    fn import(&mut self, id: ScopeId, used: &Use, importer: Importer) {
        let known = self.modules.get(&used.module).cloned().or_else(|| importer(&used.module));
        let scope = &mut self.all[id];
        let is_ours =
            ["cudafor", "cudadevice", "cooperative_groups", "wmma"].contains(&used.module.as_str());
        if known.is_none() && !is_ours {
            self.foreign.insert(used.module.clone());
            scope.is_open |= !used.only && !used.module.starts_with("iso_");
        } else if is_ours {
            return;
        }
        let mut symbols = known.unwrap_or_default();
        self.namesakes.extend(symbols.contains_key(&used.module).then(|| used.module.clone()));
        for (local, name) in &used.names {
            scope.imported.insert(local.clone(), symbols.remove(name).unwrap_or_default());
        }
        scope.imported.extend(symbols.into_iter().filter(|_| !used.only));
    }

    fn declare(&mut self, id: ScopeId, declaration: &Declaration) {
        let of_type = declaration.of_type.0.first().and_then(|term| term.part());
        let derived = of_type.filter(|part| ["type", "class"].contains(&part.name.as_str()));
        let definition = derived.and_then(|it| self.find(id, it.list().first()?.value.name()));
        let components = definition.map(|it| it.components.clone()).unwrap_or_default();
        let access = declaration.attributes.iter().find_map(|it| match it.name.as_str() {
            "public" => Some(true),
            "private" => Some(false),
            _ => None,
        });
        let scope = &mut self.all[id];
        for entity in &declaration.entities {
            let name = &entity.part.name;
            scope.access.extend(access.map(|public| (name.clone(), public)));
            if of_type.is_none() && access.is_some() {
                continue;
            }
            let symbol = scope.own.entry(name.clone()).or_default();
            if of_type.is_some() {
                (symbol.is_derived, symbol.components) = (derived.is_some(), components.clone());
            }
            if symbol.space == Space::Unknown && declaration.of_type.name() != "procedure" {
                symbol.space = if scope.role == Role::Host { Space::Host } else { Space::Device };
            }
            // `dimension a(n)` has its bounds on the entity.
            let attributes = declaration.attributes.iter();
            attributes
                .filter(|it| it.name != "dimension" || !it.lists.is_empty())
                .for_each(|it| symbol.add(it));
            if !entity.part.lists.is_empty() {
                symbol.set_shape(entity.part.list());
            }
        }
    }

    fn specify(&mut self, id: ScopeId, statement: &Statement) {
        let scope = &mut self.all[id];
        match statement.keyword() {
            "private" => scope.private_by_default |= statement.terms.0.len() == 1,
            "parameter" => {
                let list = statement.terms.0[0].part().into_iter().flat_map(|part| part.list());
                for name in list.filter_map(|argument| argument.keyword.clone()) {
                    scope.own.entry(name).or_default().is_parameter = true;
                }
            }
            _ => {}
        }
    }
}
