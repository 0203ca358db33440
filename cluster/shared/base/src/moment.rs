//! A point in one rank's run, in terms that mean the same in a second run.

use bytemuck::{Pod, Zeroable};
use serde::{Deserialize, Serialize};

use crate::maps::InFile;

/// The start of one pass of a line.
///
/// A kernel's launch and an OpenMP team are *regions*. How their threads take turns may vary, so each
/// counts its own lines from the region's start, and the main thread's count stands still.
#[repr(C)]
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Pod,
    Zeroable,
    Serialize,
    Deserialize,
)]
pub struct Tick {
    /// How many lines the main thread has begun.
    pub lines: u64,
    /// Counted from 1, and 0 outside any.
    pub region: u64,
    pub block: u64,
    /// How many lines `thread` has begun in the region.
    pub own_lines: u64,
    pub thread: u64,
}

impl Tick {
    pub fn on_main_thread(lines: u64) -> Tick {
        Tick { lines, ..Tick::default() }
    }

    /// The same thread's next line.
    pub fn next(self) -> Tick {
        match self.region {
            0 => Tick::on_main_thread(self.lines + 1),
            _ => Tick { own_lines: self.own_lines + 1, ..self },
        }
    }

    /// Before a thread's first line comes the one that began its region.
    pub fn previous(self) -> Tick {
        match (self.region, self.own_lines) {
            (0, _) => Tick::on_main_thread(self.lines.saturating_sub(1)),
            (_, 0 | 1) => Tick::on_main_thread(self.lines),
            _ => Tick { own_lines: self.own_lines - 1, ..self },
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Moment {
    pub tick: Tick,
    pub rest: Rest,
}

/// How far the thread has come since its tick.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Rest {
    #[default]
    Start,
    /// To this instruction, or into the call that returns to it.
    At(InFile),
    Somewhere,
}

impl From<Tick> for Moment {
    fn from(tick: Tick) -> Moment {
        Moment { tick, rest: Rest::Start }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_region_lies_between_the_line_that_began_it_and_the_next() {
        let first = Tick { lines: 7, region: 2, block: 3, own_lines: 1, thread: 5 };
        let launch = first.previous();
        assert_eq!(launch, Tick::on_main_thread(7));
        assert_eq!(first.next().previous(), first);
        assert!(launch < first && first < first.next() && first.next() < launch.next());
    }
}
