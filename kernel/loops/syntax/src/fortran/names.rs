//! What a name stands for.

use haloscope_scoping::program::{Expression, Kind, Overlay, Place, Storage, Variable, VariableId};

use super::Lowering;
use super::symbols::{Symbol, Table};

#[derive(Clone)]
pub enum Named {
    Variable(VariableId, Box<Symbol>),
    Value(Expression),
}

impl<'a> Lowering<'a> {
    /// The symbol, and the procedure or module whose table has it.
    pub(super) fn symbol(&self, name: &str) -> Option<(&'a Symbol, String)> {
        let mut path = self.path.as_str();
        loop {
            let found = self.tables.get(path).and_then(|table| table.symbols.get(name));
            if let Some(symbol) = found {
                return Some((symbol, path.to_owned()));
            }
            path = path.rsplit_once('/')?.0;
        }
    }

    /// The symbol of the procedure with this path.
    pub(super) fn procedure(&self, path: &str) -> Option<&'a Symbol> {
        let (host, name) = path.rsplit_once('/').unwrap_or((path, path));
        self.tables.get(host)?.symbols.get(name)
    }

    /// Nothing for a procedure.
    pub(super) fn named(&mut self, name: &str) -> Option<Named> {
        if let Some((_, local)) = self.locals.iter().rev().find(|(known, _)| known == name) {
            return Some(local.clone());
        }
        let (symbol, mut owner) = self.symbol(name)?;
        // Inside a function, its name is its result, unless that has a name of its own.
        let is_result = symbol.result == name && self.path.split('/').any(|open| open == name);
        if is_result && !owner.split('/').any(|open| open == name) {
            owner = format!("{owner}/{name}");
        }
        (is_result || symbol.has("VARIABLE") || symbol.has("PARAMETER"))
            .then(|| self.declared(name, symbol, &owner, ""))
    }

    pub(super) fn variable_or_stand_in(&mut self, name: &str) -> VariableId {
        match self.named(name) {
            Some(Named::Variable(variable, _)) => variable,
            _ => self.builder.variable(Variable::default()),
        }
    }

    /// `block` tells a block's variable from others of its name.
    pub(super) fn declared(
        &mut self,
        name: &str,
        symbol: &Symbol,
        owner: &str,
        block: &str,
    ) -> Named {
        if symbol.has("PARAMETER") {
            let whole = symbol.value.split('_').next().and_then(|digits| digits.parse().ok());
            return Named::Value(match whole.filter(|_| symbol.kind() == Kind::Integer) {
                Some(value) => Expression::Integer(value),
                None => Expression::Pure(name.to_owned(), symbol.kind(), Vec::new()),
            });
        }
        let symbol = self.unwrapped(symbol);
        let overlay = self.tables.get(owner).and_then(|table| overlay(name, &symbol, table, owner));
        let key = match (symbol.module(), &overlay) {
            (Some(module), _) => format!("{module} {}", symbol.name),
            (None, Some(Overlay { area, layout })) => format!("{area} {layout} {name}"),
            (None, None) => format!("{owner}{block} {name}"),
        };
        let is_pointer = symbol.has("POINTER");
        let is_static =
            ["SAVE", "IMPLICIT-SAVE", "EXPLICIT-SAVE", "DATA", "IN-COMMON", "USE-ASSOC"]
                .iter()
                .any(|it| symbol.has(it));
        let is_modules = self.procedure(owner).is_some_and(|unit| unit.has("MODULE"));
        let mut bound = |at: usize| self.bound(symbol.shape.bounds.get(at)?, name);
        let rank = if is_pointer { 0 } else { symbol.shape.rank };
        let variable = Variable {
            name: name.to_owned(),
            kind: if is_pointer { Kind::Pointer } else { symbol.kind() },
            storage: match symbol.has("DUMMY") {
                true if symbol.has("VALUE") => Storage::Parameter,
                true => Storage::Reference,
                false if is_static || is_modules => Storage::Static,
                false => Storage::Local,
            },
            dimensions: (0..rank)
                .map(|dimension| [bound(2 * dimension), bound(2 * dimension + 1)])
                .collect(),
            takes_shape: is_pointer
                || matches!(symbol.shape.form.as_str(), "AS_ASSUMED_SHAPE" | "AS_DEFERRED"),
            is_exclusive: symbol.has("DUMMY") && !is_pointer && !symbol.has("TARGET"),
            is_constant: symbol.has("DUMMY(IN)"),
            is_target: symbol.has("TARGET") || symbol.has("CRAY-POINTEE"),
            is_per_thread: symbol.has("THREADPRIVATE"),
            is_uncopyable: symbol.shape.form == "AS_ASSUMED_SIZE" || symbol.has("VOLATILE"),
            is_unlisted: symbol.shape.form == "AS_ASSUMED_SIZE",
            overlay,
            ..Variable::default()
        };
        let id = self.builder.shared_variable(key, variable);
        self.builder.program.variables[id].aliases.insert(self.path.clone(), name.to_owned());
        Named::Variable(id, Box::new(symbol))
    }

    /// A number or a variable; other expressions are taken as unknown.
    fn bound(&mut self, text: &str, array: &str) -> Option<Expression> {
        if let Ok(value) = text.split('_').next()?.parse() {
            return Some(Expression::Integer(value));
        }
        let (_, name) = text.split_once(':').filter(|(_, name)| *name != array)?;
        match self.named(name)? {
            Named::Variable(variable, _) => {
                Some(Expression::Load(Place::of(variable, Kind::Integer, self.line)))
            }
            Named::Value(value) => Some(value),
        }
    }

    pub(super) fn component(&self, record: &Symbol, name: &str) -> Option<Symbol> {
        let components = self.components(record.record()?)?;
        let own = components
            .iter()
            .find(|component| component.name == name)
            .map(|found| self.unwrapped(found));
        // An extended type has its parent as its first component.
        let parent = components.first().filter(|first| first.record() == Some(&first.name));
        own.or_else(|| self.component(parent?, name))
    }

    fn components(&self, record: &str) -> Option<&'a [Symbol]> {
        let own = self
            .path
            .match_indices('/')
            .map(|(at, _)| &self.path[..at])
            .chain([self.path.as_str()]);
        let tables = own.rev().filter_map(|path| self.tables.get(path)).chain(self.tables.values());
        let mut symbols = tables.flat_map(|table| table.symbols.values());
        symbols
            .find(|symbol| symbol.name == record && symbol.has("DERIVED"))
            .map(|found| &found.components[..])
    }

    /// gfortran wraps what is declared with `class` in a record of its own.
    fn unwrapped(&self, symbol: &Symbol) -> Symbol {
        let wrapper = symbol.type_.strip_prefix("CLASS ");
        let Some(data) = wrapper.and_then(|wrapper| self.components(wrapper)?.first()) else {
            return symbol.clone();
        };
        let pointer = if symbol.type_.ends_with('p') { " POINTER" } else { "" };
        Symbol {
            type_: data.type_.clone(),
            shape: data.shape.clone(),
            attributes: symbol.attributes.clone() + pointer,
            ..symbol.clone()
        }
    }
}

fn overlay(name: &str, symbol: &Symbol, table: &Table, owner: &str) -> Option<Overlay> {
    let is_equivalenced =
        [",", "("].iter().any(|end| table.equivalences.contains(&format!(":{name}{end}")));
    let common =
        table.commons.iter().find(|(_, members)| members.iter().any(|member| member == name));
    let (area, layout) = match common {
        _ if is_equivalenced => (format!("equivalence {owner}"), name.to_owned()),
        Some((block, members)) => (block.clone(), members.join(",")),
        None if symbol.has("IN-COMMON") => ("//".to_owned(), owner.to_owned()),
        None => return None,
    };
    Some(Overlay { area, layout })
}
