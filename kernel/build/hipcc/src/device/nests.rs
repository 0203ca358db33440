//! Finds the loops of a kernel that are better run outside the loop over threads.
//!
//! Only innermost loops vectorise, and not those that sum floating-point numbers. So where all
//! threads of a row go round such a loop alike, they make each pass together, as lanes do.

use haloscope_gpu_abi::code::Access;

use super::graph::{Graph, Loop};
use super::origin::touches;
use super::recompute::recompute;
use super::spread::{Spread, Spreads, only_value};
use super::step::Step;
use crate::llvm::{Block, Kind, Op, Value};

/// For one kernel.
pub const MOST_NESTS: usize = 16;
/// For one nest. With more, the time to compile it grows steeply.
const MOST_HEADERS: usize = 8;
/// The instructions that nests may add to a kernel, if each of their modes copied all of it.
const MOST_GROWTH: usize = 12_000;
/// The optimiser unrolls loops with a constant bound up to about this, which is better still.
const UNROLLED: i64 = 64;

/// A loop with those inside it.
pub struct Nest {
    /// Runs once, before the loop.
    pub opening: Block,
    /// Where the threads wait for each other. They all come to these in the same order.
    pub headers: Vec<Block>,
    /// The variables that are the same for all threads, such as the counters.
    pub steady: Vec<Value>,
}

/// No nest will contain one of the blocks at which threads are `resumed` already.
pub fn find(step: &Step, resumed: &[Block]) -> Vec<Nest> {
    let mut blocks = step.function.blocks();
    recompute(step, &Spreads::of(step, &blocks), &[]);
    // An array would move to the frame, where the optimiser cannot dissolve it.
    let has_arrays = !step.variables().into_iter().all(Value::is_plain_variable);
    let has_rows = !step.extra.indices[0][0].users().is_empty();
    if has_arrays || !has_rows || step.function.instructions().into_iter().any(may_spin) {
        return Vec::new();
    }
    blocks.retain(|block| !resumed.contains(block));
    let (mut pending, mut nests) = (Graph::of(&blocks).loops(), Vec::new());
    let mut modes_left = MOST_GROWTH / step.function.instructions().len();
    while let Some(outer) = pending.pop().filter(|_| nests.len() < MOST_NESTS) {
        let headers = long_headers(&outer);
        let modes = headers.len() + 2;
        let affordable = (1..=MOST_HEADERS).contains(&headers.len()) && modes <= modes_left;
        match affordable.then(|| nest(step, &outer, headers)).flatten() {
            Some(nest) => {
                nests.push(nest);
                modes_left -= modes;
            }
            None => pending.extend(outer.inner()),
        }
    }
    nests
}

/// A thread that spins on a lock or a flag would never let one that waits at a nest go on.
fn may_spin(instruction: Value) -> bool {
    let is_opaque = |callee: Value| callee.kind() != Kind::Function || !callee.is_declaration();
    let is_special = !touches(instruction).iter().all(|touch| is_plain(touch.access));
    instruction.callee_name().is_some_and(|name| name == "__haloscope_fence")
        || instruction.callee().is_some_and(is_opaque)
        || (is_special && !instruction.users().is_empty())
}

fn is_plain(access: Access) -> bool {
    matches!(access, Access::Read | Access::Write)
}

fn nest(step: &Step, outer: &Loop, headers: Vec<Block>) -> Option<Nest> {
    if outer.opening.successors().len() > 1 {
        return None;
    }
    let spreads = Spreads::of(step, &[&[outer.opening], &outer.blocks[..]].concat());
    let vectorises = |instruction: Value| match touches(instruction)[..] {
        [] => instruction.op() != Op::Call || step.is_pure(instruction),
        [touch] if is_plain(touch.access) => {
            let address = instruction.operand(touch.operand);
            address.op() == Op::Alloca || spreads.get(address) != Spread::Scattered
        }
        _ => false,
    };
    // The optimiser does better by itself on integers, and on work that few threads may do.
    let is_work = |i: Value| {
        let feeds = |&operand: &Value| {
            let is_float = operand.type_of().float_bits().is_some();
            is_float && spreads.get(operand) != Spread::Same && may_accumulate(operand)
        };
        step.is_pure(i) && i.operands().iter().any(feeds)
    };
    let by_all = |block: &Block| !spreads.divergent.contains(block);
    let pays = outer.blocks.iter().any(|b| by_all(b) && b.instructions().into_iter().any(is_work));
    if !pays
        || !headers.iter().all(by_all)
        || !outer.blocks.iter().flat_map(|block| block.instructions()).all(vectorises)
    {
        return None;
    }
    let is_steady = |v: &Value| spreads.get(*v) == Spread::Same && !v.users().is_empty();
    let steady: Vec<_> = spreads.variables.iter().copied().filter(is_steady).collect();
    recompute(step, &spreads, &steady);
    Some(Nest { opening: outer.opening, headers, steady })
}

/// Whether a value may come from an earlier pass. If none does, the optimiser may drop the loop.
fn may_accumulate(value: Value) -> bool {
    let is_copy = |held: Value| held.op() == Op::Load && held.operand(0).op() == Op::Alloca;
    value.op() == Op::Load
        && only_value(value.operand(0)).is_none_or(|held| is_copy(held) && may_accumulate(held))
}

fn long_headers(outer: &Loop) -> Vec<Block> {
    let is_small = |bound: &Value| bound.as_int().is_some_and(|n| (2..=UNROLLED).contains(&n));
    let test = outer.header.terminator().operand(0);
    let is_short = test.op() == Op::Compare && test.operands().iter().any(is_small);
    let inner = outer.inner().into_iter().flat_map(|inner| long_headers(&inner));
    inner.chain((!is_short).then_some(outer.header)).collect()
}
