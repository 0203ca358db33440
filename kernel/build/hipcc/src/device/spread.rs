//! How the values in some blocks differ among the threads of a row, if these enter together.
//!
//! Every value that leaves its block must be in a variable, as after `reg2mem`.

use std::collections::{HashMap, HashSet};

use super::graph::Graph;
use super::step::Step;
use crate::llvm::{Block, Kind, Op, Value};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Spread {
    Same,
    /// Each thread has the next number, or the address of the next element.
    Consecutive,
    Scattered,
}

use Spread::*;

pub struct Spreads {
    /// By instruction, and by variable for what it holds. What is absent is the same for all.
    differing: HashMap<Value, Spread>,
    /// Those that are used nowhere else.
    pub variables: Vec<Value>,
    /// The blocks that only some of the threads may run.
    pub divergent: HashSet<Block>,
}

impl Spreads {
    /// Takes everything to be the same, and then gives up what must be given up.
    pub fn of(step: &Step, blocks: &[Block]) -> Spreads {
        let inside: HashSet<_> = blocks.iter().copied().collect();
        let is_own = |variable: &Value| {
            variable.is_plain_variable()
                && variable.users().iter().all(|user| inside.contains(&user.block()))
        };
        let (variables, others): (Vec<_>, Vec<_>) = step.variables().into_iter().partition(is_own);
        let mut differing: HashMap<_, _> = others.into_iter().map(|v| (v, Scattered)).collect();
        differing
            .extend([(step.extra.indices[0][0], Consecutive), (step.extra.thread, Consecutive)]);
        let mut spreads = Spreads { differing, variables, divergent: HashSet::new() };
        let (graph, mut parting) = (Graph::of(blocks), HashSet::new());
        loop {
            let mut changed = false;
            for &block in blocks {
                for instruction in block.instructions() {
                    let (value, spread) = spreads.outcome(step, instruction);
                    if spread > spreads.get(value) {
                        spreads.differing.insert(value, spread);
                        changed = true;
                    }
                }
                let branches = block.successors().len() > 1;
                if branches
                    && spreads.get(block.terminator().operand(0)) != Same
                    && parting.insert(block)
                {
                    spreads.divergent.extend(graph.governed_by(block));
                    changed = true;
                }
            }
            if !changed {
                return spreads;
            }
        }
    }

    pub fn get(&self, value: Value) -> Spread {
        self.differing.get(&value).copied().unwrap_or(Same)
    }

    /// What the instruction sets, and to what.
    fn outcome(&self, step: &Step, instruction: Value) -> (Value, Spread) {
        let operand = |index| instruction.operand(index);
        let spread = match instruction.op() {
            Op::Alloca => Same,
            Op::Store if operand(1).op() == Op::Alloca => {
                let is_chosen = self.divergent.contains(&instruction.block())
                    && only_value(operand(1)).is_none();
                return (operand(1), if is_chosen { Scattered } else { self.get(operand(0)) });
            }
            Op::Load if operand(0).op() == Op::Alloca => self.get(operand(0)),
            _ if !step.is_pure(instruction) => Scattered,
            _ => self.computed(instruction),
        };
        (instruction, spread)
    }

    fn computed(&self, instruction: Value) -> Spread {
        let operands = instruction.operands();
        let mut differing = (0..operands.len()).filter(|&i| self.get(operands[i]) != Same);
        let Some(index) = differing.next() else { return Same };
        let keeps_order = match instruction.op() {
            Op::Add | Op::ZeroExtend | Op::SignExtend | Op::Truncate => true,
            Op::Sub => index == 0,
            // In `a[x][j]`, neighbouring threads are a whole row apart.
            Op::Address if index == 0 => {
                operands.len() == 2 || operands[1..].iter().all(|i| i.kind() == Kind::Constant)
            }
            Op::Address => index == operands.len() - 1,
            _ => false,
        };
        if keeps_order && differing.next().is_none() {
            self.get(operands[index])
        } else {
            Scattered
        }
    }
}

/// A variable with one store is a value of SSA form: every way to a load leads through the store.
pub fn only_value(variable: Value) -> Option<Value> {
    let users = variable.users();
    let is_ordinary = variable.is_plain_variable() && !users.iter().any(|user| user.is_volatile());
    let stores: Vec<_> = users.into_iter().filter(|user| user.op() == Op::Store).collect();
    (is_ordinary && stores.len() == 1).then(|| stores[0].operand(0))
}
