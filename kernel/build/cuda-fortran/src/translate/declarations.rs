//! Headings and declarations, and what a device procedure does first and last.

use std::collections::BTreeSet;

use super::{KERNEL_MARK, Kernel, SIZES_MARK, Translator};
use crate::scopes::Form;
use crate::symbols::{PREFIXES, Role, Space, cuda_prefixes};
use crate::syntax::{Declaration, Entity, Expression, Heading, Kind, Part, Statement, Term, Use};

/// NVIDIA's modules that the virtual GPU lacks, by how their names start.
const VENDOR_MODULES: [&str; 9] =
    ["cublas", "cufft", "curand", "cusparse", "cusolver", "cutensor", "nvtx", "nccl", "cudaforex"];
/// CUDA's limit on a kernel's arguments is 4 KiB.
const MOST_STACK_WORDS: usize = 512;

/// The attributes of CUDA Fortran that a declaration gives.
fn spaces(declaration: &Declaration) -> Vec<&str> {
    fn names(attribute: &Part) -> Vec<&str> {
        match attribute.name.as_str() {
            "attributes" => attribute.list().iter().map(|it| it.value.name()).collect(),
            name => Vec::from_iter(Space::of_attribute(name).map(|_| name)),
        }
    }
    declaration.attributes.iter().flat_map(names).collect()
}

/// A constant expression, if the variables have fixed shapes.
fn total_bytes(variables: Vec<String>) -> String {
    let bytes = variables.iter().map(|name| {
        format!(" + haloscope_storage_size({name}, 8) / 8 * haloscope_product(haloscope_shape({name}, 8))")
    });
    format!("0_8{}", bytes.collect::<String>())
}

impl Translator {
    pub(super) fn heading(&mut self, heading: &Heading) {
        for word in cuda_prefixes(heading) {
            if !PREFIXES.contains(&word) {
                self.refuse(format!("`attributes({word})` is not supported on the virtual GPU"));
            }
        }
        let role = self.scopes[self.scope].role;
        if role == Role::Kernel && heading.rest.name() != "subroutine" {
            self.refuse("a kernel must be a subroutine");
        }
        let has = |name| heading.prefixes.iter().any(|prefix| prefix.name() == name);
        if has("cluster_dims") {
            self.refuse("clusters of blocks are not supported on the virtual GPU");
        }
        // Threads take turns inside the procedure, so each needs its arrays on its own stack.
        let recursive = role != Role::Host && !has("recursive") && !has("elemental");
        let is_plain = |prefix: &&Term| !["attributes", "launch_bounds"].contains(&prefix.name());
        let prefixes = Expression(heading.prefixes.iter().filter(is_plain).cloned().collect());
        let recursive = if recursive { "recursive " } else { "" };
        self.write(format!("{recursive}{prefixes} {}", heading.rest));
    }

    /// What nvfortran makes known without a `use`.
    pub(super) fn imports(&mut self) {
        let scope = self.unit().scope;
        if matches!(self.scopes[scope].form, Form::Module(_)) {
            return;
        }
        self.write("use haloscope_support");
        if self.role() != Role::Host {
            let free = ["dim3", "warpsize"].into_iter().filter(|name| self.find(name).is_none());
            let extents = ["blockdim", "griddim"].into_iter();
            let extents = extents.filter(|name| !self.scopes[scope].own.contains_key(*name));
            let names: Vec<_> = free.chain(extents).collect();
            self.write(format!("use haloscope_grid, only: {}", names.join(", ")));
        }
    }

    pub(super) fn use_statement(&mut self, statement: &Statement, used: &Use) {
        let is_vendors = VENDOR_MODULES.iter().any(|start| used.module.starts_with(start));
        let is_missing = self.scopes.foreign.contains(&used.module);
        if is_vendors && is_missing {
            self.refuse(format!(
                "the module `{}` comes with nvfortran, and the virtual GPU does not have it",
                used.module
            ));
        } else if !["cudadevice", "wmma"].contains(&used.module.as_str()) {
            self.keep(statement);
        }
    }

