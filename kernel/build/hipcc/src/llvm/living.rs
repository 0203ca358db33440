//! Which of LLVM's values still exist, so that the use of another is a panic and not a wild read.

use std::any::Any;
use std::cell::RefCell;

use rustc_hash::FxHashSet;

use super::api::{Argument, Handle};
use super::{Block, Value};

thread_local! {
    /// `None` on a thread that does not have the session.
    static LIVING: RefCell<Option<FxHashSet<Handle>>> = const { RefCell::new(None) };
}

/// Forgets all values.
pub fn reset(is_open: bool) {
    LIVING.set(is_open.then(Default::default));
}

pub fn is_open() -> bool {
    LIVING.with_borrow(Option::is_some)
}

/// What LLVM has just given exists.
pub fn noted<T: Any>(result: T) -> T {
    let any: &dyn Any = &result;
    let value = any.downcast_ref::<Value>().map(|it| it.0);
    if let Some(handle) =
        value.or(any.downcast_ref::<Block>().map(|it| it.0)).filter(|it| !it.is_null())
    {
        LIVING.with_borrow_mut(|living| living.as_mut().map(|all| all.insert(handle)));
    }
    result
}

pub fn forget(values: impl IntoIterator<Item = Value>) {
    let gone = Vec::from_iter(values);
    LIVING.with_borrow_mut(|living| {
        living.iter_mut().for_each(|all| gone.iter().for_each(|it| _ = all.remove(&it.0)))
    });
}

fn checked(handle: Handle) -> Handle {
    let is_alive =
        LIVING.with_borrow(|living| living.as_ref().is_some_and(|all| all.contains(&handle)));
    assert!(is_alive, "a value of LLVM's is used after its end");
    handle
}

impl Argument for Value {
    type Raw = Handle;

    fn raw(self) -> Handle {
        checked(self.0)
    }
}

impl Argument for Block {
    type Raw = Handle;

    fn raw(self) -> Handle {
        checked(self.0)
    }
}
