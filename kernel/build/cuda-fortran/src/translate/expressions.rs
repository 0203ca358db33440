//! Expressions in device code: checked subscripts, and the predefined functions.

use super::Translator;
use super::builtins::Builtin;
use crate::symbols::{Role, Space, Symbol};
use crate::syntax::{Argument, Expression, Part, Reference, Term};

const INDICES: [&str; 4] = ["threadidx", "blockidx", "blockdim", "griddim"];
/// They look at an array's description, not at its elements.
const INQUIRIES: [&str; 8] =
    ["size", "sizeof", "lbound", "ubound", "shape", "kind", "allocated", "storage_size"];

fn raw(text: String) -> Expression {
    Expression(vec![Term::Other(text)])
}

/// The references whose values are needed.
pub fn evaluated(expression: &Expression) -> impl Iterator<Item = &Reference> {
    let asked_about: Vec<_> = (expression.references().map(Reference::base))
        .filter(|call| INQUIRIES.contains(&call.name.as_str()))
        .filter_map(|call| call.list().first()?.value.as_reference())
        .collect();
    expression
        .references()
        .filter(move |&it| !asked_about.iter().any(|&asked| std::ptr::eq(asked, it)))
}

impl Translator {
    pub(super) fn rewritten(&mut self, expression: &Expression) -> Expression {
        let was_guarded = self.is_guarded;
        let term = |term: &Term| match term {
            Term::Reference(reference) => Term::Reference(self.reference(reference).0),
            Term::Group(bracket, list) => Term::Group(*bracket, self.arguments(list)),
            Term::Other(_) => {
                self.is_guarded |= term.is(".and.") || term.is(".or.");
                term.clone()
            }
        };
        let terms = expression.0.iter().map(term).collect();
        self.is_guarded = was_guarded;
        Expression(terms)
    }

    fn arguments(&mut self, list: &[Argument]) -> Vec<Argument> {
        let argument = |it: &Argument| Argument { value: self.rewritten(&it.value), ..it.clone() };
        list.iter().map(argument).collect()
    }

    /// Also gives the conditions under which its subscripts are within their bounds.
    pub(super) fn reference(&mut self, reference: &Reference) -> (Reference, Vec<String>) {
        let symbols: Vec<_> =
            self.scopes.follow(self.scope, reference).into_iter().cloned().collect();
        let (mut parts, mut conditions) = (Vec::<Part>::new(), Vec::new());
        for (index, part) in reference.0.iter().enumerate() {
            let mut lists: Vec<_> = part.lists.iter().map(|list| self.arguments(list)).collect();
            // In `a(:)%b(i)`, there is no one `b` whose bounds could be asked for.
            let is_one_array = symbols.iter().take(index).all(|outer| outer.rank == 0);
            if let (Some(symbol), Some(subscripts)) = (symbols.get(index), lists.first_mut())
                && symbol.rank == subscripts.len()
                && is_one_array
                && self.settings.checked
            {
                let outer: String = parts.iter().map(|part| format!("{part}%")).collect();
                conditions.extend(self.check_subscripts(&(outer + &part.name), symbol, subscripts));
            }
            parts.push(Part { name: part.name.clone(), lists });
        }
        if let [part] = &mut parts[..]
            && !part.lists.is_empty()
        {
            self.rename(part);
        }
        (Reference(parts), conditions)
    }

    fn rename(&mut self, call: &mut Part) {
        let own = format!("haloscope_{}", call.name.trim_start_matches('_'));
        match self.builtin(&call.name) {
            Some(Builtin::Collective) => {
                let position = self.meeting_place(&call.name);
                call.lists[0].insert(0, Argument { keyword: None, value: raw(position) });
                call.name = own;
            }
            Some(Builtin::Atomic) => call.name = own,
            Some(Builtin::Pure(function)) => call.name = format!("haloscope_{function}"),
            None => self.unit().calls_procedures |= self.may_be_procedure(&call.name),
        }
    }

