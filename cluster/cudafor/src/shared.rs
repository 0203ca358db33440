//! Shared memory: the part that is sized at the launch, and the check for races.
//!
//! The lanes of a warp go through shared accesses together, so only different warps can race.

use std::arch::naked_asm;
use std::cell::{Cell, RefCell, UnsafeCell};
use std::collections::HashMap;
use std::hash::{BuildHasherDefault, Hasher};

use haloscope_gpu_abi::code::SHARED_BYTES;
use haloscope_gpu_abi::debug::MAX_THREADS;
use haloscope_record::Severity;

use crate::gpu;
use crate::launch::{Thread, WARP};
use crate::report::{Report, checking, culprit, is_new, text};

/// Larger than any launch may ask for, so that an array which does not fit still lies inside.
#[repr(align(16))]
struct Memory(UnsafeCell<[u8; 16 * SHARED_BYTES]>);

// SAFETY: one launch runs at a time, and only Fortran code reads and writes it.
unsafe impl Sync for Memory {}

static MEMORY: Memory = Memory(UnsafeCell::new([0; _]));

#[derive(Clone, Copy)]
struct Access {
    thread: Thread,
    warp: u32,
    /// How many barriers the thread had passed.
    barriers: u32,
    caller: usize,
}

#[derive(Default)]
struct Element {
    value: u64,
    write: Option<Access>,
    /// Since the last barrier, by two different warps if there are two.
    reads: [Option<Access>; 2],
}

#[derive(Default)]
struct Block {
    index: Option<[u32; 3]>,
    barriers: Vec<u32>,
    elements: HashMap<usize, Element, BuildHasherDefault<Spread>>,
    /// Something may have been written that was not noted.
    is_incomplete: bool,
}

/// Addresses need no defence against collisions, and are looked up at every access.
#[derive(Default)]
struct Spread(u64);

impl Hasher for Spread {
    fn write(&mut self, _: &[u8]) {
        unreachable!("keys are addresses")
    }

