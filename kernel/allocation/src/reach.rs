//! Opens a connection to an allocation's batch job, in whichever way the site allows.

use std::io::Read;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::{Child, Stdio};
use std::sync::mpsc::{self};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use haloscope_scheduler::State;
use haloscope_tunnel::{Access, Tunnel};

use crate::allocation::Callbacks;
use crate::{Allocation, Connect, Console, spoken};

/// NFS may hide a new file for a minute, which is four times the usual `silence`.
const SILENCES_TO_CALL: u32 = 5;

/// Leads to a fresh lead agent.
pub struct Connection {
    pub tunnel: Tunnel,
    /// ssh, which ends with the tunnel.
    pub carrier: Option<Child>,
}

impl Allocation {
    /// An allocation that turns out to have ended is forgotten, and the error says why it did.
    pub fn connect(&self, console: Console) -> Result<Connection> {
        self.dial(console).map_err(|error| match self.fate(console, false) {
            Some(fate) => anyhow!(fate),
            None => {
                self.set_suspect(true);
                error.context(format!(
                    "the allocation's agent cannot be reached: its node is down, the network is cut, or a firewall calls for another `connect` in the site profile. %alloc replaces job {}. The cause",
                    self.id()
                ))
            }
        })
    }

    /// Checks that the agent answers.
    pub(crate) fn probe(&self, console: Console) -> Result<()> {
        if !self.is_adopted() {
            let Connection { tunnel, carrier } = self.dial(console).context(
                "its agent cannot be reached. Behind a firewall, set `connect` in the site profile to \"reverse\" or \"ssh\". The cause",
            )?;
            drop(tunnel);
            carrier.map(|mut ssh| std::thread::spawn(move || ssh.wait()));
        }
        Ok(())
    }

    /// Whether it would take a launch now.
    pub fn answers(&self, console: Console) -> bool {
        self.probe(console).is_ok()
    }

    fn dial(&self, console: Console) -> Result<Connection> {
        let folder = &self.record.folder;
        ensure!(!folder.idled().exists(), "it has given itself back");
        let access = Access::read(&folder.key())?;
        let address = std::fs::read_to_string(folder.address())?;
        let tunnel = match self.site().connect {
            Connect::Direct => access.dial(&address).with_context(|| address.clone())?,
            Connect::Reverse => self.await_call(&access, console)?,
            Connect::Ssh => return self.dial_by_ssh(&access, &address, console),
        };
        Ok(Connection { tunnel, carrier: None })
    }

    fn dial_by_ssh(&self, access: &Access, address: &str, console: Console) -> Result<Connection> {
        let node = address.rsplit_once(':').map_or(address, |(host, _)| host);
        let mut words = self.site().ssh.clone();
        if words.is_empty() {
            words.push("{node}".into());
        }
        let (ours, theirs) = UnixStream::pair()?;
        let mut command = console.host.command("ssh");
        command.args(["-o", "BatchMode=yes", "-W", address]);
        command.args(words.iter().map(|word| word.replace("{node}", node)));
        command.stdin(OwnedFd::from(theirs.try_clone()?)).stdout(OwnedFd::from(theirs));
        let mut ssh = command.stderr(Stdio::piped()).spawn().context("cannot start ssh")?;
        drop(command);
        match access.dial_over(ours.into()) {
            Ok(tunnel) => Ok(Connection { tunnel, carrier: Some(ssh) }),
            Err(error) => {
                let _ = ssh.kill();
                let mut said = String::new();
                let _ = ssh.stderr.take().map(|mut stderr| stderr.read_to_string(&mut said));
                let _ = ssh.wait();
                Err(error.context(format!("ssh to {address} said `{}`", said.trim())))
            }
        }
    }

    fn await_call(&self, access: &Access, console: Console) -> Result<Tunnel> {
        if self.callbacks.get().is_none() {
            let (sender, calls) = mpsc::channel();
            let listener = access.listen(1, move |tunnel| drop(sender.send(tunnel)))?;
            self.callbacks.get_or_init(|| Callbacks { listener, calls });
        }
        let Callbacks { listener, calls } = self.callbacks.get().expect("it has just been set");
        std::fs::write(self.record.folder.callers().join(&listener.address), "")?;
        let (since, silence) = (Instant::now(), self.site().silence);
        let mut next_question = Duration::from_secs(2);
        loop {
            // A spare connection may have died while it waited.
            if let Some(tunnel) = calls.try_iter().find(|tunnel| tunnel.health.is_open()) {
                return Ok(tunnel);
            }
            let waited = since.elapsed();
            if waited > next_question {
                next_question *= 2;
                let state = self.status(console)?.state;
                ensure!(!matches!(state, State::Ended(_)), "it has ended");
            }
            ensure!(
                waited < silence * SILENCES_TO_CALL,
                "it did not call {} in {}.{}",
                listener.address,
                spoken(waited),
                self.record.quote_log()
            );
            console.sleep(Duration::from_millis(2))?;
        }
    }
}
