//! What code inside a rank tells its node's agent.
//!
//! The rank wrapper gives each rank a private folder. Libraries in the rank append [`Event`]s to a
//! file there, one JSON value a line: a file never blocks the rank, and outlives a crash.

mod address;
pub mod files;
pub mod heap;
pub mod maps;
pub mod offload;
pub mod process;
pub mod symbols;

use std::fs::OpenOptions;
use std::io::Write;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

pub use address::Address;

/// Names the rank's private folder. It is unset when a program runs outside Haloscope.
pub const RANK_DIR_VARIABLE: &str = "HALOSCOPE_RANK_DIR";
/// Names the node's agent, which may trace the rank.
pub const AGENT_PID_VARIABLE: &str = "HALOSCOPE_AGENT_PID";
/// The file of events in the rank's folder.
pub const EVENTS_FILE: &str = "events";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Event {
    /// A bug seen from inside the rank.
    Observation(Observation),
    /// Takes back the observation with this key.
    Withdraw { key: String },
    /// The rank put work or memory on this device for the first time.
    Device(Device),
    /// What the runtime of SYCL or of OpenMP offload is doing.
    Offload(offload::Fact),
    /// A check has been made on only part of what it is for, as this sentence says.
    Unchecked(String),
    /// The checker of `--memory` has begun.
    HeapWatched,
    /// `MPI_Init` returned, with this view of `MPI_COMM_WORLD`.
    World { rank: u32, size: u32 },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Error,
    /// Something that a correct program may do.
    Warning,
}

/// A finding whose places are still code addresses. The agent turns them into source lines.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Observation {
    /// A later observation of the same rank with the same key replaces this one, to update a count.
    pub key: String,
    pub code: String,
    pub severity: Severity,
    /// What was seen. A lab always shows it.
    pub symptom: String,
    /// Why, and what to try. A lab keeps it folded.
    pub diagnosis: String,
    /// Where it happened first, then related places such as the allocation.
    pub sites: Vec<Site>,
    /// Further fields of the finding's JSON.
    pub details: serde_json::Map<String, serde_json::Value>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Site {
    /// Such as "allocated here".
    pub label: String,
    /// Innermost first. The first frame in the user's code is the one reported.
    pub stack: Vec<Address>,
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

/// The code of the finding that stands for those beyond a limit.
pub const TRUNCATED: &str = "run.truncated";

/// Its symptom.
pub fn too_many(limit: usize, what: &str) -> String {
    format!(
        "There are more than {limit} different {what}, and the rest are not shown. Mend these, and run again."
    )
}

/// Says once in each process that a check is partial.
#[macro_export]
macro_rules! unchecked {
    ($($sentence:tt)+) => {{
        static ONCE: std::sync::Once = std::sync::Once::new();
        ONCE.call_once(|| $crate::emit(&$crate::Event::Unchecked(format!($($sentence)+))));
    }};
}

pub fn rank_dir() -> Option<PathBuf> {
    std::env::var_os(RANK_DIR_VARIABLE).map(PathBuf::from)
}

/// Tells the agent. With no agent, an observation goes to standard error.
pub fn emit(event: &Event) {
    let told = rank_dir().is_some_and(|dir| append(dir.join(EVENTS_FILE), event).is_ok());
    if let (false, Event::Observation(seen)) = (told, event) {
        // A closed standard error must not take the user's program down.
        let _ = writeln!(
            std::io::stderr(),
            "haloscope: {}: {} {}",
            seen.code,
            seen.symptom,
            seen.diagnosis
        );
    }
}

fn append(path: PathBuf, event: &Event) -> std::io::Result<()> {
    let mut line = serde_json::to_vec(event)?;
    line.push(b'\n');
    // One write, so that lines from several threads do not mix.
    OpenOptions::new().create(true).append(true).open(path)?.write_all(&line)
}
