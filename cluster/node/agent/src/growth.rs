//! How a rank's memory has grown, for when the system kills it and says nothing.

use std::time::{Duration, Instant};

use haloscope_base::{Growth, process};
use nix::sys::resource::{UsageWho, getrusage};
use procfs::{Current, Meminfo, WithCurrentSystemInfo};

const SOONEST: Duration = Duration::from_millis(50);
/// A reading is due whenever the rank has got older by this part, so even a week takes few.
const PART: u32 = 8;

pub struct Gauge {
    started: Instant,
    readings: Vec<(Duration, u64)>,
}

impl Gauge {
    pub fn start() -> Gauge {
        Gauge { started: Instant::now(), readings: Vec::new() }
    }

    /// Takes a reading if one is due, and says how long it is until the next.
    pub fn read(&mut self, pid: impl FnOnce() -> u32) -> Duration {
        let (age, last) =
            (self.started.elapsed(), self.readings.last().map_or(Duration::ZERO, |it| it.0));
        let rest = (last + SOONEST.max(last / PART)).saturating_sub(age);
        if rest.is_zero() {
            let status = process::of(pid()).and_then(|it| it.stat().ok());
            self.readings.push((age, status.map_or(0, |it| it.rss_bytes().get())));
        }
        rest.max(SOONEST)
    }

    /// Once the rank has been waited for.
    pub fn growth(mut self) -> Growth {
        self.readings.retain(|it| it.1 > 0);
        let peak = getrusage(UsageWho::RUSAGE_CHILDREN).map_or(0, |it| 1024 * it.max_rss() as u64);
        self.readings.push((self.started.elapsed(), peak));
        Growth { readings: self.readings, of_node: Meminfo::current().map_or(0, |it| it.mem_total) }
    }
}
