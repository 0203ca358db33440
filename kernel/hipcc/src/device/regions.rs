//! Cuts a kernel at its barriers and meetings, so that each piece is a loop over threads.
//!
//! No thread needs a stack: what it keeps across a cut goes to a frame, an array per value.

use std::collections::HashSet;
use std::mem::offset_of;

use haloscope_gpu_abi::code::{Lanes, position};
use haloscope_gpu_abi::debug::MAX_THREADS;

use super::Program;
use super::hooks::Hook;
use super::step::{Extra, Step, position_constant};
use crate::llvm::{Block, Builder, Op, Type, Value};

/// More cuts than this compile too slowly to pay, and such a kernel runs on fibers.
const MOST_CUTS: usize = 500;
const CACHE_LINE: u64 = 64;

pub struct Cut {
    position: i16,
    /// Ends with a jump to `after`, which becomes a return.
    before: Block,
    after: Block,
}

fn hooks(function: Value) -> Vec<(Value, Hook)> {
    function.instructions().into_iter().filter_map(|call| Some((call, Hook::of(call)?))).collect()
}

pub fn can_split(kernel: Value) -> bool {
    let is_fixed = |i: &Value| i.op() != Op::Alloca || i.operand(0).as_int() == Some(1);
    hooks(kernel).len() <= MOST_CUTS && kernel.instructions().iter().all(is_fixed)
}

/// The thread's element of an array in [`Lanes`].
fn lane_field(builder: &Builder, at: &Extra, thread: Value, offset: usize, bits: u32) -> Value {
    builder.address(Type::int(bits), builder.offset(at.lanes, offset), &[thread])
}

/// Replaces each hook by a boundary between blocks.
pub fn split(step: &Step) -> Vec<Cut> {
    let hooks = hooks(step.function);
    let mut order: Vec<_> = hooks.iter().map(|(call, _)| call.operand(0).as_int()).collect();
    order.sort_unstable();
    let mut cuts: Vec<Cut> = Vec::new();
    for (call, hook) in hooks {
        let rank = order.partition_point(|&other| other < call.operand(0).as_int()) as i16 + 1;
        let exchanges = hook == Hook::Exchange || !call.users().is_empty();
        let position = rank << 1
            | if exchanges { position::EXCHANGE } else { 0 }
            | if hook == Hook::Barrier { position::BARRIER } else { 0 };

        let after = call.block();
        let before = after.prepend();
        cuts.iter_mut().filter(|cut| cut.after == after).for_each(|cut| cut.after = before);
        let builder = Builder::at_end(before);
        after.instructions().into_iter().take_while(|&i| i != call).for_each(|i| builder.adopt(i));
        if exchanges {
            exchange_through_lanes(step, &builder, call, hook);
        }
        builder.jump(after);
        call.erase();
        cuts.push(Cut { position, before, after });
    }
    cuts
}

fn exchange_through_lanes(step: &Step, before: &Builder, call: Value, hook: Hook) {
    let (extra, word) = (&step.extra, Type::int(64));
    let value = |builder| lane_field(builder, extra, extra.thread, offset_of!(Lanes, values), 64);
    before.store(before.resize(call.operand(1), word), value(before));
    if hook == Hook::Exchange {
        let source = lane_field(before, extra, extra.thread, offset_of!(Lanes, sources), 8);
        before.store(before.resize(call.operand(2), Type::int(8)), source);
    }
    let after = Builder::before(call);
    call.replace_with(after.resize(after.load(word, value(&after)), call.type_of()));
}

/// Whether a variable may be read after a cut before it is written.
fn survives_a_cut(variable: Value, resumed: &HashSet<Block>) -> bool {
    if !variable.is_plain_variable() {
        return true;
    }
    let users: HashSet<_> = variable.users().into_iter().collect();
    let in_blocks = |op| users.iter().filter(move |user| user.op() == op).map(|user| user.block());
    let written: HashSet<_> = in_blocks(Op::Store).collect();
    let reads_first = |block: &Block| {
        let first = || block.instructions().into_iter().find(|i| users.contains(i));
        !written.contains(block) || first().is_some_and(|user| user.op() == Op::Load)
    };
    let mut pending: Vec<_> = in_blocks(Op::Load).filter(reads_first).collect();
    let mut live = HashSet::new();
    while let Some(block) = pending.pop() {
        if live.insert(block) {
            pending.extend(block.predecessors().into_iter().filter(|b| !written.contains(b)));
        }
    }
    !live.is_disjoint(resumed)
}

/// Makes the step resumable, once every value that leaves its block lives in a variable.
/// Returns the size of the frame.
fn make_resumable(program: &Program, step: &Step, cuts: &[Cut]) -> u64 {
    let resumed = cuts.iter().map(|cut| cut.after).collect();
    let instructions = step.function.instructions();
    let variables = instructions.iter().filter(|i| i.op() == Op::Alloca);
    let variables: Vec<_> = variables.map(|&v| (v, survives_a_cut(v, &resumed))).collect();
    // A lifetime that is cut in two would mislead the optimiser.
    let is_lifetime = |i: &&Value| i.callee_name().is_some_and(|n| n.starts_with("llvm.lifetime"));
    instructions.iter().filter(is_lifetime).for_each(|marker| marker.erase());

    let start = step.function.blocks()[0];
    let builder = Builder::at_end(start.prepend());
    let mut frame_bytes = 0;
    for (variable, survives) in variables {
        if survives {
            let size = program.module.size_of(variable.allocated_type());
            let stride = size.next_multiple_of(variable.alignment().into());
            let array = builder.offset(step.extra.frame, frame_bytes as usize);
            let slot = builder.address(Type::int(8).array(stride), array, &[step.extra.thread]);
            variable.replace_with(slot);
            variable.erase();
            // The extra line keeps the arrays from falling on the same sets of the cache.
            frame_bytes += stride * MAX_THREADS as u64 + CACHE_LINE;
        } else {
            builder.adopt(variable);
        }
    }
    let cases: Vec<_> = cuts.iter().map(|c| (position_constant(c.position), c.after)).collect();
    builder.switch(step.extra.mode, start, &cases);
    for cut in cuts {
        cut.before.terminator().erase();
        Builder::at_end(cut.before).give_back(position_constant(cut.position));
    }
    frame_bytes
}

/// Returns the function that the runtime calls, and the size of its frame.
pub fn entry(program: &Program, step: &Step, cuts: &[Cut], name: &str) -> (Value, u64) {
    let frame_bytes = make_resumable(program, step, cuts);
    let entry = step.begin_entry(program, name);
    let builder = &entry.builder;
    let positions = [position::START].into_iter().chain(cuts.iter().map(|cut| cut.position));
    let cases: Vec<_> = positions.map(|p| (position_constant(p), builder.new_block())).collect();
    let done = builder.new_block();
    builder.switch(entry.row.mode, done, &cases);
    for (position, block) in cases {
        builder.go_to(block);
        entry.for_each_thread(entry.row.indices[0][0], entry.end, |x| {
            let next = entry.call(x, position);
            let thread = builder.add(entry.row.thread, x);
            let slot = lane_field(builder, &entry.row, thread, offset_of!(Lanes, positions), 16);
            vec![next, builder.store(builder.resize(next, Type::int(16)), slot)]
        });
        builder.jump(done);
    }
    builder.go_to(done);
    (entry.finish(), frame_bytes)
}
