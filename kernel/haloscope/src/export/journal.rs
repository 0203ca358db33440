//! A record of each cell that has run, and of the edits made between them.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{Read, Seek, SeekFrom, Write};
use std::path::PathBuf;

use anyhow::{Context, Result};
use haloscope_toolchain::Host;
use haloscope_wire::frame;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::tracker::{Edit, Tracker};
use crate::secrets::is_secret;
use crate::syntax::Statement;

/// Shorter values would match innocent text.
const SHORTEST_SECRET: usize = 6;
/// The magics whose arguments are file names or a command line.
const EXPAND_PATTERNS: [&str; 6] = ["bash", "build", "debug", "diverge", "loops", "run"];

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Entry {
    /// Made before the cell, by something else than a cell.
    pub edits: Vec<Edit>,
    pub code: String,
    /// The folder that it started in, and each one that it moved to.
    pub folders: Vec<PathBuf>,
    pub outputs: Vec<Value>,
    pub interrupted: bool,
}

#[derive(Default)]
pub struct Journal {
    /// The running cell.
    pub(super) current: Entry,
    pub(super) tracker: Tracker,
    pub(super) secrets: BTreeSet<String>,
    /// On disk, so that the kernel's memory stays flat through a long day.
    past: Option<File>,
    /// The later part of the record, for which the disk has had no room yet.
    unwritten: Vec<u8>,
    /// Why the record has a gap, if it has.
    damage: Option<String>,
}

/// The parts of a statement that may name the files that it uses, and those that it makes. `None` if
/// it touches no file.
pub fn files_named(statement: &Statement) -> Option<(String, String)> {
    let text = match statement {
        Statement::Help(_) => return None,
        Statement::Shell(command) => command.clone(),
        Statement::Magic(call) => match call.name.as_str() {
            "cd" | "env" | "help" | "pwd" => return None,
            "export" => String::new(),
            "writefile"
                if !call.arguments.split(' ').any(|word| word == "-a" || word == "--append") =>
            {
                return Some((String::new(), call.arguments.clone()));
            }
            name => {
                let body = call.body.as_deref().unwrap_or_default();
                let text = format!("%{name} {}\n{body}", call.arguments);
                if EXPAND_PATTERNS.contains(&name) { text } else { without_patterns(&text) }
            }
        },
    };
    Some((text.clone(), text))
}

/// In an expression, `*` multiplies, and names no file.
pub fn without_patterns(code: &str) -> String {
    code.replace(['*', '?', '['], " ")
}

impl Journal {
    pub fn begin_cell(&mut self, code: &str, host: &Host) {
        self.current = Entry {
            code: code.to_owned(),
            folders: vec![host.directory.clone()],
            ..Entry::default()
        };
    }

    /// Takes note of the files that a statement is about to use. What has changed was edited elsewhere.
    pub fn before(&mut self, text: &str, host: &Host) {
        self.tracker.notice(text, host);
        self.current.edits.extend(self.tracker.look(host));
    }

    /// What has changed now, a replay of the statement will change again.
    pub fn after(&mut self, text: &str, host: &Host) {
        self.tracker.notice(text, host);
        self.tracker.look(host);
    }

    pub fn moved_to(&mut self, folder: PathBuf) {
        self.current.folders.push(folder);
    }

    /// Has the export carry these files as they are now, although the running cell made them.
    pub fn adopt(&mut self, paths: &[PathBuf], host: &Host) {
        self.current.edits.extend(self.tracker.adopt(paths, host));
    }

    pub fn note_secrets(&mut self, host: &Host) {
        let secrets = host
            .environment
            .iter()
            .filter(|(name, value)| is_secret(name) && value.len() >= SHORTEST_SECRET);
        self.secrets.extend(secrets.map(|(_, value)| value.clone()));
    }

    pub fn end_cell(&mut self, outputs: Vec<Value>, interrupted: bool) {
        let entry = Entry { outputs, interrupted, ..std::mem::take(&mut self.current) };
        // Only an export needs the record, so only an export fails.
        if let Err(error) = frame::send(&mut self.unwritten, &entry) {
            self.damage = Some(error.to_string());
        }
        self.past = self.past.take().or_else(|| tempfile::tempfile().ok());
        if let Some(Ok(written)) = self.past.as_mut().map(|file| file.write(&self.unwritten)) {
            self.unwritten = self.unwritten.split_off(written);
        }
    }

    pub(super) fn entries(&mut self) -> Result<Vec<Entry>> {
        if let Some(damage) = &self.damage {
            anyhow::bail!(
                "a cell could not be recorded ({damage}). Restart the kernel, run the cells again, and export then."
            );
        }
        let Some(file) = &mut self.past else {
            return Ok(frame::incoming(&*self.unwritten).collect());
        };
        file.rewind()?;
        let entries = frame::incoming((&*file).chain(&*self.unwritten)).collect();
        file.seek(SeekFrom::End(0)).context("cannot read the record of the cells")?;
        Ok(entries)
    }
}
