//! The table at the start of [`ARENA`], by which any process can find an address's allocation.

use crate::ARENA;

/// Each allocation has whole granules to itself, with unused space on both sides.
pub const GRANULE: u64 = 4 << 20;
pub const GRANULES: u64 = (ARENA.end - ARENA.start) / GRANULE;

#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Entry {
    /// 0 if the granule was never used.
    pub base: u64,
    pub bytes: u64,
    /// 1 once it has been freed.
    pub freed: u64,
    /// The runtime's own.
    pub region: u64,
}

/// The address of the [`Entry`] for the allocation at or nearest to `address`. It is never guarded.
#[inline]
pub fn entry_address(address: u64) -> Option<u64> {
    let granule = address.wrapping_sub(ARENA.start) / GRANULE;
    (granule < GRANULES).then(|| ARENA.start + granule * size_of::<Entry>() as u64)
}
