//! The values of one beat that have drawn the lowest lots.

use std::sync::Mutex;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use haloscope_trail::transcript::{Event, Kind, lot};
use rustc_hash::{FxBuildHasher, FxHashSet};

use crate::locked;

const MOST_VALUES: usize = 1 << 14;

static BELOW: AtomicU64 = AtomicU64::new(u64::MAX);
/// Threads may lose a few of each other's, which does no harm.
static STORES: AtomicU64 = AtomicU64::new(0);
/// Each with its instruction and its flags.
static VALUES: Mutex<FxHashSet<(u64, u64, u8)>> = Mutex::new(FxHashSet::with_hasher(FxBuildHasher));

#[inline]
pub fn offer(pc: u64, flags: u8, bits: u64) {
    STORES.store(STORES.load(Relaxed) + 1, Relaxed);
    if lot(bits, flags) < BELOW.load(Relaxed) {
        let mut values = locked(&VALUES);
        values.insert((bits, pc, flags));
        if values.len() > MOST_VALUES {
            let below = BELOW.load(Relaxed) / 2;
            BELOW.store(below, Relaxed);
            values.retain(|&(bits, _, flags)| lot(bits, flags) < below);
        }
    }
}

/// The sample, after which another begins.
pub fn take(pc: u64, beat: u32) -> Vec<Event> {
    let head = Event::new(
        Kind::Sample,
        0,
        pc,
        [BELOW.swap(u64::MAX, Relaxed), STORES.swap(0, Relaxed), beat.into()],
    );
    let mut values = locked(&VALUES);
    let values =
        values.drain().map(|(bits, pc, flags)| Event::new(Kind::Sampled, flags, pc, [0, bits, 0]));
    [head].into_iter().chain(values).collect()
}
