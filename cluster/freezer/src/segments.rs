//! Notes the shared memory that MPICH and UCX make, so that the agent can delete it.
//!
//! Each deletes a segment's file soon after making it, which a rank killed in between never does.

use std::ffi::{CStr, OsStr, c_char, c_int, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use haloscope_freezer_record::SEGMENT_PREFIX;

/// How their names start. Any other file is the program's own, and may be meant to outlast it.
const MPIS_OWN: [&str; 2] = ["mpich_shar_tmp", "ucx_shm_posix_"];

fn note(path: &Path) {
    if let Some(name) = path.file_name().and_then(OsStr::to_str)
        && MPIS_OWN.iter().any(|start| name.starts_with(start))
        && let Some(dir) = haloscope_record::rank_dir()
    {
        let _ = std::os::unix::fs::symlink(path, dir.join(format!("{SEGMENT_PREFIX}{name}")));
    }
}

/// # Safety
/// As for the C library's function.
#[unsafe(no_mangle)]
unsafe extern "C" fn mkstemp(template: *mut c_char) -> c_int {
    // SAFETY: with no flags it is the same function, and the caller's template is a string.
    let (file, path) = unsafe { (libc::mkostemp(template, 0), CStr::from_ptr(template)) };
    if file >= 0 {
        note(Path::new(OsStr::from_bytes(path.to_bytes())));
    }
    file
}

/// # Safety
/// As for the C library's function.
#[unsafe(no_mangle)]
unsafe extern "C" fn shm_open(name: *const c_char, flags: c_int, mode: libc::mode_t) -> c_int {
    type Open = unsafe extern "C" fn(*const c_char, c_int, libc::mode_t) -> c_int;
    // SAFETY: the C library has the function, with this signature, and the caller's name is a string.
    let (file, name) = unsafe {
        let real = libc::dlsym(libc::RTLD_NEXT, c"shm_open".as_ptr());
        (std::mem::transmute::<*mut c_void, Open>(real)(name, flags, mode), CStr::from_ptr(name))
    };
    if file >= 0 && flags & libc::O_CREAT != 0 {
        note(&Path::new("/dev/shm").join(name.to_string_lossy().trim_start_matches('/')));
    }
    file
}
