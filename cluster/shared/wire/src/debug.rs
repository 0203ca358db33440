//! Messages of the debugger.
//!
//! A node says when one of its ranks stops or goes on, and does so before it answers the query that
//! caused it. So the kernel's picture is right whenever an answer is in.

use std::collections::BTreeMap;

use haloscope_base::crash::Crash;
use haloscope_base::moment::Moment;
use haloscope_base::{Rank, RankSet};
use haloscope_inspection::{
    Aim, Breakpoint, BreakpointId, Change, Focusing, Hit, Index, Motion, Place, Placement, Stop,
    Threads, TraceRow, Variable,
};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Query {
    /// Takes ranks from where they are held on to the user's first line.
    Begin,
    /// Needs no gdb.
    Pause(RankSet),
    Resume(Vec<(RankSet, Motion)>),
    Plant(Breakpoint),
    Remove(BreakpointId),
    Hits,
    /// Selects a frame on each of these ranks, by its level.
    Select(BTreeMap<Rank, usize>),
    Look(RankSet, Look),
    /// The ranks' moments, and the hits since it was last asked. It takes gdb to be exact.
    Where {
        is_exact: bool,
    },
    Travel(BTreeMap<Rank, Aim>),
    /// Has the ranks count a breakpoint's hits by themselves, if they can.
    Hasten(BreakpointId),
    /// Has stopped ranks let MPI move their messages on.
    Nudge(RankSet),
    /// Ends the travel, and gives breakpoints the hits that they have had.
    Settle(Vec<(BreakpointId, Rank, u64)>),
}

/// A question for each of several stopped ranks.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Look {
    Place,
    Variables(Subject),
    /// Of the local variables.
    Names,
    /// The names of an expression's members.
    Members(String),
    Threads,
    Focus {
        block: Option<Index>,
        thread: Option<Index>,
    },
    Console(String),
    CanResume(Motion),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Subject {
    Expression(String),
    /// The members or elements of an expression.
    Parts(String),
    Locals,
    /// A Fortran module's variables.
    Module(String),
    /// Variables of which some may be unreadable.
    Listed(Vec<String>),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Seen {
    Place(Place),
    Variables(Vec<Variable>),
    Names(Vec<String>),
    Threads(Threads),
    Focusing(Focusing),
    Text(String),
    Yes,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Answer {
    Done,
    Planted(Vec<Placement>),
    Hits(Vec<(BreakpointId, Rank, u64)>),
    Where(BTreeMap<Rank, Moment>, Vec<Hit>),
    Hastened(bool),
    /// An error is a sentence for the user.
    Seen(BTreeMap<Rank, Result<Seen, String>>),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Notice {
    Stopped(Rank, Stop),
    Resumed(RankSet),
    Crashed(Rank, Crash),
    Traced(Vec<TraceRow>),
    /// By the look that is about to be answered.
    Changed(Rank, Change),
    /// A sentence for the next report.
    Remark(String),
    /// gdb died, and another has taken its place. Watchpoints are gone.
    GdbReplaced,
}
