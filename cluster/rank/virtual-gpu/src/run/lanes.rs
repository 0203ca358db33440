//! What the lanes of a wavefront exchange when they meet.

use haloscope_gpu_abi::code::{BALLOT, Lanes};

pub fn new() -> Box<Lanes> {
    // SAFETY: it is all integers.
    Box::new(unsafe { std::mem::zeroed() })
}

/// The set bits, lowest first.
pub fn bits(mut mask: u64) -> impl Iterator<Item = usize> + Clone {
    std::iter::from_fn(move || {
        let bit = (mask != 0).then(|| mask.trailing_zeros() as usize)?;
        mask &= mask - 1;
        Some(bit)
    })
}

/// Gives each active lane of the wavefront that starts at thread `first` what it asked for.
/// As on AMD's devices, a lane that takes no part yields 0.
pub fn exchange(lanes: &mut Lanes, first: usize, active: u64) {
    let (mut brought, mut ballot) = ([0; 64], 0);
    for lane in bits(active) {
        brought[lane] = lanes.values[first + lane];
        ballot |= u64::from(brought[lane] != 0) << lane;
    }
    for lane in bits(active) {
        lanes.values[first + lane] = match lanes.sources[first + lane] {
            BALLOT.. => ballot,
            source => brought[usize::from(source)],
        };
    }
}

/// Tells the threads at a barrier how many of them brought a value other than 0.
pub fn count(lanes: &mut Lanes, threads: impl Iterator<Item = usize> + Clone) {
    let count = threads.clone().filter(|&thread| lanes.values[thread] != 0).count();
    threads.for_each(|thread| lanes.values[thread] = count as u64);
}
