//! Catches a buffer that is freed while a non-blocking call still has it.
//!
//! That is what a Fortran compiler does with its copy of an array section. Such a block is kept
//! until the call completes, or the reuse of its memory would look like other faults.

use std::ffi::c_void;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use haloscope_runtime::symbols;

use crate::THREAD;

/// The starts of buffers in flight, by a hash. Of two that meet, the earlier goes unseen.
static IN_FLIGHT: [AtomicUsize; 1 << 10] = [const { AtomicUsize::new(0) }; 1 << 10];

#[inline]
fn slot(address: usize) -> &'static AtomicUsize {
    &IN_FLIGHT[address.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 54]
}

pub fn watch(address: usize) {
    slot(address).store(address, Relaxed);
}

pub fn unwatch(address: usize) {
    let _ = slot(address).compare_exchange(address, 0, Relaxed, Relaxed);
}

/// # Safety
/// As for the C library's function.
#[unsafe(no_mangle)]
unsafe extern "C" fn free(block: *mut c_void) {
    let address = block as usize;
    if address != 0 && (slot(address).load(Relaxed) != address || !is_kept(address)) {
        // SAFETY: the caller's promise.
        unsafe { release(address) }
    }
}

#[cold]
fn is_kept(address: usize) -> bool {
    let is_the_programs = crate::lifecycle::following() && !THREAD.with(|it| it.inside.get());
    is_the_programs && crate::try_lock().is_some_and(|mut tracer| tracer.keep_freed(address))
}

/// # Safety
/// The block is one that the program has freed.
#[inline]
pub unsafe fn release(block: usize) {
    static REAL: AtomicUsize = AtomicUsize::new(0);
    static IS_SOUGHT: AtomicBool = AtomicBool::new(false);
    // The loader may free something while it looks, which is then lost.
    if REAL.load(Relaxed) == 0 && !IS_SOUGHT.swap(true, Relaxed) {
        REAL.store(symbols::in_plain_sight(c"free").unwrap_or(0), Relaxed);
    }
    // SAFETY: it is null or the next `free`.
    unsafe {
        let real = std::mem::transmute::<usize, Option<extern "C" fn(usize)>>(REAL.load(Relaxed));
        real.inspect(|free| free(block));
    }
}
