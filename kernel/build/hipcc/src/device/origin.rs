//! Which instructions touch memory, and where their pointers lead.

use std::collections::HashSet;

use haloscope_gpu_abi::code::Access;

use super::Program;
use crate::llvm::{Kind, Linkage, Op, Value};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    /// The thread's own stack.
    Private,
    /// What the host passed, which is never shared memory.
    Device,
    Variable(Value),
    Unknown,
}

/// The use of one pointer by an instruction.
#[derive(Clone, Copy)]
pub struct Touch {
    pub operand: usize,
    pub access: Access,
}

pub fn touches(instruction: Value) -> Vec<Touch> {
    let one = |operand, access| vec![Touch { operand, access }];
    let flavoured = |operand, [plain, volatile, atomic]: [Access; 3]| {
        let special = if instruction.is_volatile() { volatile } else { plain };
        one(operand, if instruction.is_atomic() { atomic } else { special })
    };
    match instruction.op() {
        Op::Load => flavoured(0, [Access::Read, Access::VolatileRead, Access::AtomicRead]),
        Op::Store => flavoured(1, [Access::Write, Access::VolatileWrite, Access::AtomicWrite]),
        Op::AtomicUpdate if instruction.only_exchanges() => one(0, Access::AtomicWrite),
        Op::AtomicUpdate if !instruction.updates_extremum() => one(0, Access::AtomicUpdate),
        Op::AtomicUpdate | Op::CompareExchange => one(0, Access::AtomicRetry),
        Op::Call => match instruction.callee_name().unwrap_or_default() {
            name if name.starts_with("llvm.memset") => one(0, Access::BulkWrite),
            name if name.starts_with("llvm.memcpy") || name.starts_with("llvm.memmove") => {
                [one(1, Access::BulkRead), one(0, Access::BulkWrite)].concat()
            }
            _ => Vec::new(),
        },
        _ => Vec::new(),
    }
}

pub fn origin(program: &Program, pointer: Value) -> Origin {
    let mut search = Search { kernels: &program.kernels, seen: HashSet::new() };
    search.follow(pointer).unwrap_or(Origin::Unknown)
}

/// Whether a function may be called other than by name.
pub fn escapes(function: Value) -> bool {
    let only_calls = |user: &Value| {
        let uses = user.operands().iter().filter(|&&operand| operand == function).count();
        user.callee() == Some(function) && uses == 1
    };
    !function.users().iter().all(only_calls)
}

struct Search<'a> {
    kernels: &'a [Value],
    seen: HashSet<Value>,
}

impl Search<'_> {
    fn is_from_host(&self, value: Value) -> bool {
        value.kind() == Kind::Parameter && self.kernels.contains(&value.place().0)
    }

    fn passed_to(&mut self, parameter: Value) -> Option<Origin> {
        let (function, index) = parameter.place();
        if !function.has_linkage(Linkage::Internal) || escapes(function) {
            return Some(Origin::Unknown);
        }
        self.merge(function.users().into_iter().map(|call| call.operand(index)).collect())
    }

    /// `None` adds nothing: a null pointer, or a value that is being followed already.
    fn follow(&mut self, pointer: Value) -> Option<Origin> {
        if !self.seen.insert(pointer) {
            return None;
        }
        match (pointer.kind(), pointer.op()) {
            (Kind::Variable, _) => Some(Origin::Variable(pointer)),
            (Kind::Constant, _) => None,
            (Kind::Parameter, _) if pointer.by_value_type().is_some() => Some(Origin::Private),
            _ if self.is_from_host(pointer) => Some(Origin::Device),
            (Kind::Parameter, _) => self.passed_to(pointer),
            (_, Op::Alloca) => Some(Origin::Private),
            (_, Op::Address) => self.follow(pointer.operand(0)),
            (_, Op::Phi) => self.merge(pointer.operands()),
            (_, Op::Select) => self.merge(pointer.operands().split_off(1)),
            (_, Op::Load) => self.loaded_from(pointer.operand(0)),
            _ => Some(Origin::Unknown),
        }
    }

    fn loaded_from(&mut self, mut address: Value) -> Option<Origin> {
        if address.is_plain_variable() {
            let stores = address.users().into_iter().filter(|user| user.op() == Op::Store);
            return self.merge(stores.map(|store| store.operand(0)).collect());
        }
        while address.op() == Op::Address {
            address = address.operand(0);
        }
        Some(if self.is_from_host(address) { Origin::Device } else { Origin::Unknown })
    }

    fn merge(&mut self, pointers: Vec<Value>) -> Option<Origin> {
        let origins = pointers.into_iter().filter_map(|pointer| self.follow(pointer));
        origins.reduce(|one, other| if one == other { one } else { Origin::Unknown })
    }
}
