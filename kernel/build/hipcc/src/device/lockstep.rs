//! Makes code that relies on the lockstep of a wavefront behave as on hardware.
//!
//! Lanes run one after another. That can be seen only between two accesses to shared or volatile
//! memory that no barrier separates and that may conflict. So the lanes meet before the second.
//! They also meet at the end of a loop's body if they may have parted in it, or else some would
//! start the next pass before the others had finished this one.

use std::collections::{HashMap, HashSet};

use haloscope_gpu_abi::code::Access;

use super::Program;
use super::calls::Calls;
use super::hooks::Hook;
use super::origin::{Origin, origin, touches};
use crate::llvm::{Block, Builder, Op, Value};

/// Sets of memory: a bit for each shared variable, and one for the rest where it is volatile.
const VOLATILE: u64 = 1 << 63;
const ANY_SHARED: u64 = !VOLATILE;

/// What may have happened since the last barrier.
#[derive(Clone, Copy, Default, PartialEq)]
struct History {
    read: u64,
    written: u64,
    atomic: u64,
    /// Some lanes may be waiting at a meeting.
    parted: bool,
}

impl History {
    const ANYTHING: History = History { read: !0, written: !0, atomic: !0, parted: true };

    fn of(access: Access, memory: u64) -> History {
        use Access::*;
        let none = History::default();
        match access {
            Read | CopiedRead | VolatileRead | BulkRead | AtomicRead => {
                History { read: memory, ..none }
            }
            Write | VolatileWrite | BulkWrite | AtomicWrite => History { written: memory, ..none },
            AtomicUpdate | AtomicRetry => History { atomic: memory, ..none },
        }
    }

    fn join(self, other: History) -> History {
        History {
            read: self.read | other.read,
            written: self.written | other.written,
            atomic: self.atomic | other.atomic,
            parted: self.parted | other.parted,
        }
    }

    fn conflicts_with(self, next: History) -> bool {
        let clash = next.read & (self.written | self.atomic)
            | next.written & (self.read | self.written | self.atomic)
            | next.atomic & (self.read | self.written);
        clash != 0
    }
}

#[derive(Clone, Copy)]
enum Event {
    Barrier,
    Exchange,
    /// A call that may do anything.
    Call,
    /// Comes with a volatile read, on which a loop may spin until another wavefront has run.
    Poll,
    /// With the pointer, if only the runtime can tell whether it leads to shared memory.
    Access(History, Option<Value>),
}

/// A meeting before an instruction, and the pointer that it depends on.
type Meeting = (Value, Option<Value>);

pub fn add_meetings(program: &Program, calls: &Calls) {
    let functions = program.module.definitions();
    let is_root = |f: &&Value| program.settings.relocatable || program.kernels.contains(f);
    let reaches = functions.iter().filter(is_root).map(|&root| calls.reach(root));
    let communicating: HashSet<_> = (reaches)
        .filter(|reach| program.settings.relocatable || reach.communicates())
        .flat_map(|reach| reach.functions)
        .collect();
    let mut meetings = Vec::new();
    for function in functions {
        let flow = Flow::new(program, calls, function, communicating.contains(&function));
        let is_kernel = program.kernels.contains(&function);
        let unknown_caller = !is_kernel && communicating.contains(&function);
        let mut own =
            flow.meetings(if unknown_caller { History::ANYTHING } else { <_>::default() });
        let strides = is_kernel && calls.reach(function).indices[3];
        if strides && !program.settings.checked && calls.is_self_contained(function) {
            own.extend(flow.outer_loop_ends().filter(|end| !own.contains(end)).collect::<Vec<_>>());
        }
        meetings.extend(own);
    }
    for (instruction, pointer) in meetings {
        let hook = if pointer.is_some() { Hook::MeetIfShared } else { Hook::Meet };
        hook.insert(&program.module, &Builder::before(instruction), pointer);
    }
}

struct Flow {
    blocks: Vec<Block>,
    successors: Vec<Vec<usize>>,
    events: Vec<Vec<(Value, Event)>>,
}

impl Flow {
    fn new(program: &Program, calls: &Calls, function: Value, communicates: bool) -> Flow {
        let blocks = function.blocks();
        let index: HashMap<_, _> = blocks.iter().copied().zip(0..).collect();
        let event = |instruction: Value| match Hook::of(instruction) {
            Some(Hook::Barrier) => Some(Event::Barrier),
            Some(_) => Some(Event::Exchange),
            None => match calls.behind(program, instruction) {
                Some(reach) => (communicates || reach.cooperates()).then_some(Event::Call),
                None => communicates.then(|| access(program, instruction))?,
            },
        };
        let events_of = |block: &Block| {
            let events = block.instructions().into_iter().filter_map(|i| Some((i, event(i)?)));
            let polls =
                |i: Value| (i.op() == Op::Load && i.is_volatile()).then_some((i, Event::Poll));
            events.flat_map(|(i, event)| [Some((i, event)), polls(i)]).flatten().collect()
        };
        let successors_of = |block: &Block| block.successors().iter().map(|to| index[to]).collect();
        Flow {
            successors: blocks.iter().map(successors_of).collect(),
            events: blocks.iter().map(events_of).collect(),
            blocks,
        }
    }

