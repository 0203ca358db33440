//! What a Python rank and its debugger agree on.

use std::ffi::CStr;
use std::path::{Path, PathBuf};

/// Haloscope's own module inside the rank.
pub const MODULE: &CStr = c"_haloscope";
/// The function that answers the request in the mailbox. It is told whether it may do so anywhere.
pub const SERVE: &str = "haloscope_python_serve";
/// The function that the rank calls when it has put a stop into the mailbox.
pub const STOP: &str = "haloscope_python_stop";

/// Marks an address that stands for a line of a script.
pub const SCRIPT_LINE: u64 = 1 << 62;

pub const SERVED: i32 = 0;
/// The interpreter is in the middle of something, and will call [`STOP`] as soon as it is not.
pub const BUSY: i32 = 1;
/// The thread is not Python's, or the interpreter has ended.
pub const ABSENT: i32 = 2;

/// It exists once the process has begun to run a script.
pub fn mailbox(rank_dir: &Path, pid: u32) -> PathBuf {
    rank_dir.join(format!("python-{pid}"))
}

/// Whether a program or a library is the interpreter.
pub fn is_interpreter(path: impl AsRef<Path>) -> bool {
    let name = path.as_ref().file_name().unwrap_or_default().to_string_lossy();
    let version = name.trim_start_matches("lib").strip_prefix("python");
    version.is_some_and(|it| it.is_empty() || it.starts_with(|it: char| it.is_ascii_digit()))
}
