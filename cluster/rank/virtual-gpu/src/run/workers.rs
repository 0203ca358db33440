//! Shares the work of a release kernel among the rank's cores.

use std::ops::Range;
use std::sync::LazyLock;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use rayon_core::{ThreadPool, ThreadPoolBuilder};

use crate::grid::{Launch, volume};

/// Waking other threads costs more than it saves on a launch shorter than this.
const WORTH_SHARING_NANOSECONDS: u128 = 100_000;
const MILLION: u128 = 1_000_000;

/// The threads beside the launching one.
static HELPERS: LazyLock<Option<ThreadPool>> = LazyLock::new(|| {
    let number = |name| std::env::var(name).ok()?.parse::<usize>().ok().filter(|&n| n > 0);
    let workers = number("HALOSCOPE_GPU_WORKERS").unwrap_or_else(|| {
        let names = [
            "OMPI_COMM_WORLD_LOCAL_SIZE",
            "MPI_LOCALNRANKS",
            "PALS_LOCAL_SIZE",
            "SLURM_NTASKS_PER_NODE",
        ];
        let neighbours = names.into_iter().find_map(number).unwrap_or(1);
        // SAFETY: `sysconf` has no preconditions.
        let cores = unsafe { libc::sysconf(libc::_SC_NPROCESSORS_ONLN) }.max(1) as usize;
        std::thread::available_parallelism().map_or(1, usize::from).min(cores / neighbours)
    });
    let pool = ThreadPoolBuilder::new().num_threads(workers.saturating_sub(1)).stack_size(8 << 20);
    (workers > 1).then(|| pool.thread_name(|index| format!("gpu-worker-{index}")).build().ok())?
});

/// Calls `work` on ranges that together make `0..units`. Lower ones start first.
pub fn share(launch: &Launch, units: u64, work: impl Fn(Range<u64>) + Sync) {
    let threads = u128::from(volume(launch.shape.grid)) * u128::from(volume(launch.shape.block));
    let expected = u128::from(launch.kernel.cost.load(Relaxed)).saturating_mul(threads) / MILLION;
    let is_long = units > 1 && expected >= WORTH_SHARING_NANOSECONDS;
    let start = Instant::now();
    let workers = match is_long.then(|| HELPERS.as_ref()).flatten() {
        None => (work(0..units), 1).1,
        Some(pool) => {
            let workers = pool.current_num_threads() + 1;
            let (next, chunk) = (AtomicU64::new(0), units.div_ceil(8 * workers as u64));
            let take = || {
                let starts = std::iter::repeat_with(|| next.fetch_add(chunk, Relaxed));
                starts
                    .take_while(|&first| first < units)
                    .for_each(|first| work(first..units.min(first + chunk)));
            };
            pool.in_place_scope(|scope| {
                (1..workers.min(units as usize)).for_each(|_| scope.spawn(|_| take()));
                take();
            });
            workers
        }
    };
    let cost = start.elapsed().as_nanos() * workers as u128 * MILLION / threads;
    launch.kernel.cost.store(cost.try_into().unwrap_or(u64::MAX), Relaxed);
}
