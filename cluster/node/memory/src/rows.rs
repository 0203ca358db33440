//! Between an array's indices and its elements' addresses, both ways.

use std::collections::BTreeMap;

use haloscope_grids::{Index, Region};

const MOST_ROWS: u64 = 1 << 22;

/// Indices count from each axis's lower bound.
pub struct Rows {
    pub region: Region,
    pub stride: i64,
    /// Each row's first index, by its address.
    pub firsts: BTreeMap<u64, Index>,
}

impl Rows {
    pub fn new(
        region: Region,
        stride: i64,
        address: impl Fn(Index) -> Option<u64>,
    ) -> Option<Rows> {
        (stride > 0
            && !region.is_empty()
            && region.volume() / region.size()[0] as u64 <= MOST_ROWS)
            .then_some(())?;
        let firsts = region.rows().map_while(|first| Some((address(first)?, first))).collect();
        Some(Rows { region, stride, firsts })
    }

    pub fn index_of(&self, address: u64) -> Option<Index> {
        let (start, &[x, y, z]) = self.firsts.range(..=address).next_back()?;
        let offset = (address - start) as i64;
        (offset % self.stride == 0 && offset / self.stride < self.region.size()[0]).then_some([
            x + offset / self.stride,
            y,
            z,
        ])
    }
}
