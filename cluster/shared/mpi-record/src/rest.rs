//! What a rank is doing while it gets no further.

use std::time::{Duration, Instant};

use haloscope_base::process::{BLAS_THREAD, DRIVER_THREADS};

use crate::{Others, task};

/// With fewer polls than this for each tick of processor time, a loop has other work to do.
const POLLS_PER_TICK: u64 = 100;
/// A poll takes the record's lock twice.
const VERSIONS_PER_POLL: u64 = 4;
const LONGEST_NAP: Duration = Duration::from_millis(1500);

/// It begins anew whenever the rank has got further.
pub struct Rest {
    pub progress: u64,
    pub since: Instant,
    /// The record's version and the thread's ticks, when it was first seen polling.
    first_poll: Option<(u64, u64)>,
    last_poll: (u64, Instant),
    /// The ticks of the threads that were asleep at the last look.
    asleep: Option<u64>,
}

impl Rest {
    pub fn new(progress: u64) -> Rest {
        let since = Instant::now();
        Rest { progress, since, first_poll: None, last_poll: (0, since), asleep: None }
    }

    /// Whether a thread polls again and again, and does next to nothing else.
    pub fn is_spinning(&mut self, version: u64, ticks: u64) -> bool {
        let (first_version, first_ticks) = *self.first_poll.get_or_insert((version, ticks));
        if version != self.last_poll.0 {
            self.last_poll = (version, Instant::now());
        }
        let polls = version.wrapping_sub(first_version) / VERSIONS_PER_POLL;
        // One tick may have been nearly over.
        let work = ticks.saturating_sub(first_ticks + 1);
        polls > work * POLLS_PER_TICK && self.last_poll.1.elapsed() < LONGEST_NAP
    }

    /// `known` are the threads that are in MPI, and the library's own.
    pub fn others(&mut self, pid: u32, known: &[u32]) -> Others {
        let mut others = task::threads(pid);
        others.retain(|&it| !known.contains(&it) && !task::is_named(pid, it, &[BLAS_THREAD]));
        // A driver's threads poll for ever. They may yet run a callback that calls MPI, so they prove nothing.
        let rests = |it| task::awaits_thread(pid, it) || task::is_named(pid, it, &DRIVER_THREADS);
        let ticks = |&it: &u32| Some(task::of(pid, it).filter(|_| rests(it))?.ticks);
        let asleep = others.iter().map(ticks).sum();
        // Threads that wake each other in turn may each be caught asleep.
        match std::mem::replace(&mut self.asleep, asleep) {
            _ if others.is_empty() => Others::None,
            before if before.is_some() && before == asleep => Others::Asleep,
            _ => Others::Busy,
        }
    }
}
