//! The connection to a job's lead agent.

use std::net::Shutdown;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::rc::Rc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::Duration;

use anyhow::{Context, Result};
use haloscope_allocation::{Allocation, Connection, Console, Health};
use haloscope_host::Host;
use haloscope_report::Output;
use haloscope_wire::lead::{FromLead, Start};
use haloscope_wire::{Ending, Notice, Request, frame};
use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use serde::Serialize;

/// Small, so that a rank which prints faster than we show is held back and memory stays flat.
const NOTICES_QUEUED: usize = 64;
const CLOSING_TIME: Duration = Duration::from_secs(5);

/// A job's way to its nodes. Dropping it ends the ranks, and waits for that.
pub trait Link {
    /// To every node that has a rank.
    fn send(&mut self, request: &Request) -> Result<()>;

    fn receive(&mut self, patience: Duration) -> Result<Option<Notice>>;
}

pub struct Lead {
    socket: UnixStream,
    messages: Receiver<FromLead>,
    /// The process at the socket's other end, if it is ours: the lead, its keeper, or ssh.
    child: Option<Child>,
    health: Health,
    cluster: Option<Cluster>,
}

/// What it takes to ask the scheduler why a job has ended.
struct Cluster {
    allocation: Rc<Allocation>,
    host: Host,
    output: Output,
    has_asked: bool,
}

impl Lead {
    pub fn open(
        orders: &Start,
        allocation: Option<Rc<Allocation>>,
        host: &Host,
        output: &Output,
    ) -> Result<Lead> {
        let (socket, child, health) = match allocation.as_ref().filter(|held| !held.is_adopted()) {
            Some(allocation) => {
                let console = Console { host, interrupt: output.interrupt_flag() };
                let Connection { tunnel, carrier } = allocation.connect(console)?;
                (tunnel.stream, carrier, tunnel.health)
            }
            None => {
                let (socket, lead) =
                    start_lead(host, if allocation.is_some() { "keep" } else { "lead" })?;
                (socket, Some(lead), Health::default())
            }
        };
        let (sender, messages) = mpsc::sync_channel(NOTICES_QUEUED);
        let mut incoming = frame::incoming(socket.try_clone()?);
        std::thread::spawn(move || incoming.try_for_each(|message| sender.send(message).ok()));
        let cluster = allocation.map(|allocation| {
            allocation.set_suspect(false);
            Cluster { allocation, host: host.clone(), output: output.clone(), has_asked: false }
        });
        let mut link = Lead { socket, messages, child, health, cluster };
        link.write(orders)?;
        Ok(link)
    }

    fn write(&mut self, message: &impl Serialize) -> Result<()> {
        match frame::send(&mut self.socket, message) {
            // `receive` finds out why.
            Err(error) if error.raw_os_error().is_some() => Ok(()),
            outcome => Ok(outcome?),
        }
    }

    fn why_lost(&self) -> FromLead {
        match self.health.silent_for().map(|time| time.as_secs()) {
            Some(seconds) => FromLead::Unreachable {
                cause: format!(
                    "the allocation's first node has not answered for {seconds} s: it is down, or the network to it is cut"
                ),
            },
            None => FromLead::Notice(Notice::Broken {
                cause: "the job's agent has died, and its ranks with it".into(),
            }),
        }
    }
}

impl Link for Lead {
    fn send(&mut self, request: &Request) -> Result<()> {
        self.write(request)
    }

    fn receive(&mut self, patience: Duration) -> Result<Option<Notice>> {
        self.cluster.iter().for_each(|cluster| cluster.allocation.touch());
        let message = match self.messages.recv_timeout(patience) {
            Ok(message) => message,
            Err(RecvTimeoutError::Timeout) => return Ok(None),
            Err(_) => self.why_lost(),
        };
        let (notice, is_unreachable) = match message {
            FromLead::Notice(notice) => (notice, false),
            FromLead::Unreachable { cause } => (Notice::Broken { cause }, true),
        };
        Ok(Some(match &mut self.cluster {
            Some(cluster) => cluster.explain(notice, is_unreachable),
            None => notice,
        }))
    }
}

impl Drop for Lead {
    fn drop(&mut self) {
        let _ = self.socket.shutdown(Shutdown::Write);
        let last = std::iter::repeat_with(|| self.messages.recv_timeout(CLOSING_TIME))
            .find_map(Result::err);
        let _ = self.socket.shutdown(Shutdown::Both);
        if let Some(mut child) = self.child.take() {
            if last == Some(RecvTimeoutError::Timeout) {
                // The group has a keeper's lead in it.
                let _ = killpg(Pid::from_raw(child.id() as i32), Signal::SIGKILL);
                let _ = child.kill();
            }
            // In an allocation the lead stays a little, to see its launchers out.
            std::thread::spawn(move || child.wait());
        }
    }
}

/// With the kernel's own environment, which names the job that it may be running in.
fn start_lead(host: &Host, role: &str) -> Result<(UnixStream, Child)> {
    let (socket, theirs) = UnixStream::pair()?;
    let mut command = Command::new(host.installed("haloscope-agent")?);
    // Jupyter kills the kernel's whole group, and the agent must live to clear up.
    command.arg(role).stdin(OwnedFd::from(theirs)).stdout(Stdio::null()).process_group(0);
    Ok((socket, command.spawn().context("cannot start the agent")?))
}

impl Cluster {
    /// When the scheduler ends a job, the ranks die of its signals. That is no bug of the program's.
    fn explain(&mut self, notice: Notice, is_unreachable: bool) -> Notice {
        let by_scheduler =
            [Signal::SIGTERM, Signal::SIGKILL].map(|signal| Ending::Signalled(signal as i32));
        let is_worth_asking = match &notice {
            Notice::Broken { .. } => true,
            Notice::Ended { ending, .. } => {
                (*ending == Ending::Terminated || by_scheduler.contains(ending))
                    && !std::mem::replace(&mut self.has_asked, true)
            }
            _ => false,
        };
        if !is_worth_asking {
            return notice;
        }
        let console = Console { host: &self.host, interrupt: self.output.interrupt_flag() };
        // A batch job whose agent has gone is ending, whether or not the scheduler has heard.
        let is_ending = !is_unreachable
            && matches!(notice, Notice::Broken { .. })
            && !self.allocation.answers(console);
        match (self.allocation.fate(console, is_ending), notice) {
            (Some(cause), _) => Notice::Broken { cause },
            (None, Notice::Broken { cause }) if is_unreachable => {
                self.allocation.set_suspect(true);
                Notice::Broken { cause: format!("{cause}\n%alloc replaces the allocation.") }
            }
            (None, notice) => notice,
        }
    }
}
