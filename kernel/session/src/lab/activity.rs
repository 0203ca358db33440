//! What a student is doing now, for the instructor to see. Nothing is lost if its file goes.

use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use anyhow::Result;
use haloscope_host::files;
use serde::{Deserialize, Serialize};

const FILE: &str = ".haloscope/activity.toml";

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Activity {
    /// How many stages had been passed.
    passed: usize,
    /// When the stage began, in seconds of Unix time.
    since: u64,
    /// The code of the latest report's first finding, in this stage.
    pub finding: Option<String>,
}

fn now() -> u64 {
    UNIX_EPOCH.elapsed().map_or(0, |it| it.as_secs())
}

impl Activity {
    pub fn path(folder: &Path) -> PathBuf {
        folder.join(FILE)
    }

    /// `None` unless it is about the stage after `passed` others.
    pub fn read(folder: &Path, passed: usize) -> Option<Activity> {
        let text = files::read_text(&Activity::path(folder)).ok()?;
        toml::from_str(&text).ok().filter(|it: &Activity| it.passed == passed)
    }

    pub fn note(folder: &Path, passed: usize, finding: Option<&str>) -> Result<()> {
        let old = Activity::read(folder, passed);
        let mut new = old.clone().unwrap_or(Activity { passed, since: now(), finding: None });
        new.finding = finding.map(str::to_owned).or(new.finding);
        if old.as_ref() != Some(&new) {
            files::write(&Activity::path(folder), toml::to_string(&new)?)?;
        }
        Ok(())
    }

    pub fn seconds(&self) -> u64 {
        now().saturating_sub(self.since)
    }
}
