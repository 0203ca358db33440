//! Messages about where values came from.

use haloscope_base::maps::InFile;
use haloscope_base::moment::Tick;
use haloscope_base::{Location, Rank, RankSet};
use haloscope_grids::exchanges::reciprocity::Verdict;
use haloscope_grids::{Declared, Index, Region};
use haloscope_trail::table::What;
use serde::{Deserialize, Serialize};

use crate::arrays::Visit;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Query {
    Value {
        ranks: RankSet,
        expression: String,
    },
    /// Each on the rank that sent it.
    Sent(Vec<Ticket>),
    /// When a scouting run made the store that has this stamp.
    Candidate {
        rank: Rank,
        stamp: u64,
    },
    /// What the program calls these addresses, among the arrays of these names.
    Names {
        rank: Rank,
        cells: Vec<u64>,
        size: u64,
        arrays: Vec<String>,
    },
    /// The elements of an array that came in messages.
    Ghosts {
        array: String,
        visit: Option<Visit>,
    },
    /// The elements of the same array that those were sent from.
    Owners {
        array: String,
        visit: Option<Visit>,
        tickets: Vec<Ticket>,
    },
    /// All ghosts, with a mark on those in this array.
    Arrivals(Option<String>),
    /// Where those were sent from.
    Departures {
        array: Option<String>,
        tickets: Vec<Ticket>,
    },
}

/// A value in a message.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Ticket {
    pub sender: Rank,
    pub number: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pass {
    pub number: u64,
    /// Of the outermost loop.
    pub line: Option<Location>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Step {
    pub what: What,
    pub rank: Rank,
    pub line: Option<Location>,
    pub pass: Option<Pass>,
    /// The address at which it left the value.
    pub cell: Option<u64>,
    /// It left it in a local, an argument or a result.
    pub is_passing: bool,
    /// For a receive.
    pub ticket: Option<Ticket>,
    /// Its instruction, and the stamp that the value has kept, if it stored this very value.
    pub store: Option<(InFile, u64)>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Value {
    /// As it is shown.
    pub text: String,
    pub bits: u64,
    pub size: u64,
    /// Never empty.
    pub steps: Vec<Step>,
    pub lack: Option<Lack>,
}

/// Why a value can have no history.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Lack {
    Build,
    RealGpu,
    Size,
}

impl Step {
    pub fn new(what: What, rank: Rank) -> Step {
        Step {
            what,
            rank,
            line: None,
            pass: None,
            cell: None,
            is_passing: false,
            ticket: None,
            store: None,
        }
    }
}

/// One end of an exchange.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Element {
    pub ticket: Ticket,
    pub index: Index,
    /// That packed or unpacked it.
    pub line: Option<Location>,
    pub usage: Usage,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Usage {
    Used,
    /// It has been sent, or a copy of it used.
    PassedOn,
    /// It has been filled more than once, and never used.
    Idle,
    Unknown,
}

/// An element, by its address.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Spot {
    pub address: u64,
    pub size: u64,
    /// The ends of its allocation or variable.
    pub array: Option<[u64; 2]>,
    /// It belongs to the array that was asked about.
    pub is_named: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Arrival {
    pub ticket: Ticket,
    pub spot: Spot,
    /// How many steps it has taken on this rank.
    pub copies: usize,
    /// That put it there.
    pub line: Option<Location>,
    pub usage: Usage,
    pub bits: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Departure {
    pub ticket: Ticket,
    pub spot: Spot,
    /// That took it from there.
    pub line: Option<Location>,
    /// By code that has history.
    pub was_stored: bool,
    /// What is there now.
    pub bits: Option<u64>,
}

/// The cells that one line computes from a peer's ghosts, against those that the peer is sent.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Border {
    pub peer: Rank,
    pub verdict: Verdict,
    pub packed: Option<Location>,
    pub computed: Option<Location>,
    pub cells: usize,
    /// An element that is not sent, and one that is sent instead.
    pub example: Option<[i64; 2]>,
    /// The computed cells are likelier to be the wrong ones.
    pub is_use_astray: bool,
}

/// What an address is now.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Cell {
    pub name: Option<String>,
    pub bits: Option<u64>,
    /// The line that last stored to it.
    pub stored_at: Option<Location>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Reply {
    Value(Value),
    /// Empty if the sender no longer remembers the message.
    Sent(Ticket, Vec<Step>),
    Cells(Vec<Cell>),
    Candidate(Tick),
    /// `region` is what exists of it, from its lower bounds.
    Ghosts {
        declared: Declared,
        region: Region,
        ghosts: Vec<Element>,
        /// The lines that have computed and copied one of its inner elements.
        stored_at: Vec<Location>,
    },
    Arrivals(Vec<Arrival>, Vec<Border>),
    Departures(Vec<Departure>),
    Owners(Vec<Element>),
    Failed(String),
}

pub type Answer = Vec<(Rank, Reply)>;
