//! The records of history, by which a load of chosen words comes to our notice.

use std::ops::Range;
use std::sync::LazyLock;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use haloscope_trail::record::{CLEAN, PLANE, Record, UPPER, place};
use haloscope_trail::service::Service;
use haloscope_trail::table::UNSEEN;

pub static HISTORY: LazyLock<Option<&Service>> =
    LazyLock::new(|| haloscope_runtime::history().filter(|it| (it.is_kept)()));

pub fn is_watching() -> bool {
    HISTORY.is_some() && haloscope_runtime::is_checking()
}

/// Only while there is [`HISTORY`].
fn cell(address: usize, plane: u64) -> &'static AtomicU64 {
    // SAFETY: every address has a record, and they are mapped for good.
    unsafe { AtomicU64::from_ptr((place(address as u64) + plane) as *mut u64) }
}

/// The word that has the record of this byte.
fn holder(address: usize) -> usize {
    (address & !3) - if Record(cell(address, 0).load(Relaxed)).has(UPPER) { 4 } else { 0 }
}

pub fn of(address: usize) -> Record {
    Record(cell(holder(address), 0).load(Relaxed))
}

/// Until the next store there. Gives the record as it then is, which is never zero.
pub fn mark(address: usize) -> Record {
    let (at, old) = (holder(address), of(address));
    // A load of eight bytes looks at the first word's record alone.
    if at % 8 == 4 {
        cell(holder(at - 4), 0).fetch_and(!CLEAN, Relaxed);
    }
    // SAFETY: callers pass memory that the program has mapped.
    let unseen = || Record::new(0, UNSEEN, 0, unsafe { (at as *const u32).read() }.into());
    let marked = if old.0 == 0 { unseen() } else { Record(old.0 & !CLEAN) };
    cell(at, 0).store(marked.0, Relaxed);
    marked
}

/// # Safety
/// The range must be the program's, and not change meanwhile.
pub unsafe fn bytes<'a>(range: &Range<usize>) -> &'a [u8] {
    // SAFETY: the caller vouches for it.
    unsafe { std::slice::from_raw_parts(range.start as *const u8, range.len()) }
}

/// # Safety
/// Both ranges must be the program's.
pub unsafe fn copy(to: usize, from: usize, bytes: usize, pc: u64) {
    // SAFETY: the caller vouches for it.
    unsafe {
        std::ptr::copy(from as *const u8, to as *mut u8, bytes);
        HISTORY.inspect(|it| (it.moved)(to as u64, from as u64, bytes as u64, pc));
    }
}

/// # Safety
/// As for [`copy`], and they must lie apart.
pub unsafe fn swap(one: usize, other: usize, bytes: usize) {
    // SAFETY: the caller vouches for it.
    unsafe { std::ptr::swap_nonoverlapping(one as *mut u8, other as *mut u8, bytes) };
    for offset in (0..if HISTORY.is_some() { bytes } else { 0 }).step_by(4) {
        for plane in [0, PLANE] {
            let (one, other) = (cell(one + offset, plane), cell(other + offset, plane));
            let old = one.load(Relaxed);
            // Pages that nothing has written are to stay unused.
            if old != other.load(Relaxed) {
                one.store(other.swap(old, Relaxed), Relaxed);
            }
        }
    }
}

/// The runs of offsets, in whole words, at which two stretches differ.
pub fn differences(one: &[u8], other: &[u8]) -> Vec<Range<usize>> {
    const CHUNK: usize = 512;
    let mut runs: Vec<Range<usize>> = Vec::new();
    let chunks = (0..).step_by(CHUNK).zip(one.chunks(CHUNK).zip(other.chunks(CHUNK)));
    for (start, (one, other)) in chunks.filter(|(_, (one, other))| one != other) {
        let words = (start..).step_by(4).zip(one.chunks(4).zip(other.chunks(4)));
        for (at, (word, _)) in words.filter(|(_, (one, other))| one != other) {
            match runs.last_mut() {
                Some(last) if last.end == at => last.end += word.len(),
                _ => runs.push(at..at + word.len()),
            }
        }
    }
    runs
}

pub fn overlap(one: &Range<usize>, other: &Range<usize>) -> Option<Range<usize>> {
    Some(one.start.max(other.start)..one.end.min(other.end)).filter(|it| !it.is_empty())
}
