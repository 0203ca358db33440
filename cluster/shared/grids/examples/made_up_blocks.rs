//! Prints the seconds that it takes to check a grid of so many blocks: whole, and with one missing.

use std::time::Instant;

use haloscope_grids::{Block, Decomposition};

const COLUMNS: u32 = 250;

fn main() {
    let count: u32 = std::env::args().nth(1).and_then(|it| it.parse().ok()).expect("a count");
    let block = |rank: u32| {
        let [x, y] = [rank % COLUMNS, rank / COLUMNS].map(i64::from);
        Block::new(rank, [64 * x, 64 * y, 0], [64, 64, 1], [2, 2, 0])
    };
    for missing in [None, Some(count / 2 + 7)] {
        let blocks = (0..count).filter(|&rank| Some(rank) != missing).map(block).collect();
        let start = Instant::now();
        let faults = Decomposition::new(2, [false; 3], blocks).expect("it has blocks").faults();
        println!("{}", start.elapsed().as_secs_f64());
        assert_eq!(faults.len(), usize::from(missing.is_some()));
    }
}
