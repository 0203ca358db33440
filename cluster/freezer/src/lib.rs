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
use std::sync::OnceLock;
use std::time::Duration;

use haloscope_freezer_record::{CRASH_FILE, Cause, HOLD_FILE, HOLD_VARIABLE, write_crash};
use haloscope_record::{process, symbols};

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
    let Some(dir) = haloscope_record::rank_dir() else { return };
    let pid = std::process::id().to_string();
    let is_child = std::env::var(INSIDE_VARIABLE).is_ok_and(|program| program != pid);
    let has_mpi = !next_symbol(c"PMPI_Get_processor_name").is_null();
    // What the program starts may crash as it likes, unless that is the rank proper.
    if is_child && (!has_mpi || process::program(&dir).is_some_and(has_mpi_loaded)) {
        return;
    }
    let is_users = has_mpi || process::is_users();
    if is_users {
        // SAFETY: no other thread runs before `main`.
        unsafe { std::env::set_var(INSIDE_VARIABLE, pid) };
        // Of two in a pipeline, the one that the kernel has named.
        if has_mpi || process::is_named() == Some(true) || process::program(&dir).is_none() {
            let _ = process::claim(&dir);
        }
    }
    admit_agent();
    let Ok(crash_file) = CString::new(dir.join(CRASH_FILE).into_os_string().into_vec()) else {
        return;
    };
    RANK.get_or_init(|| Rank { pid: std::process::id() as libc::pid_t, crash_file });
    signals::install();
    exits::install();
    let hold = dir.join(HOLD_FILE);
    let is_awaited = process::is_named().unwrap_or(is_users);
    if is_awaited && std::env::var_os(HOLD_VARIABLE).is_some() && File::create(&hold).is_ok() {
        while hold.exists() {
            std::thread::sleep(Duration::from_millis(2));
        }
    }
}

fn has_mpi_loaded(pid: u32) -> bool {
    std::fs::read_to_string(format!("/proc/{pid}/maps")).is_ok_and(|maps| maps.contains("/libmpi"))
}

/// Under Yama, the leave that the wrapper has given does not pass to a script's children.
fn admit_agent() {
    let agent = std::env::var(haloscope_record::AGENT_PID_VARIABLE).ok();
    if let Some(agent) = agent.and_then(|pid| pid.parse::<libc::c_ulong>().ok()) {
        // SAFETY: it takes only numbers, and fails only without Yama, where it is not needed.
        unsafe { libc::syscall(libc::SYS_prctl, libc::PR_SET_PTRACER, agent, 0, 0, 0) };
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
    symbols::in_plain_sight(name).unwrap_or(0) as *mut c_void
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
