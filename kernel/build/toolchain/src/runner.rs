//! Runs a build's commands, and collects what they say.

use std::path::PathBuf;
use std::process::Command;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex};

use anyhow::Result;
use haloscope_base::Finding;
use haloscope_host::{Host, process, sweeper};

use crate::{Outcome, diagnostics};

/// Templates can make a compiler say gigabytes.
const OUTPUT_KEPT: usize = 1 << 20;

/// Lets another thread follow a build and interrupt it.
pub struct Monitor {
    interrupt: Arc<AtomicBool>,
    step: Mutex<String>,
}

impl Monitor {
    pub fn new(interrupt: Arc<AtomicBool>) -> Self {
        Monitor { interrupt, step: Mutex::default() }
    }

    /// What the build is doing.
    pub fn step(&self) -> String {
        self.step.lock().expect("holders do not panic").clone()
    }

    fn begin(&self, step: &str) {
        *self.step.lock().expect("holders do not panic") = step.chars().take(120).collect();
    }
}

#[derive(Debug, thiserror::Error)]
#[error("a command of the build failed")]
struct CommandFailed;

pub struct Runner<'a> {
    pub host: Host,
    monitor: &'a Monitor,
    said: Mutex<(String, Vec<Finding>)>,
}

impl<'a> Runner<'a> {
    pub fn new(host: Host, monitor: &'a Monitor) -> Self {
        Runner { host, monitor, said: Mutex::default() }
    }

    pub fn run(&self, step: &str, command: &mut Command) -> Result<()> {
        let (success, output) = self.capture(step, command, process::Pipe::Stdout)?;
        let output = output.concat();
        let folder = command.get_current_dir().unwrap_or(&self.host.directory);
        self.record(command, success, &output, diagnostics::parse(&output, folder))
    }

    /// Whether it succeeded, and its standard output and error. Lines on `progress` become the step.
    pub fn capture(
        &self,
        step: &str,
        command: &mut Command,
        progress: process::Pipe,
    ) -> Result<(bool, [String; 2])> {
        self.monitor.begin(step);
        haloscope_host::text::untranslated(command);
        self.host.observe(command)?;
        // A compiler that is interrupted or killed leaves its temporary files.
        let parent = self.host.variable("TMPDIR").map(|folder| self.host.path(folder));
        let scratch = sweeper::folder_in(parent.unwrap_or_else(std::env::temp_dir));
        // A server of sccache's that the build starts would go on using the folder after it is gone.
        if let (Ok(scratch), None) = (&scratch, self.host.find("sccache")) {
            command.env("TMPDIR", scratch.path());
        }
        let mut output = [Vec::new(), Vec::new()];
        let status = process::run(command, &self.monitor.interrupt, |pipe, bytes| {
            if pipe == progress
                && let Some(line) = String::from_utf8_lossy(bytes).lines().last()
            {
                self.monitor.begin(line.trim());
            }
            let kept = &mut output[pipe as usize];
            kept.extend(bytes.iter().take(OUTPUT_KEPT - kept.len()));
        })?;
        Ok((status.success(), output.map(|bytes| String::from_utf8_lossy(&bytes).into_owned())))
    }

    /// Makes a captured command part of the build's outcome.
    pub fn record(
        &self,
        command: &Command,
        success: bool,
        output: &str,
        findings: Vec<Finding>,
    ) -> Result<()> {
        let (log, found) = &mut *self.said.lock().expect("holders do not panic");
        *log += &format!("$ {}\n{output}", as_typed(command));
        found.extend(findings);
        if success { Ok(()) } else { Err(CommandFailed.into()) }
    }

    pub fn warn(&self, findings: Vec<Finding>) {
        self.said.lock().expect("holders do not panic").1.extend(findings);
    }

    pub fn finish(self, programs: Result<Vec<PathBuf>>) -> Result<Outcome> {
        let (success, programs) = match programs {
            Err(error) if error.is::<CommandFailed>() => (false, Vec::new()),
            programs => (true, programs?),
        };
        let (log, found) = self.said.into_inner().expect("holders do not panic");
        let diagnostics = haloscope_base::merge_across_ranks(found);
        Ok(Outcome { success, programs, diagnostics, log })
    }
}

fn as_typed(command: &Command) -> String {
    let program = std::path::Path::new(command.get_program()).file_name();
    shell_words::join(
        program.into_iter().chain(command.get_args()).map(|word| word.to_string_lossy()),
    )
}
