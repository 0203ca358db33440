//! The lead agent: starts a job's launcher, and carries messages between the kernel and the nodes.

mod launcher;
mod relay;
mod start;

use std::io::ErrorKind;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use haloscope_wire::lead::{FromLead, Start};
use haloscope_wire::{Notice, Query, Request, VERSION, frame};

pub use start::LAUNCHER_PATIENCE;

use relay::Relay;
use start::Processes;

const OTHER_VERSION: &str = "the nodes have another version of Haloscope than this kernel. Restart the kernel, give the allocation back with %release, and ask for a new one.";
const LOOK_EVERY: Duration = Duration::from_millis(5);
/// For the nodes' agents to end their ranks.
const CLOSING_TIME: Duration = Duration::from_secs(3);

/// `folder` is the job's, on every node.
pub fn run(mut connection: UnixStream, folder: PathBuf) -> Result<()> {
    let start = match frame::receive::<Start>(&mut connection) {
        Ok(None) => return Ok(()),
        // The message has come whole, in a shape that is not ours.
        Err(error) if error.kind() == ErrorKind::Other => None,
        start => start?,
    };
    let relay = Arc::new(Relay::new(connection.try_clone()?));
    let start = start.filter(|start| start.version == VERSION).context(OTHER_VERSION);
    if let Err(error) = start.and_then(|start| serve(&start, folder, connection, &relay)) {
        relay.report(&error);
    }
    Ok(())
}

fn serve(start: &Start, folder: PathBuf, connection: UnixStream, relay: &Arc<Relay>) -> Result<()> {
    let mut processes = match &start.spread {
        None => Processes::on_this_machine(&start.launch, folder, relay)?,
        Some(spread) => Processes::in_allocation(&start.launch, spread, folder, relay)?,
    };
    let (to_nodes, (sender, flushes)) = (relay.clone(), mpsc::channel());
    thread::spawn(move || {
        for request in frame::incoming::<Request>(connection) {
            match request.query {
                // A report follows it. The others are too frequent to wait for another thread.
                Query::Flush => drop(sender.send(request)),
                _ => to_nodes.ask(&request),
            }
        }
        to_nodes.close();
    });
    if let Err(error) = watch(start, &mut processes, relay, &flushes) {
        relay.report(&error);
    }
    relay.close();
    relay.await_nodes(CLOSING_TIME);
    if start.spread.is_some() {
        // The ranks have gone. The kernel need not wait for the scheduler to note it.
        relay.hang_up();
    }
    Ok(())
}

/// Returns when the kernel has had enough of the job.
fn watch(
    start: &Start,
    processes: &mut Processes,
    relay: &Relay,
    flushes: &Receiver<Request>,
) -> Result<()> {
    let (mut started, mut last_start) = (0, Instant::now());
    let mut flush = None;
    while !relay.is_closing() {
        if let Some((success, output)) = processes.ranks.news()? {
            relay.tell(Notice::LauncherEnded { success, output });
        }
        // After that look, so that its answer cannot overtake the launcher's death.
        flush.iter().for_each(|flush| relay.ask(flush));
        processes.reap_orphans();
        let now = relay.ranks_started();
        if now != started {
            (started, last_start) = (now, Instant::now());
        }
        let is_starting = started < start.launch.ranks;
        let agents_news = processes.agents.as_mut().map(launcher::Running::news).transpose()?;
        if let (Some(spread), true) = (&start.spread, is_starting) {
            if let Some((false, output)) = agents_news.flatten() {
                bail!(
                    "the launcher could not start an agent on each node. It said:\n{}",
                    output.trim()
                );
            }
            if last_start.elapsed() > spread.patience {
                let cause = format!(
                    "{started} of {} ranks have started, and none in the last {} s, so a node or the scheduler is not answering.\n{}",
                    start.launch.ranks,
                    spread.patience.as_secs(),
                    processes.ranks.said()?
                );
                relay.send(&FromLead::Unreachable { cause: cause.trim_end().into() });
                break;
            }
        }
        flush = flushes.recv_timeout(if is_starting { LOOK_EVERY } else { 10 * LOOK_EVERY }).ok();
    }
    Ok(())
}
