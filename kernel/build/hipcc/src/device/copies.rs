//! Finds the loads whose values are only stored again. To copy an unset value is no fault.

use super::Program;
use super::origin::{Origin, origin};
use crate::llvm::{Op, Value};

/// The store to memory that is all that becomes of `load`, directly or through one local.
pub fn destination(program: &Program, load: Value) -> Option<Value> {
    let is_plain = |it: Value, op| it.op() == op && !it.is_volatile() && !it.is_atomic();
    let only_store = |value: Value| match value.users()[..] {
        [store] if is_plain(store, Op::Store) && store.operand(1) != value => Some(store),
        _ => None,
    };
    let is_to_memory = |it: Value| origin(program, it.operand(1)) != Origin::Private;
    is_plain(load, Op::Load).then_some(())?;
    let mut store = only_store(load)?;
    if store.operand(1).is_plain_variable() {
        let others = store.operand(1).users().into_iter().filter(|&it| it != store);
        let [reload] = Vec::from_iter(others)[..] else { return None };
        store = only_store(Some(reload).filter(|it| it.op() == Op::Load)?)?;
    }
    // Its source is looked at after the store, so no other may come between.
    let mut later = load.block().instructions().into_iter().skip_while(|&it| it != load);
    later.find(|&it| it.op() == Op::Store && is_to_memory(it)).filter(|&it| it == store)
}
