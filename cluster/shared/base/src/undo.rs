//! Copies of the files that a run is about to change, from which the change can be taken back.
//!
//! The witness makes one entry for each path: a header, the path, a NUL, and the old content, which
//! for a symbolic link is its target.

use std::ffi::OsStr;
use std::fs::{self, File, Permissions};
use std::io::{self, BufRead, BufReader, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use crate::files::Stamp;

/// The folder for the entries, which every node can reach.
pub const VARIABLE: &str = "HALOSCOPE_UNDO";
/// Set where the ranks are on the kernel's own machine.
pub const LOCAL: &str = "HALOSCOPE_UNDO_LOCAL";
/// Ends the name of an entry that is not complete.
pub const PARTIAL: &str = "partial";

const KIND: u32 = 0o170000;
const FOLDER: u32 = 0o040000;
const LINK: u32 = 0o120000;

#[derive(Clone, Copy, Debug, Default)]
pub struct Header {
    /// In nanoseconds since 1970.
    pub made: u64,
    /// 0 if there was nothing at the path.
    pub mode: u32,
    pub stamp: Stamp,
    /// It came into being during the run, as a temporary does.
    pub is_young: bool,
}

impl Header {
    /// It does not allocate.
    pub fn write(&self, mut to: impl Write) -> io::Result<()> {
        let Header { made, mode, stamp: Stamp { inode, size, modified }, is_young } = *self;
        write!(to, "{made} {mode} {inode} {size} {} {} ", modified.max(0), u8::from(is_young))
    }
}

fn open(entry: &Path) -> io::Result<(Header, PathBuf, BufReader<File>)> {
    let (mut content, mut head) = (BufReader::new(File::open(entry)?), Vec::new());
    content.read_until(0, &mut head)?;
    head.pop();
    let mut words = head.splitn(7, |&it| it == b' ');
    let mut number = || {
        let number = words.next().and_then(|it| str::from_utf8(it).ok()?.parse::<u64>().ok());
        number.ok_or(io::ErrorKind::InvalidData)
    };
    let header = Header {
        made: number()?,
        mode: number()? as u32,
        stamp: Stamp { inode: number()?, size: number()?, modified: number()? as i64 },
        is_young: number()? != 0,
    };
    Ok((header, OsStr::from_bytes(words.next().unwrap_or_default()).into(), content))
}

/// Puts back every file that has an entry in `folder`. The error names each that it could not.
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
    let mut failures = Vec::new();
    for (_, entry) in entries.iter().rev() {
        let (header, path, content) = open(entry)?;
        let failure = restore(header, &path, content).err();
        failures.extend(failure.map(|error| format!("{}: {error}", path.display())));
    }
    if failures.is_empty() { Ok(()) } else { Err(io::Error::other(failures.join("; "))) }
}

fn restore(header: Header, path: &Path, mut content: impl BufRead) -> io::Result<()> {
    let Header { mode, stamp, is_young, .. } = header;
    let now = path.symlink_metadata().ok();
    let is_folder = now.as_ref().is_some_and(|it| it.is_dir());
    if now.is_none() && (mode == 0 || is_young) || mode != 0 && Stamp::of(path) == Some(stamp) {
        return Ok(());
    }
    if mode == 0 {
        // What is still in a folder was not seen to be made.
        return if is_folder { fs::remove_dir(path).or(Ok(())) } else { fs::remove_file(path) };
    }
    // What has taken its place may be a link to another file.
    if now.is_some() && !is_folder && !path.metadata().is_ok_and(|it| it.ino() == stamp.inode) {
        fs::remove_file(path)?;
    }
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    match mode & KIND {
        LINK => return std::os::unix::fs::symlink(OsStr::from_bytes(content.fill_buf()?), path),
        FOLDER => fs::create_dir_all(path)?,
        _ => {
            let mut file = File::create(path)?;
            io::copy(&mut content, &mut file)?;
            file.set_modified(
                SystemTime::UNIX_EPOCH + Duration::from_nanos(stamp.modified as u64),
            )?;
        }
    }
    match path.metadata()?.mode() == mode {
        true => Ok(()),
        false => fs::set_permissions(path, Permissions::from_mode(mode)),
    }
}
