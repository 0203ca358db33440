//! The checkers, a file each, and the record of work that they share.

mod access;
pub mod barrier;
pub mod bounds;
mod foreign;
pub mod freed;
pub mod host;
pub mod launch;
mod missing_sync;
mod now;
mod race;
mod report;
pub mod short_launch;
mod uninitialized;

use std::collections::VecDeque;
use std::ops::Range;

use haloscope_base::Severity;
use haloscope_gpu_abi::code::Access;
use haloscope_gpu_abi::debug::MAX_THREADS;
use haloscope_runtime::Stack;
use haloscope_runtime::reports::{self, Key};

pub use now::NOW;

use crate::Runtime;
use crate::grid::{Launch, Shape, unflatten};
use crate::lock::Lock;
use crate::memory::shadow::{Period, Stamp};
use crate::memory::{Kind, RegionRef};
use crate::streams::{Clock, Ticket};
use now::Class;
use report::{Touch, found};

/// How much finished work can still be named in a finding.
const REMEMBERED: usize = 4096;

/// The rows of a region that a copy covers.
#[derive(Clone, Copy)]
pub struct Span {
    pub region: RegionRef,
    pub offset: usize,
    pub pitch: usize,
    pub width: usize,
    pub height: usize,
}

impl Span {
    pub fn extent(&self) -> usize {
        self.pitch.saturating_mul(self.height - 1).saturating_add(self.width)
    }

    /// In addresses.
    pub fn range(&self) -> Range<usize> {
        let start = self.region.base + self.offset;
        start..start + self.extent()
    }

    /// In offsets.
    fn rows(&self) -> impl Iterator<Item = Range<usize>> + use<> {
        let Span { offset, pitch, width, height, .. } = *self;
        (0..height).map(move |row| offset + row * pitch..offset + row * pitch + width)
    }
}

/// A launch, copy or fill.
struct Work {
    /// Its first epoch. It lasts until the next work's.
    ticket: Stamp,
    stream: usize,
    /// The kernel, or the function that was called.
    name: &'static str,
    trace: Stack,
    /// A kernel's integer arguments, among which the size of its problem is likely to be.
    integers: Vec<u64>,
    has_atomics: bool,
}

struct SeenSite {
    access: Access,
    bytes: usize,
    is_librarys: bool,
    /// Of its first use.
    trace: Stack,
}

/// A block of the running kernel.
struct Block {
    start: Stamp,
    /// When one of its threads last passed a `__threadfence`.
    fenced: Stamp,
}

#[derive(Default)]
struct RunningBlock {
    has_synchronised: bool,
    /// When the lanes of each wavefront last waited for each other by name.
    met: [Stamp; MAX_THREADS / 32],
}

pub struct Checker {
    pub enabled: bool,
    /// False once memory may have been written, or left unwritten, for reasons out of our sight.
    pub sees_every_write: bool,
    works: VecDeque<Work>,
    /// What comes before the last of `works`.
    clock: Clock,
    /// Site 0 stands for copies.
    sites: Vec<SeenSite>,
    shape: Shape,
    wavefront: usize,
    blocks: Vec<Block>,
    block: RunningBlock,
    /// The addresses of pinned and managed memory that the kernel has read, and has written.
    host_memory: Vec<(RegionRef, bool, Range<usize>)>,
    foreign: foreign::Cells,
    /// Where bad reads and bad writes go instead.
    scratch: [Vec<u128>; 2],
}

extern "C" fn at_exit() {
    // A launch that exits from inside its own report must not wait for itself.
    if Lock::unless_held().is_some() {
        reports::flush(true);
    }
}

impl Checker {
    pub fn new() -> Checker {
        // SAFETY: the function lives as long as the library.
        unsafe { libc::atexit(at_exit) };
        Checker {
            enabled: haloscope_runtime::is_checking(),
            sees_every_write: true,
            works: VecDeque::new(),
            clock: Clock::default(),
            sites: vec![SeenSite {
                access: Access::BulkWrite,
                bytes: 0,
                is_librarys: false,
                trace: Stack::default(),
            }],
            shape: Shape::default(),
            wavefront: 1,
            blocks: Vec::new(),
            block: RunningBlock::default(),
            host_memory: Vec::new(),
            foreign: Default::default(),
            scratch: Default::default(),
        }
    }

    /// The work being issued.
    fn work(&self) -> &Work {
        self.works.back().expect("checks are made on behalf of work")
    }

