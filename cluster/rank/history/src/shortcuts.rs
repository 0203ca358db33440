//! What lets `entry.s` record a copy by itself: a source's path and flags in the lower half of a word,
//! and in the upper half the bits in which the copy's differ.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use haloscope_trail::record::{PATH_AND_FLAGS, Record};
use haloscope_trail::site::Site;

/// The top [`WAY_BITS`] of a source's path and flags times this are its place among the [`Ways`].
pub const SCATTER: u32 = 0x61c8_8647;
pub const WAY_BITS: u32 = 6;
/// No source has this.
const NONE: u64 = u64::MAX;

/// For a site that copies values of several paths in turn, as a function's parameter does.
type Ways = [AtomicU64; 1 << WAY_BITS];

fn ways(site: &Site) -> Option<&'static Ways> {
    // SAFETY: a copy's tag is 0, or what `learn` has leaked.
    unsafe { (site.tag.load(Acquire) as *const Ways).as_ref() }
}

pub fn learn(site: &Site, source: Record, copy: Record) {
    let shortcut = source.0 & PATH_AND_FLAGS | ((source.0 ^ copy.0) & PATH_AND_FLAGS) << 32;
    let last = site.cache.swap(shortcut, Relaxed);
    if last == NONE || last == shortcut {
        return;
    }
    let ways = ways(site).unwrap_or_else(|| {
        let new: &Ways = Box::leak(Box::new([const { AtomicU64::new(NONE) }; _]));
        site.tag.store(new.as_ptr() as u64, Release);
        new
    });
    ways[((last as u32).wrapping_mul(SCATTER) >> (32 - WAY_BITS)) as usize].store(last, Relaxed);
}

/// Its next copy comes to the library.
pub fn forget(site: &Site) {
    ways(site).into_iter().flatten().chain([&site.cache]).for_each(|it| it.store(NONE, Relaxed));
}
