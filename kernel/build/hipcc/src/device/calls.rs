//! What each function can reach through its calls.

use std::collections::{HashMap, HashSet};

use haloscope_gpu_abi::code::Access;

use super::hooks::Hook;
use super::origin::{Origin, escapes, origin, touches};
use super::{Program, symbols};
use crate::llvm::{Kind, Value};

#[derive(Clone, Default)]
pub struct Reach {
    /// The defined functions, itself included.
    pub functions: HashSet<Value>,
    pub shared: HashSet<Value>,
    /// A volatile access outside the thread's stack.
    pub volatile: bool,
    /// A function of another file, which may do anything.
    pub foreign: bool,
    pub hooks: HashSet<Hook>,
    /// Which of `threadIdx` and the like are read.
    pub indices: [bool; 4],
}

impl Reach {
    fn absorb(&mut self, other: &Reach) {
        self.shared.extend(&other.shared);
        self.hooks.extend(&other.hooks);
        self.volatile |= other.volatile;
        self.foreign |= other.foreign;
        self.indices.iter_mut().zip(other.indices).for_each(|(mine, theirs)| *mine |= theirs);
    }

    /// Whether lanes may talk through memory, and so rely on lockstep.
    pub fn communicates(&self) -> bool {
        !self.shared.is_empty() || self.volatile || self.foreign
    }

    /// Whether a thread may have to wait for another.
    pub fn cooperates(&self) -> bool {
        let has = |hook| self.hooks.contains(&hook);
        let lockstep = has(Hook::Meet) || (has(Hook::MeetIfShared) && self.communicates());
        self.foreign || has(Hook::Barrier) || has(Hook::Exchange) || lockstep
    }
}

pub struct Calls {
    /// What each function does itself, with its callees in `functions`.
    direct: HashMap<Value, Reach>,
    /// What a call through a pointer may call.
    address_taken: Vec<Value>,
}

impl Calls {
    pub fn of(program: &Program) -> Calls {
        let definitions = program.module.definitions();
        let address_taken = definitions.iter().copied().filter(|&f| escapes(f)).collect();
        let mut calls = Calls { direct: HashMap::new(), address_taken };
        calls.direct = definitions.iter().map(|&f| (f, calls.survey(program, f))).collect();
        calls
    }

    fn survey(&self, program: &Program, function: Value) -> Reach {
        let mut own = Reach::default();
        for instruction in function.instructions() {
            own.functions.extend(self.callees(instruction));
            own.hooks.extend(Hook::of(instruction));
            own.foreign |= is_foreign(program, instruction);
            own.volatile |= touches(instruction).iter().any(|touch| {
                matches!(touch.access, Access::VolatileRead | Access::VolatileWrite)
                    && origin(program, instruction.operand(touch.operand)) != Origin::Private
            });
            let mut operands = instruction.operands();
            while let Some(operand) = operands.pop() {
                if operand.kind() == Kind::Expression {
                    operands.extend(operand.operands());
                } else if program.shared.contains(&operand) {
                    own.shared.insert(operand);
                } else if let Some(index) = program.indices.iter().position(|&i| i == operand) {
                    own.indices[index] = true;
                }
            }
        }
        own
    }

    /// The defined functions that an instruction may call.
    fn callees(&self, instruction: Value) -> Vec<Value> {
        match instruction.callee() {
            Some(callee) if callee.kind() != Kind::Function => self.address_taken.clone(),
            Some(callee) if !callee.is_declaration() => vec![callee],
            _ => Vec::new(),
        }
    }

    pub fn reach(&self, function: Value) -> Reach {
        self.reach_all(vec![function])
    }

    /// What a call may do, if it leads to device code.
    pub fn behind(&self, program: &Program, instruction: Value) -> Option<Reach> {
        let (callees, foreign) = (self.callees(instruction), is_foreign(program, instruction));
        (foreign || !callees.is_empty()).then(|| {
            let reach = self.reach_all(callees);
            Reach { foreign: foreign || reach.foreign, ..reach }
        })
    }

    fn reach_all(&self, mut pending: Vec<Value>) -> Reach {
        let mut all = Reach::default();
        while let Some(function) = pending.pop() {
            if all.functions.insert(function) {
                all.absorb(&self.direct[&function]);
                pending.extend(&self.direct[&function].functions);
            }
        }
        all
    }

    /// Whether a kernel's callees neither know which thread they are nor wait for another.
    pub fn is_self_contained(&self, kernel: Value) -> bool {
        let own = &self.direct[&kernel];
        let callees = self.reach_all(own.functions.iter().copied().collect());
        !own.foreign
            && !callees.foreign
            && callees.hooks.is_empty()
            && callees.indices == [false; 4]
    }
}

fn is_foreign(program: &Program, instruction: Value) -> bool {
    instruction.callee().is_some_and(|callee| match callee.kind() {
        Kind::Function => callee.is_declaration() && !symbols::is_provided(&callee.name()),
        _ => program.settings.relocatable,
    })
}
