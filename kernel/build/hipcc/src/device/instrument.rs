//! Passes each pointer through the runtime's checkers before it is used.
//!
//! The runtime returns the pointer to use instead. So a bad access does no harm, and device memory
//! can be closed to the host while kernels reach it through a second mapping.

use haloscope_gpu_abi::code::Access;

use super::hooks::{Hook, origin_of, runtime_function};
use super::origin::{Origin, Touch, origin, touches};
use super::{Program, copies};
use crate::llvm::{Builder, Linkage, Op, Type, Value};

pub fn add_checks(program: &Program) {
    for function in program.module.definitions() {
        let mut position = origin_of(function);
        let (mut checks, mut carried) = (Vec::new(), Vec::new());
        for instruction in function.instructions() {
            if Hook::of(instruction).is_some() {
                position = instruction.operand(0).as_int().expect("hooks are numbered") as u32;
            }
            for mut touch in touches(instruction) {
                let variable = match origin(program, instruction.operand(touch.operand)) {
                    Origin::Private => continue,
                    Origin::Variable(index) if program.indices.contains(&index) => continue,
                    Origin::Variable(variable) => variable,
                    Origin::Device | Origin::Unknown => Type::pointer().zero(),
                };
                if let Some(store) = copies::destination(program, instruction) {
                    touch.access = Access::CopiedRead;
                    carried.push((instruction, store));
                }
                checks.push((instruction, touch, variable, position));
            }
        }
        for (load, store) in carried {
            let bytes = Value::int(64, program.module.stored_size_of(load.type_of()));
            let arguments = [store.operand(1), load.operand(0), bytes];
            let carry =
                runtime_function(&program.module, "__haloscope_carry", Type::void(), &arguments);
            let builder = Builder::before(store);
            builder.go_before(store.next());
            builder.call(carry, &arguments);
        }
        for (instruction, touch, variable, position) in checks {
            add_check(program, instruction, touch, variable, position);
        }
    }
}

fn add_check(program: &Program, instruction: Value, touch: Touch, variable: Value, position: u32) {
    let module = &program.module;
    let builder = Builder::before(instruction);
    let word = |value| Value::int(64, value);
    let bytes = match instruction.op() {
        Op::Call => 0,
        Op::Load => module.stored_size_of(instruction.type_of()),
        Op::Store => module.stored_size_of(instruction.operand(0).type_of()),
        _ => module.stored_size_of(instruction.operand(1).type_of()),
    };
    let (name, access, third) = match touch.access {
        Access::Read | Access::CopiedRead => ("__haloscope_read", touch.access, None),
        Access::Write | Access::VolatileWrite => match bits(&builder, instruction.operand(0)) {
            Some(value) => ("__haloscope_write", touch.access, Some(value)),
            None => ("__haloscope_access", Access::BulkWrite, Some(word(bytes))),
        },
        access if bytes == 0 && instruction.op() == Op::Call => {
            let length = builder.resize(instruction.operand(2), Type::int(64));
            ("__haloscope_access", access, Some(length))
        }
        access => ("__haloscope_access", access, Some(word(bytes))),
    };
    let fields =
        [word(0), word(0), word(bytes), word(access as u64), variable, word(position.into())];
    let site = module.add_global("", Linkage::Private, Value::record(&fields));
    let pointer = instruction.operand(touch.operand);
    let arguments: Vec<_> = [site, pointer].into_iter().chain(third).collect();
    let check = runtime_function(module, name, Type::pointer(), &arguments);
    instruction.set_operand(touch.operand, builder.call(check, &arguments));
}

/// A scalar as a word.
fn bits(builder: &Builder, value: Value) -> Option<Value> {
    let (of, word) = (value.type_of(), Type::int(64));
    if of == Type::pointer() {
        return Some(builder.cast(Op::PointerToInt, value, word));
    }
    let width = of.int_bits().or(of.float_bits()).filter(|&width| width <= 64)?;
    Some(builder.resize(builder.cast(Op::BitCast, value, Type::int(width)), word))
}