    pub(super) fn declaration(&mut self, statement: &Statement, declaration: &Declaration) {
        let given = spaces(declaration);
        if let Some(word) = given.iter().find(|word| Space::of_attribute(word).is_none()) {
            return self.refuse(format!("`attributes({word})` is not supported for data"));
        }
        if given.contains(&"shared") && matches!(self.role(), Role::Host | Role::Both) {
            return self
                .refuse("`shared` data can be declared only in a kernel or device procedure");
        }
        let is_shared = |entity: &Entity| self.is_own_shared(&entity.part.name);
        let (shared, others): (Vec<_>, Vec<_>) =
            declaration.entities.iter().partition(|it| is_shared(it));
        if given.is_empty() && shared.is_empty() {
            return self.keep(statement);
        }
        if declaration.attributes.first().is_some_and(|first| first.name == "attributes") {
            return;
        }
        let is_plain = |attribute: &&Part| Space::of_attribute(&attribute.name).is_none();
        let attributes: Vec<_> = declaration.attributes.iter().filter(is_plain).cloned().collect();
        let plain = Declaration { attributes, ..declaration.clone() };
        others.into_iter().for_each(|entity| self.declare(&plain, entity));
        shared.into_iter().for_each(|entity| self.declare_shared(&plain, entity));
    }

    pub(super) fn declare(&mut self, declaration: &Declaration, entity: &Entity) {
        let of_type = Some(declaration.of_type.to_string()).filter(|text| !text.is_empty());
        let attributes = declaration.attributes.iter().map(Part::to_string);
        let head: Vec<_> = of_type.into_iter().chain(attributes).collect();
        self.write(format!("{} :: {} {}", head.join(", "), entity.part, entity.rest));
    }

    /// `f(x) = …` among the declarations, where `f` is no array.
    pub(super) fn is_statement_function(&mut self, statement: &Statement) -> bool {
        let Kind::Assignment { target, .. } = &statement.kind else { return false };
        let Some(part) = target.0[0].part().filter(|part| part.lists.len() == 1) else {
            return false;
        };
        let own = self.scopes[self.scope].own.get(&part.name);
        let is_scalar = own.is_some_and(|symbol| symbol.rank == 0);
        is_scalar && !part.list().iter().any(|it| it.value.is_range()) && !self.unit().in_body
    }

    /// Ends the declarations of a device procedure, and starts its thread.
    pub(super) fn begin_body(&mut self) {
        let (scope, role) = (self.unit().scope, self.role());
        if std::mem::replace(&mut self.unit().in_body, true) || role == Role::Host {
            return;
        }
        if let Some(name) = ["threadidx", "blockidx"]
            .into_iter()
            .find(|&it| self.scopes[scope].own.contains_key(it))
        {
            return self
                .refuse(format!("`{name}` is predefined in device code, and cannot be declared"));
        }
        // As locals they count from 1, and follow the debugger from thread to thread.
        self.write("type(haloscope_dim3) :: threadidx, blockidx");
        self.save_fixed_shared();
        if role == Role::Kernel {
            let [mark, sizes] =
                [KERNEL_MARK, SIZES_MARK].map(|it| format!("{it}{}", self.kernels.len()));
            let [shared, constant] = [self.fixed_shared(), self.constant_data()].map(total_bytes);
            self.out.hidden(format!("integer(8) :: {sizes}(2) = [{shared}, {constant}]"));
            self.out.hidden(format!("external :: {mark}"));
            self.out.hidden(format!("call {mark}({sizes})"));
        }
        self.out.hidden("call haloscope_indices(threadidx, blockidx)");
        self.lay_out_dynamic_shared();
    }

    /// What the module around this procedure has in constant memory.
    fn constant_data(&self) -> Vec<String> {
        let around = self.scopes.chain(self.scope).flat_map(|scope| scope.own.keys());
        let is_counted = |name: &&String| {
            self.find(name).is_some_and(|it| {
                it.is_constant && !it.is_dummy && !it.has_descriptor && !it.is_allocatable
            })
        };
        around.filter(is_counted).cloned().collect::<BTreeSet<_>>().into_iter().collect()
    }

    /// At `contains` or `end`.
    pub(super) fn finish_body(&mut self, statement: &Statement) {
        let parent = self.scopes[self.scope].parent.unwrap_or(0);
        let has_body = self.role() != Role::Host && self.scopes[parent].form != Form::Interface;
        if !has_body || std::mem::replace(&mut self.unit().is_finished, true) {
            return self.keep(statement);
        }
        self.begin_body();
        if let Some(label) = statement.label {
            self.write(format!("{label} continue"));
        }
        self.line_hook();
        self.closing();
        self.write(&statement.text);
        let Form::Procedure(name) = self.scopes[self.scope].form.clone() else { return };
        if self.role() == Role::Kernel {
            let scope = &self.scopes[self.scope];
            let copies_structure = scope.own.values().any(|it| it.by_value && it.is_derived);
            // None takes more than a `complex(16)` does.
            let stack_words =
                if copies_structure { MOST_STACK_WORDS } else { 4 * scope.dummies.len() };
            let cooperates = self.unit().meetings > 0 || self.unit().calls_procedures;
            self.kernels.push(Kernel { name, stack_words, cooperates });
        }
    }
}
