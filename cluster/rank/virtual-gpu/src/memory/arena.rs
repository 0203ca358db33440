//! The range of addresses that allocations come from.
//!
//! Allocations lie far apart, so a stray index lands in no other, and the nearest is the one meant.
//! A guarded arena is mapped twice: the program's view can be closed while the runtime uses the other.

use std::collections::{HashMap, VecDeque};
use std::ffi::{c_int, c_void};
use std::io;
use std::ops::Range;
use std::sync::LazyLock;

use haloscope_gpu_abi::ARENA;
use haloscope_gpu_abi::arena::{Entry, GRANULE, GRANULES, entry_address};

use super::RegionRef;

const START: usize = ARENA.start as usize;
pub const LENGTH: usize = (ARENA.end - ARENA.start) as usize;
const TABLE_BYTES: usize = GRANULES as usize * size_of::<Entry>();
const ALIGNMENT: usize = 256;
/// How many freed allocations keep their addresses, so that a late use is recognised.
const QUARANTINE: usize = 4096;
/// Without checks, smaller allocations keep their pages for the next one.
const KEPT_BYTES: usize = 16 << 20;
pub const OPEN: c_int = libc::PROT_READ | libc::PROT_WRITE;

// SAFETY: `sysconf` has no preconditions.
pub static PAGE: LazyLock<usize> =
    LazyLock::new(|| unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize);

/// The pages that a range touches.
pub fn pages(range: Range<usize>) -> Range<usize> {
    range.start & !(*PAGE - 1)..range.end.next_multiple_of(*PAGE)
}

pub fn protect(range: Range<usize>, protection: c_int) {
    let pages = pages(range);
    assert!(START <= pages.start && pages.end <= START + LENGTH);
    // SAFETY: the pages are the arena's, and the runtime uses their other mapping.
    if unsafe { libc::mprotect(pages.start as *mut c_void, pages.len(), protection) } != 0 {
        // The process has run out of mappings. Opening everything joins them into one.
        // SAFETY: as above.
        unsafe { libc::mprotect(START as *mut c_void, LENGTH, OPEN) };
    }
}

fn advise(range: Range<usize>, advice: c_int) {
    // SAFETY: callers pass pages of the arena whose contents are unused, or harmless advice.
    unsafe { libc::madvise(range.start as *mut c_void, range.len(), advice) };
}

/// A large array would otherwise spend longer in page faults than in kernels.
pub fn huge_pages(start: usize, bytes: usize) {
    if bytes >= GRANULE as usize {
        advise(pages(start..start + bytes), libc::MADV_HUGEPAGE);
    }
}

/// The granules that an allocation needs, with room on both sides for indices that overshoot.
fn span(bytes: usize) -> usize {
    (3 * bytes + GRANULE as usize).next_power_of_two()
}

/// # Safety
/// The arena must be mapped.
#[inline]
unsafe fn look_up(address: usize) -> Option<RegionRef> {
    let slot = entry_address(address as u64)? as *const Entry;
    // SAFETY: the table holds null or regions, which are never deallocated.
    unsafe { ((*slot).region as *const super::Region).as_ref() }
}

/// [`Arena::around`] with no runtime at hand, if `known` is an allocation too.
#[inline]
pub fn beside(known: RegionRef, address: usize) -> Option<RegionRef> {
    // SAFETY: a region in the arena shows that it is mapped.
    ARENA.contains(&(known.base as u64)).then(|| unsafe { look_up(address) })?
}

pub struct Arena {
    /// The distance to the second mapping, or 0.
    pub alias: usize,
    quarantines: bool,
    unused: usize,
    quarantine: VecDeque<Range<usize>>,
    /// Starts of free spans, by length.
    free: HashMap<usize, Vec<usize>>,
    count: usize,
}

