//! Runs a command so that its output can be watched, and it can be interrupted.

use std::fs::File;
use std::io::{ErrorKind, Read};
use std::os::fd::{AsFd, OwnedFd};
use std::process::{Command, ExitStatus, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Context, Result};
use nix::fcntl::{FcntlArg, OFlag, fcntl};
use nix::poll::{PollFd, PollFlags, poll};

use crate::sweeper::{Watch, end_groups};

#[derive(Debug, thiserror::Error)]
#[error("interrupted")]
pub struct Interrupted;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pipe {
    Stdout,
    Stderr,
}

const POLL_MILLISECONDS: u8 = 20;
/// `on_output` is also called with no bytes while the command is quiet.
pub fn run(
    command: &mut Command,
    interrupt: &AtomicBool,
    mut on_output: impl FnMut(Pipe, &[u8]),
) -> Result<ExitStatus> {
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let program = command.get_program().display().to_string();
    let (mut child, _watch) =
        Watch::spawn(command).with_context(|| format!("cannot start {program}"))?;
    let ends = [child.stdout.take().map(OwnedFd::from), child.stderr.take().map(OwnedFd::from)];
    let mut pipes = Vec::new();
    for (pipe, end) in [Pipe::Stdout, Pipe::Stderr].into_iter().zip(ends.into_iter().flatten()) {
        fcntl(&end, FcntlArg::F_SETFL(OFlag::O_NONBLOCK))?;
        pipes.push((pipe, File::from(end)));
    }

    let mut buffer = vec![0; 64 << 10];
    loop {
        // Its exit ends the wait, not its pipes closing: something in the background may hold them.
        let status = child.try_wait()?;
        pipes.retain_mut(|(pipe, file)| {
            let read = file.read(&mut buffer);
            on_output(*pipe, &buffer[..*read.as_ref().unwrap_or(&0)]);
            read.map_or_else(|error| error.kind() == ErrorKind::WouldBlock, |length| length > 0)
        });
        if let Some(status) = status {
            return Ok(status);
        }
        if interrupt.load(Ordering::Relaxed) {
            end_groups(&[child.id()], || drop(child.try_wait()));
            let _ = child.wait();
            return Err(Interrupted.into());
        }
        let mut polled: Vec<_> =
            pipes.iter().map(|(_, file)| PollFd::new(file.as_fd(), PollFlags::POLLIN)).collect();
        let timeout = if polled.is_empty() { 1 } else { POLL_MILLISECONDS };
        // A signal only cuts the wait short.
        let _ = poll(&mut polled, timeout);
    }
}
