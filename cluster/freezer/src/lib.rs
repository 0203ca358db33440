//! Preloaded into each rank, to park it when it crashes.
//!
//! A rank that dies makes the launcher kill the rest. One that is parked in a signal handler keeps
//! its stack and memory, and the whole job with it, until the agent has attached a debugger.

mod exits;
mod segments;
mod signals;

use std::ffi::{CStr, CString, c_void};
use std::fs::File;
use std::os::fd::FromRawFd;
use std::os::unix::ffi::OsStringExt;
use std::path::Path;
use std::sync::OnceLock;
use std::time::Duration;

use haloscope_freezer_record::{
    CRASH_FILE, Cause, HOLD_FILE, HOLD_VARIABLE, MPI_PROCESS_FILE, mpi_process, write_crash,
};

/// Holds the pid of the process that the wrapper started, so that its descendants know themselves.
const FIRST_PROCESS_FILE: &str = "first-process";

/// Set only in a process that is to be frozen.
static RANK: OnceLock<Rank> = OnceLock::new();

struct Rank {
    pid: libc::pid_t,
    crash_file: CString,
}

#[used]
#[unsafe(link_section = ".init_array")]
static AT_LOAD: extern "C" fn() = start;

extern "C" fn start() {
    let Some(dir) = haloscope_record::rank_dir() else { return };
    let is_first = is_first_process(&dir);
    // A script may start the rank proper. Other children may crash as they like.
    let has_mpi = !next_symbol(c"PMPI_Get_processor_name").is_null();
    let is_mpi_process = has_mpi
        && mpi_process(&dir).is_none()
        && std::fs::write(dir.join(MPI_PROCESS_FILE), std::process::id().to_string()).is_ok();
    if !is_first && !is_mpi_process {
        return;
    }
    let Ok(crash_file) = CString::new(dir.join(CRASH_FILE).into_os_string().into_vec()) else {
        return;
    };
    RANK.get_or_init(|| Rank { pid: std::process::id() as libc::pid_t, crash_file });
    signals::install();
    exits::install();
    let hold = dir.join(HOLD_FILE);
    if is_first && std::env::var_os(HOLD_VARIABLE).is_some() && File::create(&hold).is_ok() {
        while hold.exists() {
            std::thread::sleep(Duration::from_millis(2));
        }
    }
}

/// True again after an `exec`, which keeps the pid.
fn is_first_process(dir: &Path) -> bool {
    let (file, pid) = (dir.join(FIRST_PROCESS_FILE), std::process::id().to_string());
    match std::fs::read_to_string(&file) {
        Ok(first) => first == pid,
        Err(_) => std::fs::write(file, pid).is_ok(),
    }
}

/// Tells the agent and never returns, unless this process is not the rank or cannot tell.
/// It is safe in a signal handler.
fn freeze(cause: Cause, message: &[u8]) {
    // SAFETY: these calls take no pointers but a C string that lives for ever, and the descriptor
    // is ours alone.
    unsafe {
        let Some(rank) = RANK.get().filter(|rank| rank.pid == libc::getpid()) else { return };
        let flags = libc::O_WRONLY | libc::O_CREAT | libc::O_EXCL | libc::O_CLOEXEC;
        let is_told = match libc::open(rank.crash_file.as_ptr(), flags, 0o600) {
            // Another thread may have been first.
            -1 => *libc::__errno_location() == libc::EEXIST,
            file => write_crash(File::from_raw_fd(file), rank.pid, libc::gettid(), cause, message)
                .is_ok(),
        };
        if is_told {
            loop {
                libc::pause();
            }
        }
    }
}

/// The definition that ours hides, or null.
fn next_symbol(name: &CStr) -> *mut c_void {
    // SAFETY: the name is a C string.
    unsafe { libc::dlsym(libc::RTLD_NEXT, name.as_ptr()) }
}

/// The file and the exported symbol that hold a code address; empty where unknown.
fn describe(address: *const c_void) -> [&'static str; 2] {
    // SAFETY: `dladdr` fills in a record of pointers, for which zero is valid, with strings that
    // live as long as their library; ours are used at once.
    unsafe {
        let mut info: libc::Dl_info = std::mem::zeroed();
        libc::dladdr(address, &mut info);
        [info.dli_fname, info.dli_sname].map(|text| {
            if text.is_null() { "" } else { CStr::from_ptr(text).to_str().unwrap_or("") }
        })
    }
}
