//! A run that the user has not asked for, and that must leave their files as they were.

use std::path::Path;

use anyhow::{Context, Result};
use haloscope_base::undo;

use crate::{Jobs, Launch};

/// Calls `run`, then ends its job and takes back that job's changes to files.
pub fn rehearse<T>(
    jobs: &mut Jobs,
    mut launch: Launch,
    run: impl FnOnce(&mut Jobs, Launch) -> Result<T>,
) -> Result<T> {
    // Beside the user's files, since every node reaches those. The sweeper does not know of it, so
    // the copies outlive a kernel that is killed.
    let folder = tempfile::Builder::new()
        .prefix(".haloscope-undo-")
        .tempdir_in(&launch.host.directory)
        .context("cannot keep copies in this folder of the files that the run will change")?;
    launch.variables.insert(undo::VARIABLE.into(), folder.path().display().to_string());
    if launch.allocation.is_none() {
        launch.variables.insert(undo::LOCAL.into(), "1".into());
    }
    let before = jobs.last_start();
    let outcome = run(jobs, launch);
    if jobs.last_start() != before {
        jobs.kill();
    }
    if let Err(error) = undo::take_back(folder.path()) {
        let kept = folder.keep();
        return Err(error).with_context(|| lament(&kept));
    }
    outcome
}

fn lament(kept: &Path) -> String {
    format!(
        "files could not be put back as they were. Each one's old content is in {}, behind its name",
        kept.display()
    )
}
