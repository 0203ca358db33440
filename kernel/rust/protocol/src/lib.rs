//! What the kernel and the worker that evaluates Rust cells say to each other.
//!
//! Requests are lines of JSON on the worker's standard input. Events are lines of JSON among whatever
//! else it prints. This crate does not depend on evcxr, so neither does the kernel.

mod transcript;

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

pub use transcript::{Piece, Transcript};

/// ASCII's record separator, which tells an event from what evcxr and cargo print.
const EVENT_MARK: char = '\x1e';

/// The files of the crate that cells use to reach the kernel.
pub const KIT: [(&str, &str); 2] = [
    ("Cargo.toml", include_str!("../kit/Cargo.toml")),
    ("src/lib.rs", include_str!("../kit/src/lib.rs")),
];

/// MIME type to content.
pub type Content = BTreeMap<String, String>;

#[derive(Debug, Serialize, Deserialize)]
pub enum Request {
    Run {
        code: String,
    },
    /// `cursor` is in bytes.
    Complete {
        code: String,
        cursor: usize,
    },
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub enum Event {
    /// The cell is compiled, and now runs in this process group.
    Running {
        group: u32,
    },
    Stdout(String),
    Stderr(String),
    Display(Content),
    Exhibit(Exhibit),
    /// What the cell showed last.
    Result(Content),
    /// `source` is the text of the line that panicked.
    Panicked {
        message: String,
        source: Option<String>,
    },
    /// A `?` at the top of the cell met an error.
    ReturnedEarly,
    /// The process that held the variables has ended: it "exited with status 3", say.
    Ended(String),
    /// The last event of the worker's start, and of each request.
    Done(Reply),
}

/// What a cell asks the kernel to show. Its file is the kernel's to delete.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Exhibit {
    /// The file holds `f64` values, the last axis varying fastest.
    Array { file: PathBuf, shape: Vec<usize>, title: String, log: bool },
    /// The file is a PNG.
    Figure { file: PathBuf, width: u32 },
}

#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Reply {
    pub failure: Option<Failure>,
    /// The variables and items that now exist.
    pub variables: BTreeSet<String>,
    pub items: BTreeSet<String>,
    /// Where the text to replace starts, and what could replace it.
    pub completions: Option<(usize, Vec<String>)>,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub enum Failure {
    Compilation(Vec<Diagnostic>),
    Other(String),
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Diagnostic {
    pub message: String,
    /// Such as `E0308`.
    pub code: Option<String>,
    /// The primary one first. None where the fault is in an earlier cell's code.
    pub spans: Vec<Span>,
    pub help: Vec<String>,
}

/// Lines and characters of the cell, counted from 1.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Span {
    pub line: usize,
    pub column: usize,
    /// The first character after it, unless it goes on to a later line.
    pub end: Option<usize>,
    pub label: String,
}

impl Event {
    pub fn to_line(&self) -> String {
        format!("{EVENT_MARK}{}\n", serde_json::to_string(self).expect("events are plain data"))
    }

    pub fn from_line(line: &str) -> Option<Event> {
        serde_json::from_str(line.split_once(EVENT_MARK)?.1).ok()
    }
}
