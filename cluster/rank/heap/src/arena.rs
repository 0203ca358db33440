//! The address range that guarded blocks live in, handed out in runs of pages.

use std::collections::BTreeMap;
use std::ops::Range;

use haloscope_base::heap::ARENA;

pub const PAGE: usize = 4096;
const FLAGS: i32 = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;

pub fn contains(address: usize) -> bool {
    ARENA.contains(&(address as u64))
}

pub fn reserve() -> bool {
    let (start, length) = (ARENA.start as *mut _, (ARENA.end - ARENA.start) as usize);
    // SAFETY: the flag keeps it from replacing another mapping.
    unsafe {
        libc::sysconf(libc::_SC_PAGESIZE) as usize == PAGE
            && libc::mmap(start, length, libc::PROT_NONE, FLAGS | libc::MAP_FIXED_NOREPLACE, -1, 0)
                == start
    }
}

pub fn protect(pages: &Range<usize>, accessible: bool) -> bool {
    let access = if accessible { libc::PROT_READ | libc::PROT_WRITE } else { libc::PROT_NONE };
    // SAFETY: only pages of the arena come here, and no Rust value lives in them.
    unsafe { libc::mprotect(pages.start as *mut _, pages.len(), access) == 0 }
}

pub struct Arena {
    next: usize,
    /// The starts of runs that were given back, by length.
    spare: BTreeMap<usize, Vec<usize>>,
}

impl Arena {
    pub const fn new() -> Arena {
        Arena { next: ARENA.start as usize + PAGE, spare: BTreeMap::new() }
    }

    /// Accessible pages of zeroes, with a page that is not on each side.
    pub fn take(&mut self, bytes: usize) -> Option<Range<usize>> {
        let length = bytes.checked_next_multiple_of(PAGE)?;
        let start = self.spare.get_mut(&length).and_then(Vec::pop).or_else(|| {
            // Two pages apart, so that a fault between two blocks belongs to one of them.
            let after = self
                .next
                .checked_add(length)?
                .checked_add(2 * PAGE)
                .filter(|&after| contains(after))?;
            Some(std::mem::replace(&mut self.next, after))
        })?;
        Some(start..start + length).filter(|pages| protect(pages, true))
    }

    pub fn give_back(&mut self, pages: &Range<usize>) {
        // With its guards, which a reported fault may have opened.
        let (start, length) = ((pages.start - PAGE) as *mut _, pages.len() + 2 * PAGE);
        // SAFETY: as for `protect`.
        unsafe { libc::mmap(start, length, libc::PROT_NONE, FLAGS | libc::MAP_FIXED, -1, 0) };
        self.spare.entry(pages.len()).or_default().push(pages.start);
    }
}
