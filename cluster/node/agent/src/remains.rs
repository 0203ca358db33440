//! What a job leaves behind when its processes are killed, and clearing it away.

use std::fs;
use std::hash::{BuildHasher, RandomState};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use haloscope_base::crash::SEGMENT_PREFIX;
use nix::sys::signal::{Signal, kill};
use nix::sys::wait::{WaitPidFlag, waitpid};
use nix::unistd::{Pid, getuid};

/// Memory-backed, because ranks map files in their folders.
pub const SHARED_MEMORY: &str = "/dev/shm";
/// A process that is stuck in a driver cannot be killed, and must not hold up the rest.
const DYING_TIME: Duration = Duration::from_secs(1);

pub fn new_folder_name() -> PathBuf {
    Path::new(SHARED_MEMORY).join(format!("haloscope-{:016x}", RandomState::new().hash_one(())))
}

/// Makes each descendant whose parent dies a child of this process, where it can be found.
pub fn adopt_orphans() -> io::Result<()> {
    Ok(nix::sys::prctl::set_child_subreaper(true)?)
}

fn children() -> Vec<Pid> {
    let threads = procfs::process::Process::myself().and_then(|own| own.tasks());
    let lists = threads.into_iter().flatten().flatten().flat_map(|thread| thread.children());
    lists.flatten().map(|child| Pid::from_raw(child as i32)).collect()
}

/// Collects the orphans that have ended. Those in `awaited` are left to whoever started them.
pub fn reap_orphans(awaited: &[u32]) {
    for child in children().into_iter().filter(|it| !awaited.contains(&(it.as_raw() as u32))) {
        let _ = waitpid(child, Some(WaitPidFlag::WNOHANG));
    }
}

/// Returns when none is left, or after `patience`.
pub fn await_descendants(patience: Duration) {
    reap_descendants(patience, || {});
}

/// Kills generation after generation, as each becomes this process's own.
pub fn end_descendants() {
    reap_descendants(DYING_TIME, || {
        for child in children() {
            let _ = kill(child, Signal::SIGKILL);
        }
    });
}

fn reap_descendants(patience: Duration, before_each: impl Fn()) {
    let started = Instant::now();
    while started.elapsed() < patience {
        before_each();
        match waitpid(None, Some(WaitPidFlag::WNOHANG)) {
            Ok(status) if status.pid().is_none() => std::thread::sleep(Duration::from_millis(1)),
            Ok(_) => {}
            Err(_) => return,
        }
    }
}

/// Deletes a job's folder, in which a dying process may still be making a file, and MPI's segments.
pub fn remove_folder(folder: &Path) {
    let entries = |folder: PathBuf| fs::read_dir(folder).into_iter().flatten().flatten();
    for entry in entries(folder.into()).flat_map(|rank| entries(rank.path())) {
        if entry.file_name().to_string_lossy().starts_with(SEGMENT_PREFIX) {
            let _ = fs::read_link(entry.path()).and_then(fs::remove_file);
        }
    }
    let is_busy = |error: io::Error| error.kind() == ErrorKind::DirectoryNotEmpty;
    for _ in 0..10 {
        if !fs::remove_dir_all(folder).is_err_and(is_busy) {
            break;
        }
    }
}

/// Kills a rank, if it is still there, with the programs that it has started.
pub fn end_rank(leader: u32, folder: &Path) {
    // `timeout` takes its program out of a script's group.
    let program = haloscope_base::process::program(folder).filter(|&pid| pid != leader);
    crate::process::signal_group(leader, Signal::SIGKILL);
    program.inspect(|&pid| _ = kill(Pid::from_raw(pid as i32), Signal::SIGKILL));
    for pid in [leader].into_iter().chain(program) {
        // LLVM's OpenMP runtime deletes its mark only if the program ends in good order.
        let _ = fs::remove_file(format!("{SHARED_MEMORY}/__KMP_REGISTERED_LIB_{pid}_{}", getuid()));
    }
}
