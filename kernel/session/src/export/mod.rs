//! The work so far as a notebook that replays anywhere, and the check that it does.

mod assemble;
mod compare;
mod environment;
mod gaps;
mod journal;
mod layout;
mod named;
mod passing;
mod privacy;
mod prose;
mod scrub;
mod store;
mod tracker;
mod verify;
mod writer;

pub use assemble::assemble;
pub use journal::Journal;
pub use verify::{Replay, Tolerance, Verdict};

/// Of the export's `metadata.haloscope`. Format 1 has no `%replay` cells.
const VERSION: u64 = 2;
/// Marks a cell that the export wrote, to put files in place.
const SETUP_TAG: &str = "haloscope-setup";
/// Marks a cell that only means something on the cluster where it ran.
const SITE_TAG: &str = "haloscope-site";

fn magic_of(line: &str) -> &str {
    line.split_whitespace().next().unwrap_or_default()
}

/// Whether a cell's body is a file's text, which an export never alters.
fn writes_source(code: &str) -> bool {
    ["%%writefile", "%%patch"].contains(&magic_of(code))
}
