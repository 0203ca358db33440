//! Marks signed arithmetic, so that a check of its overflow can be added to the assembly.
//!
//! clang's own check would cut each line into blocks, and lanes meet at the start of every block.

use haloscope_instrument::SIGNED_MARK;

use crate::llvm::{Builder, Linkage, Module, Op, Value};

pub fn mark(module: &Module) {
    let mark = module.add_global(SIGNED_MARK, Linkage::Internal, Value::int(64, 0));
    for operation in module.definitions().into_iter().flat_map(Value::instructions) {
        if matches!(operation.op(), Op::Add | Op::Sub | Op::Mul)
            && operation.never_overflows()
            && matches!(operation.type_of().int_bits(), Some(32 | 64))
        {
            let builder = Builder::before(operation);
            builder.go_before(operation.next());
            builder.store(operation, mark);
        }
    }
}
