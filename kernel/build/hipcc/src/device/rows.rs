//! Kernels whose threads never wait for each other become loops that vectorise.
//!
//! Two things stand in the way of a plain loop's speed. Blocks are short, so where a kernel uses
//! only its global index a row runs across all blocks. And most kernels start with a test such as
//! `i < n`, which would mask every access. Where the threads that pass are provably consecutive,
//! the row is trimmed at both ends and the test is dropped.

use std::collections::HashSet;

use haloscope_gpu_abi::code::Style;

use super::Program;
use super::retarget::PARALLEL_LOOP;
use super::step::{Entry, Step};
use crate::llvm::{Block, Builder, Compare, Kind, Op, Type, Value};

/// Only finds out whether the thread passes the guards, and stores that where `frame` points.
const PROBE: u64 = 0;
/// Takes the guards as passed.
const RUN: u64 = 1;

pub fn entry(program: &Program, step: &Step, name: &str) -> (Style, Value) {
    let long = uses_only_global_x(step);
    let guards = Guards::new(step).find();
    bypass(step, &guards);
    let mut entry = step.begin_entry(program, name, PARALLEL_LOOP);
    let (mut first, mut end) = (entry.row.indices[0][0], entry.end);
    if !guards.is_empty() {
        entry.row.frame = entry.builder.alloca(Type::int(1));
        first = trim(&entry, first, end, true);
        end = trim(&entry, end, first, false);
    }
    entry.for_each_thread(first, end, |x| vec![entry.call(x, Value::int(32, RUN))]);
    (if long { Style::LongRows } else { Style::Rows }, entry.finish())
}

fn is_extension(value: Value) -> bool {
    matches!(value.op(), Op::ZeroExtend | Op::SignExtend)
}

fn unextended(value: Value) -> Value {
    if is_extension(value) { unextended(value.operand(0)) } else { value }
}

/// Whether every use of `value`, widened or not, satisfies `wanted`.
fn only_in(value: Value, wanted: &dyn Fn(Value) -> bool) -> bool {
    value.users().into_iter().all(|u| if is_extension(u) { only_in(u, wanted) } else { wanted(u) })
}

fn combines(value: Value, op: Op, one: &dyn Fn(Value) -> bool, other: Value) -> bool {
    let operands = || [0, 1].map(|index| unextended(value.operand(index)));
    value.op() == op && {
        let [left, right] = operands();
        (one(left) && right == other) || (one(right) && left == other)
    }
}

/// Whether `value` is `blockIdx.x * blockDim.x`.
fn is_block_start(step: &Step, value: Value) -> bool {
    let [_, [block, ..], [width, ..], _] = step.extra.indices;
    combines(value, Op::Mul, &|factor| factor == block, width)
}

fn uses_only_global_x(step: &Step) -> bool {
    let [[x, ..], [block, ..], ..] = step.extra.indices;
    let is_global = |sum| combines(sum, Op::Add, &|term| is_block_start(step, term), x);
    only_in(x, &is_global)
        && only_in(block, &|start| is_block_start(step, start) && only_in(start, &is_global))
}

/// A branch by which threads leave before they have done anything.
struct Guard {
    branch: Value,
    /// The condition's value for threads that go on.
    passes_on: bool,
}

struct Guards<'a> {
    step: &'a Step,
    /// The values seen so far that depend on `threadIdx.x`.
    varying: HashSet<Value>,
}

