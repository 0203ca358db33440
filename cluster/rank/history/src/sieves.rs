//! The rank's side of `haloscope_trail::sieve`.

use std::ffi::CString;
use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::{AsRawFd, FromRawFd};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::LazyLock;
use std::sync::atomic::Ordering::{Acquire, Release};

use bytemuck::bytes_of;
use haloscope_trail::dial::SIEVES;
use haloscope_trail::sieve::{ANSWER, Arrival, BELL, FILE, GO, LOG_ROWS, Row, Sieves, evaluate};

use crate::clock::MAIN_STACK;
use crate::memory::{open, word};

/// A descriptor's fields, or neighbouring elements, then take one read. It never spans two pages.
const WINDOW: usize = 256;
const WINDOWS: usize = 6;

/// The debugger has made the file before it sends a tick here.
static MAPPED: LazyLock<Option<(usize, File)>> = LazyLock::new(|| {
    let path = haloscope_runtime::rank_dir()?.join(FILE);
    let file = File::options().read(true).write(true).open(path).ok()?;
    let (bytes, both) = (size_of::<Sieves>(), libc::PROT_READ | libc::PROT_WRITE);
    // SAFETY: that part of the table is kept for it, and it is never taken away.
    let address = unsafe {
        libc::mmap(
            SIEVES as _,
            bytes,
            both,
            libc::MAP_SHARED | libc::MAP_FIXED,
            file.as_raw_fd(),
            0,
        )
    };
    (address != libc::MAP_FAILED).then_some((address as usize, File::open("/proc/self/mem").ok()?))
});

/// Reads as a debugger does, so that a wild pointer is no crash and a GPU's memory no secret.
struct Reader<'a> {
    memory: &'a File,
    /// What is known to be mapped.
    stack: std::ops::Range<u64>,
    starts: [u64; WINDOWS],
    windows: [std::mem::MaybeUninit<[u8; WINDOW]>; WINDOWS],
    filled: usize,
}

impl Reader<'_> {
    fn load(&mut self, address: u64, size: usize) -> Option<u64> {
        let (mut bytes, offset) = ([0; 8], address as usize % WINDOW);
        let is_on_gpu = [address, address.wrapping_add(8)].iter().all(|&it| open(it) != it);
        if is_on_gpu || self.stack.contains(&address) {
            // SAFETY: the stack reaches further than a word beyond this range, and all of the virtual
            // GPU's second mapping can be read.
            bytes = unsafe { (open(address) as *const [u8; 8]).read_volatile() };
            return Some(u64::from_le_bytes(bytes) & u64::MAX >> (64 - 8 * size));
        }
        let start = address - offset as u64;
        let known = self.starts[..self.filled].iter().position(|&it| it == start);
        match known.unwrap_or(self.filled) {
            at if at < WINDOWS && offset + size <= WINDOW => {
                if known.is_none() {
                    self.memory.read_exact_at(self.windows[at].write([0; WINDOW]), start).ok()?;
                    (self.starts[at], self.filled) = (start, at + 1);
                }
                // SAFETY: the first `filled` have been written.
                let window = unsafe { self.windows[at].assume_init_ref() };
                bytes[..size].copy_from_slice(&window[offset..offset + size]);
            }
            _ => self.memory.read_exact_at(&mut bytes[..size], address).ok()?,
        }
        Some(u64::from_le_bytes(bytes))
    }
}

/// Anew each time, since a program may close what it has not opened. No other library hears of it.
fn pipe(name: &str) -> Option<File> {
    static FOLDER: LazyLock<Option<PathBuf>> = LazyLock::new(haloscope_runtime::rank_dir);
    let path = CString::new(FOLDER.as_ref()?.join(name).into_os_string().into_vec()).ok()?;
    let flags = libc::O_RDWR | libc::O_CLOEXEC;
    // SAFETY: the path is a C string, and the descriptor is new.
    unsafe {
        let descriptor = libc::syscall(libc::SYS_openat, libc::AT_FDCWD, path.as_ptr(), flags);
        (descriptor >= 0).then(|| File::from_raw_fd(descriptor as _))
    }
}

/// Rings, and waits to be told whether to go by. As in gdb, no signal's handler runs meanwhile.
fn stay(arrival: Arrival) -> Option<()> {
    let (mut bell, mut answer, mut word) = (pipe(BELL)?, pipe(ANSWER)?, [0]);
    // SAFETY: a set of signals is plain bits.
    unsafe {
        let [mut all, mut before]: [libc::sigset_t; 2] = std::mem::zeroed();
        libc::sigfillset(&mut all);
        libc::pthread_sigmask(libc::SIG_BLOCK, &all, &mut before);
        let heard = bell.write_all(bytes_of(&arrival)).and_then(|()| answer.read_exact(&mut word));
        libc::pthread_sigmask(libc::SIG_SETMASK, &before, std::ptr::null_mut());
        heard.ok().filter(|()| word == [GO])
    }
}

/// `Some` if the thread may go by. One thread at a time may call it.
pub fn lets_by(slot: usize, frame: u64, is_main: bool) -> Option<()> {
    let (address, memory) = MAPPED.as_ref()?;
    // SAFETY: it is made of numbers, and the debugger changes no sieve that is in use but for `allowed`.
    let sieves = unsafe { &mut *(*address as *mut Sieves) };
    let sieve = sieves.all.get(slot)?;
    let quiet = sieve.quiet as *mut u32;
    // SAFETY: it lies in the virtual GPU's state.
    if !quiet.is_null() && unsafe { quiet.read_volatile() } != 0 {
        return Some(());
    }
    let here = &raw const slot as u64;
    let top = if MAIN_STACK.contains(&here) { MAIN_STACK.end } else { frame };
    let windows = [const { std::mem::MaybeUninit::uninit() }; WINDOWS];
    let mut reader = Reader { memory, stack: here..top, starts: [0; WINDOWS], windows, filled: 0 };
    let mut value =
        |piece| evaluate(sieve.piece(piece)?, frame, &mut |at, size| reader.load(at, size));
    if sieve.ends[0] != 0 && value(0)? == 0 {
        return Some(());
    }
    if sieve.logged == 0 {
        let hits = &mut sieves.counts.hits[slot];
        if *hits >= sieve.allowed && sieve.rings != 0 && is_main {
            return stay(Arrival { sieve: slot as u64, frame });
        }
        (*hits < sieve.allowed).then(|| *hits += 1)?;
    } else {
        let rows = sieves.counts.rows;
        (rows - word(&raw const sieves.taken as u64).load(Acquire) < LOG_ROWS as u64)
            .then_some(())?;
        let mut row = Row { sieve: slot as u64, values: Default::default() };
        for (piece, logged) in (1..=sieve.logged as usize).zip(&mut row.values) {
            *logged = value(piece)?;
        }
        sieves.log[rows as usize % LOG_ROWS] = row;
        word(&raw const sieves.counts.rows as u64).store(rows + 1, Release);
    }
    if !quiet.is_null() {
        // SAFETY: as above.
        unsafe { quiet.write_volatile(1) };
    }
    Some(())
}
