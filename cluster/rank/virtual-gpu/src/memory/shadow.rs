//! What the checkers remember of each piece of memory: its last write, and one read.

use std::cell::{Cell, Ref, RefCell};
use std::ops::Range;

use super::huge_pages;

/// A region that would need more than this is checked for bounds only.
pub const MOST_BYTES: usize = 2 << 30;
const FIRST_COVERED: usize = 32 << 20;
const WIDEST_CELL: usize = 8;

/// When, by which thread and at which site an access was made. Later ones compare higher.
///
/// The *epoch* advances with each piece of work, block, barrier and turn of a wavefront.
#[repr(transparent)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Stamp(pub u64);

/// As a range, which cannot be copied out of a cell.
#[derive(Clone, Copy)]
pub struct Period {
    pub start: Stamp,
    pub end: Stamp,
}

const SITE_BITS: u32 = 18;
const THREAD_BITS: u32 = 10;
pub const MOST_SITES: usize = 1 << SITE_BITS;

impl Stamp {
    pub const NEVER: Stamp = Stamp(0);
    /// For a copy of what nothing had written.
    pub const COPIED_UNSET: Stamp = Stamp(1);
    /// Before all work, for memory that a library has written.
    pub const LONG_AGO: Stamp = Stamp(1 << SITE_BITS);

    pub fn next_epoch(self) -> Stamp {
        Stamp((self.epoch() + 1) << (SITE_BITS + THREAD_BITS))
    }

    pub fn epoch(self) -> u64 {
        self.0 >> (SITE_BITS + THREAD_BITS)
    }

    pub fn with_thread(self, thread: usize) -> Stamp {
        Stamp((self.epoch() << THREAD_BITS | thread as u64) << SITE_BITS)
    }

    pub fn thread(self) -> usize {
        (self.0 >> SITE_BITS) as usize % (1 << THREAD_BITS)
    }

    /// For a stamp with no site.
    pub fn with_site(self, site: usize) -> Stamp {
        Stamp(self.0 | site as u64)
    }

    /// 0 for a copy.
    pub fn site(self) -> usize {
        self.0 as usize % MOST_SITES
    }

    /// Whether the two have the same epoch and thread.
    pub fn is_with(self, other: Stamp) -> bool {
        (self.0 ^ other.0) >> SITE_BITS == 0
    }

    /// In one comparison.
    pub fn is_in(self, range: Period) -> bool {
        self.0.wrapping_sub(range.start.0) < range.end.0.wrapping_sub(range.start.0)
    }
}

#[repr(C)]
#[derive(Clone, Default)]
pub struct History {
    pub write: Cell<Stamp>,
    pub read: Cell<Stamp>,
}

/// A [`History`] for each cell of a region. Cells are as wide as its narrowest access allows.
#[derive(Default)]
pub struct Shadow {
    /// Offsets below this may take the short way through `access.rs`, which uses the next three.
    pub quick_bytes: Cell<usize>,
    pub first: Cell<usize>,
    pub shift: Cell<u32>,
    /// Indexes the tables of `Now`.
    pub class: Cell<usize>,
    /// Set once something that the checkers cannot follow may have written.
    pub untracked: Cell<bool>,
    too_large: Cell<bool>,
    cells: RefCell<Box<[History]>>,
}

fn zeroed(count: usize) -> Box<[History]> {
    // The system gives zeroed pages only as they are touched.
    let words = Box::into_raw(vec![[0u64; 2]; count].into_boxed_slice());
    huge_pages(words.cast::<u8>() as usize, count * size_of::<History>());
    // SAFETY: a `History` is two words, and zeros are its default.
    unsafe { Box::from_raw(words as *mut [History]) }
}

impl Shadow {
    pub fn discard(&self) {
        self.quick_bytes.set(0);
        self.cells.take();
    }

    pub fn lose_track(&self) {
        self.untracked.set(true);
        self.quick_bytes.set(0);
    }

    /// The bytes that have cells.
    pub fn covered(&self) -> usize {
        self.cells.borrow().len() << self.shift.get()
    }

    /// Makes cells begin at both ends of `range`. Returns false if the region is too large for that.
    pub fn fit(&self, region_bytes: usize, range: &Range<usize>) -> bool {
        let shift = (range.start | range.end | region_bytes | WIDEST_CELL).trailing_zeros();
        let covered = self.covered();
        let shift = if covered == 0 { shift } else { shift.min(self.shift.get()) };
        // A pool takes most of the device, and hands out its start.
        let wanted =
            range.end.max(FIRST_COVERED).next_power_of_two().min(region_bytes).max(covered);
        if !self.too_large.get() && (wanted > covered || shift < self.shift.get()) {
            let mut cells = self.cells.borrow_mut();
            self.quick_bytes.set(0);
            let count = wanted >> shift;
            self.too_large.set(count > MOST_BYTES / size_of::<History>());
            let mut finer = zeroed(if self.too_large.get() { 0 } else { count });
            let parts = 1 << self.shift.get().saturating_sub(shift);
            for (new, old) in finer.chunks_mut(parts).zip(&*cells) {
                if (old.write.get(), old.read.get()) != (Stamp::NEVER, Stamp::NEVER) {
                    new.fill(old.clone());
                }
            }
            self.first.set(finer.as_ptr() as usize);
            self.shift.set(shift);
            *cells = finer;
        }
        !self.too_large.get()
    }

    /// The cells that overlap a range of offsets, if the region has any yet.
    pub fn cells(&self, range: &Range<usize>) -> Ref<'_, [History]> {
        let end = range.end.min(self.covered());
        let indices = range.start >> self.shift.get()..end.div_ceil(self.cell_bytes());
        Ref::map(self.cells.borrow(), |cells| cells.get(indices).unwrap_or_default())
    }

    pub fn cell_bytes(&self) -> usize {
        1 << self.shift.get()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_narrower_access_splits_cells_and_keeps_their_history() {
        let shadow = Shadow::default();
        assert!(shadow.fit(32, &(8..16)));
        shadow.cells(&(8..16))[0].write.set(Stamp(7));
        assert!(shadow.fit(32, &(14..16)));
        let writes: Vec<_> = shadow.cells(&(6..18)).iter().map(|cell| cell.write.get().0).collect();
        assert_eq!(writes, [0, 7, 7, 7, 7, 0]);
    }

    #[test]
    fn a_stamp_gives_back_its_parts() {
        let stamp =
            Stamp::NEVER.next_epoch().next_epoch().with_thread(1023).with_site(MOST_SITES - 1);
        assert_eq!((stamp.epoch(), stamp.thread(), stamp.site()), (2, 1023, MOST_SITES - 1));
    }
}
