//! Clocks and seeds, which a second run reads as the first did.

use std::ffi::{CStr, c_int};
use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use haloscope_base::whose::is_user_module;
use haloscope_runtime::readings::Readings;
use haloscope_runtime::{Stack, locate, symbols};

use crate::SETTINGS;

/// A program that draws more at once wants noise, and no seed.
const LONGEST_SEED: usize = 1 << 16;

static READINGS: Readings = Readings::new("readings", reads_for_the_program);
/// By descriptor: the program has opened `/dev/urandom`, or its twin.
static RANDOM: [AtomicBool; 1024] = [const { AtomicBool::new(false) }; 1024];

/// MPI and GPU runtimes keep their own time, which must be the true one.
fn reads_for_the_program(module: &Path) -> bool {
    let name = module.file_name().unwrap_or_default().to_string_lossy();
    let runtimes =
        ["libgfortran", "libgomp", "libomp.", "libstdc++", "libc++", "libpython", "python"];
    is_user_module(module) || runtimes.iter().any(|it| name.starts_with(it))
}

fn kept(caller: usize, live: usize) -> usize {
    match SETTINGS.get().is_some_and(|it| it.is_recorded) {
        true => READINGS.pass(caller, live as u64) as usize,
        false => live,
    }
}

/// # Safety
/// `start` is null, or the call has just written so many bytes there.
unsafe fn keep_bytes(caller: usize, start: usize, bytes: usize) {
    if start != 0 && bytes <= LONGEST_SEED {
        // SAFETY: the caller's promise.
        for part in unsafe { std::slice::from_raw_parts_mut(start as *mut u8, bytes) }.chunks_mut(8)
        {
            let mut word = [0; 8];
            word[..part.len()].copy_from_slice(part);
            part.copy_from_slice(
                &kept(caller, usize::from_le_bytes(word)).to_le_bytes()[..part.len()],
            );
        }
    }
}

/// A `timespec` or a `timeval`, as one number, which changes little from call to call.
///
/// # Safety
/// As for [`keep_bytes`].
unsafe fn keep_time(caller: usize, time: usize) {
    const PARTS: usize = 1_000_000_000;
    // SAFETY: the caller's promise.
    if let Some([seconds, part]) = unsafe { (time as *mut [usize; 2]).as_mut() } {
        let whole = kept(caller, *seconds * PARTS + *part);
        (*seconds, *part) = (whole / PARTS, whole % PARTS);
    }
}

/// Each function takes up to four words. `$call` makes the real one.
macro_rules! stand_before {
    ($($($name:literal)|+ => |$call:ident, $caller:ident, $arguments:pat_param| $body:expr;)+) => {
        $($(const _: () = {
            #[unsafe(naked)]
            #[unsafe(export_name = $name)]
            extern "C" fn symbol() {
                std::arch::naked_asm!("mov r8, [rsp]", "jmp {}", sym watch);
            }

            unsafe extern "C-unwind" fn watch(a: usize, b: usize, c: usize, d: usize, $caller: usize) -> usize {
                type Real = unsafe extern "C-unwind" fn(usize, usize, usize, usize) -> usize;
                static REAL: AtomicUsize = AtomicUsize::new(0);
                // SAFETY: a program that calls it has a library that has it, and the arguments are the
                // caller's. What the real one has written can be written again.
                unsafe {
                    if REAL.load(Relaxed) == 0 {
                        let name = CStr::from_bytes_with_nul_unchecked(concat!($name, "\0").as_bytes());
                        REAL.store(symbols::next(name, Some($caller)).unwrap_or(0), Relaxed);
                    }
                    let $call = |a| std::mem::transmute::<usize, Real>(REAL.load(Relaxed))(a, b, c, d);
                    let $arguments = [a, b, c, d];
                    $body
                }
            }
        };)+)+
    };
}

fn succeeded(status: usize) -> bool {
    status as c_int == 0
}

stand_before! {
    "srand" | "srandom" | "srand48" => |call, caller, [seed, ..]| call(kept(caller, seed));
    "clock" | "arc4random" | "_ZNSt13random_device9_M_getvalEv" => |call, caller, [own, ..]| kept(caller, call(own));
    "time" => |call, caller, [to, ..]| {
        let time = kept(caller, call(0));
        (to as *mut usize).as_mut().into_iter().for_each(|it| *it = time);
        time
    };
    "times" => |call, caller, [to, ..]| {
        let ticks = call(to);
        keep_bytes(caller, to, size_of::<libc::tms>());
        kept(caller, ticks)
    };
    "gettimeofday" => |call, caller, [to, ..]| {
        let status = call(to);
        keep_time(caller, if succeeded(status) { to } else { 0 });
        status
    };
    "clock_gettime" => |call, caller, [clock, to, ..]| {
        let status = call(clock);
        keep_time(caller, if succeeded(status) { to } else { 0 });
        status
    };
    "getrusage" => |call, caller, [who, to, ..]| {
        let status = call(who);
        keep_bytes(caller, if succeeded(status) { to } else { 0 }, size_of::<libc::rusage>());
        status
    };
    "getentropy" => |call, caller, [to, bytes, ..]| {
        let status = call(to);
        keep_bytes(caller, if succeeded(status) { to } else { 0 }, bytes);
        status
    };
    "getrandom" => |call, caller, [to, ..]| {
        let bytes = call(to);
        keep_bytes(caller, to, bytes);
        bytes
    };
    "fread" => |call, _caller, [to, size, _, stream]| {
        let items = call(to);
        if HAS_RANDOM.load(Relaxed) {
            was_read(libc::fileno(stream as _), to, items * size);
        }
        items
    };
}

static HAS_RANDOM: AtomicBool = AtomicBool::new(false);

fn is_random(file: c_int) -> bool {
    let mut status = std::mem::MaybeUninit::<libc::stat>::uninit();
    // SAFETY: the call fills in the record when it succeeds.
    let status = unsafe {
        (libc::syscall(libc::SYS_fstat, file, &mut status) == 0).then(|| status.assume_init())
    };
    status.is_some_and(|it| {
        it.st_mode & libc::S_IFMT == libc::S_IFCHR
            && [8, 9].map(|it| libc::makedev(1, it)).contains(&it.st_rdev)
    })
}

/// Called for what is no plain file.
pub fn opened(file: c_int) {
    if SETTINGS.get().is_some_and(|it| it.is_recorded) && is_random(file) {
        let callers = locate(&Stack::here().0).into_iter();
        let mut callers = callers.filter(|it| !it.module.ends_with(haloscope_base::files::LIBRARY));
        if callers.next().is_some_and(|it| reads_for_the_program(&it.module)) {
            RANDOM.get(file as usize).inspect(|flag| flag.store(true, Relaxed));
            HAS_RANDOM.store(true, Relaxed);
        }
    }
}

/// # Safety
/// As for [`keep_bytes`].
pub unsafe fn was_read(file: c_int, start: usize, bytes: usize) {
    let Some(flag) = RANDOM.get(file as usize).filter(|it| it.load(Relaxed)) else { return };
    // The number may have gone to another file.
    flag.store(is_random(file), Relaxed);
    if flag.load(Relaxed) {
        // SAFETY: the caller's promise.
        unsafe { keep_bytes(haloscope_runtime::readings::UNKNOWN_CALLER, start, bytes) };
    }
}
