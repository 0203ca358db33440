//! Runs a block with a stack for each thread, so that threads can wait for each other.
//!
//! A wavefront takes a *turn*: its lanes that are furthest behind each run to their next hook.

use std::cell::{Cell, RefCell};
use std::ptr::{null, null_mut};

use corosensei::stack::{DefaultStack, Stack, StackPointer};
use corosensei::{Coroutine, Yielder};
use haloscope_gpu_abi::code::Lanes;
use haloscope_gpu_abi::debug::Thread;

use super::replay::{Order, Region};
use super::{debug, lanes};
use crate::check::NOW;
use crate::check::barrier::{self, Whereabouts};
use crate::during_kernel;
use crate::grid::Launch;
use crate::lock::Locked;

const STACK_BYTES: usize = 512 << 10;
/// After so many turns a wavefront gives way, in case it spins on something that another will do.
const PATIENCE: usize = 4096;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Wait {
    Turn,
    Exchange,
    Barrier,
    Closing,
    Finished,
}

/// The registers of the device code that called a hook, as they will be when it returns.
#[derive(Clone, Copy, Default)]
pub struct Caller {
    pub pc: usize,
    pub sp: usize,
    pub fp: usize,
}

/// What a thread and the scheduler share. Only one of the two runs at a time.
pub struct Lane {
    /// The positions of the calls that it is in; while it waits, also the hook's.
    pub path: Vec<u32>,
    pub value: u64,
    pub source: u8,
    pub is_stepped: bool,
    wait: Wait,
    caller: Caller,
    /// The position of its last checked access.
    touched: u32,
    lines: u64,
    pub region: *const Region,
    launch: *const Launch,
    yielder: *const Yielder<(), ()>,
}

/// Stacks whose tops all began a page would compete for the same few sets of the cache.
struct Staggered(DefaultStack, usize);

// SAFETY: this is the inner stack without the top few bytes, and as well aligned.
unsafe impl Stack for Staggered {
    fn base(&self) -> StackPointer {
        StackPointer::new(self.0.base().get() - self.1).expect("a stack is not at 0")
    }

    fn limit(&self) -> StackPointer {
        self.0.limit()
    }
}

/// Never dropped: it runs one thread after another.
struct Fiber {
    lane: *mut Lane,
    coroutine: Coroutine<(), (), (), Staggered>,
    stack_top: usize,
}

static FIBERS: Locked<RefCell<Vec<Fiber>>> = Locked::new(RefCell::new(Vec::new()));
pub static RUNNING: Locked<Cell<*mut Lane>> = Locked::new(Cell::new(null_mut()));

/// The running thread's lane, or null if it is not on a fiber.
pub fn running() -> *mut Lane {
    // SAFETY: it changes only while one thread runs device code, on that thread.
    unsafe { RUNNING.get().get() }
}

/// Hands control to the scheduler until the thread's next turn.
///
/// # Safety
/// `lane` must be the running one, and not be borrowed.
pub unsafe fn park(lane: *mut Lane, position: u32, wait: Wait, caller: Caller) {
    // SAFETY: the caller vouches for the lane, whose yielder lives on this fiber's stack.
    unsafe {
        (*lane).path.push(position);
        ((*lane).wait, (*lane).caller) = (wait, caller);
        (*(*lane).yielder).suspend(());
        (*lane).path.pop();
    }
}

impl Fiber {
    fn new(index: usize) -> Fiber {
        let (path, value, source, is_stepped, caller, touched, lines) = Default::default();
        let (wait, region, launch, yielder) = (Wait::Finished, null(), null(), null());
        let lane = Lane {
            path,
            value,
            source,
            is_stepped,
            wait,
            caller,
            touched,
            lines,
            region,
            launch,
            yielder,
        };
        let lane = Box::into_raw(Box::new(lane));
        let stack =
            DefaultStack::new(STACK_BYTES).expect("there is no memory for a GPU thread's stack");
        let stack = Staggered(stack, index * 7 % 64 * 64);
        let stack_top = stack.base().get();
        // SAFETY: the lane is never freed, and the scheduler sets its launch before each thread.
        let coroutine = Coroutine::with_stack(stack, move |yielder, ()| unsafe {
            (*lane).yielder = yielder;
            loop {
                (*(*lane).launch).run_thread();
                park(lane, 0, Wait::Finished, Caller::default());
            }
        });
        Fiber { lane, coroutine, stack_top }
    }

    fn lane(&self) -> &Lane {
        // SAFETY: the scheduler looks only while the fiber is parked.
        unsafe { &*self.lane }
    }

    fn lane_mut(&mut self) -> &mut Lane {
        // SAFETY: as above.
        unsafe { &mut *self.lane }
    }
}

struct Block<'a> {
    launch: &'a Launch,
    indices: &'a [[u32; 3]],
    fibers: &'a mut [Fiber],
    exchanged: Box<Lanes>,
    region: &'a Region,
    stepped: bool,
}

pub fn run_block(launch: &Launch, indices: &[[u32; 3]], region: &Region) {
    let stepped = region.order != Order::Free;
    // SAFETY: the lock is held, and only this function uses the fibers.
    let fibers = &mut *unsafe { FIBERS.get() }.borrow_mut();
    fibers.extend((fibers.len()..indices.len()).map(Fiber::new));
    let fibers = &mut fibers[..indices.len()];
    let mut block = Block { launch, indices, fibers, exchanged: lanes::new(), region, stepped };
    for thread in 0..indices.len() {
        let lane = block.fibers[thread].lane_mut();
        (lane.launch, lane.wait, lane.is_stepped, lane.touched) = (launch, Wait::Turn, stepped, 0);
        (lane.lines, lane.region) = (0, region);
        block.describe(thread, Thread::NOT_STARTED);
    }
    block.run();
    // SAFETY: the lock is held, and no device code is running.
    unsafe { RUNNING.get() }.set(null_mut());
}

