//! A rank that is held for a debugger waits for as long as a file in its folder exists.

use std::path::{Path, PathBuf};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hold {
    /// Before its first instruction.
    AtEntry,
    AfterInit,
}

impl Hold {
    /// The file's name, and the value of [`crate::settings::HOLD`].
    pub fn name(self) -> &'static str {
        match self {
            Hold::AtEntry => "held-at-entry",
            Hold::AfterInit => "held-after-init",
        }
    }

    pub fn file(self, rank_dir: &Path) -> PathBuf {
        rank_dir.join(self.name())
    }

    /// Where the rank is held now.
    pub fn of(rank_dir: &Path) -> Option<Hold> {
        [Hold::AtEntry, Hold::AfterInit].into_iter().find(|hold| hold.file(rank_dir).exists())
    }

    pub fn release(rank_dir: &Path) {
        // The rank may have died, and its folder with it.
        let _ = Hold::of(rank_dir).map(|hold| std::fs::remove_file(hold.file(rank_dir)));
    }
}
