//! Keeps a copy of a file before it is first changed, in a run that is to be taken back.

use std::ffi::{CStr, c_int};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, Cursor, Write};
use std::time::SystemTime;

use haloscope_base::undo::{Header, PARTIAL};
use libc::{AT_FDCWD as HERE, syscall};

use crate::SETTINGS;
use crate::log::{LONGEST_LINE, Place, keeping_errno, status};

/// Whether the change may go ahead. If not, `errno` says why no copy could be kept.
pub fn keep(place: Option<Place>) -> bool {
    let folder = SETTINGS.get().and_then(|it| it.undo.as_deref());
    let Some((place, folder)) = place.zip(folder) else { return true };
    let Err(error) = keeping_errno(|| copy(place, folder)) else { return true };
    // SAFETY: the location is this thread's.
    unsafe { *libc::__errno_location() = error.raw_os_error().unwrap_or(libc::ENAMETOOLONG) };
    false
}

/// As [`keep`], for a change to the name itself. What a symbolic link leads to stays as it is.
pub fn keep_name(place: Option<Place>) -> bool {
    let is_wanted = SETTINGS.get().is_some_and(|it| it.undo.is_some());
    keep(place.filter(|it| is_wanted && !it.is_link()))
}

fn text(buffer: &[u8]) -> io::Result<&CStr> {
    CStr::from_bytes_until_nul(buffer).map_err(|_| io::ErrorKind::InvalidFilename.into())
}

fn checked(result: libc::c_long) -> io::Result<libc::c_long> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result) }
}

/// Its buffers are not to be on the stack of every call.
#[inline(never)]
fn copy(place: Place, folder: &CStr) -> io::Result<()> {
    let [mut path, mut parent, mut entry, mut partial, mut head] = [[0; LONGEST_LINE]; 5];
    place.spell(&mut Cursor::new(&mut path[..])).ok_or(io::ErrorKind::InvalidFilename)?;
    let path = text(&path)?;
    let name = path.to_bytes().strip_suffix(b"/").unwrap_or(path.to_bytes());
    let length = 1 + name.iter().rposition(|&it| it == b'/').unwrap_or(0);
    parent[..length].copy_from_slice(&name[..length]);
    let mut hasher = DefaultHasher::new();
    path.hash(&mut hasher);
    for (mut name, is_partial) in [(&mut entry[..], false), (&mut partial[..], true)] {
        name.write_all(folder.to_bytes())?;
        write!(name, "/{:x}", hasher.finish())?;
        if is_partial {
            // SAFETY: it cannot fail. The time tells apart the threads of two nodes.
            write!(name, "-{}-{}.{PARTIAL}", unsafe { libc::gettid() }, now())?;
        }
    }
    let (entry, partial, old) = (text(&entry)?, text(&partial)?, status(HERE, path));
    let is_needless = name.starts_with(b"/dev/")
        || old.is_some_and(|it| it.st_mode & libc::S_IFMT != libc::S_IFREG)
        || status(HERE, entry).is_some()
        || status(HERE, folder).is_none();
    let Some(parent) = status(HERE, text(&parent)?).filter(|_| !is_needless) else { return Ok(()) };
    let mut header = Header { made: now(), folder: parent.st_ino, ..Header::default() };
    if let Some(old) = old {
        (header.mode, header.inode) = (old.st_mode.into(), old.st_ino);
        header.modified = (old.st_mtime.max(0) * 1_000_000_000 + old.st_mtime_nsec) as u64;
    }
    let mut line = Cursor::new(&mut head[..]);
    header.write(&mut line)?;
    line.write_all(path.to_bytes_with_nul())?;
    let length = line.position() as usize;
    let outcome = fill(partial, &head[..length], old.map(|_| path)).and_then(|()| {
        // SAFETY: both are C strings. The first to finish wins, and nobody has changed the file before.
        checked(unsafe {
            syscall(libc::SYS_linkat, HERE, partial.as_ptr(), HERE, entry.as_ptr(), 0)
        })
    });
    // SAFETY: as above.
    unsafe { syscall(libc::SYS_unlinkat, HERE, partial.as_ptr(), 0) };
    outcome.map(drop).or_else(|error| status(HERE, entry).map(drop).ok_or(error))
}

fn now() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos() as u64
}

struct Descriptor(c_int);

impl Descriptor {
    fn open(path: &CStr, flags: c_int) -> io::Result<Descriptor> {
        // SAFETY: the path is a C string.
        let file = unsafe {
            syscall(libc::SYS_openat, HERE, path.as_ptr(), flags | libc::O_CLOEXEC, 0o600)
        };
        Ok(Descriptor(checked(file)? as c_int))
    }
}

impl Drop for Descriptor {
    fn drop(&mut self) {
        // SAFETY: it is ours.
        unsafe { syscall(libc::SYS_close, self.0) };
    }
}

fn fill(entry: &CStr, head: &[u8], content: Option<&CStr>) -> io::Result<()> {
    let to = Descriptor::open(entry, libc::O_WRONLY | libc::O_CREAT | libc::O_EXCL)?;
    // SAFETY: the length is the buffer's.
    if checked(unsafe { syscall(libc::SYS_write, to.0, head.as_ptr(), head.len()) })?
        != head.len() as i64
    {
        return Err(io::Error::from_raw_os_error(libc::ENOSPC));
    }
    let Some(from) = content.map(|it| Descriptor::open(it, libc::O_RDONLY)).transpose()? else {
        return Ok(());
    };
    // SAFETY: both are open, and with no offset it goes on from their positions.
    while checked(unsafe { syscall(libc::SYS_sendfile, to.0, from.0, 0usize, 1usize << 30) })? > 0 {
    }
    Ok(())
}
