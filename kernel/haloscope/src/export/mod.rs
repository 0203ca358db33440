//! The work so far as a notebook that replays anywhere, and the check that it does.

mod assemble;
mod compare;
mod environment;
mod journal;
mod scrub;
mod tracker;
mod verify;

pub use assemble::assemble;
pub use journal::{Journal, files_named, without_patterns};
pub use verify::{Tolerance, verify};

/// Of the export's `metadata.haloscope`.
const VERSION: u64 = 1;
/// Marks a cell that the export wrote, to put files in place.
const SETUP_TAG: &str = "haloscope-setup";
/// Marks a cell that only means something on the cluster where it ran.
const SITE_TAG: &str = "haloscope-site";
