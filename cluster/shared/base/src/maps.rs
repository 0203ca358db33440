//! The mappings of a process. One that has just died has none.

use std::ops::Range;

use procfs::process::{MMapPath, MemoryMap};
use serde::{Deserialize, Serialize};

pub struct Mapping {
    pub range: Range<u64>,
    /// Such as `r-xp`.
    pub access: String,
    /// Empty for anonymous memory, and `[heap]` or the like for the system's own.
    pub file: String,
}

impl Mapping {
    /// Addresses with nothing behind them on the host. A GPU's driver keeps its memory at such.
    pub fn is_reserved(&self) -> bool {
        self.access == "---p" && self.file.is_empty()
    }
}

/// An address in a form that holds wherever a run has loaded its file.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct InFile {
    pub file: String,
    /// From the file's first mapping.
    pub offset: u64,
}

impl InFile {
    pub fn of(address: u64, mappings: &[Mapping]) -> Option<InFile> {
        let file = mappings.iter().find(|it| it.range.contains(&address))?.file.clone();
        let start = InFile { file, offset: 0 };
        Some(InFile { offset: address - start.address(mappings)?, ..start })
    }

    pub fn address(&self, mappings: &[Mapping]) -> Option<u64> {
        Some(mappings.iter().find(|it| it.file == self.file)?.range.start + self.offset)
    }
}

pub fn mappings(pid: u32) -> Vec<Mapping> {
    let mapping = |map: MemoryMap| Mapping {
        range: map.address.0..map.address.1,
        access: map.perms.as_str(),
        file: match map.pathname {
            MMapPath::Path(path) => path.display().to_string(),
            MMapPath::Anonymous => String::new(),
            other => format!("[{other:?}]").to_lowercase(),
        },
    };
    let all = crate::process::of(pid).and_then(|process| process.maps().ok());
    all.into_iter().flatten().map(mapping).collect()
}
