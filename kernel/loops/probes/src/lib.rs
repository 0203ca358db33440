//! Builds a program anew, out of the user's way, with probes in its loops; and reads what the
//! probes and the compilers have to say.
//!
//! The probes are C, compiled where they are used: they must link into any program.

pub mod commands;
pub mod compare;
mod mirror;
pub mod parse;
pub mod profile;
pub mod records;
pub mod remarks;
mod shims;
pub mod variant;

use std::path::PathBuf;
use std::process::Command;
use std::sync::atomic::AtomicBool;

use anyhow::{Result, ensure};
use haloscope_host::process::{self, Pipe};
use haloscope_host::text::untranslated;

/// A line of a source.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Spot {
    pub file: PathBuf,
    pub line: u32,
}

/// Runs a compiler, and gives what it prints to `take`. The error has its first complaint.
fn run(command: &mut Command, interrupt: &AtomicBool, mut take: impl FnMut(&[u8])) -> Result<()> {
    let mut complaints = Vec::new();
    let status = process::run(untranslated(command), interrupt, |pipe, bytes| match pipe {
        Pipe::Stdout => take(bytes),
        Pipe::Stderr => complaints.extend(bytes.iter().take(100_000 - complaints.len())),
    })?;
    ensure!(status.success(), "{}", first_error(&String::from_utf8_lossy(&complaints)));
    Ok(())
}

fn first_error(log: &str) -> String {
    let lines: Vec<_> = log.lines().collect();
    let is_error = |line: &&str| {
        !line.starts_with("$ ")
            && ["error", "Error", "undefined"].iter().any(|word| line.contains(word))
    };
    let Some(at) = lines.iter().position(is_error) else {
        return (*lines.last().unwrap_or(&"")).to_owned();
    };
    // gfortran gives the place some lines before the complaint.
    let place = lines[..at]
        .iter()
        .rev()
        .take(4)
        .find(|line| line.ends_with(':') && lines[at].contains("Error:"));
    format!("{} {}", place.unwrap_or(&""), lines[at]).trim().to_owned()
}
