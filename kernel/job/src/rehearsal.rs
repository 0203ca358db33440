//! A run that the user has not asked for, and that must leave their files as they were.

use std::path::Path;

use anyhow::{Context, Result};
use haloscope_base::undo;

use crate::Launch;

/// Calls `run`, after which the job must have stopped or ended, and takes back its changes to files.
pub fn rehearse<T>(mut launch: Launch, run: impl FnOnce(Launch) -> Result<T>) -> Result<T> {
    // Beside the user's files, since every node reaches those. The sweeper does not know of it, so
    // the copies outlive a kernel that is killed.
    let folder = tempfile::Builder::new()
        .prefix(".haloscope-undo-")
        .tempdir_in(&launch.host.directory)
        .context("cannot keep copies in this folder of the files that the run will change")?;
    launch.variables.insert(undo::VARIABLE.into(), folder.path().display().to_string());
    let outcome = run(launch);
    if let Err(error) = undo::take_back(folder.path()) {
        let kept = folder.keep();
        return Err(error).with_context(|| lament(&kept));
    }
    outcome
}

fn lament(kept: &Path) -> String {
    format!(
        "a file could not be put back as it was. Its old content is in {}, behind its name",
        kept.display()
    )
}
