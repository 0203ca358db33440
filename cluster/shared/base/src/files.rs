//! The witness's log: which files a process has read, written, moved or removed.

use std::ffi::OsStr;
use std::fs::Metadata;
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};

use serde::{Deserialize, Serialize};

pub const LIBRARY: &str = "libhaloscope_witness.so";
/// `INODE:PATH` of the log. The inode guards against a path under /proc that has a new owner.
pub const VARIABLE: &str = "HALOSCOPE_WITNESS";
/// The log in a rank's folder.
pub const LOG_FILE: &str = "files";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[repr(u8)]
pub enum Deed {
    Read = b'r',
    /// A build system asked for its age.
    Dated = b'd',
    /// It was made, or emptied first.
    Written = b'w',
    /// It was opened for writing, and may keep what it held.
    Amended = b'a',
    Removed = b'x',
    /// It is renamed or linked, to the path of the process's next access.
    Source = b's',
    Named = b'n',
    FolderMade = b'f',
    /// What the program at this path reads cannot be seen.
    Unseen = b'u',
}

impl Deed {
    const ALL: [Deed; 9] = {
        use Deed::*;
        [Read, Dated, Written, Amended, Removed, Source, Named, FolderMade, Unseen]
    };
}

/// Enough to tell that a file is as it was, without reading it. The device is left out, since
/// nodes number a shared one differently.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Stamp {
    pub inode: u64,
    pub size: u64,
    /// Nanoseconds since 1970.
    pub modified: i64,
}

impl Stamp {
    pub fn new(inode: u64, size: u64, seconds: i64, nanoseconds: i64) -> Stamp {
        let modified = seconds.saturating_mul(1_000_000_000).saturating_add(nanoseconds);
        Stamp { inode, size, modified }
    }

    /// `None` unless it is a plain file.
    pub fn of(path: &Path) -> Option<Stamp> {
        let file = path.metadata().ok().filter(Metadata::is_file)?;
        Some(Stamp::new(file.ino(), file.len(), file.mtime(), file.mtime_nsec()))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Access {
    pub deed: Deed,
    /// Absolute, and with links as the process named them.
    pub path: PathBuf,
    /// At that moment.
    pub stamp: Stamp,
    pub pid: u32,
    pub parent: u32,
    /// The process's name, as `ps` shows it.
    pub by: String,
}

/// Starts a line, without allocating. The path and a NUL complete it.
pub fn write_head(
    mut to: impl Write,
    deed: Deed,
    stamp: Stamp,
    [pid, parent]: [i32; 2],
    by: &[u8],
) -> io::Result<()> {
    let Stamp { inode, size, modified } = stamp;
    write!(to, "{} {inode} {size} {modified} {pid} {parent} ", deed as u8 as char)?;
    to.write_all(by)
}

/// The accesses in whole lines of a log.
pub fn parse(log: &[u8]) -> impl Iterator<Item = Access> {
    log.split(|&byte| byte == 0).filter_map(|line| {
        let (head, path) = line.split_at(line.iter().position(|&byte| byte == b'/')?);
        let head = String::from_utf8_lossy(head);
        let [deed, inode, size, modified, pid, parent, by] =
            head.splitn(7, ' ').collect::<Vec<_>>().try_into().ok()?;
        Some(Access {
            deed: Deed::ALL.into_iter().find(|&known| deed.as_bytes() == [known as u8])?,
            path: tidy(Path::new(OsStr::from_bytes(path))),
            stamp: Stamp {
                inode: inode.parse().ok()?,
                size: size.parse().ok()?,
                modified: modified.parse().ok()?,
            },
            pid: pid.parse().ok()?,
            parent: parent.parse().ok()?,
            by: by.to_owned(),
        })
    })
}

/// The way from a folder to a path. Both are absolute, or relative to one place.
pub fn way(from: &Path, to: &Path) -> PathBuf {
    let shared = from.iter().zip(to).take_while(|(one, other)| one == other).count();
    let way: PathBuf =
        from.iter().skip(shared).map(|_| "..".as_ref()).chain(to.iter().skip(shared)).collect();
    if way.as_os_str().is_empty() { ".".into() } else { way }
}

/// Without `.` and `..`, so that one file has one name.
pub fn tidy(path: &Path) -> PathBuf {
    let mut tidy = PathBuf::new();
    for component in path.components() {
        match component {
            Component::ParentDir => drop(tidy.pop()),
            other => tidy.push(other),
        }
    }
    tidy
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_is_read_as_it_was_written() {
        let (mut log, stamp) = (Vec::new(), Stamp::new(7, 8, 9, 10));
        write_head(&mut log, Deed::Amended, stamp, [2, 1], b"my app").unwrap();
        log.extend(b"/a/./b/../two\nlines\0damaged\0");
        let path = "/a/two\nlines".into();
        let wanted =
            Access { deed: Deed::Amended, path, stamp, pid: 2, parent: 1, by: "my app".into() };
        assert_eq!(Vec::from_iter(parse(&log)), [wanted]);
    }
}
