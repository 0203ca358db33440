//! Hands gdb the library in `preload/`, from memory, since a node may have no folder to run it from.

use std::fs::File;
use std::io::Write;
use std::os::fd::{AsRawFd, FromRawFd};
use std::process::Command;
use std::sync::LazyLock;

const LIBRARY: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/libregisters.so"));

/// Without it, gdb only fails to call functions, and says so.
static FILE: LazyLock<Option<File>> = LazyLock::new(|| {
    // SAFETY: the name ends with a NUL, and the descriptor is new.
    let mut file = unsafe {
        let descriptor = libc::memfd_create(c"registers".as_ptr(), libc::MFD_CLOEXEC);
        (descriptor >= 0).then(|| File::from_raw_fd(descriptor))?
    };
    file.write_all(LIBRARY).ok().map(|()| file)
});

pub(crate) fn add_to(gdb: &mut Command) {
    if let Some(file) = FILE.as_ref() {
        let theirs = std::env::var("LD_PRELOAD").unwrap_or_default();
        let ours = format!("/proc/{}/fd/{}", std::process::id(), file.as_raw_fd());
        gdb.env("LD_PRELOAD", format!("{ours}:{theirs}"));
    }
}
