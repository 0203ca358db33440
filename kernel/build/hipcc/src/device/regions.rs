//! Cuts a kernel at its barriers, meetings and nests, so that each piece is a loop over threads.
//!
//! No thread needs a stack: what it keeps across a cut goes to a frame, an array per value.

use std::collections::{HashMap, HashSet};
use std::mem::offset_of;

use haloscope_gpu_abi::code::{Lanes, position};
use haloscope_gpu_abi::debug::MAX_THREADS;

use super::Program;
use super::hooks::Hook;
use super::nests::{MOST_NESTS, Nest};
use super::spread::{Spread, Spreads};
use super::step::{Extra, Step, position_constant};
use crate::llvm::{Block, Builder, Compare, Op, Type, Value};

/// More cuts than this compile too slowly to pay, and such a kernel runs on fibers.
const MOST_CUTS: usize = 500;
const CACHE_LINE: u64 = 64;

pub struct Cut {
    position: i16,
    /// Ends with a jump to `after`, which becomes a return.
    before: Block,
    pub after: Block,
}

/// The modes in which a step can be called, and what it keeps between calls.
pub struct Regions {
    /// The start, the barriers and the meetings.
    pub positions: Vec<i16>,
    pub nests: Vec<Passes>,
    /// By the position of a barrier, what all threads of a row hold alike there.
    pub alike: Vec<(i16, Kept)>,
    pub frame_bytes: u64,
    pub steady_bytes: u64,
}

/// A variable's array in the frame.
#[derive(Clone, Copy)]
pub struct Kept {
    pub of: Type,
    offset: u64,
    stride: u64,
}

impl Kept {
    pub fn slot(&self, builder: &Builder, frame: Value, thread: Value) -> Value {
        let array = builder.offset(frame, self.offset as usize);
        builder.address(Type::int(8).array(self.stride), array, &[thread])
    }
}

/// The modes of a nest.
pub struct Passes {
    /// Where threads wait before it. From there they go to the first header.
    pub position: i16,
    /// The same, but each thread goes through the whole nest.
    pub alone: Value,
    /// From each header to the next. Within the nest, the step returns one of these.
    pub headers: Vec<Value>,
    /// The types and offsets of its steady variables.
    pub steady: Vec<(Type, usize)>,
}

fn hooks(function: Value) -> Vec<(Value, Hook)> {
    function.instructions().into_iter().filter_map(|call| Some((call, Hook::of(call)?))).collect()
}

pub fn can_split(kernel: Value) -> bool {
    let is_fixed = |i: &Value| i.op() != Op::Alloca || i.operand(0).as_int() == Some(1);
    hooks(kernel).len() <= MOST_CUTS && kernel.instructions().iter().all(is_fixed)
}

/// The thread's element of an array in [`Lanes`].
pub fn lane_field(builder: &Builder, at: &Extra, thread: Value, offset: usize, bits: u32) -> Value {
    builder.address(Type::int(bits), builder.offset(at.lanes, offset), &[thread])
}

