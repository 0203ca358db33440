//! Keeps a copy of a file before it is first changed, in a run that is to be taken back.

use std::ffi::{CStr, CString, c_int};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, Cursor, Write};
use std::mem::MaybeUninit;
use std::os::unix::ffi::OsStringExt;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::SystemTime;

use haloscope_base::files::Stamp;
use haloscope_base::undo::{Header, LOCAL, PARTIAL, USERS, VARIABLE};
use libc::{AT_FDCWD as HERE, syscall};

use crate::SETTINGS;
use crate::log::{LONGEST_LINE, Place, keeping_errno};

/// NFS, Lustre, GPFS, BeeGFS, Ceph, PanFS and SMB, as `statfs` names them.
const SHARED: [u32; 7] =
    [0x6969, 0x0bd0_0bd0, 0x4750_4653, 0x1983_0326, 0x00c3_6400, 0xaad7_aaea, 0xfe53_4d42];

/// In a run of the user's own, a file that is larger is copied only if its old content is needed.
const LARGEST_COPIED: [u64; 2] = [1 << 20, 256 << 20];

/// The inodes of the files that have been read or moved, by a hash.
static NEEDED: [AtomicU64; 1024] = [const { AtomicU64::new(0) }; 1024];

pub fn is_needed_whole(Stamp { inode, .. }: Stamp) {
    NEEDED[inode as usize % NEEDED.len()].store(inode, Relaxed);
}

pub struct Undo {
    folder: CString,
    is_local: bool,
    is_users: bool,
    /// It opens its inputs for writing too.
    pub has_fortran: bool,
}

impl Undo {
    pub fn find() -> Option<Undo> {
        let folder = CString::new(std::env::var_os(VARIABLE)?.into_vec()).ok()?;
        // SAFETY: the name is a C string, and a failure is forgotten.
        let has_fortran = unsafe {
            let found = libc::dlsym(libc::RTLD_DEFAULT, c"_gfortran_st_open".as_ptr());
            libc::dlerror();
            !found.is_null()
        };
        let [is_local, is_users] = [LOCAL, USERS].map(haloscope_runtime::is_set);
        Some(Undo { folder, is_local, is_users, has_fortran })
    }

    pub fn get() -> Option<&'static Undo> {
        SETTINGS.get()?.undo.as_ref()
    }

    /// A node's own disk may have paths that the kernel's machine has too.
    fn reaches(&self, parent: &CStr, own: &libc::statx) -> bool {
        let device = |it: &libc::statx| (it.stx_dev_major, it.stx_dev_minor);
        let mut system = MaybeUninit::<libc::statfs>::uninit();
        // SAFETY: the path is a C string, and the call fills in the record when it succeeds.
        let kind = unsafe {
            (syscall(libc::SYS_statfs, parent.as_ptr(), &mut system) == 0)
                .then(|| system.assume_init().f_type)
        };
        status(parent, true).is_some_and(|it| self.is_local || device(&it) == device(own))
            || kind.is_some_and(|it| SHARED.contains(&(it as u32)))
    }
}

/// Whether a change to a file's content may go ahead. If not, `errno` says why no copy could be kept.
pub fn keep(place: Option<Place>) -> bool {
    attempt(place, true)
}

/// As [`keep`], for a change to the name itself.
pub fn keep_name(place: Option<Place>) -> bool {
    attempt(place, false)
}

fn attempt(place: Option<Place>, follows_links: bool) -> bool {
    let Some((place, undo)) = place.zip(Undo::get()) else { return true };
    let Err(error) = keeping_errno(|| copy(place, follows_links, undo)) else { return true };
    if undo.is_users {
        return true;
    }
    // SAFETY: the location is this thread's.
    unsafe { *libc::__errno_location() = error.raw_os_error().unwrap_or(libc::ENAMETOOLONG) };
    false
}

fn status(path: &CStr, follows_links: bool) -> Option<libc::statx> {
    let mut file = MaybeUninit::<libc::statx>::uninit();
    let flags = if follows_links { 0 } else { libc::AT_SYMLINK_NOFOLLOW };
    let wanted = libc::STATX_BASIC_STATS | libc::STATX_BTIME;
    // SAFETY: the path is a C string, and the call fills in the record when it succeeds.
    unsafe {
        (syscall(libc::SYS_statx, HERE, path.as_ptr(), flags, wanted, &mut file) == 0)
            .then(|| file.assume_init())
    }
}

