//! Which instructions touch memory, and where their pointers lead.

use std::collections::HashSet;

use haloscope_gpu_abi::code::Access;

use super::Program;
use crate::llvm::{Kind, Op, Value};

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

/// Where a pointer in `function` leads.
pub fn origin(program: &Program, function: Value, pointer: Value) -> Origin {
    let mut search =
        Search { in_kernel: program.kernels.contains(&function), seen: HashSet::new() };
    search.follow(pointer).unwrap_or(Origin::Unknown)
}

struct Search {
    in_kernel: bool,
    seen: HashSet<Value>,
}

impl Search {
    /// `None` adds nothing: a null pointer, or a value that is being followed already.
    fn follow(&mut self, pointer: Value) -> Option<Origin> {
        if !self.seen.insert(pointer) {
            return None;
        }
        match (pointer.kind(), pointer.op()) {
            (Kind::Variable, _) => Some(Origin::Variable(pointer)),
            (Kind::Constant, _) => None,
            (Kind::Parameter, _) if pointer.by_value_type().is_some() => Some(Origin::Private),
            (Kind::Parameter, _) if self.in_kernel => Some(Origin::Device),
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
        let from_host = self.in_kernel && address.kind() == Kind::Parameter;
        Some(if from_host { Origin::Device } else { Origin::Unknown })
    }

    fn merge(&mut self, pointers: Vec<Value>) -> Option<Origin> {
        let origins = pointers.into_iter().filter_map(|pointer| self.follow(pointer));
        origins.reduce(|one, other| if one == other { one } else { Origin::Unknown })
    }
}