/// Replaces each hook by a boundary between blocks.
pub fn split(step: &Step) -> Vec<Cut> {
    let hooks = hooks(step.function);
    let mut order: Vec<_> = hooks.iter().map(|(call, _)| call.operand(0).as_int()).collect();
    order.sort_unstable();
    let mut cuts: Vec<Cut> = Vec::new();
    for (call, hook) in hooks {
        // Nests have the lowest positions, so that a wait at one does not reorder the meetings.
        let earlier = order.partition_point(|&other| other < call.operand(0).as_int());
        let rank = (MOST_NESTS + earlier) as i16 + 1;
        let exchanges = hook == Hook::Exchange || !call.users().is_empty();
        let position = rank << 1
            | if exchanges { position::EXCHANGE } else { 0 }
            | if hook == Hook::Barrier { position::BARRIER } else { 0 };

        let after = call.block();
        let before = prepend(after, &mut cuts);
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

/// Threads that were to resume at `block` will do so at the new one.
fn prepend(block: Block, cuts: &mut [Cut]) -> Block {
    let before = block.prepend();
    cuts.iter_mut().filter(|cut| cut.after == block).for_each(|cut| cut.after = before);
    before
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

/// Such as the counter of a loop around a barrier, with that barrier's position. The optimiser cannot
/// tell by itself that an index which has been through the frame is the same for all.
fn alike_at_barriers(step: &Step, cuts: &[Cut]) -> Vec<(i16, Value)> {
    let spreads = Spreads::of(step, &step.function.blocks());
    let barriers = Vec::from_iter(cuts.iter().filter(|it| it.position & position::BARRIER != 0));
    // Threads that may miss a barrier may meet at it in different passes.
    if barriers.iter().any(|it| spreads.divergent.contains(&it.before)) {
        return Vec::new();
    }
    let all = barriers.iter().map(|it| it.after).collect();
    let is_alike = |&it: &Value| spreads.get(it) == Spread::Same && survives_a_cut(it, &all);
    let variables = Vec::from_iter(spreads.variables.iter().copied().filter(is_alike));
    let pairs = barriers.iter().flat_map(|cut| variables.iter().map(move |&it| (cut, it)));
    let live = pairs.filter(|(cut, it)| survives_a_cut(*it, &HashSet::from([cut.after])));
    live.map(|(cut, it)| (cut.position, it)).collect()
}

/// Makes the step resumable, once every value that leaves its block lives in a variable.
pub fn make_resumable(
    program: &Program,
    step: &Step,
    mut cuts: Vec<Cut>,
    nests: &[Nest],
) -> Regions {
    let positions = [position::START].into_iter().chain(cuts.iter().map(|cut| cut.position));
    let mut regions = Regions {
        positions: positions.collect(),
        nests: Vec::new(),
        alike: Vec::new(),
        frame_bytes: 0,
        steady_bytes: 0,
    };
    let (alike, mut cases) = (alike_at_barriers(step, &cuts), Vec::new());
    for nest in nests {
        let position = (regions.nests.len() as i16 + 1) << 1;
        let before = prepend(nest.opening, &mut cuts);
        Builder::at_end(before).jump(nest.opening);
        cuts.push(Cut { position, before, after: nest.opening });
        let mut mode_for = |block| {
            let beyond_positions = Value::int(32, (1 << i16::BITS) + cases.len() as u64);
            cases.push((beyond_positions, block));
            beyond_positions
        };
        let alone = mode_for(nest.opening);
        let headers = nest.headers.iter().map(|&header| mode_for(header)).collect();
        regions.nests.push(Passes { position, alone, headers, steady: Vec::new() });
    }
    cases.extend(cuts.iter().map(|cut| (position_constant(cut.position), cut.after)));

    let start = step.function.blocks()[0];
    let builder = Builder::at_end(start.prepend());
    let resumed = cases.iter().map(|&(_, block)| block).collect();
    let kept = place_variables(program, step, &builder, &resumed, nests, &mut regions);
    regions.alike.extend(alike.iter().filter_map(|(at, it)| Some((*at, *kept.get(it)?))));
    for cut in cuts {
        cut.before.terminator().erase();
        Builder::at_end(cut.before).give_back(position_constant(cut.position));
    }
    for (nest, passes) in nests.iter().zip(&regions.nests) {
        for (&header, &mode) in nest.headers.iter().zip(&passes.headers) {
            let arrival = Builder::at_end(header.prepend());
            let is_alone = arrival.compare(Compare::Equal, step.extra.mode, passes.alone);
            let waits = arrival.new_block();
            arrival.branch(is_alone, header, waits);
            Builder::at_end(waits).give_back(mode);
        }
    }
    builder.switch(step.extra.mode, start, &cases);
    regions
}

/// Each stays on the stack, or moves to the frame or among the steady ones. Returns those in the frame.
fn place_variables(
    program: &Program,
    step: &Step,
    builder: &Builder,
    resumed: &HashSet<Block>,
    nests: &[Nest],
    regions: &mut Regions,
) -> HashMap<Value, Kept> {
    let mut in_frame = HashMap::new();
    let variables = step.variables().into_iter().map(|v| (v, survives_a_cut(v, resumed)));
    let variables: Vec<_> = variables.collect();
    // A lifetime that is cut in two would mislead the optimiser.
    let is_lifetime = |i: &Value| i.callee_name().is_some_and(|n| n.starts_with("llvm.lifetime"));
    step.function.instructions().into_iter().filter(is_lifetime).for_each(Value::erase);

    for (variable, survives) in variables {
        if !survives {
            builder.adopt(variable);
            continue;
        }
        let (of, alignment) = (variable.allocated_type(), variable.alignment().into());
        let stride = program.module.size_of(of).next_multiple_of(alignment);
        let slot = if let Some(nest) = nests.iter().position(|n| n.steady.contains(&variable)) {
            let offset = regions.steady_bytes.next_multiple_of(alignment);
            regions.steady_bytes = offset + stride;
            regions.nests[nest].steady.push((of, offset as usize));
            builder.offset(step.extra.steady, offset as usize)
        } else {
            let kept = Kept { of, offset: regions.frame_bytes, stride };
            in_frame.insert(variable, kept);
            // The extra line keeps the arrays from falling on the same sets of the cache.
            regions.frame_bytes += stride * MAX_THREADS as u64 + CACHE_LINE;
            kept.slot(builder, step.extra.frame, step.extra.thread)
        };
        variable.replace_with(slot);
        variable.erase();
    }
    in_frame
}
