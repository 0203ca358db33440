//! The C library's functions that the witness stands in front of.

use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use haloscope_base::files::{Deed, Stamp};
use libc::{AT_FDCWD as HERE, FILE, O_RDONLY, O_RDWR, O_TRUNC, O_WRONLY};

use crate::log::{Place, note};
use crate::undo::{self, Undo, keep, keep_name};
use crate::{SETTINGS, chance, inputs};

type Text = *const c_char;

/// By descriptor: open for both, and not read yet. Fortran opens inputs and outputs alike.
static UNDECIDED: [AtomicBool; 1024] = [const { AtomicBool::new(false) }; 1024];

/// By descriptor: no copy is kept until it is written.
static UNKEPT: [AtomicBool; 1024] = [const { AtomicBool::new(false) }; 1024];

/// Defines each function as `$watch`, which is given the call of the real one to make.
macro_rules! stand_before {
    ($([$($name:ident),+] $parameters:tt -> $result:ty = $watch:expr;)+) => {
        $($(stand_before!(@one $name $parameters $result, $watch);)+)+

        /// Ahead of need, since looking one up is not safe in a signal handler.
        pub fn find_real() {
            $($($name::real();)+)+
        }
    };
    (@given path $path:ident) => { inputs::as_before($path) };
    (@given $other:ident $value:ident) => { $value };
    (@one $name:ident ($($parameter:ident: $kind:ty),*) $result:ty, $watch:expr) => {
        mod $name {
            use super::*;

            type Real = unsafe extern "C-unwind" fn($($kind),*) -> $result;

            pub fn real() -> Option<Real> {
                // SAFETY: a C library that has it has it with this type.
                unsafe { haloscope_runtime::hidden!(stringify!($name), Real) }
            }

            // A thread may be cancelled inside, which unwinds.
            #[unsafe(no_mangle)]
            unsafe extern "C-unwind" fn $name($($parameter: $kind),*) -> $result {
                // SAFETY: a program that calls it has a C library that has it, and the arguments
                // are the caller's.
                unsafe {
                    let real = real().unwrap_unchecked();
                    $(let $parameter = stand_before!(@given $parameter $parameter);)*
                    let watch: unsafe fn(&dyn Fn() -> $result, $($kind),*) -> $result = $watch;
                    watch(&|| real($($parameter),*), $($parameter),*)
                }
            }
        }
    };
}

stand_before! {
    [open, open64, __open_2, __open64_2] (path: Text, flags: c_int, mode: c_uint) -> c_int =
        |call, path, flags, _| opening(call, Place::new(HERE, path), flags);
    [openat, openat64, __openat_2, __openat64_2]
        (folder: c_int, path: Text, flags: c_int, mode: c_uint) -> c_int =
        |call, folder, path, flags, _| opening(call, Place::new(folder, path), flags);
    [creat, creat64] (path: Text, mode: c_uint) -> c_int =
        |call, path, _| opening(call, Place::new(HERE, path), O_WRONLY | O_TRUNC);
    [fopen, fopen64] (path: Text, mode: Text) -> *mut FILE =
        |call, path, mode| opening_stream(call, path, mode);
    [freopen, freopen64] (path: Text, mode: Text, old: *mut FILE) -> *mut FILE =
        |call, path, mode, _| opening_stream(call, path, mode);
    [read] (file: c_int, to: *mut c_void, size: usize) -> isize =
        |call, file, to, size| {
            let bytes = reading(file, call);
            if (file, bytes) == (libc::STDIN_FILENO, 0) && size > 0 {
                haloscope_runtime::input::tell_of_end(haloscope_runtime::Stack::here);
            }
            chance::was_read(file, to as usize, bytes as usize);
            bytes
        };
    [pread, pread64] (file: c_int, to: *mut c_void, size: usize, at: i64) -> isize =
        |call, file, _, _, _| reading(file, call);
    [write] (file: c_int, from: *const c_void, size: usize) -> isize =
        |call, file, _, _| if may_write(file) { call() } else { -1 };
    [pwrite, pwrite64, pwritev, pwritev64] (file: c_int, from: *const c_void, size: usize, at: i64) -> isize =
        |call, file, _, _, _| if may_write(file) { call() } else { -1 };
    [ftruncate, ftruncate64] (file: c_int, size: i64) -> c_int =
        |call, file, _| if may_write(file) { call() } else { -1 };
    [stat, stat64] (path: Text, to: *mut c_void) -> c_int =
        |call, path, _| dated(call(), path);
    [__xstat, __xstat64] (version: c_int, path: Text, to: *mut c_void) -> c_int =
        |call, _, path, _| dated(call(), path);
    [unlink, remove, rmdir] (path: Text) -> c_int =
        |call, path| removing(Place::new(HERE, path), call);
    [unlinkat] (folder: c_int, path: Text, flags: c_int) -> c_int =
        |call, folder, path, _| removing(Place::new(folder, path), call);
    [rename, link, symlink] (old: Text, new: Text) -> c_int =
        |call, old, new| naming(call, Place::new(HERE, old), Place::new(HERE, new));
    [renameat] (from: c_int, old: Text, to: c_int, new: Text) -> c_int =
        |call, from, old, to, new| naming(call, Place::new(from, old), Place::new(to, new));
    [renameat2, linkat] (from: c_int, old: Text, to: c_int, new: Text, flags: c_uint) -> c_int =
        |call, from, old, to, new, _| naming(call, Place::new(from, old), Place::new(to, new));
    [symlinkat] (old: Text, to: c_int, new: Text) -> c_int =
        |call, old, to, new| naming(call, Place::new(to, old), Place::new(to, new));
    [truncate, truncate64] (path: Text, size: i64) -> c_int =
        |call, path, _| if keep(Place::new(HERE, path)) { call() } else { -1 };
    [mkdir] (path: Text, mode: c_uint) -> c_int =
        |call, path, _| making_folder(call, Place::new(HERE, path));
    [mkdirat] (folder: c_int, path: Text, mode: c_uint) -> c_int =
        |call, folder, path, _| making_folder(call, Place::new(folder, path));
}

