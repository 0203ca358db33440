//! Gives a second run the inputs that the first had, where the user has changed them since.

use std::ffi::{CStr, CString, OsStr, c_char};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use haloscope_base::files::tidy;
use haloscope_base::undo::INPUTS;

use crate::SETTINGS;

/// Each input, and its copy.
pub type Copies = Vec<(PathBuf, CString)>;

pub fn find() -> Option<Copies> {
    let all: Vec<(PathBuf, PathBuf)> = serde_json::from_str(&std::env::var(INPUTS).ok()?).ok()?;
    all.into_iter()
        .map(|(path, copy)| Some((path, CString::new(copy.into_os_string().into_vec()).ok()?)))
        .collect()
}

/// # Safety
/// `path` is null or a C string.
pub unsafe fn as_before(path: *const c_char) -> *const c_char {
    let Some(copies) = SETTINGS.get().and_then(|it| it.inputs.as_ref()).filter(|_| !path.is_null())
    else {
        return path;
    };
    // SAFETY: the caller's promise.
    let named = Path::new(OsStr::from_bytes(unsafe { CStr::from_ptr(path) }.to_bytes()));
    let whole = std::path::absolute(named).map(|it| tidy(&it)).unwrap_or_default();
    copies.iter().find(|it| it.0 == whole).map_or(path, |it| it.1.as_ptr())
}
