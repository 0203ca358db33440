//! A run that the user has not asked for, and that must leave their files as they were.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use haloscope_host::{Host, sweeper};

use crate::{Jobs, Launch};

/// A folder of entries that are to be taken back, which the sweeper does if this process is killed.
pub(crate) struct Copies(PathBuf);

impl Copies {
    /// Beside the user's files, since every node reaches those, and there is room.
    pub fn new(host: &Host) -> Result<Copies> {
        let folder = sweeper::folder_to_take_back(&host.directory);
        folder
            .map(Copies)
            .context("cannot keep copies in this folder of the files that the run will change")
    }

    pub fn folder(&self) -> &Path {
        &self.0
    }

    pub fn discard(self) {
        let _ = std::fs::remove_dir_all(self.0);
    }

    pub fn take_back(self) -> Result<()> {
        let lament = "files could not be put back as they were. Each one's old content is in";
        sweeper::take_back(&self.0).map_err(|(error, kept)| {
            anyhow::Error::from(error)
                .context(format!("{lament} {}, behind its name", kept.display()))
        })
    }
}

/// Calls `run`, then ends its job and takes back that job's changes to files.
pub fn rehearse<T>(
    jobs: &mut Jobs,
    mut launch: Launch,
    run: impl FnOnce(&mut Jobs, Launch) -> Result<T>,
) -> Result<T> {
    let copies = Copies::new(&launch.host)?;
    launch.keep_copies_in(copies.folder());
    let before = jobs.last_start();
    let outcome = run(jobs, launch);
    if jobs.last_start() != before {
        jobs.kill();
    }
    copies.take_back().and(outcome)
}
