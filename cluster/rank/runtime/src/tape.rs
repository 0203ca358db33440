//! Writes a track of the rank's tape, and reads the same track of its script.

use std::fs::File;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use haloscope_base::tape::{self, CUT_FILE, Header, LONGEST_TRACK, PREFIX};

use crate::rank_dir;

const PAGE: usize = 4096;
const LONGEST_NUMBER: usize = 10;

/// The child of a fork shares the mappings, and must not write.
static IS_FORKED: AtomicBool = AtomicBool::new(false);

/// It is mapped, so a crash loses none of it.
pub struct Track {
    path: PathBuf,
    header: *mut Header,
    /// How much of the mapping has memory behind it.
    room: usize,
}

// SAFETY: the mapping is its own.
unsafe impl Send for Track {}

/// The numbers of the earlier run, if there was one.
#[derive(Default)]
pub struct Script {
    pub idle: u64,
    bytes: std::vec::IntoIter<u8>,
}

impl Track {
    /// `None` unless the run is recorded. Of a script's programs of one name, only the first is.
    pub fn open(kind: &str) -> Option<(Track, Script)> {
        let (scripts, folder) = (std::env::var_os(tape::VARIABLE)?, rank_dir()?);
        let name =
            format!("{PREFIX}{kind}-{}", std::env::current_exe().ok()?.file_name()?.display());
        let path = folder.join(&name);
        let file = File::create_new(&path).ok().filter(|it| grow(it, PAGE))?;
        extern "C" fn forked() {
            IS_FORKED.store(true, Relaxed);
        }
        // SAFETY: a new mapping, which is never unmapped, and a function that lives as long.
        let header = unsafe {
            libc::pthread_atfork(None, None, Some(forked));
            let access = libc::PROT_READ | libc::PROT_WRITE;
            libc::mmap(
                std::ptr::null_mut(),
                LONGEST_TRACK,
                access,
                libc::MAP_SHARED,
                file.as_raw_fd(),
                0,
            )
        };
        let track = (header != libc::MAP_FAILED).then(|| Track {
            path,
            header: header.cast(),
            room: PAGE,
        })?;
        let earlier = Path::new(&scripts).join(folder.file_name()?).join(name);
        let earlier =
            (!folder.join(CUT_FILE).exists()).then(|| std::fs::read(earlier).ok()).flatten();
        let (Header { idle, .. }, numbers) = tape::split(earlier.as_deref().unwrap_or_default());
        Some((track, Script { idle, bytes: Vec::from(numbers).into_iter() }))
    }

    /// Whether the script still holds.
    #[inline]
    pub fn is_scripted(&self) -> bool {
        // SAFETY: the header is mapped.
        unsafe {
            (&raw const (*self.header).is_cut).read_volatile() == 0 && !IS_FORKED.load(Relaxed)
        }
    }

    /// The polls that have found nothing, until the caller writes them down.
    #[inline]
    pub fn idle(&mut self) -> &mut u64 {
        // SAFETY: the header is mapped, and others write only `is_cut`.
        unsafe { &mut (*self.header).idle }
    }

    /// All of them or none, whenever the rank is stopped.
    #[inline]
    pub fn write(&mut self, numbers: &[u64]) {
        // SAFETY: the header is mapped, and `make_room` has vouched for the bytes.
        unsafe {
            let mut at = size_of::<Header>() + (*self.header).length as usize;
            let end = at + LONGEST_NUMBER * numbers.len();
            if IS_FORKED.load(Relaxed) || end > self.room && !self.make_room(end) {
                return;
            }
            for &(mut number) in numbers {
                loop {
                    let (low, rest) = (number as u8 & 0x7f, number >> 7);
                    self.header.cast::<u8>().add(at).write_volatile(low | u8::from(rest != 0) << 7);
                    (at, number) = (at + 1, rest);
                    if number == 0 {
                        break;
                    }
                }
            }
            (&raw mut (*self.header).length).write_volatile((at - size_of::<Header>()) as u64);
        }
    }

    #[cold]
    fn make_room(&mut self, end: usize) -> bool {
        let wanted = end.next_power_of_two();
        // Opened each time, since programs close and number descriptors as they like.
        let has_grown = self.room > 0
            && wanted <= LONGEST_TRACK
            && File::options().write(true).open(&self.path).is_ok_and(|it| grow(&it, wanted));
        self.room = if has_grown { wanted } else { 0 };
        // SAFETY: the header is mapped.
        unsafe { (*self.header).is_full = (!has_grown).into() };
        has_grown
    }
}

/// A page that is merely mapped would end the program if memory for it were lacking.
fn grow(file: &File, length: usize) -> bool {
    // SAFETY: it takes only numbers.
    unsafe { libc::posix_fallocate(file.as_raw_fd(), 0, length as i64) == 0 }
}

impl Iterator for Script {
    type Item = u64;

    #[inline]
    fn next(&mut self) -> Option<u64> {
        let mut number = 0;
        for (shift, byte) in (0..64).step_by(7).zip(&mut self.bytes) {
            number |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Some(number);
            }
        }
        None
    }
}
