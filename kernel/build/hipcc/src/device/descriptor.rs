//! The tables by which a module registers itself, in the layout of `haloscope_gpu_abi::code`.

use haloscope_gpu_abi::code::VERSION;
use haloscope_gpu_abi::debug::{FUNCTION_SECTION, KERNEL_SECTION};

use super::hooks::runtime_function;
use super::symbols::Variable;
use super::{Compiled, Program};
use crate::llvm::{Builder, Linkage, Type, Value};

/// Before the host code's constructors, which look the module up.
const CONSTRUCTOR_PRIORITY: u64 = 101;

pub fn add(program: &Program, kernels: &[Compiled], variables: &[Variable]) {
    let (module, settings) = (&program.module, program.settings);
    let (word, null) = (|value| Value::int(64, value), Type::pointer().zero());
    let stored = |value| module.add_global("", Linkage::Private, value);
    let text = |text: &str| stored(Value::c_text(text));
    let table = |rows: Vec<Value>| [stored(Value::record(&rows)), word(rows.len() as u64)];

    let kernel_row = |kernel: &Compiled| {
        let mask = |bits| {
            let parameters = kernel.parameter_bits.iter().zip(0..64);
            word(parameters.map(|(&width, index)| u64::from(width == Some(bits)) << index).sum())
        };
        let [parameter_bytes, parameter_count] =
            table(kernel.parameter_bytes.iter().map(|&it| word(it)).collect());
        Value::record(&[
            text(&kernel.name),
            word(kernel.style as u64),
            kernel.run,
            kernel.entry.unwrap_or(null),
            word(kernel.shared_bytes),
            word(kernel.max_threads),
            word(kernel.frame_bytes),
            mask(32),
            mask(64),
            parameter_bytes,
            parameter_count,
        ])
    };
    let variable_row = |v: &Variable| {
        Value::record(&[text(&v.name), v.address, word(v.bytes), word(v.space as u64)])
    };
    let bounds =
        |section| ["start", "stop"].map(|end| module.weak_symbol(&format!("__{end}_{section}")));

    let mut fields = vec![word(VERSION), text(settings.id), text(&settings.targets.join(","))];
    fields.extend(
        [settings.wavefront.into(), settings.checked.into(), settings.cuda.into()].map(word),
    );
    fields.extend(table(kernels.iter().map(kernel_row).collect()));
    fields.extend(table(variables.iter().map(variable_row).collect()));
    fields.extend(program.indices);
    fields.push(if settings.checked { program.dynamic_shared } else { null });
    fields.extend([KERNEL_SECTION, FUNCTION_SECTION].into_iter().flat_map(bounds));
    add_constructor(program, stored(Value::record(&fields)));
}

fn add_constructor(program: &Program, descriptor: Value) {
    let module = &program.module;
    let constructor = module.add_function("__haloscope_constructor", Type::void(), &[]);
    constructor.set_linkage(Linkage::Internal);
    let register = runtime_function(module, "__haloscope_register", Type::void(), &[descriptor]);
    let builder = Builder::at_end(constructor.append_block());
    builder.call(register, &[descriptor]);
    builder.finish();
    // LLVM's C interface would put `llvm.global_ctors` in `.ctors`, which lld, Rust's linker, leaves unrun.
    let name = format!("__haloscope_start_{}", program.settings.id);
    let entry = module.add_global(&name, Linkage::Weak, constructor);
    entry.set_section(&format!(".init_array.{CONSTRUCTOR_PRIORITY:05}"));
    entry.set_alignment(8);
}
