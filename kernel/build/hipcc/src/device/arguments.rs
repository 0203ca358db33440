//! Lets a checked kernel use a structure where it was passed.
//!
//! On a GPU the arguments are shared, so clang has each thread copy them. Here the caller has done
//! that, and a second copy would give every word a history, in every thread.

use crate::llvm::{Op, Value};

pub fn use_in_place(kernel: Value) {
    for parameter in kernel.parameters().into_iter().filter(|it| it.by_value_type().is_some()) {
        let [copy] = parameter.users()[..] else { continue };
        if !copy.callee_name().is_some_and(|name| name.starts_with("llvm.memcpy")) {
            continue;
        }
        let local = copy.operand(0);
        if local.op() == Op::Alloca && local.alignment() <= 8 {
            copy.erase();
            local.replace_with(parameter);
            local.erase();
        }
    }
}