    fn write_usize(&mut self, address: usize) {
        self.0 = (address as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(26);
    }

    fn finish(&self) -> u64 {
        self.0
    }
}

thread_local! {
    static DYNAMIC_BYTES: Cell<usize> = const { Cell::new(0) };
    static IS_CHECKED: Cell<bool> = const { Cell::new(false) };
    static BLOCK: RefCell<Block> = RefCell::default();
}

pub fn dynamic_memory() -> *mut u8 {
    MEMORY.0.get().cast()
}

pub fn dynamic_bytes() -> usize {
    DYNAMIC_BYTES.get()
}

pub fn begin_launch(dynamic_bytes: usize) {
    DYNAMIC_BYTES.set(dynamic_bytes);
    IS_CHECKED.set(checking());
    BLOCK.with_borrow_mut(|block| block.index = None);
}

/// A subscript out of bounds is moved to the nearest element, where it would seem to race.
pub fn stop_checking_launch() {
    IS_CHECKED.set(false);
}

/// The bytes from `address` on that the launch asked for, if it lies in dynamic shared memory.
pub fn room(address: usize) -> Option<usize> {
    let offset = address.wrapping_sub(dynamic_memory() as usize);
    (offset < size_of::<Memory>()).then(|| dynamic_bytes().saturating_sub(offset))
}

/// The first place for an array at or after `from`, which is 0 for the first.
#[unsafe(no_mangle)]
extern "C" fn haloscope_shared(from: usize, element: usize) -> *mut u8 {
    let offset = from.saturating_sub(dynamic_memory() as usize).min(SHARED_BYTES);
    dynamic_memory().wrapping_add(offset.next_multiple_of(1 << element.trailing_zeros().min(4)))
}

/// The last extent of an assumed-size array. It has one element even where none fits.
#[unsafe(no_mangle)]
extern "C" fn haloscope_fitting(address: usize, slab: usize) -> usize {
    room(address).unwrap_or(0).div_ceil(slab.max(1)).max(1)
}

fn with_block(work: impl FnOnce(&mut Block, Thread)) {
    if IS_CHECKED.get() {
        let thread = Thread::current();
        BLOCK.with_borrow_mut(|block| {
            if block.index.replace(thread.block) != Some(thread.block) {
                block.elements.clear();
                (block.barriers, block.is_incomplete) = (vec![0; MAX_THREADS], false);
            }
            work(block, thread);
        });
    }
}

#[unsafe(no_mangle)]
extern "C" fn haloscope_passed_barrier() {
    with_block(|block, thread| block.barriers[thread.number() as usize] += 1);
}

#[unsafe(no_mangle)]
extern "C" fn haloscope_count_at_barrier(position: u32, vote: u32) -> u32 {
    let count = gpu::__haloscope_barrier(position, vote);
    haloscope_passed_barrier();
    count
}

#[unsafe(no_mangle)]
extern "C" fn haloscope_unseen_write() {
    with_block(|block, _| block.is_incomplete = true);
}

/// Comes before a read, and after a write.
#[unsafe(no_mangle)]
#[unsafe(naked)]
unsafe extern "C" fn haloscope_touch(
    address: usize,
    bits: usize,
    writes: u32,
    name: *const u8,
    length: u32,
) {
    naked_asm!("mov r9, [rsp]; jmp {}", sym touch)
}

unsafe extern "C" fn touch(
    address: usize,
    bits: usize,
    writes: u32,
    name: *const u8,
    length: u32,
    caller: usize,
) {
    // SAFETY: Fortran passes a string with its length.
    let name = || unsafe { text(name, length) };
    with_block(|block, thread| {
        let number = thread.number();
        let now = Access {
            thread,
            warp: number / WARP,
            barriers: block.barriers[number as usize],
            caller,
        };
        let clashes =
            |earlier: &Access| earlier.barriers == now.barriers && earlier.warp != now.warp;
        let element = block.elements.entry(address).or_default();
        if writes == 0 {
            match element.write {
                Some(write) if clashes(&write) => race(&name(), ("reads", now), ("wrote", write)),
                None if !block.is_incomplete => unwritten(&name(), caller),
                _ => {}
            }
            let [first, second] = &mut element.reads;
            match first.filter(|first| first.barriers == now.barriers) {
                None => (*first, *second) = (Some(now), None),
                Some(first) => *second = second.or(Some(now).filter(|_| clashes(&first))),
            }
            return;
        }
        // SAFETY: the thread has just stored this many bits there.
        let bytes = unsafe { std::slice::from_raw_parts(address as *const u8, bits / 8) };
        let value = bytes.iter().fold(0u64, |value, &byte| value.rotate_left(8) ^ u64::from(byte));
        // Threads may all store the same value.
        if element.write.is_none() || element.value != value {
            let reads = element.reads.iter().flatten().map(|&read| ("read", read));
            let mut earlier = element.write.map(|write| ("wrote", write)).into_iter().chain(reads);
            if let Some(earlier) = earlier.find(|(_, access)| clashes(access)) {
                race(&name(), ("writes", now), earlier);
            }
            (element.value, element.write) = (value, Some(now));
        } else if element.write.is_some_and(|write| write.barriers == now.barriers) {
            element.write = Some(now);
        }
    });
}

fn race(name: &str, (verb, now): (&str, Access), (earlier_verb, earlier): (&str, Access)) {
    let key =
        format!("race {:x} {:x}", now.caller.min(earlier.caller), now.caller.max(earlier.caller));
    if is_new(&key) {
        let symptom = format!(
            "{} {verb} an element of the shared `{name}` that {} {earlier_verb}, with no barrier between.",
            culprit(),
            earlier.thread.describe()
        );
        let advice = "The two are in different warps, so either may come first. Put `call syncthreads()` between the accesses, or use an atomic.";
        let report = Report::new("gpu.race", Severity::Error, &symptom, advice);
        report
            .see(&format!("the other thread {earlier_verb} it here"), earlier.caller)
            .with("array", name)
            .emit(&key);
    }
}

/// A warning, since a correct kernel may load a value and never use it.
fn unwritten(name: &str, caller: usize) {
    let key = format!("unwritten {caller:x}");
    if is_new(&key) {
        let symptom = format!(
            "{} reads an element of the shared `{name}` that its block has not yet written.",
            culprit()
        );
        let advice = "Shared memory starts each block with whatever was left there. Check that every element is stored, and that a barrier follows.";
        Report::new("gpu.uninitialized", Severity::Warning, &symptom, advice)
            .with("array", name)
            .emit(&key);
    }
}
