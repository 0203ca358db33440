//! Writing the log, with system calls that no other library stands in front of.

use std::ffi::{CStr, c_char, c_int};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{Cursor, Write};
use std::mem::MaybeUninit;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicU64};

use haloscope_base::files::{Deed, Stamp, write_head};
use libc::syscall;

use crate::SETTINGS;

/// Never a user's work, and most of what is opened.
const MACHINES_OWN: [&str; 9] = [
    "/proc/",
    "/sys/",
    "/etc/",
    "/lib",
    "/usr/lib",
    "/usr/include/",
    "/usr/share/",
    "/usr/bin/",
    "/dev/shm/haloscope-",
];
/// A rank's log is in memory.
const MOST_LINES: u32 = 50_000;
pub const LONGEST_LINE: usize = 2048;

/// A program that opens a file at every step logs it once.
static RECENT: [AtomicU64; 1024] = [const { AtomicU64::new(0) }; 1024];
static LINES: AtomicU32 = AtomicU32::new(0);

/// A path as a program gives it: relative to a folder's descriptor.
#[derive(Clone, Copy)]
pub struct Place<'a> {
    folder: c_int,
    path: &'a CStr,
}

impl<'a> Place<'a> {
    /// `None` for one that is of no interest.
    ///
    /// # Safety
    /// `path` is null or a C string.
    pub unsafe fn new(folder: c_int, path: *const c_char) -> Option<Place<'a>> {
        SETTINGS.get().filter(|_| !path.is_null())?;
        // SAFETY: the caller's promise.
        let path = unsafe { CStr::from_ptr(path) };
        let starts = |start: &str| path.to_bytes().starts_with(start.as_bytes());
        (!MACHINES_OWN.into_iter().any(starts)).then_some(Place { folder, path })
    }

    pub fn of_descriptor(file: c_int) -> Place<'static> {
        Place { folder: file, path: c"" }
    }

    /// `None` unless it is a plain file.
    pub fn stamp(self) -> Option<Stamp> {
        let mut file = MaybeUninit::<libc::stat>::uninit();
        let (path, flags) = (self.path.as_ptr(), libc::AT_EMPTY_PATH);
        // SAFETY: the path is a C string, and the call fills in the record when it succeeds.
        let file = keeping_errno(|| unsafe {
            let status = syscall(libc::SYS_newfstatat, self.folder, path, &mut file, flags);
            (status == 0).then(|| file.assume_init())
        })?;
        (file.st_mode & libc::S_IFMT == libc::S_IFREG).then(|| {
            Stamp::new(file.st_ino, file.st_size as u64, file.st_mtime, file.st_mtime_nsec)
        })
    }

    pub fn spell(self, line: &mut Cursor<&mut [u8]>) -> Option<()> {
        if !self.path.to_bytes().starts_with(b"/") {
            let mut link = [0u8; 40];
            match self.folder {
                libc::AT_FDCWD => write!(&mut link[..], "/proc/self/cwd"),
                folder => write!(&mut link[..], "/proc/self/fd/{folder}"),
            }
            .ok()?;
            let start = line.position();
            let room = &mut line.get_mut()[start as usize..];
            // SAFETY: the link's name ends in NUL, and the length is the buffer's.
            let length = unsafe {
                let (to, length) = (room.as_mut_ptr(), room.len());
                syscall(libc::SYS_readlinkat, libc::AT_FDCWD, link.as_ptr(), to, length)
            };
            line.set_position(start + u64::try_from(length).ok()?);
            line.write_all(b"/").ok()?;
        }
        line.write_all(self.path.to_bytes_with_nul()).ok()
    }
}

pub fn note(deed: Deed, place: Place, stamp: Stamp) {
    if matches!(deed, Deed::Read | Deed::Dated | Deed::Written | Deed::Amended) {
        let mut hasher = DefaultHasher::new();
        let version = matches!(deed, Deed::Read | Deed::Dated).then_some(stamp);
        (deed, place.path, stamp.inode, version).hash(&mut hasher);
        let key = hasher.finish();
        if RECENT[key as usize % RECENT.len()].swap(key, Relaxed) == key {
            return;
        }
    }
    keeping_errno(|| match LINES.load(Relaxed) {
        ..MOST_LINES => append(deed, place, stamp),
        MOST_LINES => append(Deed::Unseen, place, stamp),
        _ => None,
    });
}

fn append(deed: Deed, place: Place, stamp: Stamp) -> Option<()> {
    let settings = SETTINGS.get()?;
    LINES.fetch_add(1, Relaxed);
    let mut buffer = [0; LONGEST_LINE];
    let mut line = Cursor::new(&mut buffer[..]);
    // SAFETY: neither call can fail.
    let processes = unsafe { [libc::getpid(), libc::getppid()] };
    write_head(&mut line, deed, stamp, processes, settings.name.as_bytes()).ok()?;
    place.spell(&mut line)?;
    let length = line.position();
    let log = Place { folder: libc::AT_FDCWD, path: &settings.log };
    log.stamp().filter(|log| log.inode == settings.log_inode)?;
    // SAFETY: the path is a C string, and the length lies within the buffer.
    unsafe {
        // Opened each time, since programs close and number descriptors as they like.
        let flags = libc::O_WRONLY | libc::O_APPEND | libc::O_CLOEXEC;
        let file = syscall(libc::SYS_openat, libc::AT_FDCWD, settings.log.as_ptr(), flags);
        syscall(libc::SYS_write, file, buffer.as_ptr(), length);
        syscall(libc::SYS_close, file);
    }
    Some(())
}

pub fn keeping_errno<T>(work: impl FnOnce() -> T) -> T {
    // SAFETY: the location is this thread's, for as long as it lives.
    unsafe {
        let errno = *libc::__errno_location();
        let result = work();
        *libc::__errno_location() = errno;
        result
    }
}
