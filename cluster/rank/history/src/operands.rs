//! The operands of note that a statement has loaded, until it stores its result.

use std::cell::Cell;

use haloscope_trail::site::{KEPT, Site};

use crate::clock;

#[derive(Clone, Copy, Default)]
struct Operand {
    site: u64,
    frame: u64,
    clock: u64,
    /// The first step of its path.
    root: u32,
}

/// One thread's latest.
#[derive(Default)]
pub struct Operands(Cell<[Operand; 8]>);

impl Operands {
    pub fn note(&self, site: &Site, frame: u64, root: u32) {
        let mut all = self.0.get();
        all.rotate_right(1);
        all[0] =
            Operand { site: std::ptr::from_ref(site) as u64, frame, clock: clock::now(), root };
        self.0.set(all);
    }

    /// The roots of those that went into the store at `site`.
    pub fn take(&self, site: &Site, frame: u64) -> impl Iterator<Item = u32> + use<> {
        let here = std::ptr::from_ref(site) as u64;
        let feeding = here - site.number as u64 * size_of::<Site>() as u64..here;
        let mut all = self.0.get();
        let taken = all.each_mut().map(|it| {
            let is_its =
                feeding.contains(&it.site) && it.frame == frame && it.clock == clock::now();
            is_its.then(|| std::mem::take(it).root)
        });
        if !site.has(KEPT) {
            self.0.set(all);
        }
        taken.into_iter().flatten()
    }
}
