//! Makes a library's arithmetic on indices quick, in a build that is otherwise not optimised.
//!
//! One subscript of a Kokkos View is some thirty calls deep. Nobody steps through those, and no value
//! that history follows passes through them.

use std::collections::HashSet;

use anyhow::Result;

use super::hooks::is_librarys;
use crate::llvm::{Kind, Module, Value};

fn has_floats(function: Value) -> bool {
    let values =
        function.instructions().into_iter().flat_map(|it| [it].into_iter().chain(it.operands()));
    values.chain(function.parameters()).any(|it| it.type_of().float_bits().is_some())
}

fn callees(function: Value) -> impl Iterator<Item = Value> {
    function.instructions().into_iter().filter_map(Value::callee)
}

/// Inlines what is always to be inlined, too.
pub fn flatten(module: &Module) -> Result<()> {
    // Our own headers' functions have no lines. They vanish into their callers first.
    let all = Vec::from_iter(module.definitions().into_iter().filter(|it| it.location().is_some()));
    let library = Vec::from_iter(all.iter().copied().filter(|&it| is_librarys(it)));
    let plain = Vec::from_iter(library.iter().copied().filter(|&it| !has_floats(it)));
    // Grown from the bottom, so none of them is recursive, or leads to the user's code or to a hook.
    let mut leaves = HashSet::new();
    let is_intrinsic = |it: Value| it.kind() == Kind::Function && it.name().starts_with("llvm.");
    let mut open = Vec::from_iter(
        plain.iter().map(|&it| (it, Vec::from_iter(callees(it).filter(|&it| !is_intrinsic(it))))),
    );
    loop {
        let before = leaves.len();
        open.retain(|(function, callees)| {
            !(callees.iter().all(|it| leaves.contains(it)) && leaves.insert(*function))
        });
        if leaves.len() == before {
            break;
        }
    }
    let quick = HashSet::<Value>::from_iter(plain.iter().copied());
    for &function in &plain {
        ["optnone", "noinline"].into_iter().for_each(|it| function.remove_attribute(it));
    }
    leaves.iter().for_each(|it| it.add_attribute("alwaysinline"));
    // The user's functions keep their own frames and lines, and whose code an access is stays known.
    let library = HashSet::<Value>::from_iter(library);
    for function in all.into_iter().filter(|it| !quick.contains(it)) {
        let is_kept = |it: Value| {
            leaves.contains(&it) || library.contains(&it) && !library.contains(&function)
        };
        function
            .instructions()
            .into_iter()
            .filter(|it| it.callee().is_some_and(is_kept))
            .for_each(Value::forbid_inlining);
    }
    module.run("always-inline,globaldce")?;
    // Only functions that are `optnone` are spared, and those that are always inlined cannot be.
    let kept = module
        .definitions()
        .into_iter()
        .filter(|it| it.location().is_none() || !is_librarys(*it) || has_floats(*it));
    for function in kept {
        function.remove_attribute("alwaysinline");
        ["noinline", "optnone"].into_iter().for_each(|it| function.add_attribute(it));
    }
    module.run("function(sroa<preserve-cfg>,instsimplify)")
}
