//! Gives an OpenMP team another legal order, in which a variable that its threads share shows.

use std::cell::Cell;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use haloscope_trail::site::{PRIVATE, Site};

use crate::lines;

/// At each load.
const MOST_PAUSES: u64 = 64;
const PAUSE: Duration = Duration::from_micros(100);

thread_local! {
    /// The last few places that this thread has stored to, other than its own locals.
    static STORED: Cell<[u64; 4]> = const { Cell::new([0; 4]) };
}

pub fn note_store(site: &Site, address: u64) {
    if !site.has(PRIVATE) && lines::is_in_team() {
        let [a, b, c, _] = STORED.get();
        STORED.set([address, a, b, c]);
    }
}

/// Lets the others run, between a thread's store and its load of the same place.
pub fn give_way(site: &Site, address: u64) {
    if STORED.get().contains(&address)
        && lines::is_in_team()
        && site.cache.fetch_add(1, Relaxed) < MOST_PAUSES
    {
        std::thread::sleep(PAUSE);
    }
}
