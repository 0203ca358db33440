//! Names what the virtual GPU cannot run, before it could run wrongly.

use std::collections::BTreeSet;
use std::fmt;

use haloscope_gpu_abi::code::SHARED_BYTES;

use super::calls::Calls;
use super::{Program, Settings, symbols};
use crate::llvm::{Kind, Location, Module, Value};

/// Errors in the user's code, shown as a compiler's.
#[derive(Debug, Default, thiserror::Error)]
pub struct Refusals(BTreeSet<(Location, String)>);

impl fmt::Display for Refusals {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        self.0.iter().try_for_each(|(Location { file, line, column }, message)| {
            writeln!(out, "{file}:{line}:{column}: error: {message}")
        })
    }
}

impl Refusals {
    fn add(&mut self, settings: &Settings, at: Option<Location>, message: String) {
        let top = || Location { file: settings.source.into(), line: 1, column: 1 };
        self.0.insert((at.unwrap_or_else(top), message));
    }

    fn into_result(self) -> Result<(), Refusals> {
        if self.0.is_empty() { Ok(()) } else { Err(self) }
    }
}

fn readable(symbol: Value) -> String {
    let name = symbol.name();
    cpp_demangle::Symbol::new(&name).map_or_else(|_| name.clone(), |symbol| symbol.to_string())
}

/// Why an instruction cannot use this operand.
fn objection(operand: Value, shared: &[String], relocatable: bool) -> Option<String> {
    match operand.kind() {
        Kind::InlineAssembly => Some("the virtual GPU does not support inline assembly".into()),
        Kind::Expression => objection(operand.operand(0), shared, relocatable),
        Kind::Function | Kind::Variable if operand.is_declaration() => {
            let name = operand.name();
            if let Some(intrinsic) = name.strip_prefix("llvm.amdgcn.") {
                let builtin = format!("__builtin_amdgcn_{}", intrinsic.replace('.', "_"));
                return Some(format!("the virtual GPU does not support '{builtin}'"));
            }
            if name.starts_with("__ockl_") || name.starts_with("__ocml_") {
                return Some(format!("the virtual GPU does not support '{name}'"));
            }
            let defined = relocatable || symbols::is_provided(&name) || shared.contains(&name);
            (!defined).then(|| {
                format!(
                    "'{}' is not defined for the device in this file; if another file defines it, \
                     compile both with -fgpu-rdc",
                    readable(operand)
                )
            })
        }
        _ => None,
    }
}

pub fn check(module: &Module, shared: &[String], settings: &Settings) -> Result<(), Refusals> {
    let mut refusals = Refusals::default();
    for function in module.definitions() {
        for instruction in function.instructions() {
            for operand in instruction.operands() {
                if let Some(message) = objection(operand, shared, settings.relocatable) {
                    let at = instruction.location().or_else(|| function.location());
                    refusals.add(settings, at, message);
                }
            }
        }
    }
    refusals.into_result()
}

pub fn check_shared_memory(program: &Program, calls: &Calls) -> Result<(), Refusals> {
    let mut refusals = Refusals::default();
    for &kernel in &program.kernels {
        let bytes = program.static_bytes(&calls.reach(kernel).shared);
        if bytes > SHARED_BYTES as u64 {
            let name = readable(kernel);
            let message = format!(
                "'{name}' needs {bytes} bytes of shared memory; a block has {SHARED_BYTES}"
            );
            refusals.add(program.settings, kernel.location(), message);
        }
    }
    refusals.into_result()
}
