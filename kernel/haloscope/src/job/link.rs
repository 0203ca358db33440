//! The connection to a job's lead agent.

use std::net::Shutdown;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Child, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use haloscope_toolchain::Host;
use haloscope_wire::{Launch, Notice, frame};
use serde::Serialize;

/// Small, so that a rank which prints faster than we show is held back and memory stays flat.
const NOTICES_QUEUED: usize = 64;
const CLOSING_TIME: Duration = Duration::from_secs(5);

pub struct Link {
    socket: UnixStream,
    notices: Receiver<Notice>,
    /// Gone once the link is closed.
    lead: Option<Child>,
}

impl Link {
    pub fn open(launch: &Launch, host: &Host) -> Result<Link> {
        let (socket, theirs) = UnixStream::pair()?;
        let mut command = host.command(host.installed("haloscope-agent")?);
        // Jupyter kills the kernel's whole group, and the agent must live to clear up.
        command.arg("lead").stdin(OwnedFd::from(theirs)).stdout(Stdio::null()).process_group(0);
        let lead = Some(command.spawn().context("cannot start the agent")?);
        let (sender, notices) = mpsc::sync_channel(NOTICES_QUEUED);
        let mut incoming = frame::incoming(socket.try_clone()?);
        std::thread::spawn(move || incoming.try_for_each(|notice| sender.send(notice).ok()));
        let mut link = Link { socket, notices, lead };
        link.send(launch)?;
        Ok(link)
    }

    pub fn nodes(&self) -> usize {
        1
    }

    pub fn send(&mut self, message: &impl Serialize) -> Result<()> {
        if self.lead.is_none() {
            bail!("the job has ended. Start another with %run or %debug.");
        }
        frame::send(&mut self.socket, message).context("the job's agent has died")
    }

    pub fn receive(&mut self, patience: Duration) -> Result<Option<Notice>> {
        match self.notices.recv_timeout(patience) {
            Ok(notice) => Ok(Some(notice)),
            Err(RecvTimeoutError::Timeout) => Ok(None),
            Err(_) if self.lead.is_none() => {
                bail!("the job has ended. Start another with %run or %debug.")
            }
            Err(_) => Ok(Some(Notice::Broken {
                cause: "the job's agent has died, and its ranks with it".into(),
            })),
        }
    }

    /// Returns once the agent has ended the ranks.
    pub fn close(&mut self) {
        if let Some(mut lead) = self.lead.take() {
            let _ = self.socket.shutdown(Shutdown::Write);
            while self.notices.recv_timeout(CLOSING_TIME).is_ok() {}
            let _ = lead.kill();
            let _ = lead.wait();
        }
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        self.close();
    }
}
