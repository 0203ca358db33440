//! Carries bytes between a local socket and a TLS connection.
//!
//! Inside TLS they travel in pieces, each behind a 16-bit length. An empty piece is a heartbeat.
//! TCP's own timeouts would not do: they miss a frozen process, and they fire when a healthy reader
//! merely holds a flood of output back.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};
use std::net::Shutdown;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use nix::fcntl::{FcntlArg, OFlag, fcntl};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use rustls::Connection;

use crate::{Health, Tunnel};

/// With its length, a piece fills one TLS record.
const PIECE: usize = (16 << 10) - 2;
/// In place of a length: the sender has no more to say.
const END: u16 = u16::MAX;
const BEATS_PER_SILENCE: u32 = 4;

pub fn start(mut tls: Connection, network: OwnedFd, silence: Duration) -> Result<Tunnel> {
    fcntl(&network, FcntlArg::F_SETFL(OFlag::O_NONBLOCK))?;
    let mut network = File::from(network);
    shake_hands(&mut tls, &mut network, silence).context("the TLS handshake failed")?;
    let (stream, local) = UnixStream::pair()?;
    local.set_nonblocking(true)?;
    let now = Instant::now();
    let pump = Pump {
        tls,
        network,
        local,
        silence,
        arrived: Vec::new(),
        undelivered: Vec::new(),
        last_heard: now,
        last_spoke: now,
        sent_end: false,
        got_end: false,
    };
    let health = Health::default();
    let verdict = health.clone();
    std::thread::Builder::new().spawn(move || pump.run(&verdict))?;
    Ok(Tunnel { stream, health })
}

fn shake_hands(tls: &mut Connection, network: &mut File, patience: Duration) -> io::Result<()> {
    let deadline = Instant::now() + patience;
    while tls.is_handshaking() {
        ready(tls.complete_io(network))?;
        let left = deadline.checked_duration_since(Instant::now()).ok_or(ErrorKind::TimedOut)?;
        if tls.is_handshaking() {
            wait(&[(network.as_fd(), true, tls.wants_write())], left);
        }
    }
    Ok(())
}

/// Nothing, if the call would have had to wait.
fn ready<T>(outcome: io::Result<T>) -> io::Result<Option<T>> {
    match outcome {
        Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => {
            Ok(None)
        }
        other => other.map(Some),
    }
}

/// Each socket comes with whether it is to be read, and whether written.
fn wait(sockets: &[(BorrowedFd, bool, bool)], patience: Duration) {
    let wanted = sockets.iter().filter(|(_, read, write)| *read || *write);
    let polled = wanted.map(|&(socket, read, write)| {
        let mut flags = PollFlags::empty();
        flags.set(PollFlags::POLLIN, read);
        flags.set(PollFlags::POLLOUT, write);
        PollFd::new(socket, flags)
    });
    let timeout = PollTimeout::try_from(patience).unwrap_or(PollTimeout::MAX);
    // A signal only cuts the wait short.
    let _ = poll(&mut Vec::from_iter(polled), timeout);
}

struct Pump {
    tls: Connection,
    network: File,
    local: UnixStream,
    silence: Duration,
    /// Decrypted, and not yet a whole piece.
    arrived: Vec<u8>,
    /// The network is not read until the local end has taken these.
    undelivered: Vec<u8>,
    last_heard: Instant,
    last_spoke: Instant,
    sent_end: bool,
    got_end: bool,
}

impl Pump {
    fn run(mut self, health: &Health) {
        // A router may say at once what silence would have told later.
        let lost = [ErrorKind::TimedOut, ErrorKind::HostUnreachable, ErrorKind::NetworkUnreachable];
        let is_lost = self.carry().is_err_and(|error| lost.contains(&error.kind()));
        health.0.get_or_init(|| is_lost.then_some(self.silence));
        // The peer's last words may say why it went.
        let _ = self.local.set_nonblocking(false);
        let _ = self.local.write_all(&self.undelivered);
    }

    fn carry(&mut self) -> io::Result<()> {
        let mut piece = [0; 2 + PIECE];
        loop {
            self.receive()?;
            self.send(&mut piece)?;
            let (sending, delivering) = (self.tls.wants_write(), !self.undelivered.is_empty());
            if self.sent_end && self.got_end && !sending && !delivering {
                return Ok(());
            }
            let network = (self.network.as_fd(), !delivering, sending);
            let local = (self.local.as_fd(), !sending && !self.sent_end, delivering);
            wait(&[network, local], self.silence / (2 * BEATS_PER_SILENCE));
        }
    }

    fn send(&mut self, piece: &mut [u8]) -> io::Result<()> {
        if !self.tls.wants_write() {
            let read = match self.sent_end {
                true => None,
                false => ready(self.local.read(&mut piece[2..])).unwrap_or(Some(0)),
            };
            if read.is_some() || self.last_spoke.elapsed() >= self.silence / BEATS_PER_SILENCE {
                let length = read.unwrap_or(0);
                let mark = if read == Some(0) { END } else { length as u16 };
                piece[..2].copy_from_slice(&mark.to_le_bytes());
                self.tls.writer().write_all(&piece[..2 + length])?;
                self.sent_end |= mark == END;
                self.last_spoke = Instant::now();
            }
        }
        while self.tls.wants_write() && ready(self.tls.write_tls(&mut self.network))?.is_some() {}
        Ok(())
    }

    fn receive(&mut self) -> io::Result<()> {
        if self.undelivered.is_empty() {
            // The handshake may have read beyond its own end.
            self.decrypt()?;
            match ready(self.tls.read_tls(&mut self.network))? {
                Some(0) => return Err(ErrorKind::UnexpectedEof.into()),
                Some(_) => self.last_heard = Instant::now(),
                None if self.last_heard.elapsed() > self.silence => {
                    return Err(ErrorKind::TimedOut.into());
                }
                None => {}
            }
            self.decrypt()?;
        }
        if !self.undelivered.is_empty() {
            // What a local end that has gone cannot take is dropped.
            let written = ready(self.local.write(&self.undelivered));
            let taken = written.unwrap_or(Some(self.undelivered.len())).unwrap_or(0);
            self.undelivered.drain(..taken);
            self.last_heard = Instant::now();
        }
        if self.got_end && self.undelivered.is_empty() {
            let _ = self.local.shutdown(Shutdown::Write);
        }
        Ok(())
    }

    fn decrypt(&mut self) -> io::Result<()> {
        self.tls.process_new_packets().map_err(io::Error::other)?;
        ready(self.tls.reader().read_to_end(&mut self.arrived))?;
        while let Some(&mark) = self.arrived.first_chunk() {
            let mark = u16::from_le_bytes(mark);
            let length = if mark == END { 0 } else { usize::from(mark) };
            let Some(piece) = self.arrived.get(2..2 + length) else { break };
            self.undelivered.extend(piece);
            self.arrived.drain(..2 + length);
            self.got_end |= mark == END;
        }
        Ok(())
    }
}
