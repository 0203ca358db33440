//! Preloaded into each rank, to park it when it crashes.
//!
//! A rank that dies makes the launcher kill the rest. One that is parked in a signal handler keeps
//! its stack and memory, and the whole job with it, until the agent has attached a debugger.

mod exceptions;
mod exits;
mod python;
mod segments;
mod signals;
mod threads;

use std::ffi::CString;
use std::fs::File;
use std::os::fd::FromRawFd;
use std::os::unix::ffi::OsStringExt;
use std::sync::OnceLock;

use haloscope_base::crash::{CRASH_FILE, Cause, write_crash};
use haloscope_base::hold::Hold;
use haloscope_base::maps::mappings;
use haloscope_base::process;
use haloscope_runtime::symbols;

/// Holds the pid of the user's program, so that the processes which it starts know themselves.
const INSIDE_VARIABLE: &str = "HALOSCOPE_INSIDE";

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
    let Some(dir) = haloscope_runtime::rank_dir() else { return };
    let pid = std::process::id().to_string();
    let is_child = std::env::var(INSIDE_VARIABLE).is_ok_and(|program| program != pid);
    let has_mpi = symbols::is_loaded(c"PMPI_Get_processor_name");
    // What the program starts may crash as it likes, unless that is the rank proper.
    if is_child && (!has_mpi || process::program(&dir).is_some_and(has_mpi_loaded)) {
        return;
    }
    let is_python = std::env::current_exe().is_ok_and(haloscope_base::python::is_interpreter);
    let is_script = is_python && haloscope_runtime::is_set(haloscope_base::settings::PYTHON);
    let is_users = has_mpi || is_script || !is_python && process::is_users();
    if is_users {
        // SAFETY: no other thread runs before `main`.
        unsafe { std::env::set_var(INSIDE_VARIABLE, pid) };
        // Of two in a pipeline, the one that the kernel has named.
        if has_mpi || process::is_named() == Some(true) || process::program(&dir).is_none() {
            let _ = process::claim(&dir);
        }
    }
    // The leave that the wrapper has given does not pass to a script's children.
    haloscope_runtime::admit_agent(0);
    let Ok(crash_file) = CString::new(dir.join(CRASH_FILE).into_os_string().into_vec()) else {
        return;
    };
    RANK.get_or_init(|| Rank { pid: std::process::id() as libc::pid_t, crash_file });
    // Its spare stack stays for good, since the program may crash in its last destructor.
    threads::prepare();
    signals::install();
    exits::install();
    if is_python {
        python::install();
    } else if process::is_named().unwrap_or(is_users)
        && !haloscope_runtime::is_set(haloscope_base::settings::PYTHON)
    {
        haloscope_runtime::hold(Hold::AtEntry);
    }
}

fn is_claimed() -> bool {
    haloscope_runtime::rank_dir().and_then(|it| process::program(&it)) == Some(std::process::id())
}

fn has_mpi_loaded(pid: u32) -> bool {
    mappings(pid).iter().any(|mapping| mapping.file.contains("/libmpi"))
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
            file => write_crash(
                File::from_raw_fd(file),
                rank.pid,
                haloscope_runtime::thread_id(),
                cause,
                message,
            )
            .is_ok(),
        };
        if is_told {
            loop {
                libc::pause();
            }
        }
    }
}
