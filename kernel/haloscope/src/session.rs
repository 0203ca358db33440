//! What a notebook keeps from cell to cell, and how a cell is run.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};
use haloscope_toolchain::process::Interrupted;
use haloscope_toolchain::{Environment, Host, Options, Subject};

use crate::export::Journal;
use crate::job::Job;
use crate::lab::Work;
use crate::output::{Output, Publication};
use crate::report::{Report, View};
use crate::syntax::{Cell, Statement};
use crate::{magics, shell};

pub struct Session {
    pub host: Host,
    pub output: Output,
    /// The last launch, open to inspection until the next.
    pub job: Option<Job>,
    /// The last report that had findings, for `%explain`.
    pub last_findings: Option<Report>,
    pub debug: crate::job::debug::Memory,
    pub gutter: crate::job::debug::gutter::Gutter,
    pub arrays: crate::arrays::Memory,
    pub cluster: crate::cluster::Memory,
    pub rust: crate::rust::Memory,
    pub loops: magics::loops::Memory,
    /// The builds that succeeded, the latest last.
    pub builds: Vec<Built>,
    pub journal: Journal,
    /// A replay may not write files outside its folder.
    pub confined_to: Option<PathBuf>,
    /// The JSON of the last report.
    pub last_report: serde_json::Value,
    /// The variables that the kernel started with.
    inherited: Environment,
    /// The magic that is running, which names its reports.
    magic: String,
}

/// How some programs were built.
pub struct Built {
    pub folder: PathBuf,
    pub subject: Subject,
    pub options: Options,
    pub programs: Vec<PathBuf>,
}

/// Why a cell's status is `error`.
#[derive(Clone, Debug)]
pub struct CellError {
    pub name: &'static str,
    pub message: String,
}

impl From<anyhow::Error> for CellError {
    fn from(error: anyhow::Error) -> CellError {
        match error.is::<Interrupted>() {
            true => CellError { name: "Interrupted", message: "the cell was interrupted".into() },
            false => CellError { name: "Error", message: format!("{error:#}") },
        }
    }
}

impl Session {
    pub fn new(host: Host, output: Output) -> Session {
        Session {
            journal: Journal::new(&host),
            inherited: host.environment.clone(),
            host,
            output,
            job: None,
            last_findings: None,
            debug: Default::default(),
            gutter: Default::default(),
            arrays: Default::default(),
            cluster: Default::default(),
            rust: Default::default(),
            loops: Default::default(),
            builds: Vec::new(),
            confined_to: None,
            last_report: Default::default(),
            magic: String::new(),
        }
    }

    /// Forgets all that a restart of the kernel would.
    pub fn start_afresh(&mut self) {
        let host = Host { environment: self.inherited.clone(), ..self.host.clone() };
        let old = std::mem::replace(self, Session::new(host, self.output.clone()));
        (self.journal, self.gutter, self.magic) = (old.journal, old.gutter, old.magic);
    }

    /// The text of a file of the user's, which an export will then carry.
    pub fn read_text(&mut self, path: &Path) -> Result<String> {
        let path = self.host.path(path);
        self.journal.reads(&path, &self.host);
        crate::files::read_text(&path)
    }

    pub fn job(&mut self) -> Result<&mut Job> {
        self.job.as_mut().context("there is no job. Start one with %run or %debug.")
    }

    /// Where to write the file that the user calls `path`.
    pub fn writable(&self, path: &Path) -> Result<PathBuf> {
        let path = self.host.path(path);
        self.confined_to
            .iter()
            .try_for_each(|folder| crate::files::require_inside(folder, &path))?;
        Ok(path)
    }

    pub fn run_cell(&mut self, code: &str) -> Result<(), CellError> {
        self.output.begin_cell(&self.host.directory);
        self.journal.begin_cell(code, &self.host);
        let run = || {
            crate::cluster::before_cell(self);
            self.run_code(code, |_| {})
        };
        // The kernel outlives anything that a cell does, a fault of its own included.
        let outcome = catch_unwind(AssertUnwindSafe(run)).unwrap_or_else(|_| {
            Err(anyhow!("Haloscope itself failed; the kernel's log has the details."))
        });
        let outcome = outcome.map_err(CellError::from);
        let interrupted = self.output.check_interrupt().is_err();
        self.journal.end_cell(self.output.recorded(0, &outcome), interrupted, &self.host);
        outcome
    }

    /// Runs a cell's text within the running cell. `observe` sees each magic's report.
    pub fn run_code(&mut self, code: &str, observe: impl FnMut(&Report)) -> Result<()> {
        let outer = self.magic.clone();
        let outcome = self.run_statements(code, observe);
        self.magic = outer;
        outcome
    }

    fn run_statements(&mut self, code: &str, mut observe: impl FnMut(&Report)) -> Result<()> {
        let statements = match Cell::parse(code)? {
            Cell::Statements(statements) => statements,
            Cell::Rust => return self.recorded(None, |it| crate::rust::run_cell(code, it)),
        };
        for (index, statement) in statements.iter().enumerate() {
            let report = self.recorded(Some(statement), |it| it.run_statement(statement))?;
            observe(&report);
            let is_last = index + 1 == statements.len();
            self.publish(report, if is_last { Publication::Result } else { Publication::Display });
            if !is_last {
                self.output.check_interrupt()?;
            }
        }
        Ok(())
    }

    fn recorded<T>(
        &mut self,
        statement: Option<&Statement>,
        run: impl FnOnce(&mut Self) -> T,
    ) -> T {
        let before = self.journal.before(statement, &self.host);
        let outcome = run(self);
        self.journal.after(before, &self.host);
        outcome
    }

    pub fn run_statement(&mut self, statement: &Statement) -> Result<Report> {
        match statement {
            Statement::Shell(command) => shell::run(self, command).map(|()| Report::default()),
            Statement::Help(name) => {
                self.magic = "help".into();
                magics::help::describe(name)
            }
            Statement::Magic(call) => {
                self.magic.clone_from(&call.name);
                let asked = self.job.as_ref().map(Job::questions_asked);
                let outcome = magics::run(call, self);
                match &mut self.job {
                    Some(job) if asked != Some(job.questions_asked()) => job.add_deaths(outcome),
                    _ => outcome,
                }
            }
        }
    }

    /// Shows a report now, ahead of what the running magic returns or fails with.
    pub fn show(&mut self, report: Report) {
        self.publish(report, Publication::Display);
    }

    pub fn view(&self) -> View<'_> {
        View { host: &self.host, lab: Work::spoilers(&self.host) }
    }

    fn publish(&mut self, report: Report, wrap: fn(crate::report::Bundle) -> Publication) {
        if !report.is_empty() {
            let bundle = report.bundle(&self.magic, &self.view());
            self.last_report = bundle[crate::report::JSON_TYPE].clone();
            self.output.publish(wrap(bundle));
        }
        if !report.findings.is_empty() {
            self.last_findings = Some(report);
        }
    }
}
