//! Stands between evcxr and its runtime, and sends what cells print straight to the kernel.

use std::fs::File;
use std::io::{ErrorKind, Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::process::{CommandExt, ExitStatusExt, parent_id};
use std::process::{ChildStdin, Command, Stdio};

use anyhow::{Context, Result};
use haloscope_rust_protocol::{Event, Piece, Transcript};
use nix::fcntl::{FcntlArg, OFlag, fcntl};
use nix::poll::{PollFd, PollFlags, poll};
use nix::sys::prctl::set_pdeathsig;
use nix::sys::signal::Signal;

use crate::Kernel;

pub const ARGUMENT: &str = "--relay";
/// No pipe holds more.
const CHUNK: usize = 1 << 20;
const POLL_MILLISECONDS: u8 = 200;

pub fn run() -> Result<()> {
    set_pdeathsig(Signal::SIGKILL)?;
    let kernel = Kernel::open(parent_id())?;
    let mut command = Command::new(std::env::current_exe()?);
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).process_group(0);
    // evcxr turns backtraces on, and they show only its own frames.
    command.env("RUST_BACKTRACE", "0");
    // SAFETY: prctl is async-signal-safe.
    unsafe { command.pre_exec(|| Ok(set_pdeathsig(Signal::SIGKILL)?)) };
    let mut runtime = command.spawn()?;
    let (group, input) = (runtime.id(), runtime.stdin.take().context("it is piped")?);
    std::thread::spawn(move || pass_instructions(input, group));
    let mut stdout = Pipe::new(runtime.stdout.take())?;
    let mut stderr = Pipe::new(runtime.stderr.take())?;

    let mut transcript = Transcript::default();
    let status = loop {
        // Its exit ends the wait, not its pipes closing: a program that a cell started may hold them.
        let status = runtime.try_wait()?;
        // Read in this order, all that came before a signal on either pipe is seen before it.
        let printed = stdout.read()?;
        transcript.stderr(stderr.read()?);
        transcript.stdout(printed, compiled_line);
        if status.is_some() {
            transcript.flush();
        }
        for piece in transcript.take() {
            match piece {
                Piece::Event(event) => kernel.tell(&event)?,
                Piece::Signal(line) => println!("{line}"),
            }
        }
        if let Some(status) = status {
            break status;
        }
        let open = [&stdout, &stderr].into_iter().filter(|pipe| pipe.is_open);
        let mut open: Vec<_> =
            open.map(|pipe| PollFd::new(pipe.file.as_fd(), PollFlags::POLLIN)).collect();
        let timeout = if open.is_empty() { 1 } else { POLL_MILLISECONDS };
        poll(&mut open, timeout)?;
    };
    let how = match status.signal().map(Signal::try_from) {
        // evcxr's handler names any other fault, and then aborts too.
        Some(Ok(Signal::SIGABRT)) => "crashed".to_owned(),
        Some(Ok(signal)) => format!("was killed by {signal}"),
        _ => format!("exited with status {}", status.code().unwrap_or_default()),
    };
    kernel.tell(&Event::Ended(how))
}

fn pass_instructions(mut runtime: ChildStdin, group: u32) -> Result<()> {
    let kernel = Kernel::open(parent_id())?;
    for line in std::io::stdin().lines() {
        kernel.tell(&Event::Running { group })?;
        writeln!(runtime, "{}", line?)?;
    }
    Ok(())
}

fn compiled_line(number: usize) -> Option<String> {
    let folder = std::env::var("EVCXR_TMPDIR").ok()?;
    let source = std::fs::read_to_string(format!("{folder}/src/lib.rs")).ok()?;
    source.lines().nth(number.checked_sub(1)?).map(str::to_owned)
}

struct Pipe {
    file: File,
    buffer: Vec<u8>,
    is_open: bool,
}

impl Pipe {
    fn new(end: Option<impl Into<OwnedFd>>) -> Result<Pipe> {
        let end = end.context("it is piped")?.into();
        fcntl(&end, FcntlArg::F_SETFL(OFlag::O_NONBLOCK))?;
        Ok(Pipe { file: end.into(), buffer: vec![0; CHUNK], is_open: true })
    }

    /// What has arrived, which may be nothing.
    fn read(&mut self) -> Result<&[u8]> {
        match self.file.read(&mut self.buffer) {
            Err(error) if error.kind() == ErrorKind::WouldBlock => Ok(&[]),
            length => {
                let length = length?;
                self.is_open = length > 0;
                Ok(&self.buffer[..length])
            }
        }
    }
}
