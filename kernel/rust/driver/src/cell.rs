//! Runs a Rust cell, shows what comes of it, and says what a mishap has cost.

use std::collections::BTreeSet;
use std::fmt::Write;

use anyhow::{Context, Result, anyhow, bail};
use haloscope_base::Stream;
use haloscope_host::files;
use haloscope_host::process::Interrupted;
use haloscope_report::{Bundle, Output, Publication, Report, View};
use haloscope_rust_protocol::{Content, Event, Failure, Request};

use crate::worker::{OFFLINE, Worker};
use crate::workplace::WITHOUT_SOURCES;
use crate::{diagnostics, kit};

/// A notebook's Rust cells.
#[derive(Default)]
pub struct Cells {
    /// Started by the first of them.
    worker: Option<Worker>,
}

/// What a cell sees of the notebook.
pub struct Setting<'a> {
    pub view: View<'a>,
    pub output: &'a Output,
    pub last_report: &'a serde_json::Value,
}

/// The worker has failed, and its variables are gone with it.
#[derive(Debug, thiserror::Error)]
#[error("the next Rust cell starts afresh, without earlier variables, functions or dependencies")]
struct WorkerLost;

impl Cells {
    pub fn has_started(&self) -> bool {
        self.worker.is_some()
    }

    pub fn run(&mut self, code: &str, setting: &Setting) -> Result<()> {
        let code = code.trim_start_matches('\u{feff}').replace("\r\n", "\n");
        self.with_worker(setting, |worker| {
            if kit::is_used_by(&code) {
                load_kit(worker, setting)?;
            }
            kit::leave_report(worker, setting.last_report)?;
            evaluate(&code, worker, setting, true)
        })
    }

    /// Evaluates `code`, in which `haloscope::pulled` gives `bytes`.
    pub fn define(&mut self, code: &str, bytes: &[u8], setting: &Setting) -> Result<()> {
        self.with_worker(setting, |worker| {
            load_kit(worker, setting)?;
            files::write_scratch(&worker.workplace.exchange().join("pulled"), bytes)?;
            evaluate(code, worker, setting, false)
        })
    }

    /// Where the text to replace starts, and what could replace it.
    pub fn complete(&mut self, code: &str, cursor: usize, output: &Output) -> (usize, Vec<String>) {
        // Starting evcxr would hold the kernel for seconds, over a key that may have been a slip.
        let Some(worker) = &mut self.worker else { return (cursor, Vec::new()) };
        let request = Request::Complete { code: code.to_owned(), cursor };
        let found = worker.ask(&request, output, drop).map(|()| worker.reply.completions.take());
        found.ok().flatten().unwrap_or((cursor, Vec::new()))
    }

    /// Starts the worker if need be, and brings it to the notebook's folder and environment.
    fn with_worker(
        &mut self,
        setting: &Setting,
        action: impl FnOnce(&mut Worker) -> Result<()>,
    ) -> Result<()> {
        let mut worker = match self.worker.take() {
            Some(worker) => worker,
            None => start(setting)?,
        };
        let before = worker.reply.variables.clone();
        let outcome = follow_host(&mut worker, setting).and_then(|()| action(&mut worker));
        let is_lost = outcome.as_ref().is_err_and(|error| error.is::<WorkerLost>());
        self.worker = (!is_lost).then_some(worker);
        let Err(error) = outcome else { return Ok(()) };

        let kept = self.worker.as_ref().map(|worker| &worker.reply.variables);
        let lost: Vec<_> = before.difference(kept.unwrap_or(&BTreeSet::new())).cloned().collect();
        let cost = match lost.is_empty() {
            true if is_lost || error.is::<diagnostics::NotCompiled>() || before.is_empty() => None,
            true => Some("Earlier variables are kept.".to_owned()),
            false => Some(format!("Variables lost: {}.", lost.join(", "))),
        };
        if setting.output.check_interrupt().is_err() {
            let lost = is_lost.then(|| format!("evcxr was stopped: {WorkerLost}."));
            lost.iter()
                .chain(&cost)
                .for_each(|line| setting.output.write(Stream::Stderr, &format!("{line}\n")));
            return Err(Interrupted.into());
        }
        Err(match cost {
            Some(cost) => anyhow!("{}. {cost}", format!("{error:#}").trim_end_matches('.')),
            None => error,
        })
    }
}

fn load_kit(worker: &mut Worker, setting: &Setting) -> Result<()> {
    let Some(code) = kit::loader(worker)? else { return Ok(()) };
    evaluate(&code, worker, setting, false).context("cannot get ndarray, plotters and serde_json")
}

fn start(setting: &Setting) -> Result<Worker> {
    let mut worker = Worker::start(setting.view.host, setting.output)?;
    if !worker.workplace.has_sources {
        setting.output.write(Stream::Stderr, &format!("{WITHOUT_SOURCES}\n"));
    }
    evaluate(":load_config --quiet", &mut worker, setting, false)
        .context("evcxr's start-up files, evcxr.toml and init.evcxr, could not be loaded")?;
    Ok(worker)
}

