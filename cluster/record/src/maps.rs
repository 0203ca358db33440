//! What `/proc` tells of a process. One that has just died has nothing.

use std::ops::Range;

pub struct Mapping {
    pub range: Range<u64>,
    /// Such as `r-xp`.
    pub access: String,
    pub file: String,
}

impl Mapping {
    /// Addresses with nothing behind them on the host. A GPU's driver keeps its memory at such.
    pub fn is_reserved(&self) -> bool {
        self.access == "---p" && self.file.is_empty()
    }
}

pub fn mappings(pid: u32) -> Vec<Mapping> {
    let maps = std::fs::read(format!("/proc/{pid}/maps")).unwrap_or_default();
    let mapping = |line: &str| {
        let mut columns = line.splitn(6, ' ');
        let (from, to) = columns.next()?.split_once('-')?;
        Some(Mapping {
            range: u64::from_str_radix(from, 16).ok()?..u64::from_str_radix(to, 16).ok()?,
            access: columns.next()?.to_owned(),
            file: columns.nth(3).unwrap_or_default().trim_start().to_owned(),
        })
    };
    String::from_utf8_lossy(&maps).lines().filter_map(mapping).collect()
}

/// From the environment that the process started with.
pub fn variable(pid: u32, name: &str) -> Option<String> {
    let all = std::fs::read(format!("/proc/{pid}/environ")).ok()?;
    let all = String::from_utf8_lossy(&all);
    all.split('\0').find_map(|it| Some(it.strip_prefix(name)?.strip_prefix('=')?.to_owned()))
}
