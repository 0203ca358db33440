//! NVIDIA's fat binaries.

use super::{Unit, number};

const MAGIC: usize = 0xba55_ed50;
const PTX: usize = 1;

/// A header, then entries that each have a kind, two lengths and an architecture.
pub(crate) fn unit(bytes: &[u8]) -> Unit {
    number(bytes, 0, 4).filter(|&magic| magic == MAGIC)?;
    let header = number(bytes, 6, 2)?;
    let mut entries = bytes.get(header..)?.get(..number(bytes, 8, 8)?)?;
    let (mut targets, length) = (Vec::new(), header + entries.len());
    while !entries.is_empty() {
        let family = if number(entries, 0, 2)? == PTX { "compute" } else { "sm" };
        targets.push(format!("{family}_{}", number(entries, 28, 4)?));
        entries = entries.get(number(entries, 4, 4)?.max(1)..)?.get(number(entries, 8, 8)?..)?;
    }
    Some((targets, length))
}
