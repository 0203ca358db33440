//! Runs the scheduler's commands, none of which may hold a cell up for long.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use haloscope_host::Host;
use haloscope_host::process::{self, Interrupted};
use haloscope_scheduler::{Commands, Reply};

use crate::{environment, spoken};

/// The kernel's means of asking, and of being interrupted.
#[derive(Clone, Copy)]
pub struct Console<'a> {
    pub host: &'a Host,
    pub interrupt: &'a AtomicBool,
}

/// A console that gives each command so long.
pub(crate) struct Timed<'a>(pub Console<'a>, pub Duration);

impl<'a> Console<'a> {
    /// For clearing up, which goes on after an interrupt.
    pub(crate) fn uninterrupted(self) -> Console<'a> {
        static NEVER: AtomicBool = AtomicBool::new(false);
        Console { interrupt: &NEVER, ..self }
    }

    pub(crate) fn sleep(&self, time: Duration) -> Result<()> {
        let deadline = Instant::now() + time;
        while !self.interrupt.load(Ordering::Relaxed) {
            let Some(left) = deadline.checked_duration_since(Instant::now()) else { return Ok(()) };
            std::thread::sleep(left.min(Duration::from_millis(20)));
        }
        Err(Interrupted.into())
    }
}

impl Commands for Timed<'_> {
    fn run(&self, words: &[&str]) -> Result<Reply> {
        let Timed(Console { host, interrupt }, patience) = *self;
        ensure!(
            host.find(words[0]).is_some(),
            "`{}` is not on PATH. Is this the machine that the site profile is for? `%alloc --local` runs programs here.",
            words[0]
        );
        let mut environment = environment::for_elsewhere(&host.environment);
        // These would change what is listed or cancelled.
        environment.retain(|name, _| !name.starts_with("SQUEUE_") && !name.starts_with("SCANCEL_"));
        if words[0] == "qstat" {
            // It writes dates in local time, and does not name the zone.
            environment.insert("TZ".into(), "UTC0".into());
        }
        let mut command = host.command(words[0]);
        command.args(&words[1..]).env_clear().envs(environment);

        let (started, stop) = (Instant::now(), AtomicBool::new(false));
        let mut said = [Vec::new(), Vec::new()];
        let status = process::run(&mut command, &stop, |pipe, bytes| {
            said[pipe as usize].extend(bytes);
            let is_over = interrupt.load(Ordering::Relaxed) || started.elapsed() > patience;
            stop.store(is_over, Ordering::Relaxed);
        });
        if status.is_err() && started.elapsed() > patience {
            bail!(
                "the scheduler does not answer: `{}` said nothing for {}",
                words[0],
                spoken(patience)
            );
        }
        let [stdout, stderr] = said.map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        Ok(Reply { code: status?.code().unwrap_or(-1), stdout, stderr })
    }
}
