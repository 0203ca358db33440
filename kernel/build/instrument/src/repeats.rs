//! Finds the comparisons that only repeat an earlier one, as gfortran's checks of a stencil's subscripts do.

use std::collections::{BTreeSet, HashMap};
use std::ops::Range;

use iced_x86::{Code, Mnemonic, OpKind, Register};

use crate::function::{Function, Op};
use crate::slots::Slots;

/// Equal numbers stand for values that are certainly equal.
#[derive(Default)]
struct Numbers {
    known: HashMap<(Code, Vec<u64>), u64>,
    registers: HashMap<Register, u64>,
    /// The stores so far: the bytes of the frame that each has changed, or `None` for any.
    stores: Vec<Option<Range<i64>>>,
    count: u64,
}

impl Numbers {
    fn fresh(&mut self) -> u64 {
        self.count += 1;
        self.count
    }

    fn of_register(&mut self, register: Register) -> u64 {
        let fresh = self.fresh();
        *self.registers.entry(register.full_register()).or_insert(fresh)
    }

    /// `None` unless it is a plain instruction on whole integer registers.
    fn of_result(&mut self, op: &Op) -> Option<u64> {
        use Mnemonic::{Add, Cmp, Mov, Movsxd, Sub, Test};
        let instruction = &op.instruction;
        matches!(instruction.mnemonic(), Mov | Movsxd | Add | Sub | Cmp | Test).then_some(())?;
        let mut inputs = Vec::new();
        for operand in u32::from(matches!(instruction.mnemonic(), Mov | Movsxd))..2 {
            match instruction.op_kind(operand) {
                OpKind::Register => {
                    let register = op.register(operand).filter(|it| it.is_gpr32() || it.is_gpr64());
                    inputs.push(self.of_register(register?));
                }
                OpKind::Memory => {
                    let base = instruction.memory_base();
                    (base.is_gpr64() && instruction.memory_index() == Register::None)
                        .then_some(())?;
                    let own = in_frame(op);
                    let meets = |it: &&Option<Range<i64>>| {
                        own.as_ref()
                            .zip(it.as_ref())
                            .is_none_or(|(a, b)| a.start < b.end && b.start < a.end)
                    };
                    let changes = self.stores.iter().filter(meets).count();
                    inputs.extend([
                        self.of_register(base),
                        instruction.memory_displacement64(),
                        changes as u64,
                    ]);
                }
                _ => inputs.push(instruction.try_immediate(operand).ok()?),
            }
        }
        // A symbol's address is not filled in yet.
        let is_symbol =
            |word: &str| word.starts_with(|it: char| !it.is_ascii_digit() && !"%-".contains(it));
        (!op.text.operands.split([',', ' ', '(', ')', '$', '+']).any(is_symbol)).then_some(())?;
        let fresh = self.fresh();
        Some(*self.known.entry((instruction.code(), inputs)).or_insert(fresh))
    }
}

fn in_frame(op: &Op) -> Option<Range<i64>> {
    let start = op.instruction.memory_displacement64() as i64;
    let is_one = op.instruction.memory_base() == Register::RBP && Slots::is_fixed(op);
    is_one.then(|| start..start + i64::from(op.memory_size()))
}

/// Those of `branches` that are decided by one before them, with no way in between the two.
pub fn find(function: &Function, branches: &BTreeSet<usize>) -> BTreeSet<usize> {
    let before = function.predecessors();
    let (mut numbers, mut made, mut repeats) =
        (Numbers::default(), BTreeSet::new(), BTreeSet::new());
    let mut last: Option<(usize, Option<u64>)> = None;
    for (index, op) in function.ops.iter().enumerate().filter(|(_, op)| !op.is_dropped) {
        let previous = last.filter(|it| before[index] == [it.0]);
        if previous.is_none() || op.is_call() || op.is_inline_assembly() {
            (numbers, made) = Default::default();
        }
        if let Some((at, Some(comparison))) = previous.filter(|_| branches.contains(&index)) {
            let only_compares =
                matches!(function.ops[at].instruction.mnemonic(), Mnemonic::Cmp | Mnemonic::Test);
            let is_new = made.insert((comparison, op.text.mnemonic));
            repeats.extend((only_compares && at + 1 == index && !is_new).then_some(index));
        }
        let result = numbers.of_result(op);
        for &(register, ..) in op.registers.iter().filter(|it| it.2) {
            let number = result.unwrap_or_else(|| numbers.fresh());
            numbers.registers.insert(register, number);
        }
        if op.writes_memory {
            numbers.stores.push(in_frame(op));
        }
        last = Some((index, result));
    }
    repeats
}
