//! Runs a rank under NVIDIA's compute-sanitizer, and turns its log into findings.
//!
//! ```text
//! rank wrapper -- compute-sanitizer -- its launcher -- `sanitized`, which becomes the program
//! ```

mod findings;
mod log;

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use haloscope_wire::{Ending, Program, Sanitizer};
use nix::sys::signal::Signal;
use nix::unistd::{Pid, setpgid};

pub use findings::Findings;

use crate::process::own_program;

/// In the rank's folder.
pub const LOG_FILE: &str = "sanitizer.log";
const PID_LINK: &str = "pid";

/// It reports each thread apart, and takes long over each report.
const COMMON: &str = "--print-limit 2000 --strip-paths no --backtrace-short no --target-processes all \
    --launch-timeout 0 --require-cuda-init no --check-exit-code no --max-connections 256";

fn options(tool: &str) -> &'static str {
    match tool {
        // Unpadded, a small overrun lands in the next allocation, and is not seen.
        "memcheck" => "--padding 256 --destroy-on-device-error kernel",
        "synccheck" => "--destroy-on-device-error kernel --report-api-errors no",
        // Its summaries name no block and no thread.
        "racecheck" => "--racecheck-report hazard",
        _ => "",
    }
}

/// What starts `program`. Only the program itself gets the libraries in `preload`.
pub fn command(sanitizer: &Sanitizer, program: &Program, preload: &str, folder: &Path) -> Command {
    let mut command = Command::new(&sanitizer.path);
    command.args(["--tool", &sanitizer.tool]).args(COMMON.split_whitespace());
    command.args(options(&sanitizer.tool).split_whitespace());
    command.arg("--log-file").arg(folder.join(LOG_FILE).to_string_lossy().replace('%', "%%"));
    command
        .args([&own_program(), "sanitized"])
        .arg(folder)
        .arg(preload)
        .arg("--")
        .arg(&program.path);
    command
}

/// Makes this process what the wrapper would have started itself, and tells the wrapper which it is.
pub fn become_program(folder: &Path, preload: &str, words: &[OsString]) -> Result<()> {
    let [program, arguments @ ..] = words else { bail!("there is no program to start") };
    setpgid(Pid::this(), Pid::this())?;
    nix::sys::prctl::set_pdeathsig(Signal::SIGKILL)?;
    if let Ok(agent) = std::env::var(haloscope_base::settings::AGENT_PID) {
        crate::process::allow_tracing(agent.parse()?);
    }
    // A link appears whole or not at all.
    std::os::unix::fs::symlink(std::process::id().to_string(), folder.join(PID_LINK))?;
    let theirs = std::env::var("LD_PRELOAD").unwrap_or_default();
    let mut command = Command::new(program);
    let error = command.args(arguments).env("LD_PRELOAD", format!("{preload}:{theirs}")).exec();
    Err(error).with_context(|| format!("cannot start {}", program.display()))
}

/// The program's process, once it exists.
pub fn await_program(sanitizer: &mut Child, folder: &Path) -> Result<u32> {
    loop {
        let has_ended = sanitizer.try_wait()?.is_some();
        match std::fs::read_link(folder.join(PID_LINK)) {
            Ok(pid) => return Ok(pid.to_string_lossy().parse()?),
            Err(_) if has_ended => bail!(
                "compute-sanitizer ended before it had started the program. {}",
                std::fs::read_to_string(folder.join(LOG_FILE)).unwrap_or_default()
            ),
            Err(_) => std::thread::sleep(Duration::from_millis(5)),
        }
    }
}

/// It exits with the number of a signal that killed the program, and only its log tells the two apart.
pub fn ending(own: Ending, folder: &Path) -> Ending {
    let log = || std::fs::read_to_string(folder.join(LOG_FILE)).unwrap_or_default();
    match own {
        Ending::Exited(signal @ 1..=64) if log().contains(log::KILLED) => Ending::Signalled(signal),
        other => other,
    }
}
