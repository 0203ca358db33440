//! An allocation's batch job. It outlives kernels, and ends when none has used it for a while.

use std::collections::HashMap;
use std::fs;
use std::io::ErrorKind;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::Command;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use anyhow::Result;
use haloscope_tunnel::Access;
use haloscope_wire::lead::Folder;
use nix::sys::socket::{MsgFlags, recv};

use crate::process::{own_program, when_terminated};

/// The folder may be on a file system that thousands share.
const LOOK_EVERY: Duration = Duration::from_secs(1);

pub fn run(folder: &Folder, idle: Duration, call_back: bool) -> Result<()> {
    leave_word_when_terminated(folder)?;
    let access = Access::read(&folder.key())?;
    let listener = match call_back {
        true => None,
        false => Some(access.listen(1, |tunnel| {
            if is_wanted(&tunnel.stream) {
                lead(tunnel.stream)
            }
        })?),
    };
    let draft = folder.address().with_extension("draft");
    fs::write(&draft, listener.as_ref().map_or("", |listener| &listener.address))?;
    fs::rename(draft, folder.address())?;

    let mut calls = HashMap::new();
    // The mark's content is compared, and never its age: machines disagree about the time.
    let (mut mark, mut last_use) = (None, Instant::now());
    while folder.key().try_exists().unwrap_or(true) {
        let now = fs::read(folder.used()).ok();
        if now != mark {
            (mark, last_use) = (now, Instant::now());
        }
        if last_use.elapsed() > idle {
            return Ok(fs::write(folder.idled(), "")?);
        }
        if call_back {
            call_new_kernels(folder, &access, &mut calls);
        }
        thread::sleep(LOOK_EVERY);
    }
    Ok(())
}

/// PBS shows a deleted job as running for ten seconds more, and may then forget it.
fn leave_word_when_terminated(folder: &Folder) -> Result<()> {
    let mark = folder.terminated();
    Ok(when_terminated(move || drop(fs::write(mark, "")))?)
}

/// Waits until the kernel speaks, or goes.
fn is_wanted(kernel: &UnixStream) -> bool {
    recv(kernel.as_raw_fd(), &mut [0], MsgFlags::MSG_PEEK) == Ok(1)
}

fn lead(kernel: UnixStream) {
    let child = Command::new(own_program()).arg("keep").stdin(OwnedFd::from(kernel)).spawn();
    match child {
        Ok(mut child) => drop(thread::spawn(move || child.wait())),
        Err(error) => eprintln!("cannot start a job's lead agent: {error}"),
    }
}

fn call_new_kernels(folder: &Folder, access: &Access, calls: &mut HashMap<String, JoinHandle<()>>) {
    calls.retain(|_, call| !call.is_finished());
    for file in fs::read_dir(folder.callers()).into_iter().flatten().flatten() {
        let (address, access) = (file.file_name().to_string_lossy().into_owned(), access.clone());
        calls.entry(address.clone()).or_insert_with(|| {
            thread::spawn(move || keep_calling(&address, &file.path(), &access))
        });
    }
}

/// Keeps one spare connection to a kernel, so that its next launch need not wait for a call.
fn keep_calling(address: &str, request: &Path, access: &Access) {
    loop {
        match access.dial(address) {
            Ok(tunnel) if is_wanted(&tunnel.stream) => lead(tunnel.stream),
            Ok(_) => return,
            Err(error) => {
                let kind = error.downcast_ref().map(std::io::Error::kind);
                if kind != Some(ErrorKind::ConnectionRefused) {
                    eprintln!("cannot reach the kernel at {address}: {error:#}");
                }
                // A kernel that is still there asks again.
                let _ = fs::remove_file(request);
                return;
            }
        }
    }
}
