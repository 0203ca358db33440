//! What the kernel, the nodes and the ranks all share, with one answer to each common question.

pub mod crash;
mod event;
pub mod files;
mod finding;
pub mod heap;
pub mod hold;
mod language;
pub mod maps;
pub mod moment;
pub mod offload;
pub mod process;
pub mod python;
mod ranks;
pub mod settings;
pub mod tape;
mod templates;
pub mod undo;
pub mod whose;

pub use event::{Address, Device, EVENTS_FILE, Event, Fact, Growth, Site, Stream};
pub use finding::{
    ARRIVED, BACK, CHOICE, COUNT, DIAGNOSTIC, Finding, LIKELY, Location, RACE, Related, Severity,
    TRUNCATED, merge_across_ranks,
};
pub use language::Language;
pub use ranks::{MOST_RANKS, Rank, RankSet, RankSetError};
pub use templates::{brief, brief_function};

/// "1 rank", "2 ranks".
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// "512 bytes", "11.0 MiB".
pub fn sized(bytes: u64) -> String {
    match bytes.max(1).ilog2() / 10 {
        0 => counted(bytes as usize, "byte"),
        power => {
            let unit = ["KiB", "MiB", "GiB", "TiB", "PiB", "EiB"][power as usize - 1];
            format!("{:.1} {unit}", bytes as f64 / 1024f64.powi(power as i32))
        }
    }
}
