//! The ranks' tapes, which become the scripts of the next run.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result};
use haloscope_base::tape::{self, PREFIX, STEPS};
use haloscope_base::{Rank, RankSet};

type Tracks = BTreeMap<(Rank, String), Vec<u8>>;

#[derive(Default)]
pub(crate) struct Tapes {
    /// This run's scripts.
    earlier: Tracks,
    own: Tracks,
}

impl Tapes {
    pub fn hear(&mut self, rank: Rank, name: String, track: Vec<u8>) {
        self.own.insert((rank, name), track);
    }

    pub fn forget(&mut self) {
        self.earlier.clear();
    }

    pub fn bytes(&self) -> usize {
        self.earlier.values().map(Vec::len).sum()
    }

    /// The ranks whose record ran out of room.
    pub fn full(&self) -> RankSet {
        self.earlier.iter().filter(|it| tape::split(it.1).0.is_full != 0).map(|it| it.0.0).collect()
    }

    /// A run that has repeated only a part of an earlier one leaves the rest as its future.
    pub fn write_scripts(&mut self, folder: &Path) -> Result<()> {
        self.write_some(folder, |_| true)
    }

    /// Only the tracks with such names.
    pub fn write_some(&mut self, folder: &Path, is_wanted: impl Fn(&str) -> bool) -> Result<()> {
        let reach = |track: &[u8]| (track.len(), tape::split(track).0.idle);
        for (key, track) in std::mem::take(&mut self.own) {
            let is_debuggers = key.1.starts_with(&format!("{PREFIX}{STEPS}"));
            if is_debuggers || self.earlier.get(&key).is_none_or(|it| reach(it) <= reach(&track)) {
                self.earlier.insert(key, track);
            }
        }
        let write = || {
            if folder.exists() {
                std::fs::remove_dir_all(folder)?;
            }
            self.earlier.iter().filter(|it| is_wanted(&it.0.1)).try_for_each(
                |((rank, name), track)| {
                    std::fs::create_dir_all(folder.join(rank.to_string()))?;
                    std::fs::write(folder.join(format!("{rank}/{name}")), track)
                },
            )
        };
        write().with_context(|| format!("cannot write the run's record in {}", folder.display()))
    }
}
