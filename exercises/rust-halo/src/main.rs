//! Heat spreads from a hot spot over a square plate whose opposite edges are joined.
//!
//! Usage: heat [CELLS_PER_SIDE [STEPS]]

mod gpu;
mod halo;

use mpi::collective::SystemOperation;
use mpi::traits::*;

use gpu::{Field, Pinned, Stream};
use halo::Halo;

fn main() {
    let universe = mpi::initialize().expect("MPI starts once");
    let world = universe.world();
    let (n, steps) = (argument(1, 48), argument(2, 200));

    // As square as the number of ranks allows.
    let size = world.size();
    let rows = (1..=size.isqrt()).rfind(|rows| size % rows == 0).unwrap_or(1);
    let columns = size / rows;
    let ranks = world
        .create_cartesian_communicator(&[rows, columns], &[true, true], false)
        .expect("every rank has a place");
    let place = ranks.get_layout().coords;
    let (bottom, ny) = share(n, place[0], rows);
    let (left, nx) = share(n, place[1], columns);

    gpu::choose_device(world.rank());
    let stream = Stream::create();
    let mut halo = Halo::new(&ranks, nx, ny);
    let mut u = Field::zeros(nx, ny);
    let mut next = Field::zeros(nx, ny);
    let mut host = Pinned::zeros(nx * ny);
    for (cell, value) in host.values().iter_mut().enumerate() {
        *value = hot_spot(left + cell % nx, bottom + cell / nx, n);
    }
    let owned = u.owned();
    stream.upload(&host, &mut u, owned);
    summarise(0, &u, &mut host, &stream, &ranks);

    for step in 1..=steps {
        halo.exchange(&mut u, &stream);
        stream.diffuse(&u, &mut next);
        std::mem::swap(&mut u, &mut next);
        if step % 50 == 0 || step == steps {
            summarise(step, &u, &mut host, &stream, &ranks);
        }
    }
}

fn argument(position: usize, default: usize) -> usize {
    let text = std::env::args().nth(position);
    text.map_or(default, |text| text.parse().expect("usage: heat [CELLS_PER_SIDE [STEPS]]"))
}

/// The first of `n` cells that one of several parts gets, and how many it gets.
fn share(n: usize, part: i32, parts: i32) -> (usize, usize) {
    let start = |part: i32| n * part as usize / parts as usize;
    assert!(n >= parts as usize, "there are more ranks than cells");
    (start(part), start(part + 1) - start(part))
}

/// The temperature of a cell at the start.
fn hot_spot(i: usize, j: usize, n: usize) -> f64 {
    let centre = |index: usize| (index as f64 + 0.5) / n as f64;
    let (dx, dy) = (centre(i) - 0.45, centre(j) - 0.27);
    100.0 * (1.0 - (dx * dx + dy * dy) / 0.01).max(0.0)
}

fn summarise(
    step: usize,
    u: &Field,
    host: &mut Pinned,
    stream: &Stream,
    ranks: &impl Communicator,
) {
    stream.download(u, u.owned(), host);
    stream.synchronize();
    let own_heat: f64 = host.values().iter().sum();
    let own_peak = host.values().iter().copied().fold(0.0, f64::max);
    let (mut heat, mut peak) = (0.0, 0.0);
    ranks.all_reduce_into(&own_heat, &mut heat, SystemOperation::sum());
    ranks.all_reduce_into(&own_peak, &mut peak, SystemOperation::max());
    if ranks.rank() == 0 {
        println!("step {step:3}: heat {heat:.6}, peak {peak:.6}");
    }
}
