//! The calls that a checked build makes before the host's loads and stores.

use std::ffi::{c_int, c_void};
use std::ops::Range;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use super::stale;

/// Every load looks through them all.
pub const MOST_RANGES: usize = 64;

/// A filter that needs no lock. While it changes, an access may be missed or looked at in vain.
static RANGES: [[AtomicUsize; 2]; MOST_RANGES] = [const { [const { AtomicUsize::new(0) }; 2] }; _];
static COUNT: AtomicUsize = AtomicUsize::new(0);

pub fn watch_only(ranges: impl Iterator<Item = Range<usize>>) {
    let store = |([start, end], range): (&[AtomicUsize; 2], Range<usize>)| {
        start.store(range.start, Relaxed);
        end.store(range.end, Relaxed);
    };
    COUNT.store(RANGES.iter().zip(ranges).map(store).count(), Relaxed);
}

/// Zeros where it cannot be read: a program may map `alloc` what the host does not have.
pub fn copy_of(range: Range<usize>) -> Vec<u8> {
    let mut copy = vec![0u8; range.len()];
    let local = libc::iovec { iov_base: copy.as_mut_ptr().cast(), iov_len: copy.len() };
    let remote = libc::iovec { iov_base: range.start as *mut c_void, iov_len: copy.len() };
    // SAFETY: it writes no more than the buffer holds, and reports a bad address in place of a fault.
    unsafe { libc::process_vm_readv(libc::getpid(), &local, 1, &remote, 1, 0) };
    copy
}

fn pass_on(start: usize, bytes: usize, action: fn(Range<usize>)) {
    let end = start.saturating_add(bytes);
    let ranges = &RANGES[..COUNT.load(Relaxed)];
    if ranges.iter().any(|[from, to]| start < to.load(Relaxed) && from.load(Relaxed) < end) {
        action(start..end);
    }
}

macro_rules! accesses {
    ($($bytes:literal $load:ident $store:ident),+) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $load(address: usize) {
            pass_on(address, $bytes, stale::read);
        }

        #[unsafe(no_mangle)]
        extern "C" fn $store(address: usize) {
            pass_on(address, $bytes, stale::written);
        }
    )+};
}

accesses!(
    1 __sanitizer_cov_load1 __sanitizer_cov_store1,
    2 __sanitizer_cov_load2 __sanitizer_cov_store2,
    4 __sanitizer_cov_load4 __sanitizer_cov_store4,
    8 __sanitizer_cov_load8 __sanitizer_cov_store8,
    16 __sanitizer_cov_load16 __sanitizer_cov_store16
);

#[unsafe(no_mangle)]
unsafe extern "C" fn __wrap_memset(target: *mut c_void, byte: c_int, bytes: usize) -> *mut c_void {
    pass_on(target as usize, bytes, stale::written);
    // SAFETY: these are the caller's own arguments.
    unsafe { libc::memset(target, byte, bytes) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __wrap_memmove(
    target: *mut c_void,
    source: *const c_void,
    bytes: usize,
) -> *mut c_void {
    pass_on(target as usize, bytes, stale::written);
    // SAFETY: as above.
    unsafe { libc::memmove(target, source, bytes) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __wrap_memcpy(
    target: *mut c_void,
    source: *const c_void,
    bytes: usize,
) -> *mut c_void {
    // SAFETY: as above.
    unsafe { __wrap_memmove(target, source, bytes) }
}

#[unsafe(no_mangle)]
extern "C" fn __wrap_calloc(count: usize, size: usize) -> *mut c_void {
    // SAFETY: it takes any numbers.
    let block = unsafe { libc::calloc(count, size) };
    if !block.is_null() {
        pass_on(block as usize, count * size, stale::written);
    }
    block
}
