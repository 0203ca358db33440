use std::path::PathBuf;

use anyhow::Result;
use haloscope_host::patch;
use haloscope_report::{Block, Report, Tone};

use super::CellMagic;
use crate::session::Session;

/// Change files by a unified diff
///
/// Lines start with `-` to go, `+` to come and a space to stay. They are found by their text, so `@@`
/// headers are optional. Either the whole patch applies or none of it, and running it again changes
/// nothing.
#[derive(clap::Parser)]
#[command(name = "patch")]
pub struct Patch {
    /// The file to change, if the diff has no `---` and `+++` lines
    file: Option<PathBuf>,
}

impl CellMagic for Patch {
    fn run(self, body: &str, session: &mut Session) -> Result<Report> {
        let changes = patch::plan(body, self.file.as_deref(), |path| {
            let path = session.host.writable(path)?;
            session.journal.reads(&path, &session.host);
            haloscope_host::files::read_if_there(&path)
        })?;
        let folder = &session.host.directory;
        let mut batch = haloscope_host::files::Batch::default();
        changes.iter().try_for_each(|change| change.add_to(&mut batch, folder))?;
        batch.commit()?;
        changes.iter().for_each(|change| session.journal.wrote(&folder.join(&change.path)));
        let files: Vec<_> =
            changes.iter().map(|change| change.path.display().to_string()).collect();
        let report = match files.as_slice() {
            [] => Report::titled(Tone::Plain, "Already applied: nothing changed."),
            files => Report::titled(Tone::Plain, format!("Patched `{}`.", files.join("`, `")))
                .block(Block::Diff(changes.iter().map(patch::Change::diff).collect())),
        };
        Ok(report.field("changed", files))
    }
}
