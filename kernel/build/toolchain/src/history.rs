//! A notebook's builds: each is shown as it goes, reported on, and remembered.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::Result;
use haloscope_binary::{Symbols, section};
use haloscope_host::Host;
use haloscope_report::{Block, Output, Report, Tone, counted};

use crate::runner::Monitor;
use crate::{Options, Outcome, Subject};

const LOG_LINES_SHOWN: usize = 200;

/// Those that succeeded, the latest last.
#[derive(Default)]
pub struct Builds(pub Vec<Built>);

/// How some programs were built.
pub struct Built {
    pub folder: PathBuf,
    pub subject: Subject,
    pub options: Options,
    pub programs: Vec<PathBuf>,
}

impl Builds {
    /// A failed build shows its report, and is an error.
    pub fn build(
        &mut self,
        subject: &Subject,
        options: &Options,
        host: &Host,
        output: &Output,
    ) -> Result<Report> {
        let started = Instant::now();
        let monitor = Monitor::new(output.interrupt_flag().clone());
        let outcome = std::thread::scope(|scope| {
            let builder = scope.spawn(|| crate::build(subject, options, host, &monitor));
            while !builder.is_finished() {
                output.progress(&monitor.step());
                std::thread::sleep(Duration::from_millis(3));
            }
            builder.join().expect("a build does not panic")
        })?;
        let mut report = report(&outcome, started.elapsed(), host);
        let lacks = outcome
            .programs
            .iter()
            .filter(|_| options.has_history())
            .find_map(|it| lack_of_history(it));
        report = lacks.into_iter().fold(report, |report, why| report.note(format!("{why}, so `%why`, `%back`, the checks of values and most of `%diagnose` are off there.")));
        if outcome.success {
            self.0.retain(|earlier| earlier.programs != outcome.programs);
            let (subject, options) = (subject.clone(), options.clone());
            let folder = host.directory.clone();
            self.0.push(Built { folder, subject, options, programs: outcome.programs });
            return Ok(report);
        }
        let first = outcome.diagnostics.iter().find(|finding| finding.is_error()).map(|error| {
            let place =
                error.location.as_ref().map(|place| format!("{place}: ")).unwrap_or_default();
            place + &error.symptom
        });
        let cause = first.as_deref().or(outcome.log.lines().last()).unwrap_or_default();
        Err(report.fail(format!("the build failed: {cause}")))
    }
}

fn lack_of_history(program: &Path) -> Option<&'static str> {
    let symbols = Symbols::of(program)?;
    let has = |names: &[&str]| names.iter().any(|it| symbols.has(it));
    let names = |start: &str| {
        section(program, ".strtab", |all| {
            all.split(|&it| it == 0).any(|it| it.starts_with(start.as_bytes()))
        }) == Some(true)
    };
    match () {
        _ if has(&["__asan_", "__tsan_", "__ubsan_", "__msan_"]) => {
            Some("With a sanitizer the program has no history")
        }
        // So flang starts the names that it makes up.
        _ if names("_QQ") => Some("Only gfortran gives Fortran a history"),
        _ if has(&[haloscope_trail::site::ATTACH]) || names("rust_") => None,
        _ => Some("The program has no history, which takes GCC or the virtual GPU at -O0"),
    }
}

fn report(outcome: &Outcome, took: Duration, host: &Host) -> Report {
    let programs: Vec<_> =
        outcome.programs.iter().map(|path| host.shorten(path).display().to_string()).collect();
    let errors = outcome.diagnostics.iter().filter(|finding| finding.is_error()).count();
    let seconds = took.as_secs_f64();
    let report = match (outcome.success, programs.len()) {
        (true, 1..=4) => Report::titled(
            Tone::Good,
            format!("Built `{}` in {seconds:.1} s.", programs.join("`, `")),
        ),
        (true, _) => Report::titled(Tone::Good, format!("Built in {seconds:.1} s.")),
        (false, _) if errors > 0 => Report::titled(
            Tone::Bad,
            format!("The build failed with {}.", counted(errors, "error")),
        ),
        (false, _) => Report::titled(Tone::Bad, "The build failed."),
    };
    let lines: Vec<_> = outcome.log.lines().collect();
    let log = Block::Code(lines[lines.len().saturating_sub(LOG_LINES_SHOWN)..].join("\n"));
    // With no diagnostic to show, the log is all that explains a failure.
    let log = match outcome.success || errors > 0 {
        true => Block::Fold { summary: "Commands and their output".into(), blocks: vec![log] },
        false => log,
    };
    report
        .findings(outcome.diagnostics.clone())
        .block(log)
        .field("success", outcome.success)
        .field("programs", programs)
}
