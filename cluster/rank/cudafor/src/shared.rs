//! Shared memory: the part that is sized at the launch, and what the virtual GPU's checkers say of it.

use std::arch::naked_asm;
use std::cell::{Cell, UnsafeCell};

use haloscope_base::Severity;
use haloscope_gpu_abi::code::{Access, SHARED_BYTES, SharedVerdict};
use haloscope_runtime::Stack;
use haloscope_runtime::reports::draft;

use crate::gpu;
use crate::report::{culprit, report, text};
use crate::thread::{BLOCK, Thread};

/// Larger than any launch may ask for, so that an array which does not fit still lies inside.
#[repr(align(16))]
struct Memory(UnsafeCell<[u8; 16 * SHARED_BYTES]>);

// SAFETY: one launch runs at a time, and only Fortran code reads and writes it.
unsafe impl Sync for Memory {}

static MEMORY: Memory = Memory(UnsafeCell::new([0; _]));

thread_local! {
    static DYNAMIC_BYTES: Cell<usize> = const { Cell::new(0) };
    static IS_CHECKED: Cell<bool> = const { Cell::new(false) };
    /// The block in which something may have been written that was not noted.
    static INCOMPLETE: Cell<Option<[u32; 3]>> = const { Cell::new(None) };
}

pub fn dynamic_memory() -> *mut u8 {
    MEMORY.0.get().cast()
}

pub fn dynamic_bytes() -> usize {
    DYNAMIC_BYTES.get()
}

pub fn begin_launch(dynamic_bytes: usize) {
    DYNAMIC_BYTES.set(dynamic_bytes);
    IS_CHECKED.set(true);
    INCOMPLETE.set(None);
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

#[unsafe(no_mangle)]
extern "C" fn haloscope_unseen_write() {
    INCOMPLETE.set(Some(BLOCK.get()));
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
    if !IS_CHECKED.get() {
        return;
    }
    // SAFETY: the element has this many bits, and Fortran passes a string with its length.
    let (bytes, name) = unsafe {
        (std::slice::from_raw_parts(address as *const u8, bits / 8), || text(name, length))
    };
    let value = bytes.iter().fold(0u64, |value, &byte| value.rotate_left(8) ^ u64::from(byte));
    let (access, verb) =
        if writes == 0 { (Access::Read, "reads") } else { (Access::Write, "writes") };
    // SAFETY: only kernels come here.
    match unsafe { gpu::__haloscope_shared(address, access, value, caller) } {
        SharedVerdict::Race { thread, wrote, caller: other } => {
            report("gpu.race", (caller.min(other), caller.max(other)), Severity::Error, || {
                let did = if wrote { "wrote" } else { "read" };
                let symptom = format!(
                    "{} {verb} an element of the shared `{}` that {} {did}, with no barrier between.",
                    culprit(),
                    name(),
                    Thread { index: thread, ..Thread::current() }.describe()
                );
                let advice = "The two are in different warps, so either may come first. Put `call syncthreads()` between the accesses, or use an atomic.";
                let label = format!("the other thread {did} it here");
                draft(symptom, advice)
                    .see(label, Stack::of_return(other).site())
                    .with("array", name())
            })
        }
        // A warning, since a correct kernel may load a value and never use it.
        SharedVerdict::Unwritten if INCOMPLETE.get() != Some(BLOCK.get()) => {
            report("gpu.uninitialized", caller, Severity::Warning, || {
                let symptom = format!(
                    "{} reads an element of the shared `{}` that its block has not yet written.",
                    culprit(),
                    name()
                );
                let advice = "Shared memory starts each block with whatever was left there. Check that every element is stored, and that a barrier follows.";
                draft(symptom, advice).with("array", name())
            })
        }
        _ => {}
    }
}
