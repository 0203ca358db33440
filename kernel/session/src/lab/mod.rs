//! Labs: exercises as data, and a student's copy of one.

mod activity;
mod catalogue;
pub mod class;
mod definition;
mod progress;
mod work;

pub use catalogue::{after, available, find};
pub use definition::{Check, pattern};
pub use progress::{Progress, REPLAY_MARK};
pub use work::{Start, Work};

/// Format versions only rise, so a higher one was written by a later release.
fn require_version(what: &str, text: &str, known: i64) -> anyhow::Result<()> {
    match text.parse::<toml::Table>()?.get("version").and_then(toml::Value::as_integer) {
        Some(version) if version == known => Ok(()),
        Some(version) if version > known => anyhow::bail!(
            "{what} has format {version}, and this Haloscope reads format {known}. Upgrade Haloscope."
        ),
        _ => anyhow::bail!("{what} must start with `version = {known}`"),
    }
}
