//! The names that CUDA Fortran predefines.

use super::Translator;
use crate::sdk;
use crate::syntax::{Kind, Statement};

/// Functions at which a thread waits for others. Their first argument becomes their position.
const COLLECTIVE: &str = "syncthreads_and syncthreads_or syncthreads_count allthreads anythreads \
    ballot activemask all_sync any_sync ballot_sync __shfl __shfl_up __shfl_down __shfl_xor";
const ATOMIC: &str = "atomicadd atomicsub atomicmax atomicmin atomicexch atomiccas atomicand \
    atomicor atomicxor atomicinc atomicdec";
/// How the names start that `wmma` and `cooperative_groups` have in nvfortran only.
const MISSING: [&str; 3] = ["wmma", "this_cluster", "cluster_map_shared_rank"];
/// Each with the function in `sdk/` that gives its value.
const PURE: [(&str, &str); 12] = [
    ("rsqrt rsqrtf", "rsqrt"),
    ("__sinf", "sin"),
    ("__cosf", "cos"),
    ("__tanf", "tan"),
    ("__expf", "exp"),
    ("__logf", "log"),
    ("__log10f", "log10"),
    ("__popc __popcll", "popcnt"),
    ("__clz __clzll", "leadz"),
    ("__ffs __ffsll", "ffs"),
    ("__fdividef", "divide"),
    ("__ldca __ldcg __ldcs __ldlu __ldcv __ldg", "load"),
];

#[derive(Clone, Copy, PartialEq)]
pub enum Builtin {
    Collective,
    Atomic,
    Pure(&'static str),
}

fn among(list: &str, name: &str) -> bool {
    list.split_whitespace().any(|known| known == name)
}

impl Translator {
    /// `None` also where the user has something else of that name.
    pub(super) fn builtin(&self, name: &str) -> Option<Builtin> {
        let pure = PURE.iter().find(|(names, _)| among(names, name));
        let builtin = (among(COLLECTIVE, name).then_some(Builtin::Collective))
            .or(among(ATOMIC, name).then_some(Builtin::Atomic))
            .or(pure.map(|(_, function)| Builtin::Pure(function)));
        builtin.filter(|_| self.find(name).is_none())
    }

    /// gfortran would only say that they have no type, or the linker that they are undefined.
    pub(super) fn refuse_unknown_names(&mut self, statement: &Statement) {
        if matches!(statement.kind, Kind::Use(_) | Kind::Procedure(_) | Kind::End) {
            return;
        }
        let is_open = self.scopes.chain(self.scope).any(|scope| scope.is_open);
        for part in statement.terms.references().map(|reference| reference.base()) {
            let name = part.name.as_str();
            let is_call = !part.lists.is_empty() && self.find(name).is_none();
            let is_runtime =
                is_call && name.starts_with("cuda") && !is_open && !sdk::provides(name);
            let is_missing = is_call && !is_open && MISSING.iter().any(|it| name.starts_with(it));
            let is_ours = name.starts_with("haloscope_");
            if is_runtime || is_missing || (name.starts_with("__") && self.builtin(name).is_none())
            {
                self.refuse(format!("`{name}` is not supported on the virtual GPU"));
            } else if is_ours {
                self.refuse(format!("`{name}`: names that start with `haloscope_` are reserved"));
            }
        }
    }
}
