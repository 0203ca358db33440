//! What makes a rank stop, and why it did.

use std::fmt;
use std::str::FromStr;

use haloscope_base::moment::Moment;
use haloscope_base::{Location, Rank, RankSet};
use serde::{Deserialize, Serialize};

use crate::Reading;

pub type BreakpointId = u32;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Site {
    Line {
        file: String,
        line: u32,
    },
    /// After the last statement of the loop on these lines.
    LoopEnd {
        file: String,
        lines: std::ops::RangeInclusive<u32>,
    },
    Function(String),
    /// A watchpoint: wherever the value of this expression changes.
    Change(String),
}

impl Site {
    pub fn is_line(&self, place: &Location) -> bool {
        matches!(self, Site::Line { file, line } if *line == place.line && std::path::Path::new(&place.file).ends_with(file))
    }
}

impl FromStr for Site {
    type Err = String;

    /// Reads `FILE:LINE` or `FUNCTION`.
    fn from_str(text: &str) -> Result<Self, String> {
        let (file, line) = text.rsplit_once(':').unwrap_or(("", text));
        let is_function = line.starts_with(|c: char| c.is_alphabetic() || "_~".contains(c));
        match line.parse() {
            Ok(line @ 1..) if !file.is_empty() => Ok(Site::Line { file: file.to_owned(), line }),
            _ if is_function && (file.is_empty() || file.ends_with(':')) => {
                Ok(Site::Function(text.to_owned()))
            }
            _ => Err(format!("`{text}` is not a place; write FILE:LINE or a function's name")),
        }
    }
}

impl fmt::Display for Site {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Site::Line { file, line } => write!(f, "{file}:{line}"),
            Site::LoopEnd { file, lines } => write!(f, "{file}:{}", lines.end()),
            Site::Function(text) | Site::Change(text) => f.write_str(text),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Action {
    Stop,
    /// Logs these expressions and carries on.
    Trace(Vec<String>),
    /// Holds the rank for a check by the kernel, which the user need not see.
    Checkpoint,
    /// Only notes the [`Hit`].
    Note,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Breakpoint {
    pub id: BreakpointId,
    pub site: Site,
    pub action: Action,
    pub condition: Option<String>,
    /// `None` is every rank.
    pub ranks: Option<RankSet>,
    /// The first hit that acts, counted from 1 on each rank. A false condition is no hit.
    pub first_hit: u64,
    /// From then on it acts at every so many hits.
    pub every: u64,
}

impl Breakpoint {
    pub fn new(id: BreakpointId, site: Site, action: Action) -> Self {
        Breakpoint { id, site, action, condition: None, ranks: None, first_hit: 1, every: 1 }
    }

    pub fn covers(&self, rank: Rank) -> bool {
        self.ranks.as_ref().is_none_or(|ranks| ranks.contains(rank))
    }

    /// Whether going back stops at this hit. It also does before the first that acts.
    pub fn is_in_step(&self, hit: u64) -> bool {
        hit.abs_diff(self.first_hit).is_multiple_of(self.every.max(1))
    }

    pub fn acts_at(&self, hit: u64) -> bool {
        hit.checked_sub(self.first_hit).is_some_and(|since| since % self.every.max(1) == 0)
    }
}

/// Where the debugger put a breakpoint. A line with no code yields to the next that has some.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Placement {
    pub function: String,
    pub location: Option<Location>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Motion {
    Continue,
    /// To the next line, over calls.
    Next,
    /// To the next line, into calls of the user's own functions.
    Step,
    /// Until the selected frame returns.
    Finish,
    /// Goes on with the last motion, which a pause or a checkpoint interrupted.
    Onward,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Reason {
    /// After `MPI_Init`, or at `main`.
    Start,
    Paused,
    Breakpoint {
        id: BreakpointId,
        hit: u64,
    },
    Changed {
        id: BreakpointId,
        old: String,
        new: String,
    },
    /// The variable of this watchpoint no longer exists.
    OutOfScope {
        id: BreakpointId,
    },
    Stepped,
    /// It has run on to the GPU thread that was asked for.
    Focused,
    Returned {
        value: Option<String>,
    },
    /// Only for the checkpoints of the [`Stop`]; the rank's motion is unfinished.
    Checkpoint,
    Crashed,
    /// A second run has come to the moment that it was sent to, or past it.
    Past {
        is_missed: bool,
    },
    /// In gdb's words: a breakpoint set by `%gdb`, or a condition that could not be evaluated.
    Other(String),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stop {
    pub reason: Reason,
    /// The checkpoints at this very place, whatever the reason.
    pub checkpoints: Vec<BreakpointId>,
}

impl From<Reason> for Stop {
    fn from(reason: Reason) -> Self {
        Stop { reason, checkpoints: Vec::new() }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Hit {
    pub id: BreakpointId,
    pub rank: Rank,
    pub number: u64,
    /// `None` in code whose lines are not counted.
    pub moment: Option<Moment>,
}

/// Where a rank of a second run is to stop.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Aim {
    /// With none, only a breakpoint stops it.
    pub moment: Option<Moment>,
    /// If the moment is in a function that this line has called, the rank comes back to the line.
    pub line: Option<Location>,
    /// It goes on to a Fortran procedure's first statement, as a breakpoint does.
    pub enters: bool,
}

/// What the user's look at a rank has done to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Change {
    /// A function of the program's has run, which may have changed nothing.
    Called,
    Assigned,
}

/// What a tracepoint logged at one hit.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TraceRow {
    pub id: BreakpointId,
    pub rank: Rank,
    pub hit: u64,
    pub values: Vec<Reading>,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn places_are_lines_or_functions() {
        let line = Site::Line { file: "my dir/a:b.c".into(), line: 7 };
        assert_eq!("my dir/a:b.c:7".parse(), Ok(line));
        for name in ["main", "grid::exchange", "Grid::~Grid", "solve<double>"] {
            assert_eq!(name.parse(), Ok(Site::Function(name.into())));
        }
        for text in ["", "12", "a.c:", "a.c:0", "a.c:-1", "a.c:x", ":3", "a.c:99999999999"] {
            assert!(text.parse::<Site>().is_err(), "{text}");
        }
    }

    #[test]
    fn hit_counts_choose_the_passes() {
        let plain = Breakpoint::new(1, Site::Function("f".into()), Action::Stop);
        let counted = Breakpoint { first_hit: 3, every: 4, ..plain };
        assert_eq!((1..13).filter(|&hit| counted.acts_at(hit)).collect::<Vec<_>>(), [3, 7, 11]);
    }
}
