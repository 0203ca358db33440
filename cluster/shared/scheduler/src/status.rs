//! What a scheduler says of a job, and how it is asked.

use std::fmt;
use std::time::Duration;

use anyhow::Result;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum State {
    /// With the scheduler's reason, which may be empty.
    Queued(String),
    /// Queued for a reason that waiting does not cure.
    Stuck(String),
    Running,
    Ended(End),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum End {
    TimeLimit,
    Cancelled,
    NodeFailure,
    /// On its way out, and the scheduler does not say why yet.
    Unsaid,
    /// The scheduler no longer knows the job.
    Forgotten,
    /// In the scheduler's words.
    Other(String),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Status {
    pub state: State,
    /// Unknown, or unlimited, if there is none.
    pub left: Option<Duration>,
    pub name: String,
    pub queue: String,
    /// As the scheduler writes them.
    pub hosts: String,
    pub nodes: u32,
    /// Over all nodes.
    pub cpus: u32,
}

#[derive(Clone, Debug, Default)]
pub struct Reply {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

/// Runs the scheduler's commands. One that does not answer in time is an error. `qstat` is to run
/// with UTC as its time zone.
pub trait Commands {
    fn run(&self, words: &[&str]) -> Result<Reply>;
}

impl fmt::Display for End {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            End::TimeLimit => f.write_str("reached its time limit"),
            End::Cancelled => f.write_str("was cancelled from outside"),
            End::NodeFailure => f.write_str("ended because a node failed"),
            End::Unsaid => f.write_str("was cancelled or ended from outside"),
            End::Forgotten => {
                f.write_str("has ended or was cancelled: the scheduler no longer lists it")
            }
            End::Other(words) => write!(f, "has ended ({words})"),
        }
    }
}

impl Status {
    pub fn only(state: State) -> Status {
        let [name, queue, hosts] = Default::default();
        Status { state, left: None, name, queue, hosts, nodes: 0, cpus: 0 }
    }
}

impl Reply {
    /// For an error message.
    pub fn said(&self) -> String {
        let text =
            [self.stderr.trim(), self.stdout.trim()].into_iter().find(|text| !text.is_empty());
        text.map_or(format!("exit status {}", self.code), |text| text.chars().take(1000).collect())
    }
}

/// Reads `[[[D-]HH:]MM:]SS`.
pub(crate) fn read_clock(text: &str) -> Option<Duration> {
    let parts = text.rsplit([':', '-']).zip([1, 60, 3600, 86_400]);
    let seconds = parts.map(|(part, unit)| Some(u64::from(part.parse::<u32>().ok()?) * unit));
    seconds.sum::<Option<u64>>().map(Duration::from_secs)
}