impl Arena {
    pub fn map(guarded: bool, quarantines: bool) -> io::Result<Arena> {
        let sharing = if guarded { libc::MAP_SHARED } else { libc::MAP_PRIVATE };
        let flags = sharing | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE | libc::MAP_FIXED_NOREPLACE;
        let (alias, start) = (if guarded { LENGTH } else { 0 }, START as *mut c_void);
        // UCX, which some MPIs load, replaces libc's `mremap` by one that cannot do this.
        // SAFETY: the flags keep the first call off existing mappings, and the second call replaces
        // only the upper half of what the first has mapped.
        let mapped = unsafe {
            libc::mmap(start, LENGTH + alias, OPEN, flags, -1, 0) == start && {
                let (moves, second) = (libc::MREMAP_MAYMOVE | libc::MREMAP_FIXED, start.add(alias));
                !guarded
                    || libc::syscall(libc::SYS_mremap, start, 0usize, LENGTH, moves, second)
                        == second as i64
            }
        };
        if !mapped {
            return Err(io::Error::last_os_error());
        }
        advise(START..START + LENGTH + alias, libc::MADV_DONTDUMP);
        if guarded {
            protect(START + TABLE_BYTES..START + LENGTH, libc::PROT_NONE);
        }
        let (quarantine, free) = Default::default();
        Ok(Arena { alias, quarantines, unused: START + TABLE_BYTES, quarantine, free, count: 0 })
    }

    /// Returns the address for an allocation, which must then be entered.
    pub fn reserve(&mut self, bytes: usize) -> Option<usize> {
        let length = span(bytes);
        if self.unused + length > START + LENGTH {
            self.release(0);
        }
        let start = self.free.get_mut(&length).and_then(Vec::pop).or_else(|| {
            let start = self.unused;
            (start + length <= START + LENGTH).then(|| self.unused += length).map(|()| start)
        })?;
        if self.alias == 0 {
            huge_pages(start + Arena::margin(bytes), bytes);
        }
        // Arrays that all began on a page would compete for the same sets of the cache.
        self.count += 1;
        Some(start + Arena::margin(bytes) + self.count * 5 % 16 * ALIGNMENT)
    }

    fn margin(bytes: usize) -> usize {
        ((span(bytes) - bytes) / 2) & !(*PAGE - 1)
    }

    fn span_of(region: RegionRef) -> Range<usize> {
        let bytes = region.bytes.get();
        let start = (region.base - Arena::margin(bytes)) & !(GRANULE as usize - 1);
        start..start + span(bytes)
    }

    /// Writes the region's state to the table.
    pub fn enter(&self, region: RegionRef) {
        let entry = Entry {
            base: region.base as u64,
            bytes: region.bytes.get() as u64,
            freed: region.is_freed().into(),
            region: std::ptr::from_ref(region) as u64,
        };
        for granule in Arena::span_of(region).step_by(GRANULE as usize) {
            let slot = entry_address(granule as u64).expect("it is in the arena");
            // SAFETY: the table is mapped, and always open.
            unsafe { (slot as *mut Entry).write(entry) };
        }
    }

    /// The allocation at or nearest to an address.
    pub fn around(&self, address: usize) -> Option<RegionRef> {
        // SAFETY: there is an `Arena`.
        unsafe { look_up(address) }
    }

    pub fn free(&mut self, region: RegionRef) {
        self.enter(region);
        let used = pages(region.range());
        if self.alias != 0 {
            advise(used.start + self.alias..used.end + self.alias, libc::MADV_REMOVE);
        } else if self.quarantines || used.len() > KEPT_BYTES {
            advise(used, libc::MADV_DONTNEED);
        }
        self.quarantine.push_back(Arena::span_of(region));
        self.release(if self.quarantines { QUARANTINE } else { 0 });
    }

    fn release(&mut self, keep: usize) {
        for span in self.quarantine.drain(..self.quarantine.len().saturating_sub(keep)) {
            self.free.entry(span.len()).or_default().push(span.start);
        }
    }
}
