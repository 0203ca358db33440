//! The function that takes some threads of a row from one position of a cut kernel to their next.

use std::mem::offset_of;

use haloscope_gpu_abi::code::Lanes;

use super::Program;
use super::regions::{Kept, Passes, Regions, lane_field};
use super::retarget::SHORT_PARALLEL_LOOP;
use super::step::{Entry, Step, position_constant};
use crate::llvm::{Block, Compare, Type, Value};

/// Fewer threads than this do not fill a vector, and are quicker through a nest one at a time.
const FEWEST_TOGETHER: u64 = 8;

pub fn entry(program: &Program, step: &Step, regions: &Regions, name: &str) -> Value {
    let mut entry = step.begin_entry(program, name, SHORT_PARALLEL_LOOP);
    entry.row.steady = entry.builder.alloca(Type::int(8).array(regions.steady_bytes));
    entry.row.steady.set_alignment(64);
    let builder = &entry.builder;
    let resume =
        Resume { entry: &entry, next: builder.alloca(Type::int(32)), done: builder.new_block() };
    let copies = |nest: &Passes| nest.steady.iter().map(|&(of, _)| builder.alloca(of)).collect();
    let copies: Vec<Vec<_>> = regions.nests.iter().map(copies).collect();

    let positions = regions.positions.iter().chain(regions.nests.iter().map(|nest| &nest.position));
    let cases: Vec<_> = positions.map(|&p| (position_constant(p), builder.new_block())).collect();
    builder.switch(entry.row.mode, resume.done, &cases);
    let (plain, nested) = cases.split_at(regions.positions.len());
    for (&(mode, block), &position) in plain.iter().zip(&regions.positions) {
        let alike = regions.alike.iter().filter(|it| it.0 == position).map(|it| it.1);
        resume.once(block, mode, &Vec::from_iter(alike));
    }
    for ((nest, copies), &(_, block)) in regions.nests.iter().zip(&copies).zip(nested) {
        resume.through(block, nest, copies);
    }
    builder.go_to(resume.done);
    entry.finish()
}

struct Resume<'a> {
    entry: &'a Entry,
    /// A variable for what the last thread returned.
    next: Value,
    done: Block,
}

impl Resume<'_> {
    /// Each thread is given the first one's values of what they hold `alike`.
    fn once(&self, block: Block, mode: Value, alike: &[Kept]) {
        let Entry { builder, row, .. } = self.entry;
        builder.go_to(block);
        let first = builder.add(row.thread, row.indices[0][0]);
        let load = |it: &Kept| builder.load(it.of, it.slot(builder, row.frame, first));
        let values = Vec::from_iter(alike.iter().map(load));
        self.each_thread(mode, |thread| {
            let slots = alike.iter().map(|it| it.slot(builder, row.frame, thread));
            slots.zip(&values).map(|(slot, &value)| builder.store(value, slot)).collect()
        });
        builder.jump(self.done);
    }

    /// Each thread starts a pass from the `copies` of the steady variables, and all end it alike.
    fn through(&self, block: Block, nest: &Passes, copies: &[Value]) {
        let Entry { builder, row, end, .. } = self.entry;
        let modes = [position_constant(nest.position)].into_iter().chain(nest.headers.clone());
        let passes: Vec<_> = modes.map(|mode| (mode, builder.new_block())).collect();
        let alone = builder.new_block();
        builder.go_to(block);
        let enough = builder.add(row.indices[0][0], Value::int(32, FEWEST_TOGETHER));
        builder.branch(builder.compare(Compare::SignedLess, *end, enough), alone, passes[0].1);
        self.once(alone, nest.alone, &[]);

        let pairs = || {
            let in_use = nest.steady.iter().map(|&(of, at)| (of, builder.offset(row.steady, at)));
            in_use.zip(copies.iter().copied())
        };
        for &(mode, block) in &passes {
            builder.go_to(block);
            self.each_thread(mode, |_| {
                for ((of, variable), copy) in pairs() {
                    builder.store(builder.load(of, copy), variable);
                }
                Vec::new()
            });
            for ((of, variable), copy) in pairs() {
                builder.store(builder.load(of, variable), copy);
            }
            builder.switch(builder.load(Type::int(32), self.next), self.done, &passes[1..]);
        }
    }

    /// `prepare` takes the thread's linear index, and returns its stores to the frame.
    fn each_thread(&self, mode: Value, prepare: impl Fn(Value) -> Vec<Value>) {
        let Entry { builder, row, end, .. } = self.entry;
        self.entry.for_each_thread(row.indices[0][0], *end, |x| {
            let thread = builder.add(row.thread, x);
            let mut accesses = prepare(thread);
            let next = self.entry.call(x, mode);
            builder.store(next, self.next);
            let slot = lane_field(builder, row, thread, offset_of!(Lanes, positions), 16);
            accesses.extend([next, builder.store(builder.resize(next, Type::int(16)), slot)]);
            accesses
        });
    }
}
