//! Notes the shared memory that MPICH makes, so that the agent can delete it.
//!
//! MPICH deletes a segment's file once all ranks have mapped it, which a killed job never does, and
//! has no setting for where the file goes.

use std::ffi::{CStr, OsStr, c_char, c_int};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use haloscope_base::crash::SEGMENT_PREFIX;

const MPICHS_OWN: &str = "mpich_shar_tmp";

/// # Safety
/// As for the C library's function.
#[unsafe(no_mangle)]
unsafe extern "C" fn mkstemp(template: *mut c_char) -> c_int {
    // SAFETY: with no flags it is the same function, and the caller's template is a string.
    let (file, path) = unsafe { (libc::mkostemp(template, 0), CStr::from_ptr(template)) };
    let path = Path::new(OsStr::from_bytes(path.to_bytes()));
    if file >= 0
        && let Some(name) = path.file_name().and_then(OsStr::to_str)
        && name.starts_with(MPICHS_OWN)
        && let Some(dir) = haloscope_runtime::rank_dir()
    {
        let _ = std::os::unix::fs::symlink(path, dir.join(format!("{SEGMENT_PREFIX}{name}")));
    }
    file
}
