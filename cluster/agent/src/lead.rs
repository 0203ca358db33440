//! The lead agent: starts a job's launcher, and carries messages between the kernel and the nodes.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::net::Shutdown;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result};
use haloscope_scheduler::Launcher;
use haloscope_wire::{Launch, Notice, Request, frame};
use nix::sys::signal::Signal;

use crate::process::{end_group, spawn_tied};

/// Memory-backed, because ranks map files in their folders.
const SHARED_MEMORY: &str = "/dev/shm";
const LAUNCHER_OUTPUT_KEPT: u64 = 8 << 10;

#[derive(Clone)]
struct Kernel(Arc<Mutex<UnixStream>>);

impl Kernel {
    /// A kernel that has gone is noticed by the thread that reads from it.
    fn tell(&self, notice: &Notice) {
        let _ = frame::send(&mut *self.0.lock().expect("senders do not panic"), notice);
    }
}

pub fn run(mut connection: UnixStream) -> Result<()> {
    let Some(launch) = frame::receive::<Launch>(&mut connection)? else { return Ok(()) };
    let kernel = Kernel(Arc::new(Mutex::new(connection.try_clone()?)));
    if let Err(error) = serve(&launch, connection, &kernel) {
        kernel.tell(&Notice::Broken { cause: format!("{error:#}") });
    }
    Ok(())
}

fn serve(launch: &Launch, connection: UnixStream, kernel: &Kernel) -> Result<()> {
    let folder = tempfile::Builder::new()
        .prefix("haloscope-")
        .permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700))
        .tempdir_in(SHARED_MEMORY)
        .with_context(|| format!("cannot make the job's folder in {SHARED_MEMORY}"))?;
    let (mut node, mut node_socket) = start_node(launch, folder.path())?;
    let mut log = tempfile::tempfile_in(folder.path())?;
    let mut launcher = start_launcher(launch, folder.path(), &log)?;

    let (notices, to_kernel) = (node_socket.try_clone()?, kernel.clone());
    let from_node = thread::spawn(move || {
        frame::incoming::<Notice>(notices).for_each(|notice| to_kernel.tell(&notice));
        to_kernel.tell(&Notice::Broken { cause: "the node's agent has died".into() });
    });
    let from_kernel = thread::spawn(move || {
        for request in frame::incoming::<Request>(connection) {
            let _ = frame::send(&mut node_socket, &request);
        }
        let _ = node_socket.shutdown(Shutdown::Write);
    });

    while !from_kernel.is_finished() {
        if let Some(status) = launcher.try_wait()? {
            let output = tail(&mut log)?;
            kernel.tell(&Notice::LauncherEnded { success: status.success(), output });
            let _ = from_kernel.join();
            break;
        }
        thread::sleep(Duration::from_millis(5));
    }
    // The node's agent ends the ranks; without them the launcher has nothing left to do.
    end_group(&mut node, Duration::from_secs(3));
    end_group(&mut launcher, Duration::ZERO);
    drop(from_node);
    Ok(())
}

fn agent(role: &str, folder: &Path) -> Result<[String; 3]> {
    let text = |path: &Path| path.display().to_string();
    Ok([text(&std::env::current_exe()?), role.to_owned(), text(folder)])
}

fn command(words: &[String], launch: &Launch) -> Command {
    let mut command = Command::new(&words[0]);
    command.args(&words[1..]).env_clear().envs(&launch.environment);
    command.current_dir(&launch.program.directory);
    command
}

fn start_node(launch: &Launch, folder: &Path) -> Result<(Child, UnixStream)> {
    let (mut ours, theirs) = UnixStream::pair()?;
    let mut node = command(&agent("node", folder)?, launch);
    std::os::unix::process::CommandExt::process_group(&mut node, 0);
    let child =
        node.stdin(OwnedFd::from(theirs)).spawn().context("cannot start the node's agent")?;
    drop(node);
    frame::send(&mut ours, launch)?;
    // The node speaks once it listens for ranks.
    frame::receive::<()>(&mut ours)?.context("the node's agent did not start")?;
    Ok((child, ours))
}

fn start_launcher(launch: &Launch, folder: &Path, log: &File) -> Result<Child> {
    let cores = thread::available_parallelism()?.get() as u32;
    let mut invocation = launch.launcher.on_this_machine(launch.ranks, cores, folder);
    invocation.words.extend(agent("rank", folder)?);
    let mut launcher = command(&invocation.words, launch);
    invocation.defaults.retain(|(name, _)| !launch.environment.contains_key(*name));
    launcher.envs(invocation.defaults);
    if launch.launcher == Launcher::Direct {
        launcher.env(crate::wrapper::DIRECT_VARIABLE, "1");
    }
    launcher.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log.try_clone()?);
    spawn_tied(&mut launcher, Signal::SIGTERM)
        .with_context(|| format!("cannot start the launcher {}", invocation.words[0]))
}

fn tail(log: &mut File) -> Result<String> {
    log.seek(SeekFrom::Start(log.metadata()?.len().saturating_sub(LAUNCHER_OUTPUT_KEPT)))?;
    let mut bytes = Vec::new();
    log.read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}
