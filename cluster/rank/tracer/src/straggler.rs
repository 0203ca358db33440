//! For `%diagnose`: makes a rank late, so that a neighbour's neighbour gets a whole exchange ahead.
//!
//! A receive that is posted before the sends has nothing to choose from yet, so its wildcard can
//! only be led astray by what comes later.

use std::time::Duration;

use haloscope_base::settings::{LATE_CLASS, LATE_CLASSES};
use rustc_hash::FxHashSet;

use crate::Tracer;
use crate::abi::abi;
use crate::call::Call;
use crate::spec::Role;

const DELAY: Duration = Duration::from_millis(500);
const MOST_SITES: usize = 6;

pub struct Straggler {
    class: u32,
    /// It is late once at each.
    sites: FxHashSet<u32>,
}

impl Straggler {
    pub fn new() -> Option<Straggler> {
        let class = std::env::var(LATE_CLASS).ok()?.parse().ok()?;
        Some(Straggler { class, sites: FxHashSet::default() })
    }
}

impl Tracer {
    /// For a receive that is about to begin.
    #[inline]
    pub fn straggle(&mut self, call: &Call) {
        let Some(Straggler { class, sites }) = &mut self.straggler else { return };
        if self.comms.world_rank % LATE_CLASSES == *class
            && call.has(Role::Request)
            && call.int(Role::Source) == abi().any_source
            && sites.len() < MOST_SITES
            && sites.insert(call.site)
        {
            std::thread::sleep(DELAY);
        }
    }
}