impl Block<'_> {
    fn run(&mut self) {
        let width = self.launch.kernel.module.wavefront as usize;
        loop {
            let mut has_moved = false;
            for first in (0..self.fibers.len()).step_by(width) {
                let end = self.fibers.len().min(first + width);
                let region = self.region;
                let turns = (0..PATIENCE).take_while(|&turn| turn == 0 || !region.is_in_step());
                has_moved |= turns.take_while(|_| self.take_turn(first, end, width)).count() > 0;
            }
            if self.stepped {
                debug::block_is_ready();
            }
            if !has_moved && !self.open_barrier() && !self.wake(Wait::Closing) {
                return;
            }
        }
    }

    /// Returns false if no lane of the wavefront can run.
    fn take_turn(&mut self, first: usize, end: usize, width: usize) -> bool {
        let (mut active, mut lowest) = (0u64, None::<&Lane>);
        for (bit, lane) in self.fibers[first..end].iter().map(Fiber::lane).enumerate() {
            if matches!(lane.wait, Wait::Turn | Wait::Exchange) {
                match lowest.map(|lowest| lane.path.iter().cmp(&lowest.path)) {
                    None | Some(std::cmp::Ordering::Less) => {
                        (active, lowest) = (1 << bit, Some(lane))
                    }
                    Some(std::cmp::Ordering::Equal) => active |= 1 << bit,
                    Some(std::cmp::Ordering::Greater) => {}
                }
            }
        }
        let Some(wait) = lowest.map(|lane| lane.wait) else { return false };
        let threads = || lanes::bits(active).map(|bit| first + bit);
        // SAFETY: the lock is held, and no device code is running.
        let (now, runtime) = unsafe { (NOW.get(), || during_kernel()) };
        if wait == Wait::Exchange {
            runtime().checker.lanes_meet(first / width, now);
            self.share(threads(), |exchanged| lanes::exchange(exchanged, first, active));
        } else {
            now.next_epoch();
        }
        debug::next_turn();
        threads().for_each(|thread| self.resume(thread));
        true
    }

    fn share(
        &mut self,
        threads: impl Iterator<Item = usize> + Clone,
        how: impl FnOnce(&mut Lanes),
    ) {
        for thread in threads.clone() {
            let lane = self.fibers[thread].lane();
            (self.exchanged.values[thread], self.exchanged.sources[thread]) =
                (lane.value, lane.source);
        }
        how(&mut self.exchanged);
        threads.for_each(|thread| {
            self.fibers[thread].lane_mut().value = self.exchanged.values[thread]
        });
    }

    /// One place resumes all fibers, so a parked one unwinds to the host as the running one does.
    #[inline(never)]
    fn resume(&mut self, thread: usize) {
        self.launch.switch_to(thread, self.indices[thread]);
        self.describe(thread, Thread::RUNNING);
        let fiber = &mut self.fibers[thread];
        self.region.resume(thread, fiber.lane().lines);
        // SAFETY: the lock is held, and each reference ends before device code runs.
        unsafe {
            NOW.get().stack_top.set(fiber.stack_top);
            NOW.get().position.set(fiber.lane().touched.into());
            RUNNING.get().set(fiber.lane);
            fiber.coroutine.resume(());
            fiber.lane_mut().touched = NOW.get().position.get() as u32;
        }
        fiber.lane_mut().lines = self.region.lines();
        let status = match fiber.lane().wait {
            Wait::Turn | Wait::Exchange => Thread::PARKED,
            Wait::Barrier => Thread::AT_BARRIER,
            Wait::Closing => Thread::LEAVING,
            Wait::Finished => Thread::FINISHED,
        };
        self.describe(thread, status);
    }

    fn describe(&self, thread: usize, status: u64) {
        if self.stepped {
            let Caller { pc, sp, fp } = self.fibers[thread].lane().caller;
            let [pc, sp, fp] = [pc, sp, fp].map(|register| register as u64);
            // A barrier's call returns to the start of the next line.
            let resume = pc - u64::from(status == Thread::AT_BARRIER);
            debug::describe(
                thread,
                Thread { status, pc, sp, fp, resume, lines: self.fibers[thread].lane().lines },
            );
        }
    }

    /// Returns false if no thread waits at a barrier.
    fn open_barrier(&mut self) -> bool {
        let all = self.fibers.iter().map(Fiber::lane);
        let waiting: Vec<_> =
            (0..all.len()).filter(|&t| self.fibers[t].lane().wait == Wait::Barrier).collect();
        // SAFETY: the lock is held, and no device code is running.
        let (now, runtime) = unsafe { (NOW.get(), || during_kernel()) };
        if now.checking.get() && !waiting.is_empty() {
            let threads = all.map(|lane| match lane.wait {
                Wait::Barrier => Whereabouts::Waiting(&lane.path, lane.caller.pc),
                _ => Whereabouts::Left(lane.touched),
            });
            barrier::judge(&mut runtime(), now, &threads.collect::<Vec<_>>());
        }
        now.pass_barrier();
        self.fibers.iter_mut().for_each(|fiber| fiber.lane_mut().touched = 0);
        self.share(waiting.iter().copied(), |exchanged| {
            lanes::count(exchanged, waiting.iter().copied())
        });
        self.wake(Wait::Barrier)
    }

    /// Returns false if no thread waits for this.
    fn wake(&mut self, wait: Wait) -> bool {
        let waiting = self.fibers.iter_mut().map(Fiber::lane_mut).filter(|lane| lane.wait == wait);
        waiting.map(|lane| lane.wait = Wait::Turn).count() > 0
    }
}