    fn ticket(&self) -> Stamp {
        self.work().ticket
    }

    fn work_of(&self, stamp: Stamp) -> Option<&Work> {
        self.works.get(self.works.partition_point(|work| work.ticket <= stamp).checked_sub(1)?)
    }

    fn block_of(&self, stamp: Stamp) -> usize {
        self.blocks.partition_point(|block| block.start <= stamp).saturating_sub(1)
    }

    /// The block and thread of an access by the running kernel.
    fn place(&self, stamp: Stamp) -> ([u32; 3], [u32; 3]) {
        let block = unflatten(self.block_of(stamp) as u64, self.shape.grid);
        (block, unflatten(stamp.thread() as u64, self.shape.block))
    }

    /// Such as "thread 3 of block (0, 1)".
    fn who(&self, stamp: Stamp) -> String {
        let written = |[x, y, z]: [u32; 3], extent: [u32; 3]| match extent {
            [_, 1, 1] => x.to_string(),
            [_, _, 1] => format!("({x}, {y})"),
            _ => format!("({x}, {y}, {z})"),
        };
        let ((block, thread), shape) = (self.place(stamp), self.shape);
        format!("thread {} of block {}", written(thread, shape.block), written(block, shape.grid))
    }

    fn scratch(&mut self, writes: bool, bytes: usize) -> usize {
        // Room to align any vector.
        const ALIGNMENT: usize = 128;
        let words = (bytes + ALIGNMENT).div_ceil(size_of::<u128>());
        let scratch = &mut self.scratch[usize::from(writes)];
        if scratch.len() < words {
            *scratch = vec![0; words];
        }
        (scratch.as_mut_ptr() as usize).next_multiple_of(ALIGNMENT)
    }

    fn note_host_memory(&mut self, region: RegionRef, touch: &Touch) {
        let (start, end, writes) = (touch.address, touch.address + touch.bytes, touch.writes());
        match self.host_memory.iter_mut().find(|(r, w, _)| r.base == region.base && *w == writes) {
            Some((.., range)) => *range = range.start.min(start)..range.end.max(end),
            None => self.host_memory.push((region, writes, start..end)),
        }
    }

    pub fn begin_block(&mut self, now: &now::Now) {
        let start = now.me.get().next_epoch();
        now.behind_barrier.set(Period { start, end: start });
        now.pass_barrier();
        self.foreign.begin_block();
        self.blocks.push(Block { start: now.me.get(), fenced: Stamp::NEVER });
        self.end_block();
    }

    fn end_block(&mut self) {
        let has_atomics = std::mem::take(&mut self.block.has_synchronised);
        self.works.back_mut().expect("a kernel is running").has_atomics |= has_atomics;
    }

    pub fn lanes_meet(&mut self, wavefront: usize, now: &now::Now) {
        self.block.met[wavefront] = now.next_epoch();
    }

    pub fn fence(&mut self, now: &now::Now) {
        self.blocks.last_mut().expect("a block is running").fenced = now.me.get().next_epoch();
    }
}

impl Runtime {
    /// The slot of a stream that is about to get work.
    pub fn stream(&mut self, handle: usize) -> crate::error::Result<usize> {
        let device = self.use_device()?;
        self.streams.find(handle, device)
    }

    pub fn issue(&mut self, stream: usize, name: &'static str, trace: Stack) -> (Ticket, Clock) {
        // SAFETY: whoever has the runtime holds the lock, and no kernel is running.
        let ticket = unsafe { NOW.get() }.next_epoch();
        let clock = self.streams.issue(stream, ticket.0);
        if self.is_checking() {
            let works = &mut self.checker.works;
            works.drain(..works.len().saturating_sub(REMEMBERED));
            works.push_back(Work {
                ticket,
                stream,
                name,
                trace,
                integers: vec![],
                has_atomics: false,
            });
            self.checker.clock.clone_from(&clock);
        }
        (ticket.0, clock)
    }

    pub fn wait_for(&mut self, clock: &Clock) {
        self.streams.host_waits_for(clock);
        self.memory.end_watches(clock);
    }

    /// Everything before this has finished when the work being issued starts.
    fn settled_before(&self) -> Stamp {
        self.streams.earliest_unordered(&self.checker.clock).map_or(self.checker.ticket(), Stamp)
    }
}

