//! Gives a reference run the other run's reductions, where they differ only by rounding.

use std::collections::VecDeque;
use std::path::Path;

use haloscope_trail::transcript::{Reduction, WIDE, are_close, number};
use rustc_hash::FxHashMap;

use crate::memory;

#[derive(Default)]
pub struct Reductions {
    by_offset: FxHashMap<u64, VecDeque<Reduction>>,
    /// Of each module.
    shifts: Vec<u64>,
}

impl Reductions {
    pub fn read(file: Option<&Path>) -> Reductions {
        let (bytes, mut all) = (file.and_then(|it| std::fs::read(it).ok()), Reductions::default());
        for one in bytes.unwrap_or_default().chunks_exact(size_of::<Reduction>()) {
            let one: Reduction = bytemuck::pod_read_unaligned(one);
            all.by_offset.entry(one.offset).or_default().push_back(one);
        }
        all
    }

    pub fn shift(&mut self, shift: u64) {
        self.shifts.push(shift);
    }

    /// The call at `pc` has just left a result at `address`.
    pub fn adopt(&mut self, pc: u64, address: u64, flags: u8) -> Option<()> {
        let offset = self
            .shifts
            .iter()
            .map(|it| pc.wrapping_sub(*it))
            .find(|it| self.by_offset.contains_key(it))?;
        let Reduction { result, alias, .. } = self.by_offset.get_mut(&offset)?.pop_front()?;
        let size = if flags & WIDE != 0 { 8 } else { 4 };
        let own = memory::value(address, size as u64);
        (own == alias || are_close(number(own, flags), number(result, flags), flags, 0.0)).then(
            || {
                // SAFETY: MPI has just written these bytes.
                unsafe {
                    std::ptr::copy(
                        result.to_le_bytes().as_ptr(),
                        memory::open(address) as *mut u8,
                        size,
                    )
                }
            },
        )
    }
}
