//! Jumps over a vector's store when none of its threads stores.
//!
//! In a tree reduction most do not, and on AMD's processors such a store costs as much as a full one.

use crate::llvm::{Builder, Compare, Module, Op, Type, Value};

pub fn skip_empty_stores(module: &Module) {
    let is_store = |it: &Value| it.name().starts_with("llvm.masked.store");
    for store in module.functions().into_iter().filter(is_store).flat_map(Value::users) {
        // The last operand is the callee.
        let mask = store.operand(store.operands().len() - 2);
        let Some(lanes) = mask.type_of().lanes() else { continue };
        let after = store.block();
        let builder = Builder::at_end(after.prepend());
        after
            .instructions()
            .into_iter()
            .take_while(|&it| it != store)
            .for_each(|it| builder.adopt(it));
        let (bits, some) = (builder.cast(Op::BitCast, mask, Type::int(lanes)), builder.new_block());
        builder.branch(builder.compare(Compare::Equal, bits, bits.type_of().zero()), after, some);
        builder.go_to(some);
        builder.adopt(store);
        builder.jump(after);
    }
}
