//! Shared memory. Blocks run in turn, so a fixed array is simply saved.

use super::Translator;
use super::expressions::evaluated;
use crate::symbols::Space;
use crate::syntax::{
    Argument, Declaration, Entity, Expression, Kind, Part, Place, Statement, Term,
};

/// An array whose size is known only at the launch.
pub struct Dynamic {
    place: Place,
    name: String,
    /// Lower and upper. The last upper bound may be `*`.
    bounds: Vec<(String, String)>,
}

fn lower_and_upper(bounds: &Argument) -> (String, String) {
    let mut sides = bounds.value.0.split(|term| term.is(":")).map(|it| Expression(it.to_vec()));
    let upper = sides.next_back().unwrap_or_default().to_string();
    (sides.next().map_or("1".into(), |lower| lower.to_string()), upper)
}

impl Translator {
    /// Shared, and not a dummy argument.
    pub(super) fn is_own_shared(&self, name: &str) -> bool {
        let own = self.scopes[self.scope].own.get(name);
        own.is_some_and(|symbol| symbol.space == Space::Shared && !symbol.is_dummy)
    }

    fn is_shared(&self, name: &str) -> bool {
        self.find(name).is_some_and(|symbol| symbol.space == Space::Shared)
    }

    pub(super) fn declare_shared(&mut self, declaration: &Declaration, entity: &Entity) {
        let (shapes, mut attributes): (Vec<_>, Vec<_>) =
            declaration.attributes.iter().cloned().partition(|it| it.name == "dimension");
        let bounds =
            [&entity.part].into_iter().chain(&shapes).map(Part::list).find(|it| !it.is_empty());
        let varies = |bound: &Argument| {
            let is_variable = |name: &str| match self.find(name) {
                Some(symbol) => {
                    !symbol.is_parameter && (symbol.is_dummy || symbol.space != Space::Unknown)
                }
                None => ["blockdim", "griddim"].contains(&name),
            };
            bound.value.0.last().is_some_and(|term| term.is("*"))
                || bound.value.references().any(|it| is_variable(&it.base().name))
        };
        let Some(bounds) = bounds.filter(|bounds| bounds.iter().any(varies)) else {
            return self.declare(declaration, entity);
        };
        let name = entity.part.name.clone();
        if declaration.of_type.0.is_empty() {
            return self.refuse(format!(
                "give the shared array `{name}` its bounds where it gets its type"
            ));
        }
        attributes.retain(|attribute| attribute.name != "target");
        attributes.push(Part { name: "pointer".into(), lists: Vec::new() });
        let part = Part {
            name: format!("{name}({})", vec![":"; bounds.len()].join(",")),
            lists: Vec::new(),
        };
        self.declare(
            &Declaration { attributes, ..declaration.clone() },
            &Entity { part, ..entity.clone() },
        );
        let (place, bounds) = (self.place.clone(), bounds.iter().map(lower_and_upper).collect());
        self.unit().dynamic_shared.push(Dynamic { place, name, bounds });
    }

    pub(super) fn is_dynamic_shared(&self, name: &str) -> bool {
        self.units.iter().flat_map(|unit| &unit.dynamic_shared).any(|array| array.name == name)
    }

    pub(super) fn fixed_shared(&self) -> Vec<String> {
        let own = self.units.last().into_iter().flat_map(|unit| &self.scopes[unit.scope].own);
        let shared = own.filter(|(_, it)| it.space == Space::Shared && !it.is_dummy);
        shared.map(|it| it.0.clone()).filter(|it| !self.is_dynamic_shared(it)).collect()
    }

    pub(super) fn save_fixed_shared(&mut self) {
        let fixed = self.fixed_shared();
        if !fixed.is_empty() {
            self.write(format!("save :: {}", fixed.join(", ")));
        }
    }

    /// Automatic arrays lie one after another. All those of assumed size begin where these end.
    pub(super) fn lay_out_dynamic_shared(&mut self) {
        let arrays = std::mem::take(&mut self.unit().dynamic_shared);
        let (open, automatic): (Vec<_>, Vec<_>) =
            arrays.iter().partition(|array| array.bounds.iter().any(|(_, upper)| upper == "*"));
        let mut start = "0_8".to_owned();
        for Dynamic { place, name, bounds } in automatic.into_iter().chain(open) {
            let element = format!("haloscope_storage_size({name}, 8) / 8");
            let address = format!("haloscope_shared({start}, {element})");
            let mut extents = Vec::new();
            for (lower, upper) in bounds {
                extents.push(if upper == "*" {
                    let slab = [element.clone()]
                        .iter()
                        .chain(&extents)
                        .cloned()
                        .collect::<Vec<_>>()
                        .join(" * ");
                    format!("haloscope_fitting({address}, {slab})")
                } else {
                    format!("haloscope_int(({upper}) - ({lower}) + 1, 8)")
                });
            }
            let (shape, lowers) =
                (extents.join(", "), bounds.iter().map(|it| format!("{}:", it.0)));
            self.out
                .line(place, format!("call haloscope_c_f_pointer({address}, {name}, [{shape}])"));
            if bounds.iter().any(|(lower, _)| lower != "1") {
                self.out.line(
                    place,
                    format!("{name}({}) => {name}", lowers.collect::<Vec<_>>().join(", ")),
                );
            }
            if bounds.iter().all(|(_, upper)| upper != "*") {
                start = format!("haloscope_loc({name}) + haloscope_sizeof({name})");
            }
        }
        self.unit().dynamic_shared = arrays;
    }

    pub(super) fn uses_shared(&self, expression: &Expression) -> bool {
        expression.references().any(|reference| self.is_shared(&reference.base().name))
    }

    /// Tells the race checker which elements a statement reads, or that it cannot be followed.
    pub(super) fn note_shared_reads(&mut self, statement: &Statement, read: &Expression) {
        let is_transparent = match statement.kind {
            Kind::Assignment { .. } | Kind::If { .. } => true,
            _ => statement.keyword() == "if",
        };
        if !is_transparent || self.has_effects(read) {
            return self.lose_track(read);
        }
        // An operand that is guarded by another may never be evaluated.
        let is_guard = |term: &&Term| term.is(".and.") || term.is(".or.") || term.name() == "merge";
        if !read.walk().iter().any(is_guard) {
            for reference in evaluated(read) {
                self.note_shared(&Expression(vec![Term::Reference(reference.clone())]), false);
            }
        }
    }

    /// `element` is one reference. A write is noted once it has been made, when its value is known.
    pub(super) fn note_shared(&mut self, element: &Expression, writes: bool) {
        let Some(reference) = element.as_reference().filter(|_| self.settings.checked) else {
            return;
        };
        let Part { name, .. } = reference.base();
        if !self.is_shared(name) {
            return;
        }
        let is_scalar = |expression: &Expression| {
            !expression.is_range() && !expression.references().any(|it| self.is_array_valued(it))
        };
        if reference.0.len() == 1 && is_scalar(element) && !self.has_effects(element) {
            let (element, writes, length) = (self.rewritten(element), u8::from(writes), name.len());
            self.write(format!(
                "call haloscope_touch(haloscope_loc({element}), haloscope_storage_size({name}, 8), {writes}_4, '{name}', {length}_4)"
            ));
        } else if writes {
            self.lose_track(element);
        }
    }

    fn lose_track(&mut self, expression: &Expression) {
        if self.settings.checked && self.uses_shared(expression) {
            self.write("call haloscope_unseen_write()");
        }
    }
}
