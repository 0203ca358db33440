//! Child processes that do not outlive their parent.

use std::io;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command};
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::sys::prctl;
use nix::sys::signal::{Signal, kill, killpg};
use nix::unistd::Pid;
use signal_hook::consts::SIGTERM;
use signal_hook::iterator::Signals;
use signal_hook::low_level::emulate_default_handler;

pub fn standard_input_socket() -> io::Result<UnixStream> {
    Ok(io::stdin().as_fd().try_clone_to_owned()?.into())
}

/// As it was started. Unlike `current_exe`, this still names a file after an upgrade.
pub fn own_program() -> String {
    std::env::args().next().unwrap_or_default()
}

/// Starts `command` in a process group of its own. It gets `signal` if the calling thread dies.
pub fn spawn_tied(command: &mut Command, signal: Signal) -> io::Result<Child> {
    // SAFETY: prctl is async-signal-safe, and nothing else runs between fork and exec.
    unsafe { command.pre_exec(move || Ok(prctl::set_pdeathsig(signal)?)) };
    command.process_group(0).spawn()
}

/// Runs `last_act` on SIGTERM, and then dies of that signal, as a scheduler expects to see.
pub fn when_terminated(last_act: impl FnOnce() + Send + 'static) -> io::Result<()> {
    let mut signals = Signals::new([SIGTERM])?;
    std::thread::spawn(move || {
        signals.forever().next();
        last_act();
        emulate_default_handler(SIGTERM)
    });
    Ok(())
}

/// Lets the agent and its gdb in under Yama. Without Yama it fails, and is not needed.
pub fn allow_tracing(agent: u32) {
    // SAFETY: the call takes only numbers.
    unsafe { libc::prctl(libc::PR_SET_PTRACER, libc::c_ulong::from(agent), 0, 0, 0) };
}

/// Signals the group that `leader` started, which may be empty by now.
pub fn signal_group(leader: u32, signal: Signal) {
    let _ = killpg(Pid::from_raw(leader as i32), signal);
}

/// Whether a process has been sent SIGKILL, or is gone. It can be waited for only some time later.
pub fn is_killed(pid: u32) -> bool {
    match procfs::process::Process::new(pid as i32).and_then(|process| process.status()) {
        // One that is reaped while this is read shows no threads, and no signals either.
        Ok(status) => status.shdpnd & 1 << (libc::SIGKILL - 1) != 0 || status.threads == 0,
        Err(_) => kill(Pid::from_raw(pid as i32), None) == Err(Errno::ESRCH),
    }
}

pub fn ends_within(child: &mut Child, patience: Duration) -> bool {
    let started = Instant::now();
    while matches!(child.try_wait(), Ok(None)) {
        if started.elapsed() >= patience {
            return false;
        }
        std::thread::sleep(Duration::from_millis(1) + started.elapsed() / 10);
    }
    true
}

/// Gives a group's leader `patience` to leave by itself, then kills the group.
pub fn end_group(leader: &mut Child, patience: Duration) {
    ends_within(leader, patience);
    signal_group(leader.id(), Signal::SIGKILL);
    let _ = leader.wait();
}
