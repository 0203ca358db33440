//! The records, and the program's memory, from inside.

use std::ffi::CStr;
use std::io;
use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use bytemuck::Pod;
use haloscope_trail::record::{COPY, Extra, REMOTE, Record, UPPER, WIDE, place, place_of_extra};
use haloscope_trail::{Memory, Source};

const PAGE: u64 = 4096;

/// It reads whatever it is asked to, so it is given only records, and what the program has touched.
pub struct Own;

impl Memory for Own {
    #[inline]
    fn read<T: Pod>(&self, address: u64) -> Option<T> {
        // SAFETY: see above.
        Some(unsafe { (address as *const T).read_unaligned() })
    }

    #[inline]
    fn value(&self, address: u64, size: u64) -> Option<u64> {
        let address = open(address);
        if size == 8 { self.read(address) } else { self.read::<u32>(address).map(u64::from) }
    }
}

/// Where the value was copied from, by its records alone; 0 if it is no copy.
pub fn copied_from(address: u64) -> u64 {
    let record = record(address);
    let extra = record.has(COPY).then(|| word(place_of_extra(address, record)).load(Relaxed));
    extra.map_or(0, |it| Extra(it).source())
}

pub fn value(address: u64, size: u64) -> u64 {
    Own.value(address, size).unwrap_or_default()
}

/// The virtual GPU closes its memory to the host, and then has a second mapping of it.
#[inline]
pub fn open(address: u64) -> u64 {
    static HAS_SECOND: AtomicBool = AtomicBool::new(false);
    let Some(second) = haloscope_gpu_abi::unguarded(address) else { return address };
    if !HAS_SECOND.load(Relaxed) {
        // SAFETY: it changes nothing, and fails where nothing is mapped.
        let is_mapped = unsafe { libc::msync((second / PAGE * PAGE) as _, 1, libc::MS_ASYNC) } == 0;
        HAS_SECOND.store(is_mapped, Relaxed);
    }
    if HAS_SECOND.load(Relaxed) { second } else { address }
}

/// A word of what has been reserved.
#[inline]
pub fn word(address: u64) -> &'static AtomicU64 {
    // SAFETY: callers pass places of records or of the table, which are mapped for good.
    unsafe { AtomicU64::from_ptr(address as *mut u64) }
}

#[inline]
pub fn record(address: u64) -> Record {
    Record(word(place(address)).load(Relaxed))
}

#[inline]
pub fn set(address: u64, record: Record, extra: Extra) {
    word(place(address)).store(record.0, Relaxed);
    if record.has(WIDE | COPY | REMOTE) {
        word(place_of_extra(address, record)).store(extra.0, Relaxed);
    }
}

/// The addresses of the words that a range touches.
pub fn words(range: Range<u64>) -> impl Iterator<Item = u64> {
    (range.start & !3..range.end).step_by(4)
}

/// Forgets a range, and gives whole pages of its records back.
pub fn clear(range: Range<u64>) {
    const RECORDED_BY_A_PAGE: u64 = PAGE / 2;
    let inner = range.start.next_multiple_of(RECORDED_BY_A_PAGE)
        ..range.end / RECORDED_BY_A_PAGE * RECORDED_BY_A_PAGE;
    let length = 2 * inner.end.saturating_sub(inner.start);
    let is_large = length >= 64 * PAGE && place(inner.start) + length == place(inner.end);
    let forget = |range| words(range).for_each(|at| set(at, Record(0), Extra(0)));
    if !is_large {
        return forget(range);
    }
    forget(range.start..inner.start);
    forget(inner.end..range.end);
    // SAFETY: these pages hold only the records of the range.
    unsafe { libc::madvise(place(inner.start) as _, length as usize, libc::MADV_DONTNEED) };
}

pub fn reserve((start, length): (u64, u64)) -> io::Result<()> {
    let flags =
        libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE | libc::MAP_FIXED_NOREPLACE;
    // SAFETY: nothing that is mapped is replaced.
    unsafe {
        if libc::mmap(start as _, length as usize, libc::PROT_READ | libc::PROT_WRITE, flags, -1, 0)
            as u64
            != start
        {
            return Err(io::Error::last_os_error());
        }
        libc::madvise(start as _, length as usize, libc::MADV_DONTDUMP);
        // Huge pages would make a few scattered records cost megabytes.
        libc::madvise(start as _, length as usize, libc::MADV_NOHUGEPAGE);
    }
    Ok(())
}

/// Paths point into a module, so `dlclose` must leave it.
pub fn keep_loaded(address: u64) {
    let [file, _] = haloscope_runtime::modules::describe(address as usize);
    let Ok(file) = std::ffi::CString::new(file) else { return };
    // SAFETY: nothing new is loaded.
    unsafe {
        libc::dlopen(file.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD | libc::RTLD_NODELETE);
        libc::dlerror();
    }
}

/// A name of a site's, or another C string of the program's.
pub fn text(address: u64) -> &'static CStr {
    // SAFETY: callers pass 0 or such a string.
    if address == 0 { c"" } else { unsafe { CStr::from_ptr(address as _) } }
}

/// The record of a value of this size and these bits, without a look at the memory itself.
pub fn exactly(address: u64, bits: u64, size: u64) -> Option<Source> {
    let record = record(address);
    let is_it = record.path() != 0
        && !record.has(UPPER)
        && record.has(WIDE) == (size == 8)
        && record.fits(bits);
    let extra =
        record.has(COPY | REMOTE).then(|| word(place_of_extra(address, record)).load(Relaxed));
    is_it.then_some(Source { record, extra: Extra(extra.unwrap_or(0)), offset: 0 })
}