impl Guards<'_> {
    fn new(step: &Step) -> Guards<'_> {
        Guards { step, varying: HashSet::from([step.extra.indices[0][0]]) }
    }

    fn find(mut self) -> Vec<Guard> {
        let is_exit = |block: Block| block.instructions()[0].op() == Op::Return;
        let mut guards = Vec::new();
        let mut block = self.step.function.blocks()[0];
        while self.is_pure(block) && block.terminator().op() == Op::Branch {
            let (branch, passes_on, next) = match block.successors()[..] {
                [yes, no] if is_exit(no) => (block.terminator(), true, yes),
                [yes, no] if is_exit(yes) => (block.terminator(), false, no),
                _ => break,
            };
            if !self.is_interval(branch.operand(0), passes_on) {
                break;
            }
            guards.push(Guard { branch, passes_on });
            if next.predecessors().len() != 1 {
                break;
            }
            block = next;
        }
        guards
    }

    fn is_pure(&mut self, block: Block) -> bool {
        block.instructions().into_iter().all(|instruction| {
            if instruction.operands().iter().any(|operand| self.varying.contains(operand)) {
                self.varying.insert(instruction);
            }
            match instruction.op() {
                Op::Load => self.step.is_argument(instruction.operand(0)),
                Op::Store | Op::Call | Op::Fence | Op::CompareExchange | Op::AtomicUpdate => false,
                _ => true,
            }
        })
    }

    /// Whether the threads for which `condition == wanted` are consecutive.
    fn is_interval(&self, condition: Value, wanted: bool) -> bool {
        if !self.varying.contains(&condition) {
            return true;
        }
        let operands = condition.operands();
        let both = |a, b| self.is_interval(a, wanted) && self.is_interval(b, wanted);
        match (condition.op(), &operands[..]) {
            (Op::And, &[a, b]) => wanted && both(a, b),
            (Op::Or, &[a, b]) => !wanted && both(a, b),
            (Op::Select, &[a, b, c]) if c.as_int() == Some(0) => wanted && both(a, b),
            (Op::Select, &[a, b, c]) if b.as_int() == Some(-1) => !wanted && both(a, c),
            (Op::Compare, &[a, b]) => condition.ordering_is_signed().is_some_and(|signed| {
                let bounded = |x, limit| !self.varying.contains(limit) && self.rises(x, signed);
                bounded(a, &b) || bounded(b, &a)
            }),
            _ => false,
        }
    }

    /// Whether `value` rises with x and never wraps round. Only a `signed` one may be negative.
    fn rises(&self, value: Value, signed: bool) -> bool {
        match value.op() {
            Op::ZeroExtend => self.rises(value.operand(0), false),
            Op::SignExtend => self.rises(value.operand(0), signed),
            Op::Add | Op::Sub => {
                let [a, b] = [value.operand(0), value.operand(1)];
                let swapped = value.op() == Op::Add && self.varying.contains(&b);
                let (rising, offset) = if swapped { (b, a) } else { (a, b) };
                let is_small = offset.as_int().is_some_and(|n| (0..1 << 20).contains(&n))
                    || is_block_start(self.step, unextended(offset));
                let upwards = value.op() == Op::Add && is_small && self.rises(rising, false);
                let exact = signed && value.never_overflows() && self.rises(rising, true);
                !self.varying.contains(&offset) && (upwards || exact)
            }
            _ => value.kind() == Kind::Parameter && self.varying.contains(&value),
        }
    }
}

/// Makes the guards obey the step's mode.
fn bypass(step: &Step, guards: &[Guard]) {
    for (index, &Guard { branch, passes_on }) in guards.iter().enumerate() {
        let builder = Builder::before(branch);
        let oriented = |value| if passes_on { value } else { builder.not(value) };
        let passes = oriented(branch.operand(0));
        let running = builder.compare(Compare::Equal, step.extra.mode, Value::int(32, RUN));
        let goes_on = if index + 1 == guards.len() {
            builder.store(passes, step.extra.frame);
            running
        } else {
            builder.select(running, running, passes)
        };
        branch.set_operand(0, oriented(goes_on));
    }
}

/// Moves one bound of the row towards the other, until the thread inside it passes the guards.
fn trim(entry: &Entry, bound: Value, other: Value, upwards: bool) -> Value {
    let (builder, passed) = (&entry.builder, entry.row.frame);
    let [test, probe, done] = [(); 3].map(|()| builder.new_block());
    builder.store(bound, entry.counter);
    builder.jump(test);
    builder.go_to(test);
    let bound = builder.load(Type::int(32), entry.counter);
    builder.branch(builder.compare(Compare::Equal, bound, other), done, probe);
    builder.go_to(probe);
    let moved = builder.add(bound, Value::int(32, if upwards { 1 } else { u64::MAX }));
    builder.store(moved, entry.counter);
    builder.store(Type::int(1).zero(), passed);
    entry.call(if upwards { bound } else { moved }, Value::int(32, PROBE));
    builder.branch(builder.load(Type::int(1), passed), done, test);
    builder.go_to(done);
    bound
}
