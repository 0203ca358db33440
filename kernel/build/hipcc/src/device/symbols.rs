//! Keeps device symbols apart from the host's, and gives device variables their storage.

use haloscope_gpu_abi::code::{INDICES, RED_ZONE, SHARED_BYTES, Space};

use super::{Program, Settings};
use crate::llvm::{Linkage, Module, Type, Value};

/// `coldcc`: see `retarget`.
const KERNEL_CONVENTION: u32 = 9;
/// Sets a symbol that links with other files' device code apart from the host's of the same name.
pub const LINKED_PREFIX: &str = "__haloscope_device_";
const MATHS: &str = "acos acosh asin asinh atan atan2 atanh cbrt ceil copysign cos cosh erf erfc \
    exp exp10 exp2 expm1 fabs fdim floor fma fmax fmin fmod frexp hypot ilogb j0 j1 jn ldexp lgamma \
    llrint llround log log10 log1p log2 logb lrint lround modf nearbyint nextafter pow remainder \
    remquo rint round scalbln scalbn sin sinh sqrt tan tanh tgamma trunc y0 y1 yn";
const OTHER_IMPORTS: [&str; 5] = ["printf", "memcpy", "memset", "abort", "__cxa_pure_virtual"];

/// A variable as the runtime will see it.
pub struct Variable {
    pub name: String,
    pub address: Value,
    pub bytes: u64,
    pub space: Space,
}

/// Whether the host's libraries or our runtime define this function for device code.
pub fn is_provided(name: &str) -> bool {
    let is_maths = |stem| name.strip_prefix(stem).is_some_and(|rest| matches!(rest, "" | "f"));
    name.starts_with("llvm.")
        || (name.starts_with("__haloscope_") && !name.starts_with(LINKED_PREFIX))
        || OTHER_IMPORTS.contains(&name)
        || MATHS.split_whitespace().any(is_maths)
}

/// Returns the kernels, and makes the functions that no other file may call internal.
pub fn claim(module: &Module, relocatable: bool) -> Vec<Value> {
    let mut kernels = Vec::new();
    for function in module.definitions() {
        function.add_unwind_table();
        if function.calling_convention() == KERNEL_CONVENTION {
            function.use_c_convention();
            // So that it survives until the descriptor refers to it.
            function.set_linkage(Linkage::External);
            kernels.push(function);
        } else if !(relocatable && function.has_linkage(Linkage::External)) {
            function.set_linkage(Linkage::Internal);
        }
    }
    kernels
}

pub fn lay_out<'a>(
    module: Module,
    settings: &'a Settings,
    kernels: Vec<Value>,
    shared_names: &[String],
) -> (Program<'a>, Vec<Variable>) {
    for function in module.functions().into_iter().filter(|f| !kernels.contains(f)) {
        if function.has_linkage(Linkage::External) && !is_provided(&function.name()) {
            function.set_name(&format!("{LINKED_PREFIX}{}", function.name()));
        }
    }
    let indices = INDICES.map(|name| {
        let index = module.global(name).expect("the header defines it");
        index.set_name(&format!("__haloscope_{name}"));
        index.set_linkage(Linkage::Weak);
        index
    });
    let dynamic_shared = add_dynamic_shared(&module, settings.checked);
    let (mut shared, mut variables) = (vec![dynamic_shared], Vec::new());
    for global in module.globals() {
        let name = global.name();
        if indices.contains(&global) || global == dynamic_shared {
            continue;
        }
        let is_shared = shared_names.contains(&name);
        if name.starts_with("llvm.") {
            global.erase();
        } else if is_shared && global.is_declaration() {
            global.replace_with(dynamic_shared);
            global.erase();
        } else if global.is_declaration() {
            global.set_name(&format!("{LINKED_PREFIX}{name}"));
        } else {
            let variable = define(&module, settings, global, is_shared);
            shared.extend(is_shared.then_some(variable.address));
            // A worker's own copy has no one address.
            variables.extend((settings.checked || !is_shared).then_some(variable));
        }
    }
    (Program { module, settings, kernels, shared, dynamic_shared, indices }, variables)
}

fn add_dynamic_shared(module: &Module, checked: bool) -> Value {
    let name = if checked { "__haloscope_dynamic_shared" } else { "__haloscope_worker_shared" };
    let bytes = Type::int(8).array((SHARED_BYTES + RED_ZONE) as u64);
    let global = module.add_global(name, Linkage::Weak, bytes.zero());
    global.set_alignment(256);
    if !checked {
        global.make_thread_local();
    }
    global
}

fn define(module: &Module, settings: &Settings, mut global: Value, is_shared: bool) -> Variable {
    let name = global.name();
    let bytes = module.size_of(global.value_type());
    let linked = settings.relocatable && global.has_linkage(Linkage::External);
    let space = match (is_shared, global.is_literal()) {
        (true, _) => Space::Shared,
        (false, true) => Space::Literal,
        (false, false) => Space::Global,
    };
    if is_shared {
        global.set_initializer(global.value_type().zero());
    }
    if settings.checked && space != Space::Literal {
        global = with_red_zone(module, global);
    } else if is_shared {
        global.make_thread_local();
    }
    if linked && !name.starts_with("__hip_cuid") {
        global.set_linkage(Linkage::External);
        global.set_name(&format!("{LINKED_PREFIX}{name}"));
    } else if !global.has_linkage(Linkage::Private) {
        global.set_linkage(Linkage::Internal);
    }
    Variable { name, address: global, bytes, space }
}

fn with_red_zone(module: &Module, old: Value) -> Value {
    let value = old.initializer().expect("it is a definition");
    let padded = Value::record(&[value, Type::int(8).array(RED_ZONE as u64).zero()]);
    let new = module.add_global("", Linkage::Internal, padded);
    let name = old.name();
    new.set_alignment(old.alignment().max(16));
    new.copy_metadata_from(old);
    old.replace_with(new);
    old.erase();
    new.set_name(&name);
    new
}

pub fn size_without_red_zone(program: &Program, shared: Value) -> u64 {
    let red_zone = if program.settings.checked { RED_ZONE as u64 } else { 0 };
    program.module.size_of(shared.value_type()).saturating_sub(red_zone)
}

/// Device code takes every symbol to be its own. Those left undefined are in shared libraries.
pub fn import_the_rest(module: &Module) {
    for old in module.functions().into_iter().filter(|function| function.is_declaration()) {
        let name = old.name();
        if is_provided(&name) && !name.starts_with("llvm.") {
            module.redeclare(old).add_attribute("nonlazybind");
        }
    }
}
