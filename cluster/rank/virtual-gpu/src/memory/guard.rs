//! Closes memory to the host, so that a touch which hardware would not allow becomes a fault.
//!
//! Device memory is always closed. Pinned and managed memory is closed while a stream works on it.

use std::ffi::c_int;
use std::ops::Range;

use haloscope_gpu_abi::ARENA;

use super::arena::{OPEN, PAGE, pages, protect};
use super::{Kind, Memory, RegionRef};
use crate::streams::{Clock, Ticket};

/// Beyond this, new work goes unwatched: each watch splits a mapping.
const MOST_WATCHES: usize = 256;

pub struct Watch {
    pages: Range<usize>,
    protection: c_int,
    stream: usize,
    ticket: Ticket,
}

impl Memory {
    /// Closes part of a region that the host may otherwise use, until it has waited for `ticket`.
    pub fn watch(
        &mut self,
        region: RegionRef,
        range: Range<usize>,
        writes: bool,
        stream: usize,
        ticket: Ticket,
    ) {
        if !self.guarded
            || !matches!(region.kind, Kind::Pinned | Kind::Managed)
            || region.lent.get()
        {
            return;
        }
        // A system call on the innocent rest of a page would fail, so spare that where possible.
        let (whole, outer) = (region.range(), pages(range.clone()));
        let start = if range.start == whole.start {
            outer.start
        } else {
            range.start.next_multiple_of(*PAGE)
        };
        let end = if range.end == whole.end { outer.end } else { range.end & !(*PAGE - 1) };
        let pages = if start < end { start..end } else { outer };
        let protection = if writes { libc::PROT_NONE } else { libc::PROT_READ };
        self.watches.retain(|w| (&w.pages, w.protection, w.stream) != (&pages, protection, stream));
        if self.watches.len() < MOST_WATCHES {
            self.watches.push(Watch { pages: pages.clone(), protection, stream, ticket });
            self.apply_watches(&pages);
        } else {
            haloscope_runtime::unchecked!(
                "with over {MOST_WATCHES} copies and kernels pending, the host's use of pinned and managed memory was not checked against all."
            );
        }
    }

    fn apply_watches(&self, within: &Range<usize>) {
        for protection in [libc::PROT_READ, libc::PROT_NONE] {
            for watch in self.watches.iter().filter(|watch| watch.protection == protection) {
                let overlap = watch.pages.start.max(within.start)..watch.pages.end.min(within.end);
                if !overlap.is_empty() {
                    protect(overlap, protection);
                }
            }
        }
    }

    pub fn end_watches(&mut self, finished: &Clock) {
        let ended =
            self.watches.extract_if(.., |watch| finished.covers(watch.stream, watch.ticket));
        for watch in ended.collect::<Vec<_>>() {
            protect(watch.pages.clone(), OPEN);
            self.apply_watches(&watch.pages);
        }
    }

    /// Lets the host use a region: until the next launch, or for good if it is lent.
    pub fn open(&mut self, region: RegionRef) {
        if self.guarded && ARENA.contains(&(region.base as u64)) {
            let open = pages(region.range());
            self.watches.retain(|watch| !open.contains(&watch.pages.start));
            protect(open, OPEN);
            if region.kind == Kind::Device && !self.unified {
                self.opened.push(region);
            }
        }
    }

    pub fn close(&mut self, region: RegionRef) {
        if self.guarded {
            let closed = pages(region.range());
            self.watches.retain(|watch| !closed.contains(&watch.pages.start));
            protect(closed, libc::PROT_NONE);
        }
    }

    pub fn close_opened(&mut self) {
        for region in std::mem::take(&mut self.opened) {
            if !region.lent.get() && !region.is_freed() {
                self.close(region);
            }
        }
    }

    /// For a debugger's watchpoints and for unchecked kernels, which use the program's addresses.
    pub fn drop_guards(&mut self) {
        if std::mem::take(&mut self.guarded) {
            haloscope_runtime::unchecked!(
                "the host's use of the GPU's memory was not checked after a kernel had a breakpoint or a watchpoint, or ran as a release build."
            );
            self.watches.clear();
            protect(ARENA.start as usize..ARENA.end as usize, OPEN);
        }
    }
}
