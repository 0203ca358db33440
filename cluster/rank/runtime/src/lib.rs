//! What every library inside a rank needs: stacks, reports, fault signals, holds and settings.
//!
//! The libraries are separate files, so each has a copy of this. Only [`faults`] must be one.

pub mod faults;
pub mod input;
pub mod marks;
pub mod modules;
pub mod python;
pub mod readings;
pub mod reports;
mod stack;
pub mod symbols;
pub mod tape;

use std::ffi::c_ulong;
use std::path::PathBuf;
use std::sync::LazyLock;
use std::time::Duration;

use haloscope_base::hold::Hold;
use haloscope_base::moment::Tick;
use haloscope_base::{Rank, settings};
use haloscope_trail::service::{self, Service};

pub use stack::{Frame, Stack, locate, walk};

pub fn rank_dir() -> Option<PathBuf> {
    std::env::var_os(settings::RANK_DIR).map(PathBuf::from)
}

pub fn rank() -> Option<Rank> {
    rank_dir()?.file_name()?.to_str()?.parse().ok()
}

/// The C library has no function for it before 2.30. It is safe in a signal handler.
pub fn thread_id() -> libc::pid_t {
    // SAFETY: it takes nothing, and cannot fail.
    unsafe { libc::syscall(libc::SYS_gettid) as libc::pid_t }
}

pub fn is_set(setting: &str) -> bool {
    std::env::var_os(setting).is_some()
}

/// False under `%run --no-check`.
pub fn is_checking() -> bool {
    static CHECKING: LazyLock<bool> = LazyLock::new(|| !is_set(settings::NO_CHECK));
    *CHECKING
}

/// The keeper of history, if it is loaded.
pub fn history() -> Option<&'static Service> {
    // SAFETY: that symbol is one, in a library that stays loaded.
    static SERVICE: LazyLock<Option<&Service>> = LazyLock::new(|| unsafe {
        libc::dlsym(libc::RTLD_DEFAULT, service::SYMBOL.as_ptr()).cast::<Service>().as_ref()
    });
    *SERVICE
}

/// The calling thread's last line, if its lines are counted.
pub fn moment() -> Option<(Rank, Tick)> {
    rank().zip(Some((history()?.tick)()).filter(|it| it.lines != 0))
}

/// Where history says that a call with these return addresses was made; 0 without history.
pub fn own_call(returns: &[usize]) -> u64 {
    // SAFETY: the count is the slice's.
    history().map_or(0, |it| unsafe { (it.own_call)(returns.as_ptr(), returns.len()) })
}

/// If the rank is to be held here, returns only when the agent releases it.
pub fn hold(here: Hold) {
    const SOONEST: Duration = Duration::from_millis(2);
    const LATEST: Duration = Duration::from_millis(40);
    let is_wanted = std::env::var(settings::HOLD).is_ok_and(|place| place == here.name());
    let Some(file) = rank_dir().filter(|_| is_wanted).map(|dir| here.file(&dir)) else { return };
    if let Err(error) = std::fs::write(&file, "") {
        eprintln!("haloscope: cannot hold this rank for the debugger: {error}");
    }
    // The debugger's attaching waits for the processor that many ranks would spend here.
    let since = std::time::Instant::now();
    while file.exists() {
        std::thread::sleep((since.elapsed() / 32).clamp(SOONEST, LATEST));
    }
}

/// Lets the agent attach under Yama. A process names one tracer, so where other code has `named`
/// another, both are served only by admitting any.
pub fn admit_agent(named: c_ulong) {
    if let Some(agent) = std::env::var(settings::AGENT_PID).ok().and_then(|it| it.parse().ok()) {
        let tracer = serving_both(agent, named);
        // SAFETY: it takes only numbers, and fails only without Yama, where it is not needed.
        unsafe { libc::syscall(libc::SYS_prctl, libc::PR_SET_PTRACER, tracer, 0, 0, 0) };
    }
}

fn serving_both(agent: c_ulong, named: c_ulong) -> c_ulong {
    if named == 0 || named == agent { agent } else { libc::PR_SET_PTRACER_ANY }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_library_keeps_what_it_asked_for() {
        let anyone = libc::PR_SET_PTRACER_ANY;
        assert_eq!([0, 7, 8, anyone].map(|named| serving_both(7, named)), [7, 7, anyone, anyone]);
    }
}
