//! Which of a rank's processes is its program. A script, `env` or `timeout` may come before it.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

use procfs::process::Process;

use crate::settings;
use crate::whose::is_installed;

/// The name that a rank gives to the threads of a BLAS, which never call MPI.
pub const BLAS_THREAD: &std::ffi::CStr = c"blas-worker";

/// How the names begin of the threads of a GPU's driver: the one that a rank gives them, and CUDA's own.
pub const DRIVER_THREADS: [&std::ffi::CStr; 2] = [c"gpu-driver", c"cuda"];

/// In the rank's folder: the pid of the program.
const FILE: &str = "process";

/// Whether this process runs the executable that the kernel has named. `None` if it has named none.
pub fn is_named() -> Option<bool> {
    let named = std::env::var(settings::PROGRAM).ok()?;
    Some(Path::new("/proc/self/exe").metadata().is_ok_and(|own| own.ino().to_string() == named))
}

/// Whether this process runs the user's code, and not one of the machine's tools.
pub fn is_users() -> bool {
    is_named() == Some(true) || std::env::current_exe().is_ok_and(|own| !is_installed(&own))
}

/// Makes the calling process the rank's program.
pub fn claim(rank_dir: &Path) -> std::io::Result<()> {
    let pid = std::process::id();
    let draft = rank_dir.join(format!("{FILE}-{pid}"));
    std::fs::write(&draft, format!("{pid} {}", birth(pid).unwrap_or_default()))?;
    std::fs::rename(draft, rank_dir.join(FILE))
}

/// The program's process, while it lives.
pub fn program(rank_dir: &Path) -> Option<u32> {
    let claim = std::fs::read_to_string(rank_dir.join(FILE)).ok()?;
    let (pid, born) = claim.split_once(' ')?;
    pid.parse().ok().filter(|&pid| birth(pid).is_some_and(|it| it.to_string() == born))
}

/// `None` for one that has gone.
pub fn of(pid: u32) -> Option<Process> {
    Process::new(pid as i32).ok()
}

/// From the environment that the process started with.
pub fn variable(pid: u32, name: &str) -> Option<String> {
    of(pid)?.environ().ok()?.remove(std::ffi::OsStr::new(name))?.into_string().ok()
}

/// When a living process started, which tells it from a later one with its pid.
fn birth(pid: u32) -> Option<u64> {
    of(pid)?.stat().ok().filter(|status| status.state != 'Z').map(|status| status.starttime)
}
