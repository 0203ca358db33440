//! What code inside a rank tells its node's agent.
//!
//! The rank wrapper gives each rank a private folder. Libraries in the rank append [`Event`]s to a
//! file there, one JSON value a line: a file never blocks the rank, and outlives a crash.

use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::finding::{Finding, Location};
use crate::offload;
use crate::ranks::RankSet;

/// In the rank's folder.
pub const EVENTS_FILE: &str = "events";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Event<Place = Site> {
    /// Replaces the rank's earlier finding with the same key, or takes it back.
    Finding {
        key: String,
        finding: Option<Box<Finding<Place>>>,
    },
    /// Half of a finding, which an observer may join with another rank's.
    Suspect(Box<Finding<Place>>),
    Fact(Fact),
}

/// The agent passes these on to the job's observers.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Fact {
    /// The rank put work or memory on this device for the first time.
    Device(Device),
    /// What the runtime of SYCL or of OpenMP offload is doing.
    Offload(offload::Fact),
    /// A check has been made on only part of what it is for, as this sentence says.
    Unchecked(String),
    /// An [`Event::Suspect`], once its lines are known.
    Suspect(Box<Finding>),
    /// The checker of `--memory` has begun.
    HeapWatched,
    /// It was killed, as the system does for lack of memory.
    Killed(Growth),
    /// It exits before `MPI_Finalize`, and waits to hear whether it may.
    Leaving,
    /// OpenMP has more threads than before, counting the first.
    Team { threads: u32, cores: RankSet },
    /// The rank is exiting, and this was its last line.
    LastLine(crate::moment::Tick),
    /// Its transcript has all the beats that were asked for.
    Transcribed,
    /// `MPI_Init` returned, with an `MPI_COMM_WORLD` of this size.
    World(u32),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Growth {
    /// The rank's age and its resident bytes. The last is its peak, at its end.
    pub readings: Vec<(Duration, u64)>,
    pub of_node: u64,
}

/// A place in the code as a rank knows it. The agent turns it into a line of source.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Site {
    /// Innermost first. The first frame in the user's code is the one reported.
    pub stack: Vec<Address>,
    /// For where the debug information has no line.
    pub otherwise: Option<Location>,
}

/// A code address in a form that still means something after the process has gone.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Address {
    /// The executable or shared library.
    pub module: PathBuf,
    /// The address as the module's debug information has it.
    pub offset: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Stream {
    Stdout,
    Stderr,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Device {
    /// Counted over the node, whatever is visible to the rank.
    pub index: u32,
    /// How many devices the node has.
    pub count: u32,
    pub name: String,
    pub arch: String,
    pub wavefront: u32,
    pub compute_units: u32,
    pub memory_bytes: u64,
    #[serde(rename = "virtual")]
    pub is_virtual: bool,
}

impl Device {
    /// A simulated device is never passed off as a real one.
    pub fn title(&self) -> String {
        let unsaid = self.is_virtual && !self.name.contains("virtual");
        format!("{}{}", self.name, if unsaid { ", virtual" } else { "" })
    }
}