/// Sets the checkers up for a launch that has just been issued.
pub fn begin_kernel(runtime: &mut Runtime, launch: &Launch) {
    // SAFETY: whoever has the runtime holds the lock, and no kernel is running.
    let now = unsafe { NOW.get() };
    let module = launch.kernel.module;
    now.checking.set(runtime.is_checking() && module.checked == 1);
    // Lockstep needs to know it, with the checks or without.
    if let Some(dynamic) = runtime.memory.variable_at(module.dynamic_shared as usize)
        && dynamic.bytes.replace(launch.shared_bytes) != launch.shared_bytes
    {
        dynamic.shadow.discard();
    }
    if !now.checking.get() {
        runtime.checker.sees_every_write = false;
        return runtime.memory.drop_guards();
    }
    runtime.memory.close_opened();
    now.alias_mask.set(if runtime.memory.guarded { usize::MAX } else { 0 });
    let (settled, checker) = (runtime.settled_before(), &mut runtime.checker);
    let written = if checker.sees_every_write { Stamp::LONG_AGO } else { Stamp::NEVER };
    now.settled[Class::Device as usize].set(Period { start: written, end: settled });
    now.settled[Class::Initialised as usize].set(Period { start: Stamp::NEVER, end: settled });
    now.kept.iter().for_each(|kept| kept.set(checker.ticket()));
    (checker.shape, checker.wavefront) = (launch.shape, module.wavefront as usize);
    checker.blocks.clear();
    checker.works.back_mut().expect("it has been issued").integers = launch.integers();
}

pub fn end_kernel(runtime: &mut Runtime) {
    // SAFETY: whoever has the runtime holds the lock, and the kernel has ended.
    if unsafe { NOW.get() }.checking.take() {
        runtime.checker.end_block();
        let Work { stream, ticket, .. } = *runtime.checker.work();
        for (region, writes, range) in runtime.checker.host_memory.drain(..) {
            runtime.memory.watch(region, range, writes, stream, ticket.0);
        }
        reports::flush(false);
    }
}

/// Gives a region cells for these offsets, or says once that it is too large for them.
fn prepare_shadow(runtime: &mut Runtime, region: RegionRef, range: &Range<usize>) -> bool {
    let fits = region.shadow.fit(region.bytes.get(), range);
    if !fits && !region.shadow.untracked.replace(true) {
        runtime.checker.report(
            Key::new("gpu.unchecked", &region.allocated),
            Severity::Warning,
            |_| {
                let symptom = format!("Only bounds are checked in {}.", region.description());
                let diagnosis = "Finding races, unwritten values and missing synchronisation there \
                would take too much memory. Run a smaller problem to have it checked.";
                found(symptom, diagnosis, &region.allocated)
            },
        );
    }
    fits
}

/// Checks and records a copy or fill that has just been issued. Ordinary host memory has no span.
pub fn transfer(runtime: &mut Runtime, to: Option<&Span>, from: Option<&Span>) {
    let (ticket, settled) = (runtime.checker.ticket(), runtime.settled_before());
    // Cells must begin wherever a row begins or ends.
    let fitted = |runtime: &mut Runtime, span: &&Span| {
        let pitch = if span.height > 1 { span.pitch } else { 0 };
        let ends = [span.offset + span.width, span.offset + span.extent(), span.offset + pitch];
        ends.into_iter().all(|end| prepare_shadow(runtime, span.region, &(span.offset..end)))
    };
    let to_host = to.is_none_or(|to| to.region.kind.is_for_host());
    let [to, from] = [to, from].map(|span| span.filter(|span| fitted(runtime, span)));
    for (span, writes) in [(from, false), (to, true)] {
        if let Some(span) = span.filter(|_| settled < ticket) {
            missing_sync::in_transfer(runtime, span, writes, settled);
        }
    }
    let gaps = from.map(|from| uninitialized::gaps(runtime, from)).unwrap_or_default();
    if let Some(from) = from {
        for row in from.rows() {
            from.region.shadow.cells(&row).iter().for_each(|cell| cell.read.set(ticket));
        }
    }
    if let Some(to) = to {
        for row in to.rows() {
            to.region.shadow.cells(&row).iter().for_each(|cell| cell.write.set(ticket));
        }
    }
    match (to, from) {
        (_, Some(from)) if to_host => uninitialized::copied_back(runtime, from, &gaps),
        (Some(to), Some(from)) if to.region.kind == Kind::Device => {
            uninitialized::carry(runtime, to, from, &gaps)
        }
        _ => {}
    }
    reports::flush(false);
}
