//! Site profiles, and nodes held for a notebook.
//!
//! An allocation is a batch job that runs `haloscope-agent hold`, a folder that it shares with the
//! kernel, and a record in the user's home by which any later kernel finds it.

mod allocation;
mod cluster;
mod console;
pub mod environment;
mod profiles;
mod queue;
mod reach;
mod record;
mod script;
mod site;
pub mod time;

pub use allocation::Allocation;
pub use cluster::{Cluster, Nodes};
pub use console::Console;
pub use haloscope_tunnel::Health;
pub use profiles::{Profiles, shipped_names};
pub use reach::Connection;
pub use site::{Connect, LauncherKind, Site, Unallocated};

/// To the second, and to the minute from ten minutes on.
pub fn spoken(time: std::time::Duration) -> String {
    let seconds = time.as_secs();
    let rounded = if seconds < 600 { seconds } else { (seconds + 30) / 60 * 60 };
    humantime::format_duration(std::time::Duration::from_secs(rounded)).to_string()
}
