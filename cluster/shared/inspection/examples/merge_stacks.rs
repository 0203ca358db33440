//! Prints how many seconds it takes to merge the made-up stacks of as many ranks as it is told.

use std::time::Instant;

use haloscope_base::Location;
use haloscope_inspection::{Frame, Origin, group_stacks, stack_tree};

const DEPTH: u32 = 12;

/// Nine ranks in ten are in one of a few places, and each of the rest in a place of its own.
fn stack(rank: u32) -> Vec<Frame> {
    let frame = |level: u32| {
        let line = match level {
            0 if rank.is_multiple_of(10) => rank,
            0..4 => rank % (level + 2),
            _ => level,
        };
        let location = Some(Location { file: format!("/src/module_{level}.f90"), line });
        Frame { function: format!("procedure_{level}"), location, origin: Origin::User }
    };
    (0..DEPTH).map(frame).collect()
}

fn main() {
    let ranks = std::env::args().nth(1).and_then(|count| count.parse().ok());
    let ranks: u32 = ranks.expect("give the number of ranks");
    let stacks: Vec<_> = (0..ranks).map(|rank| (rank, stack(rank))).collect();
    let start = Instant::now();
    let tree = stack_tree(&group_stacks(stacks));
    let seconds = start.elapsed().as_secs_f64();
    assert_eq!(tree[0].ranks.len(), ranks as usize);
    println!("{seconds}");
}
