//! How far a student has come. It is read from disk at every use, so it outlasts the kernel.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use haloscope_host::files;
use serde::{Deserialize, Serialize};

use super::definition::Values;

const FILE: &str = ".haloscope/progress.toml";
/// In the folder of a replay, which is apart from any lab around it.
pub const REPLAY_MARK: &str = ".haloscope/replay";
const VERSION: i64 = 1;

#[derive(Clone, Serialize, Deserialize)]
pub struct Progress {
    version: i64,
    pub lab: String,
    /// How many stages have been passed.
    pub passed: usize,
    pub values: Values,
    /// One for each of the lab's stages.
    #[serde(rename = "stage")]
    pub stages: Vec<Effort>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Effort {
    pub hints: usize,
    pub checks: usize,
    pub solution_seen: bool,
    pub solution_applied: bool,
}

impl Progress {
    pub fn new(lab: &str, values: Values) -> Progress {
        Progress { version: VERSION, lab: lab.to_owned(), passed: 0, values, stages: Vec::new() }
    }

    pub fn path(folder: &Path) -> PathBuf {
        folder.join(FILE)
    }

    pub fn is_file(path: &Path) -> bool {
        path.ends_with(FILE)
    }

    /// The started lab that `folder` lies in.
    pub fn folder_around(folder: &Path) -> Option<&Path> {
        let is_lab = |folder: &&Path| Progress::path(folder).exists();
        folder.ancestors().find(|it| is_lab(it) || it.join(REPLAY_MARK).exists()).filter(is_lab)
    }

    pub fn read(folder: &Path) -> Result<Progress> {
        let path = Progress::path(folder);
        let text = files::read_text(&path)?;
        let parse = || {
            super::require_version("it", &text, VERSION).and_then(|()| Ok(toml::from_str(&text)?))
        };
        parse().with_context(|| {
            format!(
                "cannot use {} (without it, %lab start begins at stage 1 and keeps your files)",
                path.display()
            )
        })
    }

    pub fn add_to(&self, batch: &mut files::Batch, folder: &Path) -> Result<()> {
        batch.write(&Progress::path(folder), toml::to_string(self)?)
    }
}
