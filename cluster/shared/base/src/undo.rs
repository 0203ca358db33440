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
/// Set in a run that the user has asked for. It is not held up by large copies, nor by one that fails.
pub const USERS: &str = "HALOSCOPE_UNDO_LIGHTLY";
/// For a second run, as JSON: each input that has been edited, with a copy of what it was.
pub const INPUTS: &str = "HALOSCOPE_OLD_INPUTS";
/// Ends the name of an entry that is not complete.
pub const PARTIAL: &str = "partial";

const KIND: u32 = 0o170000;
const FOLDER: u32 = 0o040000;
const FILE: u32 = 0o100000;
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
    /// It was too large to copy. Only what has been appended can be taken back.
    pub lacks_content: bool,
}

impl Header {
    /// It does not allocate.
    pub fn write(&self, mut to: impl Write) -> io::Result<()> {
        let Header { made, mode, stamp: Stamp { inode, size, modified }, is_young, lacks_content } =
            *self;
        let flags = u8::from(is_young) | u8::from(lacks_content) << 1;
        write!(to, "{made} {mode} {inode} {size} {} {flags} ", modified.max(0))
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
    let (made, mode) = (number()?, number()? as u32);
    let (stamp, flags) =
        (Stamp { inode: number()?, size: number()?, modified: number()? as i64 }, number()?);
    let header =
        Header { made, mode, stamp, is_young: flags & 1 != 0, lacks_content: flags & 2 != 0 };
    Ok((header, OsStr::from_bytes(words.next().unwrap_or_default()).into(), content))
}

pub struct Entry {
    pub header: Header,
    pub path: PathBuf,
    pub file: PathBuf,
}

/// Oldest first.
pub fn entries(folder: &Path) -> io::Result<Vec<Entry>> {
    let mut entries = Vec::new();
    for file in fs::read_dir(folder)? {
        let file = file?.path();
        if file.extension().is_none_or(|it| it != PARTIAL) {
            let (header, path, _) = open(&file)?;
            entries.push(Entry { header, path, file });
        }
    }
    entries.sort_by_key(|it| it.header.made);
    Ok(entries)
}

/// Makes an entry for what is at each path now, as the witness would.
pub fn keep<'a>(folder: &Path, paths: impl DoubleEndedIterator<Item = &'a Path>) -> io::Result<()> {
    // A folder is to be put back before what is in it.
    for (made, path) in (0..).zip(paths.rev()) {
        let now = path.metadata().ok().filter(|it| it.is_file()).or(path.symlink_metadata().ok());
        let (mode, stamp) = (now.map_or(0, |it| it.mode()), Stamp::of(path).unwrap_or_default());
        let partial = folder.join(format!("{made}.{PARTIAL}"));
        let mut entry = File::create(&partial)?;
        Header { made, mode, stamp, ..Header::default() }.write(&mut entry)?;
        entry.write_all(&[path.as_os_str().as_bytes(), b"\0"].concat())?;
        match mode & KIND {
            LINK => entry.write_all(path.read_link()?.as_os_str().as_bytes())?,
            FILE => _ = io::copy(&mut File::open(path)?, &mut entry)?,
            _ => {}
        }
        fs::rename(&partial, partial.with_extension(""))?;
    }
    Ok(())
}

impl Entry {
    /// Writes the old content elsewhere, and takes the entry away.
    pub fn divert(&self, to: &Path) -> io::Result<()> {
        if self.header.mode & KIND == FILE {
            io::copy(&mut open(&self.file)?.2, &mut File::create_new(to)?)?;
        }
        fs::remove_file(&self.file)
    }
}

/// Puts back every file that has an entry in `folder`. The error names each that it could not.
pub fn take_back(folder: &Path) -> io::Result<()> {
    let mut failures = Vec::new();
    // One file may have several paths, and the oldest copy must come last.
    for entry in entries(folder)?.iter().rev() {
        let (header, path, content) = open(&entry.file)?;
        let failure = restore(header, &path, content).err();
        failures.extend(failure.map(|error| format!("{}: {error}", path.display())));
    }
    if failures.is_empty() { Ok(()) } else { Err(io::Error::other(failures.join("; "))) }
}

fn restore(header: Header, path: &Path, mut content: impl BufRead) -> io::Result<()> {
    let Header { mode, stamp, is_young, lacks_content, .. } = header;
    let now = path.symlink_metadata().ok();
    let is_folder = now.as_ref().is_some_and(|it| it.is_dir());
    if now.is_none() && (mode == 0 || is_young) || mode != 0 && Stamp::of(path) == Some(stamp) {
        return Ok(());
    }
    if mode == 0 {
        // What is still in a folder was not seen to be made.
        return if is_folder { fs::remove_dir(path).or(Ok(())) } else { fs::remove_file(path) };
    }
    if lacks_content {
        let file = File::options().append(true).create(true).open(path)?;
        let has_grown =
            Stamp::of(path).is_some_and(|it| it.inode == stamp.inode && it.size > stamp.size);
        return if has_grown { file.set_len(stamp.size) } else { Ok(()) };
    }
    // What has taken its place may be a link to another file.
    if now.is_some()
        && !is_folder
        && (mode & KIND == LINK || !path.metadata().is_ok_and(|it| it.ino() == stamp.inode))
    {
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
