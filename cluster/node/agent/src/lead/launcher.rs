//! A launcher that is running, and what it has printed.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use haloscope_scheduler::Invocation;
use haloscope_wire::Launch;
use nix::sys::memfd::{MFdFlags, memfd_create};
use nix::sys::signal::Signal;

use crate::process::{end_group, is_killed, signal_group, spawn_tied};

const OUTPUT_KEPT: u64 = 8 << 10;
/// Open MPI's usual choice. Left to choose, it makes a trial segment of each other kind, which
/// stays behind if the process is killed just then.
const SEGMENT_KIND: (&str, &str) = ("OMPI_MCA_shmem", "mmap");

/// Dropping it ends the launcher.
pub struct Running {
    child: Child,
    log: File,
    has_ended: bool,
    /// How long it gets to leave by itself, and again once it has been asked to.
    patience: Duration,
}

pub fn command(words: &[String], launch: &Launch) -> Command {
    let mut command = Command::new(&words[0]);
    command.args(&words[1..]).env_clear().envs(&launch.environment);
    command.current_dir(&launch.program.directory);
    command
}

impl Running {
    pub fn start(
        mut invocation: Invocation,
        launch: &Launch,
        patience: Duration,
    ) -> Result<Running> {
        let log = File::from(memfd_create("launcher", MFdFlags::MFD_CLOEXEC)?);
        let mut launcher = command(&invocation.words, launch);
        invocation.defaults.push((SEGMENT_KIND.0, SEGMENT_KIND.1.into()));
        invocation.defaults.retain(|(name, _)| !launch.environment.contains_key(*name));
        launcher.envs(invocation.defaults);
        launcher.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log.try_clone()?);
        let signal = if patience.is_zero() { Signal::SIGKILL } else { Signal::SIGTERM };
        let child = spawn_tied(&mut launcher, signal)
            .with_context(|| format!("cannot start the launcher {}", invocation.words[0]))?;
        Ok(Running { child, log, has_ended: false, patience })
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// Once, when it has exited: whether it succeeded, and what it said. A killed one is an error.
    pub fn news(&mut self) -> Result<Option<(bool, String)>> {
        if self.has_ended {
            return Ok(None);
        }
        let exited = self.child.try_wait()?;
        // Its ranks can fail for want of it while its last threads are still leaving.
        let killed = || is_killed(self.child.id()).then(|| ExitStatus::from_raw(libc::SIGKILL));
        let Some(status) = exited.or_else(killed) else { return Ok(None) };
        self.has_ended = true;
        let said = self.said()?;
        if let Some(Ok(signal)) = status.signal().map(Signal::try_from) {
            bail!("{}", format!("the job's launcher was killed by {signal}.\n{said}").trim_end());
        }
        Ok(Some((status.success(), said)))
    }

    /// The end of its output.
    pub fn said(&self) -> Result<String> {
        let length = self.log.metadata()?.len();
        let mut bytes = vec![0; length.min(OUTPUT_KEPT) as usize];
        self.log.read_exact_at(&mut bytes, length.saturating_sub(OUTPUT_KEPT))?;
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        // Killed outright, a launcher may leave its helpers on other nodes.
        if !self.patience.is_zero() && !crate::process::ends_within(&mut self.child, self.patience)
        {
            signal_group(self.child.id(), Signal::SIGTERM);
        }
        end_group(&mut self.child, self.patience);
    }
}
