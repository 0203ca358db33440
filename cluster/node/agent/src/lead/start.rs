//! Starts a job's processes: an agent on each node, and the launcher with the rank wrappers.

use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Child;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use haloscope_scheduler::{Launcher, Layout, Purpose, variables};
use haloscope_tunnel::{Access, Health, Listener};
use haloscope_wire::lead::Spread;
use haloscope_wire::{Launch, frame};
use nix::sys::resource::{Resource, getrlimit, setrlimit};

use super::launcher::{self, Running};
use super::relay::Relay;
use crate::process::{end_group, own_program};
use crate::remains::{self, SHARED_MEMORY};
use crate::wrapper::DIRECT_VARIABLE;

pub const LAUNCHER_PATIENCE: Duration = Duration::from_secs(3);

/// Dropping it ends them, in this order.
pub struct Processes {
    node: Option<LocalNode>,
    pub ranks: Running,
    /// In an allocation, the launcher of the nodes' agents.
    pub agents: Option<Running>,
    _listener: Option<Listener>,
    _remains: Remains,
}

struct LocalNode(Child);

impl Drop for LocalNode {
    fn drop(&mut self) {
        end_group(&mut self.0, Duration::from_secs(1));
    }
}

/// What is left of a job here, with its folder. The node's agent clears up too, unless it was killed.
struct Remains(PathBuf);

impl Drop for Remains {
    fn drop(&mut self) {
        remains::end_descendants();
        remains::remove_folder(&self.0);
    }
}

fn agent(role: &str, folder: &Path) -> [String; 3] {
    [own_program(), role.to_owned(), folder.display().to_string()]
}

fn host_name() -> Result<String> {
    Ok(nix::unistd::gethostname()?.to_string_lossy().into_owned())
}

impl Processes {
    pub fn reap_orphans(&self) {
        if let Some(LocalNode(node)) = &self.node {
            remains::reap_orphans(&[node.id(), self.ranks.id()]);
        }
    }

    pub fn on_this_machine(
        launch: &Launch,
        folder: PathBuf,
        relay: &Arc<Relay>,
    ) -> Result<Processes> {
        remains::adopt_orphans()?;
        let remains = Remains(folder);
        let folder = &remains.0;
        let (mut socket, theirs) = UnixStream::pair()?;
        let node = launcher::command(&agent("node", folder), launch)
            .process_group(0)
            .stdin(OwnedFd::from(theirs))
            .spawn();
        let node = LocalNode(node.context("cannot start the node's agent")?);
        brief(&mut socket, launch)?;
        let (relay, host) = (relay.clone(), host_name()?);
        let seat = relay.admit(socket);
        thread::spawn(move || relay.attend(seat, &host, &Health::default()));

        let cores = thread::available_parallelism()?.get() as u32;
        let mut invocation = launch.launcher.on_this_machine(launch.ranks, cores, folder);
        invocation.words.extend(agent("rank", folder));
        if launch.launcher == Launcher::Direct {
            invocation.defaults.push((DIRECT_VARIABLE, "1".into()));
        }
        // The node's agent ends the ranks; without them the launcher has nothing left to do.
        let ranks = Running::start(invocation, launch, Duration::ZERO)?;
        Ok(Processes { node: Some(node), ranks, agents: None, _listener: None, _remains: remains })
    }

    /// The agents get a launch of their own. Launchers kill all that they started when one rank
    /// aborts, and the agents must live to say what became of the others.
    pub fn in_allocation(
        launch: &Launch,
        spread: &Spread,
        folder: PathBuf,
        relay: &Arc<Relay>,
    ) -> Result<Processes> {
        for path in [&launch.program.directory, &launch.program.path] {
            ensure!(
                path.exists(),
                "the node {} cannot see {}. Work in a folder that the nodes share.",
                host_name()?,
                path.display()
            );
        }
        let launch = Arc::new(within_own_job(launch));
        let (orders, relay) = (launch.clone(), relay.clone());
        let access = Access::read(&spread.folder.key())?;
        let listener = access.listen(spread.nodes as usize, move |mut tunnel| {
            if let Ok(Some(host)) = frame::receive::<String>(&mut tunnel.stream)
                && brief(&mut tunnel.stream, &orders).is_ok()
            {
                relay.attend(relay.admit(tunnel.stream), &host, &tunnel.health);
            }
        })?;

        let call = |purpose, ranks, options: &[String], words: Vec<String>| {
            let layout = Layout::spread(ranks, spread.nodes);
            let mut invocation =
                launch.launcher.in_allocation(purpose, layout, &launch.environment, &folder);
            invocation.words.extend(options.iter().cloned().chain(words));
            Running::start(invocation, &launch, LAUNCHER_PATIENCE)
        };
        // On every node, since the launcher may choose among them.
        let way_back = [listener.address.clone(), spread.folder.key().display().to_string()];
        let node = [&agent("remote-node", &folder)[..], &way_back].concat();
        let agents = Some(call(Purpose::Agents, spread.nodes, &[], node)?);
        let wrapper = [&agent("rank", &folder)[..], &["--wait".into()]].concat();
        let ranks = call(Purpose::Ranks, launch.ranks, &spread.launcher_options, wrapper)?;

        // Each node takes three descriptors. Only now, because ranks inherit the limit.
        let (_, most) = getrlimit(Resource::RLIMIT_NOFILE)?;
        setrlimit(Resource::RLIMIT_NOFILE, most, most)?;
        Ok(Processes {
            node: None,
            ranks,
            agents,
            _listener: Some(listener),
            _remains: Remains(folder),
        })
    }
}

/// A node speaks once it listens for ranks.
fn brief(node: &mut UnixStream, launch: &Launch) -> Result<()> {
    let answer = frame::send(node, launch).and_then(|()| frame::receive::<()>(node));
    answer.ok().flatten().with_context(|| {
        format!("the node's agent did not start: it was killed, or cannot write in {SHARED_MEMORY}")
    })
}

/// Adds what the scheduler has told this process about its job and its machine.
fn within_own_job(launch: &Launch) -> Launch {
    let mut launch = launch.clone();
    for (name, value) in std::env::vars_os() {
        let (name, value) = (name.to_string_lossy(), value.to_string_lossy().into_owned());
        if variables::names_allocation(&name) {
            launch.environment.insert(name.into(), value);
        } else if name == "TMPDIR" || name.ends_with("_VISIBLE_DEVICES") {
            launch.environment.entry(name.into()).or_insert(value);
        }
    }
    launch
}
