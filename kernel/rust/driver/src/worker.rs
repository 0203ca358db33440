//! The process that holds evcxr, as the kernel sees it.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ExitStatus, Stdio};
use std::sync::mpsc::{Receiver, RecvTimeoutError, sync_channel};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use haloscope_base::Stream;
use haloscope_host::Host;
use haloscope_host::process::Interrupted;
use haloscope_host::sweeper::Watch;
use haloscope_report::Output;
use haloscope_rust_protocol::{Event, Failure, Reply, Request};
use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;

use crate::workplace::{WORKER, Workplace};

/// Builds the evaluator, where `make lab` has put that off.
const GETTER: &str = "get-rust-cells";
/// How long a wait goes without looking up.
const TICK: Duration = Duration::from_millis(20);
pub const OFFLINE: &str = "CARGO_NET_OFFLINE";
/// Optimising again across a cell's code units would take a third of its time to compile.
const DEFAULTS: [(&str, &str); 2] = [(OFFLINE, "true"), ("CARGO_PROFILE_DEV_LTO", "off")];
/// rust-analyzer cannot be interrupted, so it gets this long to finish before everything is given up.
const PATIENCE: Duration = Duration::from_secs(20);

pub struct Worker {
    /// The folder and environment that cells have.
    pub host: Host,
    /// Those that cells have again after a crash.
    pub first_host: Host,
    /// To the last request.
    pub reply: Reply,
    process: Child,
    /// `None` once the process has been ended.
    watch: Option<Watch>,
    lines: Receiver<String>,
    /// After `process`, which uses it.
    pub workplace: Workplace,
}

impl Worker {
    pub fn start(host: &Host, output: &Output) -> Result<Worker> {
        if let (Err(_), Ok(getter)) = (host.installed(WORKER), host.installed(GETTER)) {
            let arguments = [getter.display().to_string()];
            haloscope_report::shell(r#""$1""#, &arguments, &Host::current()?, output)
                .context("the evaluator of Rust cells was not built")?;
        }
        let workplace = Workplace::new(host)?;
        let (reader, writer) = std::io::pipe()?;
        let mut with_libraries = host.clone();
        with_libraries.prepend("LD_LIBRARY_PATH", &workplace.libraries);
        let mut command = with_libraries.command(host.installed(WORKER)?);
        command.envs(workplace.variables());
        host.observe(&mut command)?;
        command.envs(DEFAULTS.map(|(name, value)| (name, host.variable(name).unwrap_or(value))));
        command.stdin(Stdio::piped()).stdout(writer.try_clone()?).stderr(writer);
        let (process, watch) = Watch::spawn(&mut command).context("cannot start evcxr")?;
        drop(command);
        // Bounded, so that a cell that prints without end waits for the kernel.
        let (sender, lines) = sync_channel(16);
        std::thread::spawn(move || {
            let mut lines = BufReader::new(reader).split(b'\n').map_while(Result::ok);
            lines.try_for_each(|line| sender.send(String::from_utf8_lossy(&line).into_owned()))
        });

        let mut worker = Worker {
            host: host.clone(),
            first_host: host.clone(),
            reply: Reply::default(),
            process,
            watch: Some(watch),
            lines,
            workplace,
        };
        let mut complaints = String::new();
        loop {
            output.check_interrupt()?;
            output.progress("Starting Rust");
            match worker.lines.recv_timeout(TICK).map(|line| Event::from_line(&line).ok_or(line)) {
                Ok(Ok(Event::Done(reply))) => break worker.reply = reply,
                Ok(Ok(Event::Stderr(text)) | Err(text)) => complaints += &(text + "\n"),
                Ok(Ok(_)) | Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => {
                    bail!("evcxr could not start: {}", complaints.trim())
                }
            }
        }
        Ok(worker)
    }

    /// Hands each event to `on_event` until the reply comes. After an error the worker is of no more use.
    pub fn ask(
        &mut self,
        request: &Request,
        output: &Output,
        mut on_event: impl FnMut(Event),
    ) -> Result<()> {
        let input = self.process.stdin.as_mut().context("it is piped")?;
        // If the worker has gone, the loop below says how.
        let _ = writeln!(input, "{}", serde_json::to_string(request)?);
        let mut step = matches!(request, Request::Run { .. }).then(|| "Compiling".to_owned());
        let (mut running, mut interrupted) = (None, None);
        loop {
            match self.lines.recv_timeout(TICK).map(|line| Event::from_line(&line).ok_or(line)) {
                Ok(Ok(Event::Done(reply))) => break self.reply = reply,
                Ok(Ok(Event::Running { group })) => {
                    (running, step) = (Some((group, Watch::group(group))), None);
                    output.settle();
                }
                Ok(Ok(event)) => on_event(event),
                Ok(Err(line)) if line.trim().starts_with("Compiling ") => {
                    step = Some(line.split_whitespace().take(3).collect::<Vec<_>>().join(" "));
                }
                Ok(Err(line)) => output.write(Stream::Stderr, &(line + "\n")),
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => {
                    running.inspect(|(group, _)| signal(*group, Signal::SIGKILL));
                    bail!("evcxr has ended ({})", self.end()?)
                }
            }
            output.tick();
            if let Some(step) = &step {
                output.progress(step);
            }
            if output.check_interrupt().is_err() && matches!(request, Request::Run { .. }) {
                // Until the cell runs, stopping cargo is enough, and keeps the variables.
                signal(self.process.id(), Signal::SIGINT);
                running.take().inspect(|(group, _)| signal(*group, Signal::SIGKILL));
                if interrupted.get_or_insert_with(Instant::now).elapsed() > PATIENCE {
                    return Err(Interrupted.into());
                }
            }
        }
        // The programs that a cell started go with its process.
        if let Some((group, _)) = running.filter(|_| self.has_new_runtime()) {
            signal(group, Signal::SIGKILL);
        }
        Ok(())
    }

    /// Whether the last request cost the process in which cells run, so that evcxr started another.
    pub fn has_new_runtime(&self) -> bool {
        matches!(&self.reply.failure, Some(Failure::Other(cause)) if cause.contains("Subprocess terminated"))
    }

    /// With cargo and rustc, which outlive a worker that was killed.
    fn end(&mut self) -> std::io::Result<ExitStatus> {
        if let Some(_watch) = self.watch.take() {
            signal(self.process.id(), Signal::SIGKILL);
        }
        self.process.wait()
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        let _ = self.end();
    }
}

fn signal(group: u32, signal: Signal) {
    // It may have ended by itself.
    let _ = killpg(Pid::from_raw(group as i32), signal);
}