    /// The history at the end of a block, and the meetings that its accesses need.
    fn pass_through(&self, block: usize, mut all: History) -> (History, Vec<Meeting>) {
        // A meeting settles the past only for the rest of its block: other lanes may go round it.
        let mut unsettled = all;
        let mut meetings = Vec::new();
        for &(instruction, event) in &self.events[block] {
            match event {
                Event::Barrier => (all, unsettled) = Default::default(),
                Event::Exchange => (all.parted, unsettled) = (true, History::default()),
                Event::Poll => all.parted = true,
                Event::Call => (all, unsettled) = (History::ANYTHING, History::ANYTHING),
                Event::Access(access, pointer) => {
                    if unsettled.conflicts_with(access) {
                        meetings.push((instruction, pointer));
                        all.parted = true;
                        unsettled = if pointer.is_none() { History::default() } else { unsettled };
                    }
                    (all, unsettled) = (all.join(access), unsettled.join(access));
                }
            }
        }
        (all, meetings)
    }

    fn meetings(&self, entry: History) -> Vec<Meeting> {
        let mut before = vec![History::default(); self.blocks.len()];
        before[0] = entry;
        let mut pending: Vec<_> = (0..self.blocks.len()).rev().collect();
        while let Some(block) = pending.pop() {
            let (after, _) = self.pass_through(block, before[block]);
            for &next in &self.successors[block] {
                let joined = before[next].join(after);
                if std::mem::replace(&mut before[next], joined) != joined {
                    pending.push(next);
                }
            }
        }
        let passes: Vec<_> = (0..before.len()).map(|b| self.pass_through(b, before[b])).collect();
        let waits = |block: usize| {
            let is_wait =
                |(_, event): &(_, Event)| !matches!(event, Event::Barrier | Event::Access(..));
            !passes[block].1.is_empty() || self.events[block].iter().any(is_wait)
        };
        let ends =
            self.loops().filter(|&(top, end)| passes[end].0.parted && (top..=end).any(waits));
        let ends = ends.map(|(_, end)| (self.blocks[end].terminator(), None));
        passes.iter().flat_map(|(_, meetings)| meetings.iter().copied()).chain(ends).collect()
    }

    /// The first and last block of each loop.
    fn loops(&self) -> impl Iterator<Item = (usize, usize)> {
        let top = |(end, to): (usize, &Vec<usize>)| Some((*to.iter().min()?, end));
        self.successors.iter().enumerate().filter_map(top).filter(|(top, end)| top <= end)
    }

    /// In a grid-stride loop one thread leaps through memory. Its block together reads it in order.
    fn outer_loop_ends(&self) -> impl Iterator<Item = Meeting> {
        let is_outer =
            |&(top, end): &(usize, usize)| !self.loops().any(|(t, e)| t < top && end < e);
        self.loops().filter(is_outer).map(|(_, end)| (self.blocks[end].terminator(), None))
    }
}

fn access(program: &Program, instruction: Value) -> Option<Event> {
    let mut found = touches(instruction).into_iter().filter_map(|touch| {
        let pointer = instruction.operand(touch.operand);
        let volatile = matches!(touch.access, Access::VolatileRead | Access::VolatileWrite);
        let rest = if volatile { VOLATILE } else { 0 };
        let (memory, doubt) = match origin(program, pointer) {
            Origin::Private => (0, None),
            Origin::Device => (rest, None),
            Origin::Variable(variable) => {
                let index = program.shared.iter().position(|&shared| shared == variable);
                (index.map_or(rest, |index| 1 << (index % 63)), None)
            }
            // Only checked modules tell the runtime where their shared memory is.
            Origin::Unknown if volatile || !program.settings.checked => (ANY_SHARED | rest, None),
            Origin::Unknown => (ANY_SHARED, Some(pointer)),
        };
        (memory != 0).then(|| (History::of(touch.access, memory), doubt))
    });
    let (first, doubt) = found.next()?;
    Some(match found.next() {
        Some((second, _)) => Event::Access(first.join(second), None),
        None => Event::Access(first, doubt),
    })
}