    /// Sections are left to gfortran's own check, which ends the program.
    fn check_subscripts(
        &self,
        array: &str,
        symbol: &Symbol,
        subscripts: &mut [Argument],
    ) -> Vec<String> {
        let mut conditions = Vec::new();
        for (dimension, subscript) in (1..).zip(subscripts).filter(|(_, it)| !it.value.is_range()) {
            let is_last = dimension == symbol.rank;
            // For an assumed size, gfortran 12 gives the default kind whatever is asked for.
            let kind = if symbol.assumed_size { "" } else { ", 8" };
            let bound =
                |which| format!("haloscope_int(haloscope_{which}({array}, {dimension}{kind}), 8)");
            let upper = match symbol.assumed_size && is_last && !self.is_dynamic_shared(array) {
                true => "haloscope_unbounded".to_owned(),
                false => bound("ubound"),
            };
            let mut check = format!(
                "haloscope_int({}, 8), {}, {upper}, '{array}', {dimension}_4, {}_4",
                subscript.value,
                bound("lbound"),
                if self.is_guarded { 0 } else { self.place.line }
            );
            // These may be declared larger than the memory behind them.
            let is_borrowed = symbol.is_dummy && !symbol.has_descriptor;
            if is_last && (is_borrowed || self.is_dynamic_shared(array)) {
                let extents =
                    (1..dimension).map(|it| format!(" * haloscope_size({array}, {it}, 8)"));
                check +=
                    &format!(", haloscope_loc({array}), haloscope_storage_size({array}, 8) / 8");
                check.extend(extents);
            }
            let checked = format!("haloscope_subscript({check})");
            conditions.push(format!("haloscope_all({checked} == ({}))", subscript.value));
            subscript.value = raw(checked);
        }
        conditions
    }

    /// Unknown names are mostly intrinsics, but not where a module's names are hidden from us.
    fn may_be_procedure(&self, name: &str) -> bool {
        match self.find(name) {
            Some(symbol) => symbol.rank == 0,
            None => self.scopes.chain(self.scope).any(|scope| scope.is_open),
        }
    }

    /// Whether evaluating it twice might differ from evaluating it once.
    pub(super) fn has_effects(&self, expression: &Expression) -> bool {
        let mut calls =
            expression.references().map(Reference::base).filter(|it| !it.lists.is_empty());
        calls.any(|call| match self.builtin(&call.name) {
            Some(builtin) => !matches!(builtin, Builtin::Pure(_)),
            None => self.find(&call.name).is_some_and(|symbol| symbol.rank == 0),
        })
    }

    pub(super) fn is_array_valued(&self, reference: &Reference) -> bool {
        let symbols = self.scopes.follow(self.scope, reference);
        symbols.iter().zip(&reference.0).any(|(symbol, part)| {
            symbol.rank > 0
                && (part.lists.is_empty() || part.list().iter().any(|it| it.value.is_range()))
        })
    }

    /// Whether every part of it is known to be the host's.
    pub(super) fn is_host_data(&self, reference: &Reference) -> bool {
        let symbols = self.scopes.follow(self.scope, reference);
        let is_hosts = |symbol: &&Symbol| {
            let is_managed = self.settings.managed && symbol.is_allocatable;
            symbol.space == Space::Host && symbol.procedure.is_none() && !is_managed
        };
        // A scalar with a list after it is a function.
        let is_call =
            symbols.first().is_some_and(|it| it.rank == 0) && !reference.base().lists.is_empty();
        symbols.len() == reference.0.len()
            && symbols.iter().all(is_hosts)
            && !is_call
            && !self.settings.unified
    }

    /// Device code can reach no variable of the host's, and a kernel loop only its scalars.
    pub(super) fn check_host_data(&mut self, expression: &Expression) {
        let is_misplaced = |reference: &&Reference| {
            let symbols = self.scopes.follow(self.scope, reference);
            let is_copied = self.role() == Role::Host && symbols.iter().all(|it| it.rank == 0);
            self.is_host_data(reference)
                && !is_copied
                && !symbols[0].is_parameter
                && !INDICES.contains(&reference.base().name.as_str())
        };
        let misplaced: Vec<_> = evaluated(expression).filter(is_misplaced).collect();
        for reference in
            misplaced.into_iter().filter(|_| self.role() != Role::Both).collect::<Vec<_>>()
        {
            let names: Vec<_> = reference.0.iter().map(|part| part.name.as_str()).collect();
            self.host_access(&format!("Device code uses `{}`", names.join("%")));
        }
    }

    /// nvfortran would refuse it. Here the program can still be run and looked at.
    pub(super) fn host_access(&mut self, what: &str) {
        let symptom = format!("{what}, which is in host memory");
        self.warn(format!("{symptom}; nvfortran refuses this"));
        if self.unit().masks == 0 {
            let text = symptom.replace('\'', "''");
            self.write(format!("call haloscope_host_access('{text}.', {}_4)", symptom.len() + 1));
        }
    }
}
