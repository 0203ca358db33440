//! Messages between the kernel and its agents.
//!
//! One connection carries one job. The kernel opens it with a [`lead::Start`] and then sends
//! [`Request`]s, which the lead agent passes to every node. [`Notice`]s flow back. Closing the
//! connection ends the job, so no rank outlives its kernel.

pub mod arrays;
pub mod debug;
pub mod frame;
pub mod history;
pub mod lead;
pub mod mpi;

use std::collections::BTreeMap;
use std::path::PathBuf;

use haloscope_base::{Event, Location, Rank, Stream};
use haloscope_scheduler::Launcher;
use serde::{Deserialize, Serialize};

/// Goes up with every change to a message. A batch job may outlive an upgrade of the kernel.
pub const VERSION: u32 = 6;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Launch {
    pub launcher: Launcher,
    pub ranks: u32,
    /// The whole environment of the launcher and of the nodes' agents.
    pub environment: BTreeMap<String, String>,
    pub program: Program,
}

/// What each rank's wrapper starts.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Program {
    pub path: PathBuf,
    pub arguments: Vec<String>,
    pub directory: PathBuf,
    /// Rank 0's standard input.
    pub input: Option<PathBuf>,
    /// The limit on the stack, in bytes, if not the inherited one.
    pub stack: Option<u64>,
    /// Set for ranks alone, over what the launcher gives them.
    pub variables: BTreeMap<String, String>,
    /// Libraries that go before any which the user preloads.
    pub preload: Vec<PathBuf>,
    pub sanitizer: Option<Sanitizer>,
    pub logs: Logs,
}

/// What other tools write among a rank's output, for the agent to read.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Logs {
    /// ThreadSanitizer's reports.
    pub races: bool,
    /// The SYCL runtime's complaints.
    pub sycl: bool,
    pub sycl_trace: bool,
}

/// NVIDIA's compute-sanitizer, under which the program is to run.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Sanitizer {
    pub path: PathBuf,
    /// Such as `memcheck`.
    pub tool: String,
}

/// Every node answers once, for its own ranks.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Request {
    pub id: u64,
    pub query: Query,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Query {
    /// Cuts short the question before it, which the user has interrupted.
    Abandon,
    /// Answered once all that the ranks have written so far has been sent.
    Flush,
    /// Has the living ranks' tapes sent, as that of one which ends is.
    Tapes,
    /// From here on the ranks make their own choices.
    CutScripts,
    /// Answers the ranks that wait in `exit`. If they may not, they are frozen.
    Leave {
        may: bool,
    },
    Debug(debug::Query),
    Mpi(mpi::Query),
    Arrays(arrays::Query),
    History(history::Query),
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Answer {
    Done,
    Debug(debug::Answer),
    Mpi(mpi::Answer),
    Arrays(arrays::Answer),
    History(history::Answer),
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Notice {
    Started {
        rank: Rank,
        host: String,
        pid: u32,
    },
    Output {
        rank: Rank,
        stream: Stream,
        bytes: serde_bytes::ByteBuf,
    },
    Ended {
        rank: Rank,
        ending: Ending,
    },
    Event(Rank, Event<Location>),
    /// What a node's ranks have done with files, each thing once.
    Files(Vec<haloscope_base::files::Access>),
    Debug(debug::Notice),
    Track {
        rank: Rank,
        name: String,
        bytes: serde_bytes::ByteBuf,
    },
    /// The error is a sentence for the user.
    Answer {
        id: u64,
        answer: Result<Answer, String>,
    },
    /// Follows the last answer of the nodes that were asked: those on which a rank had started.
    AllAnswered {
        id: u64,
    },
    /// The launcher has gone, with the last of what it printed.
    LauncherEnded {
        success: bool,
        output: String,
    },
    /// The job cannot go on, through no fault of the program's.
    Broken {
        cause: String,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Ending {
    Exited(i32),
    /// Died of this signal.
    Signalled(i32),
    /// Ended from outside while it was still running: by its launcher, or by the kernel.
    Terminated,
}

impl Ending {
    /// The status as a shell would give it.
    pub fn code(self) -> i32 {
        const SIGKILL: i32 = 9;
        match self {
            Ending::Exited(code) => code,
            Ending::Signalled(signal) => 128 + signal,
            Ending::Terminated => 128 + SIGKILL,
        }
    }
}
