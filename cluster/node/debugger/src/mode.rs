//! The two ways in which gdb is driven.

use std::time::Duration;

use haloscope_base::{Rank, RankSet};
use haloscope_inspection::{Breakpoint, Placement, Stop};
use serde_json::Value;

use crate::command::ThreadId;
use crate::{Debugger, Result};

/// One gdb has all ranks of a node, and their threads stop one by one. A vendor's debugger has one
/// rank, and all its threads stop together. What differs between them is here.
pub(crate) trait Mode: Sync {
    /// Leaves the process paused.
    fn attach(&self, debugger: &mut Debugger, rank: Rank, pid: u32) -> Result<()>;

    /// Whether a new gdb can take over from one that has died.
    fn can_revive(&self) -> bool;

    /// `place` is as the options of `-break-insert` give it.
    fn insert(
        &self,
        debugger: &mut Debugger,
        breakpoint: &Breakpoint,
        ranks: RankSet,
        place: &str,
    ) -> Result<Vec<Placement>>;

    /// Called before a rank pursues its goal.
    fn prepare(&self, debugger: &mut Debugger, rank: Rank) -> Result<()>;

    /// The stopped threads that need a command each to go on.
    fn moved_singly(&self, debugger: &mut Debugger, rank: Rank) -> Result<Vec<ThreadId>>;

    /// Aims a command that moves `thread`, and gives it with the threads that it will set going.
    fn aim(
        &self,
        debugger: &mut Debugger,
        rank: Rank,
        thread: ThreadId,
        command: &str,
    ) -> Result<(String, Vec<ThreadId>)>;

    /// Asks the running threads of a halting rank to stop.
    fn interrupt(&self, debugger: &mut Debugger, rank: Rank) -> Result<()>;

    /// Asks again, if `waited` is too long.
    fn insist(
        &self,
        debugger: &mut Debugger,
        rank: Rank,
        stop: Stop,
        waited: Duration,
    ) -> Result<()>;

    /// The stop of one host thread that a report of gdb's stands for, if any.
    fn stop_of(&self, debugger: &mut Debugger, report: Value) -> Result<Option<Value>>;

    /// Takes note of any other news of a rank.
    fn note(&self, debugger: &mut Debugger, rank: Rank, class: &str, fields: &Value) -> Result<()>;

    /// gdb has changed a breakpoint by itself.
    fn review(&self, debugger: &mut Debugger, breakpoint: &Value) -> Result<()>;

    /// Whether a breakpoint meant for a kernel has stopped this rank somewhere else.
    fn is_astray(&self, debugger: &mut Debugger, rank: Rank) -> Result<bool>;

    /// With the main thread first.
    fn host_threads(&self, debugger: &mut Debugger, rank: Rank) -> Result<Vec<ThreadId>>;

    fn run_batch(&self, debugger: &mut Debugger, commands: &[(Rank, String)])
    -> Vec<Result<Value>>;
}
