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
    /// Where rows differ in length, the address after each.
    ends: BTreeMap<u64, u64>,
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
        Some(Rows { region, stride, firsts, ends: BTreeMap::new() })
    }

    /// Each box comes with its start.
    pub fn of_boxes<'a>(boxes: impl Iterator<Item = (&'a Region, u64)>, size: usize) -> Rows {
        let (firsts, ends) = Default::default();
        let mut rows = Rows { region: Region::cell([0; 3]), stride: size as i64, firsts, ends };
        for (held, start) in boxes {
            rows.region = if held.size()[0] > rows.region.size()[0] { *held } else { rows.region };
            rows.firsts.extend(held.rows().map(|it| (start + (held.offset(it) * size) as u64, it)));
            let row = |it| start + (held.offset(it) * size) as u64;
            rows.ends.extend(
                held.rows().map(|it| (row(it), row(it) + held.size()[0] as u64 * size as u64)),
            );
        }
        rows
    }

    pub fn index_of(&self, address: u64) -> Option<Index> {
        let (start, &[x, y, z]) = self.firsts.range(..=address).next_back()?;
        self.ends.get(start).is_none_or(|&end| address < end).then_some(())?;
        let offset = (address - start) as i64;
        (offset % self.stride == 0 && offset / self.stride < self.region.size()[0]).then_some([
            x + offset / self.stride,
            y,
            z,
        ])
    }
}
