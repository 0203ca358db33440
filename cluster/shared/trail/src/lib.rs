//! Where each word of a rank's memory came from.
//!
//! A word has a [`record`], which names a path: the lines that copied its value, back to the one
//! that computed it. Paths are shared, and live in the rank's [`table`]. A message carries nothing
//! extra: its words get tickets that both sides can work out, and the sender keeps a [`journal`].

pub mod cells;
pub mod dial;
pub mod journal;
pub mod record;
pub mod service;
pub mod sieve;
pub mod site;
pub mod sought;
pub mod table;
pub mod transcript;
mod walk;

pub use walk::{Head, Hop, Memory, Source, hops, source_at};

pub const LIBRARY: &str = "libhaloscope_history.so";
/// Set for the compilers of a build that is to have history.
pub const BUILD_VARIABLE: &str = "HALOSCOPE_HISTORY";