fn kind(file: &libc::statx) -> u32 {
    u32::from(file.stx_mode) & libc::S_IFMT
}

fn text(buffer: &[u8]) -> io::Result<&CStr> {
    CStr::from_bytes_until_nul(buffer).map_err(|_| io::ErrorKind::InvalidFilename.into())
}

fn checked(result: libc::c_long) -> io::Result<libc::c_long> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result) }
}

/// Its buffers are not to be on the stack of every call.
#[inline(never)]
fn copy(place: Place, follows_links: bool, undo: &Undo) -> io::Result<()> {
    let [mut path, mut parent, mut entry, mut partial, mut head] = [[0; LONGEST_LINE]; 5];
    place.spell(&mut Cursor::new(&mut path[..])).ok_or(io::ErrorKind::InvalidFilename)?;
    let end = text(&path)?.to_bytes().iter().rposition(|&it| it != b'/').map_or(0, |it| it + 1);
    path[end] = 0;
    let length = path[..end].iter().rposition(|&it| it == b'/').map_or(0, |it| it + 1);
    parent[..length].copy_from_slice(&path[..length]);
    let (path, parent) = (text(&path)?, text(&parent)?);
    let (named, old) = (status(path, false), status(path, follows_links));
    let is_through_link = follows_links && named.is_some_and(|it| kind(&it) == libc::S_IFLNK);
    let mut hasher = DefaultHasher::new();
    (path, is_through_link).hash(&mut hasher);
    for (mut name, is_partial) in [(&mut entry[..], false), (&mut partial[..], true)] {
        name.write_all(undo.folder.to_bytes())?;
        write!(name, "/{:x}", hasher.finish())?;
        if is_partial {
            write!(name, "-{}-{}.{PARTIAL}", haloscope_runtime::thread_id(), now())?;
        }
    }
    let (entry, partial) = (text(&entry)?, text(&partial)?);
    let is_plain = |it: libc::statx| {
        kind(&it) == libc::S_IFREG
            || !follows_links && [libc::S_IFDIR, libc::S_IFLNK].contains(&kind(&it))
    };
    let is_needed = |own: &libc::statx| {
        old.map_or(!is_through_link, is_plain)
            && !path.to_bytes().starts_with(b"/dev/")
            && status(entry, true).is_none()
            && undo.reaches(parent, own)
    };
    let Some(own) = status(&undo.folder, true).filter(is_needed) else { return Ok(()) };
    let mut header = Header { made: now(), ..Header::default() };
    if let Some(old) = old {
        let born = |it: libc::statx| (it.stx_btime.tv_sec, it.stx_btime.tv_nsec);
        let libc::statx_timestamp { tv_sec, tv_nsec, .. } = old.stx_mtime;
        header.stamp = Stamp::new(old.stx_ino, old.stx_size, tv_sec, tv_nsec.into());
        header.mode = old.stx_mode.into();
        let is_needed = NEEDED[old.stx_ino as usize % NEEDED.len()].load(Relaxed) == old.stx_ino;
        header.lacks_content =
            undo.is_users && old.stx_size > LARGEST_COPIED[usize::from(is_needed)];
        header.is_young =
            own.stx_mask & old.stx_mask & libc::STATX_BTIME != 0 && born(old) > born(own);
    }
    let mut line = Cursor::new(&mut head[..]);
    header.write(&mut line)?;
    line.write_all(path.to_bytes_with_nul())?;
    let mut length = line.position() as usize;
    if header.mode & libc::S_IFMT == libc::S_IFLNK {
        let room = &mut head[length..];
        // SAFETY: the path is a C string, and the length is the buffer's.
        length += checked(unsafe {
            syscall(libc::SYS_readlinkat, HERE, path.as_ptr(), room.as_mut_ptr(), room.len())
        })? as usize;
    }
    let content =
        (header.mode & libc::S_IFMT == libc::S_IFREG && !header.lacks_content).then_some(path);
    let outcome = fill(partial, &head[..length], content).and_then(|()| {
        // SAFETY: both are C strings. The first to finish wins, and nobody has changed the file before.
        checked(unsafe {
            syscall(libc::SYS_linkat, HERE, partial.as_ptr(), HERE, entry.as_ptr(), 0)
        })
    });
    // SAFETY: as above.
    unsafe { syscall(libc::SYS_unlinkat, HERE, partial.as_ptr(), 0) };
    outcome.map(drop).or_else(|error| status(entry, true).map(drop).ok_or(error))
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