fn follow_host(worker: &mut Worker, setting: &Setting) -> Result<()> {
    let (old, new) = (&worker.host, setting.view.host);
    let mut code = String::new();
    if old.directory != new.directory {
        write!(code, "std::env::set_current_dir({:?}).unwrap();", new.directory.to_string_lossy())?;
    }
    for name in old.environment.keys().filter(|name| !new.environment.contains_key(*name)) {
        write!(code, "unsafe {{ std::env::remove_var({name:?}) }};")?;
    }
    for (name, value) in &new.environment {
        if old.environment.get(name) != Some(value) {
            write!(code, "unsafe {{ std::env::set_var({name:?}, {value:?}) }};")?;
        }
    }
    if !code.is_empty() {
        evaluate(&code, worker, setting, false)?;
        worker.host = new.clone();
    }
    Ok(())
}

/// With `is_cell`, the code is the user's, and its result is shown.
fn evaluate(code: &str, worker: &mut Worker, setting: &Setting, is_cell: bool) -> Result<()> {
    let mut failure = attempt(code, worker, setting, is_cell)?;
    // Crates that are on this machine are preferred to the network, which a cluster's nodes often lack.
    if failure.as_ref().is_some_and(needs_network) && setting.view.host.variable(OFFLINE).is_none()
    {
        attempt(&format!(":env {OFFLINE}=false"), worker, setting, false)?;
        let outcome = attempt(code, worker, setting, is_cell);
        attempt(&format!(":env {OFFLINE}=true"), worker, setting, false)?;
        failure = outcome?;
    }
    match failure {
        None => Ok(()),
        Some(_) if setting.output.check_interrupt().is_err() => Err(Interrupted.into()),
        Some(Failure::Compilation(errors)) => {
            let (report, error) = diagnostics::report(&errors, code);
            show(&report, setting);
            Err(error.into())
        }
        Some(Failure::Other(cause))
            if cause.contains("explicit type") && !worker.workplace.has_sources =>
        {
            bail!("{cause}\n{WITHOUT_SOURCES}")
        }
        Some(Failure::Other(cause)) => bail!("{}", cause.trim()),
    }
}

/// Code that ran and went wrong is an error; code that did not get that far is a failure.
fn attempt(
    code: &str,
    worker: &mut Worker,
    setting: &Setting,
    is_cell: bool,
) -> Result<Option<Failure>> {
    let output = setting.output;
    let mut mishap = None;
    let on_event = |event| match event {
        Event::Stdout(text) => output.write(Stream::Stdout, &text),
        Event::Stderr(text) => output.write(Stream::Stderr, &text),
        Event::Display(content) => output.publish(Publication::Display(bundle(content))),
        Event::Result(content) if is_cell => output.publish(Publication::Result(bundle(content))),
        Event::Exhibit(exhibit) => match kit::report(&exhibit) {
            Ok(report) => show(&report, setting),
            Err(error) => mishap = Some(format!("{error:#}")),
        },
        Event::Panicked { message, source } => {
            let line = source.and_then(|source| diagnostics::line_of(&source, code));
            let place = line.map(|line| format!(" at line {line}")).unwrap_or_default();
            mishap = Some(format!(
                "the cell panicked{place}, and its new variables are dropped: {message}"
            ));
        }
        Event::ReturnedEarly => {
            mishap = Some("`?` ended the cell early, and its new variables are dropped".into());
        }
        Event::Ended(how) => mishap = Some(format!("the cell's process {how}")),
        Event::Result(_) | Event::Running { .. } | Event::Done(_) => {}
    };
    let asked = worker.ask(&Request::Run { code: code.to_owned() }, output, on_event);
    asked.map_err(|error| anyhow!(WorkerLost).context(error.to_string()))?;
    if worker.has_new_runtime() {
        worker.host = worker.first_host.clone();
    }
    match mishap {
        Some(mishap) => bail!(mishap),
        None => Ok(worker.reply.failure.take()),
    }
}

fn needs_network(failure: &Failure) -> bool {
    let is_sign = |text: &str| text.contains("--offline") || text.contains("no matching package");
    match failure {
        Failure::Compilation(errors) => errors.iter().any(|error| is_sign(&error.message)),
        Failure::Other(cause) => is_sign(cause),
    }
}

/// Unlike a magic's, it does not become the last report, which the next cell may still want.
fn show(report: &Report, setting: &Setting) {
    setting.output.publish(Publication::Display(report.bundle("rust", &setting.view)));
}

fn bundle(content: Content) -> Bundle {
    let parts = content.into_iter().map(|(mime, text)| {
        let json = mime.ends_with("json").then(|| serde_json::from_str(&text).ok()).flatten();
        (mime, json.unwrap_or(text.into()))
    });
    parts.collect()
}