fn opening(call: &dyn Fn() -> c_int, place: Option<Place>, flags: c_int) -> c_int {
    let changes = flags & (libc::O_ACCMODE | libc::O_CREAT | O_TRUNC) != O_RDONLY;
    // Its user may edit an input meanwhile, which must not be taken back.
    let may_be_input = Undo::get().is_some_and(|it| it.has_fortran)
        && flags & (libc::O_ACCMODE | O_TRUNC) == O_RDWR
        && place.and_then(Place::stamp).is_some();
    if changes && !may_be_input && !keep(place) {
        return -1;
    }
    let file = opened(call(), place, flags);
    UNKEPT.get(file as usize).inspect(|flag| flag.store(may_be_input, Relaxed));
    file
}

fn may_write(file: c_int) -> bool {
    let Some(flag) = UNKEPT.get(file as usize).filter(|it| it.load(Relaxed)) else { return true };
    let is_kept = keep(Some(Place::of_descriptor(file)));
    flag.store(!is_kept, Relaxed);
    is_kept
}

fn opened(file: c_int, place: Option<Place>, flags: c_int) -> c_int {
    let mut is_undecided = false;
    if let Some(place) = place.filter(|_| file >= 0 && flags & libc::O_PATH == 0)
        && let Some(stamp) = Place::of_descriptor(file).stamp()
    {
        let deed = match flags & libc::O_ACCMODE {
            O_RDONLY => Deed::Read,
            _ if stamp.size == 0 => Deed::Written,
            _ => Deed::Amended,
        };
        is_undecided = deed == Deed::Amended && flags & libc::O_ACCMODE == O_RDWR;
        note(deed, place, stamp);
        if deed == Deed::Read {
            undo::is_needed_whole(stamp);
        }
    } else if place.is_some() && file >= 0 {
        chance::opened(file);
    }
    UNDECIDED.get(file as usize).inspect(|flag| flag.store(is_undecided, Relaxed));
    file
}

/// # Safety
/// They are the arguments of `fopen`.
unsafe fn opening_stream(call: &dyn Fn() -> *mut FILE, path: Text, mode: Text) -> *mut FILE {
    // SAFETY: the caller's promise.
    let (place, mode) = unsafe { (Place::new(HERE, path), CStr::from_ptr(mode).to_bytes()) };
    let (reads, both) = (mode.starts_with(b"r"), mode.contains(&b'+'));
    let stream = if (both || !reads) && !keep(place) { std::ptr::null_mut() } else { call() };
    if !stream.is_null() {
        // SAFETY: it is open.
        let file = unsafe { libc::fileno(stream) };
        // A stream's reads do not come by here, so one that may read counts as read.
        if reads {
            opened(file, place, O_RDONLY);
        }
        if both || !reads {
            opened(file, place, O_WRONLY);
        }
    }
    stream
}

fn reading(file: c_int, call: &dyn Fn() -> isize) -> isize {
    if UNDECIDED.get(file as usize).is_some_and(|flag| flag.load(Relaxed)) {
        opened(file, Some(Place::of_descriptor(file)), O_RDONLY);
    }
    call()
}

/// # Safety
/// `path` is null or a C string.
unsafe fn dated(status: c_int, path: Text) -> c_int {
    if status == 0
        && SETTINGS.get().is_some_and(|settings| settings.is_build_system)
        // SAFETY: the caller's promise.
        && let Some(place) = unsafe { Place::new(HERE, path) }
        && let Some(stamp) = place.stamp()
    {
        note(Deed::Dated, place, stamp);
    }
    status
}

fn removing(place: Option<Place>, call: &dyn Fn() -> c_int) -> c_int {
    let was = place.and_then(|place| Some((place, place.stamp()?)));
    let status = if keep_name(place) { call() } else { -1 };
    if let Some((place, stamp)) = was.filter(|_| status == 0) {
        note(Deed::Removed, place, stamp);
    }
    status
}

fn naming(call: &dyn Fn() -> c_int, old: Option<Place>, new: Option<Place>) -> c_int {
    old.and_then(Place::stamp).into_iter().for_each(undo::is_needed_whole);
    let status = if keep_name(old) && keep_name(new) { call() } else { -1 };
    if let (0, Some(old), Some(new)) = (status, old, new)
        && let Some(stamp) = new.stamp()
    {
        note(Deed::Source, old, stamp);
        note(Deed::Named, new, stamp);
    }
    status
}

fn making_folder(call: &dyn Fn() -> c_int, place: Option<Place>) -> c_int {
    let status = if keep_name(place) { call() } else { -1 };
    if let (0, Some(place)) = (status, place) {
        note(Deed::FolderMade, place, Stamp::default());
    }
    status
}
