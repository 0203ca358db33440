//! The values of one beat that have drawn the lowest lots.

use std::sync::Mutex;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use haloscope_trail::transcript::{Event, Kind, lot};
use rustc_hash::{FxBuildHasher, FxHashSet};

use crate::locked;

const MOST_VALUES: usize = 1 << 14;

static BELOW: AtomicU64 = AtomicU64::new(u64::MAX);
/// An instruction and its stores, by a hash of it. A count that is now and then lost does no harm.
static COUNTS: [[AtomicU64; 2]; 4096] = [const { [const { AtomicU64::new(0) }; 2] }; 4096];
/// Each with its instruction and its flags.
static VALUES: Mutex<FxHashSet<(u64, u64, u8)>> = Mutex::new(FxHashSet::with_hasher(FxBuildHasher));

#[inline]
pub fn offer(pc: u64, flags: u8, bits: u64) {
    let [owner, count] = &COUNTS[(pc / 8) as usize % COUNTS.len()];
    if owner.load(Relaxed) == 0 {
        owner.store(pc, Relaxed);
    }
    count.store(count.load(Relaxed) + u64::from(owner.load(Relaxed) == pc), Relaxed);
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
    let head = Event::new(Kind::Sample, 0, pc, [BELOW.swap(u64::MAX, Relaxed), 0, beat.into()]);
    let mut values = locked(&VALUES);
    let values =
        values.drain().map(|(bits, pc, flags)| Event::new(Kind::Sampled, flags, pc, [0, bits, 0]));
    let counts = COUNTS.iter().map(|[pc, count]| {
        Event::new(Kind::Counted, 0, pc.load(Relaxed), [0, 0, count.swap(0, Relaxed)])
    });
    [head].into_iter().chain(values).chain(counts.filter(|it| it.more > 0)).collect()
}
