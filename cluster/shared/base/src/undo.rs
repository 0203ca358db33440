//! Copies of the files that a run is about to change, from which the change can be taken back.
//!
//! The witness makes one entry for each path: a header, the path, a NUL, and the old content.

use std::ffi::OsStr;
use std::fs::{self, File, Permissions};
use std::io::{self, BufRead, BufReader, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

/// The folder for the entries, which every node can reach.
pub const VARIABLE: &str = "HALOSCOPE_UNDO";
/// Ends the name of an entry that is not complete.
pub const PARTIAL: &str = "partial";

#[derive(Clone, Copy, Debug, Default)]
pub struct Header {
    /// In nanoseconds since 1970, as is `modified`.
    pub made: u64,
    /// The inode of the path's folder. A node's own disk may have paths that another machine has too.
    pub folder: u64,
    /// 0 if there was nothing at the path.
    pub mode: u64,
    pub modified: u64,
    pub inode: u64,
}

impl Header {
    /// It does not allocate.
    pub fn write(&self, mut to: impl Write) -> io::Result<()> {
        let Header { made, folder, mode, modified, inode } = self;
        write!(to, "{made} {folder} {mode} {modified} {inode} ")
    }
}

fn open(entry: &Path) -> io::Result<(Header, PathBuf, BufReader<File>)> {
    let (mut content, mut head) = (BufReader::new(File::open(entry)?), Vec::new());
    content.read_until(0, &mut head)?;
    head.pop();
    let mut words = head.splitn(6, |&it| it == b' ');
    let mut number = || {
        let number = words.next().and_then(|it| str::from_utf8(it).ok()?.parse().ok());
        number.ok_or(io::ErrorKind::InvalidData)
    };
    let header = Header {
        made: number()?,
        folder: number()?,
        mode: number()?,
        modified: number()?,
        inode: number()?,
    };
    Ok((header, OsStr::from_bytes(words.next().unwrap_or_default()).into(), content))
}

/// Puts back every file that has an entry in `folder`.
pub fn take_back(folder: &Path) -> io::Result<()> {
    let mut entries = Vec::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?.path();
        if entry.extension().is_none_or(|it| it != PARTIAL) {
            entries.push((open(&entry)?.0.made, entry));
        }
    }
    // One file may have several paths, and the oldest copy must come last.
    entries.sort();
    entries.iter().rev().try_for_each(|(_, entry)| {
        let (header, path, content) = open(entry)?;
        restore(header, &path, content)
            .map_err(|error| io::Error::new(error.kind(), format!("{}: {error}", path.display())))
    })
}

fn restore(header: Header, path: &Path, mut content: impl BufRead) -> io::Result<()> {
    let folder = path.parent().and_then(|it| it.metadata().ok());
    if folder.is_none_or(|it| it.ino() != header.folder) {
        return Ok(());
    }
    match (header.mode, path.symlink_metadata()) {
        (0, Err(_)) => Ok(()),
        // What is still in it was not seen to be made.
        (0, Ok(made)) if made.is_dir() => fs::remove_dir(path).or(Ok(())),
        // It may have been there, and led to nothing.
        (0, Ok(link)) if link.is_symlink() => Ok(()),
        (0, Ok(_)) => fs::remove_file(path),
        (mode, now) => {
            let modified = SystemTime::UNIX_EPOCH + Duration::from_nanos(header.modified);
            let same = path.metadata().ok().filter(|it| it.ino() == header.inode);
            // The run may not have been allowed to change it.
            let is_as_it_was = same.as_ref().and_then(|it| it.modified().ok()) == Some(modified);
            if is_as_it_was && File::options().write(true).open(path).is_err() {
                return Ok(());
            }
            // What has taken its place may be a link to another file.
            if now.is_ok() && same.is_none() {
                fs::remove_file(path)?;
            }
            let mut file = File::create(path)?;
            io::copy(&mut content, &mut file)?;
            if file.metadata()?.mode() != mode as u32 {
                file.set_permissions(Permissions::from_mode(mode as u32))?;
            }
            file.set_modified(modified)
        }
    }
}
