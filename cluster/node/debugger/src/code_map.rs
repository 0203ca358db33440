//! Where a process has code, and from which files.

use std::path::PathBuf;
use std::sync::Arc;

use haloscope_base::maps::{Mapping, mappings};

#[derive(Default)]
pub(crate) struct CodeMap {
    pub executable: PathBuf,
    pub regions: Vec<Mapping>,
}

impl CodeMap {
    /// Read again only if it may be out of date for these: with many ranks that takes longer than gdb.
    pub fn renewed(
        self: Arc<Self>,
        pid: u32,
        mut addresses: impl Iterator<Item = u64>,
    ) -> Arc<Self> {
        let executable = std::fs::read_link(format!("/proc/{pid}/exe")).unwrap_or_default();
        if executable == self.executable && addresses.all(|it| self.region_of(it).is_some()) {
            return self;
        }
        Arc::new(CodeMap { executable, regions: mappings(pid) })
    }

    pub fn region_of(&self, address: u64) -> Option<&Mapping> {
        self.regions.iter().find(|it| it.range.contains(&address) && it.access.contains('x'))
    }
}
