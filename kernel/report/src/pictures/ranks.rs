//! Numbers by pair of ranks.

use anyhow::Result;

use super::{HeatMap, Plane, Scale};

/// More ranks than this share the squares of a matrix.
const MOST_SQUARES: u32 = 200;

/// Amounts sent between `size` ranks, as PNG. Each entry is (sender, receiver, amount).
///
/// Entries for one pair add up, and a pair with none is grey.
pub fn rank_matrix(
    title: &str,
    size: u32,
    entries: impl IntoIterator<Item = (u32, u32, f64)>,
) -> Result<Vec<u8>> {
    let size = size.max(1);
    let bin = size.div_ceil(MOST_SQUARES);
    let side = size.div_ceil(bin);
    let mut values = vec![None; (side * side) as usize];
    for (from, to, amount) in entries.into_iter().filter(|&(from, to, _)| from.max(to) < size) {
        *values[(from / bin * side + to / bin) as usize].get_or_insert(0.0) += amount;
    }
    let most = values.iter().flatten().copied().fold(0.0, f64::max);
    let map = HeatMap {
        title: title.to_owned(),
        plane: Plane {
            names: ["to rank".into(), "from rank".into()],
            cells: [0..size.into(), 0..size.into()],
        },
        bin: [bin.into(); 2],
        values,
        scale: Scale::Linear,
        range: Some((0.0, most.max(1.0))),
        outlines: Vec::new(),
        marks: Vec::new(),
    };
    map.draw()?.png()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_matrix_of_many_ranks_stays_small() {
        let ring = (0..100_000).map(|rank| (rank, (rank + 1) % 100_000, 8.0));
        let png = rank_matrix("bytes", 100_000, ring).unwrap();
        assert!(png.starts_with(b"\x89PNG") && png.len() < 100_000);
    }
}
