//! Which of a rank's processes is its program. A script, `env` or `timeout` may come before it.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

/// The inode of the executable that the kernel takes for the program, if it has found one.
pub const PROGRAM_VARIABLE: &str = "HALOSCOPE_PROGRAM";
/// In the rank's folder: the pid of the program.
const FILE: &str = "process";

/// Whether an executable came with the machine, as shells and tools do.
pub fn is_installed(executable: &Path) -> bool {
    ["/bin", "/sbin", "/usr/bin", "/usr/sbin", "/usr/lib", "/usr/libexec"]
        .iter()
        .any(|folder| executable.starts_with(folder))
}

/// Whether this process runs the executable that the kernel has named. `None` if it has named none.
pub fn is_named() -> Option<bool> {
    let named = std::env::var(PROGRAM_VARIABLE).ok()?;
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
    pid.parse().ok().filter(|&pid| birth(pid).as_deref() == Some(born))
}

/// When a living process started, which tells it from a later one with its pid.
fn birth(pid: u32) -> Option<String> {
    let status = std::fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
    let mut fields = status.rsplit_once(") ")?.1.split(' ');
    fields.next().filter(|&state| state != "Z")?;
    fields.nth(18).map(str::to_owned)
}
