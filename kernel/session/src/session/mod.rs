//! What a notebook keeps from cell to cell, and how a cell is run.

mod grading;
mod notebooks;
mod requests;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::time::Instant;

use anyhow::{Context, Error, Result, anyhow, ensure};
use haloscope_allocation::{Cluster, Nodes};
use haloscope_arrays::{Arrays, Scenes};
use haloscope_diagnose::{Diagnose, Verdict};
use haloscope_host::{Environment, Host};
use haloscope_job::{Gutter, Job, Jobs, Launch, LaunchOptions, Start};
use haloscope_loop_advice::Workbench;
use haloscope_report::{Failed, Output, Publication, Report, View};
use haloscope_rust_driver::{Cells, Setting};
use haloscope_toolchain::Builds;

pub use grading::Failure;
pub use requests::Request;

use crate::export::Journal;
use crate::lab::Work;
use crate::notebook::{self, CellError};
use crate::syntax::{Cell, Role, Statement, plea};

/// The magics know the session, so the session is only handed this.
#[derive(Clone, Copy)]
pub(crate) struct Dispatch {
    pub run: fn(&Statement, &mut Session) -> Result<Report>,
    pub role: fn(&Statement, &Host) -> Role,
}

pub struct Session {
    pub host: Host,
    pub output: Output,
    pub jobs: Jobs,
    pub gutter: Gutter,
    pub arrays: Arrays,
    pub scenes: Scenes,
    pub nodes: Nodes,
    pub rust: Cells,
    pub builds: Builds,
    pub journal: Journal,
    /// The JSON of the last report.
    pub last_report: serde_json::Value,
    /// The last report that had findings, with the launch that it came after.
    last_findings: Option<(Option<Instant>, Report)>,
    loops: haloscope_loop_advice::Memory,
    dispatch: Dispatch,
    /// The variables that the kernel started with.
    inherited: Environment,
    /// The magic that is running, which names its reports.
    magic: String,
}

impl Session {
    pub(crate) fn new(host: Host, output: Output, dispatch: Dispatch) -> Session {
        Session {
            journal: Journal::new(&host),
            inherited: host.environment.clone(),
            host,
            output,
            dispatch,
            jobs: Default::default(),
            last_findings: None,
            gutter: Default::default(),
            arrays: Default::default(),
            scenes: Default::default(),
            nodes: Default::default(),
            rust: Default::default(),
            loops: Default::default(),
            builds: Default::default(),
            last_report: Default::default(),
            magic: String::new(),
        }
    }

    /// Forgets all that a restart of the kernel would.
    pub fn start_afresh(&mut self) {
        let host =
            Host { environment: self.inherited.clone(), confined_to: None, ..self.host.clone() };
        let old = std::mem::replace(self, Session::new(host, self.output.clone(), self.dispatch));
        (self.journal, self.gutter, self.magic) = (old.journal, old.gutter, old.magic);
    }

    /// The text of a file of the user's, which an export will then carry.
    pub fn read_text(&mut self, path: &Path) -> Result<String> {
        let path = self.host.path(path);
        self.journal.reads(&path, &self.host);
        haloscope_host::files::read_text(&path)
    }

    pub fn job(&mut self) -> Result<&mut Job> {
        self.jobs.job()
    }

    /// Makes a folder the one that later cells work in.
    pub fn enter(&mut self, folder: &Path) -> Result<()> {
        let host = &mut self.host;
        let real = host
            .path(folder)
            .canonicalize()
            .with_context(|| format!("cannot enter {}", folder.display()))?;
        ensure!(real.is_dir(), "{} is not a folder", folder.display());
        host.environment.insert("OLDPWD".into(), host.directory.display().to_string());
        host.environment.insert("PWD".into(), real.display().to_string());
        host.directory.clone_from(&real);
        self.journal.moved_to(real);
        Ok(())
    }

    pub fn cluster(&mut self) -> Cluster<'_> {
        self.workbench().cluster
    }

    pub fn for_launching(&mut self) -> (&mut Jobs, Cluster<'_>) {
        let Workbench { jobs, cluster, .. } = self.workbench();
        (jobs, cluster)
    }

    pub fn workbench(&mut self) -> Workbench<'_> {
        let cluster =
            Cluster { nodes: &mut self.nodes, host: &mut self.host, output: &self.output };
        Workbench {
            cluster,
            jobs: &mut self.jobs,
            builds: &mut self.builds,
            memory: &mut self.loops,
        }
    }

    pub fn for_rust(&mut self) -> (&mut Cells, Setting<'_>) {
        let view = View { host: &self.host, lab: Work::spoilers(&self.host) };
        (&mut self.rust, Setting { view, output: &self.output, last_report: &self.last_report })
    }

    /// With no `start`, it runs under the debugger only for the sake of breakpoints in a gutter.
    pub fn launch(&mut self, options: &LaunchOptions, start: Option<Start>) -> Result<Report> {
        let mut launch = Launch::new(options, &self.host.directory.clone(), &mut self.cluster())?;
        launch.start = start;
        if start.is_none() && !self.gutter.is_empty() {
            self.jobs.kill();
            self.gutter.plant(&mut self.jobs);
            launch.start = Some(Start::Running);
        }
        self.jobs.launch(launch, &self.output)
    }

    pub fn diagnose(&mut self, options: Diagnose) -> Result<(Verdict, Report)> {
        let arrays = self.arrays.clone();
        let (jobs, mut cluster) = self.for_launching();
        options.run(&arrays, jobs, &mut cluster)
    }

    /// The last report that had findings, unless there has been a launch since.
    pub fn last_findings(&self) -> Option<&Report> {
        let (launch, report) = self.last_findings.as_ref()?;
        (*launch == self.jobs.last_start()).then_some(report)
    }

    /// The machines that the work has run on.
    pub fn hosts(&mut self) -> Result<Vec<String>> {
        let ranks = self.jobs.current().into_iter().flat_map(|job| &job.ranks);
        Ok(ranks
            .filter_map(|rank| rank.host.clone())
            .chain([haloscope_host::hostname()?])
            .collect())
    }

    pub fn run_cell(&mut self, code: &str) -> Result<(), CellError> {
        self.output.begin_cell(&self.host.directory);
        self.journal.begin_cell(code, &self.host);
        let run = || {
            self.cluster().before_cell();
            self.run_code(code, |_| {})
        };
        // The kernel outlives anything that a cell does, a fault of its own included.
        let outcome = catch_unwind(AssertUnwindSafe(run)).unwrap_or_else(|_| {
            Err(anyhow!("Haloscope itself failed; the kernel's log has the details."))
        });
        let outcome = outcome.map_err(CellError::from);
        let interrupted = self.output.check_interrupt().is_err();
        self.journal.end_cell(
            notebook::outputs(self.output.recorded(), 0, &outcome),
            interrupted,
            &self.host,
        );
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
        // Once there are Rust cells, `help` may be one of their names.
        let plea = plea(code).filter(|_| !self.rust.has_started());
        let statements = match Cell::parse(plea.as_deref().unwrap_or(code))? {
            Cell::Statements(statements) => statements,
            Cell::Rust => {
                return self.recorded(None, |it| {
                    let (cells, setting) = it.for_rust();
                    cells.run(code, &setting)
                });
            }
        };
        for (index, statement) in statements.iter().enumerate() {
            let report = self.recorded(Some(statement), |it| it.run_statement(statement))?;
            observe(&report);
            let is_last = index + 1 == statements.len();
            let is_passed = report.findings.is_empty() && self.goes_on(&statements[index..]);
            let report = if is_passed { report.without_listings() } else { report };
            self.publish(report, if is_last { Publication::Result } else { Publication::Display });
            if !is_last {
                self.output.check_interrupt()?;
            }
        }
        Ok(())
    }

    /// Whether the job moves on from the first of these before any other looks at it.
    fn goes_on(&self, statements: &[Statement]) -> bool {
        let mut roles = statements.iter().map(|it| (self.dispatch.role)(it, &self.host));
        statements.len() > 1
            && matches!(roles.next(), Some(Role::Moves | Role::Prepares))
            && roles.find(|&it| it != Role::Prepares) == Some(Role::Moves)
    }

    /// Whether a cell would leave every rank where it is.
    pub fn only_looks(&self, code: &str) -> bool {
        let stays =
            |it| matches!((self.dispatch.role)(it, &self.host), Role::Looks | Role::Prepares);
        matches!(&Cell::parse(code), Ok(Cell::Statements(all)) if all.iter().all(stays))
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

    fn run_statement(&mut self, statement: &Statement) -> Result<Report> {
        match statement {
            Statement::Shell(_) => {}
            Statement::Help(_) => self.magic = "help".into(),
            Statement::Magic(call) => self.magic.clone_from(&call.name),
        }
        let asked = self.jobs.current().map(|job| job.questions_asked());
        let outcome = (self.dispatch.run)(statement, self);
        let outcome = match self.jobs.current() {
            Some(job) if asked != Some(job.questions_asked()) => job.add_deaths(outcome),
            _ => outcome,
        };
        let report = outcome.map_err(|error| self.show_failure(error))?;
        Ok(if report.findings.is_empty() { report } else { report.without_known(&self.view()) })
    }

    /// Shows the report that an error brings, if it brings one.
    pub fn show_failure(&mut self, error: Error) -> Error {
        let Some(failed) = error.downcast_ref::<Failed>() else { return error };
        self.show(failed.report.clone());
        anyhow!("{error:#}")
    }

    /// Shows a report now, ahead of what the running magic returns or fails with.
    pub fn show(&mut self, report: Report) {
        self.publish(report, Publication::Display);
    }

    pub fn view(&self) -> View<'_> {
        View { host: &self.host, lab: Work::spoilers(&self.host) }
    }

    fn publish(&mut self, report: Report, wrap: fn(haloscope_report::Bundle) -> Publication) {
        if !report.is_empty() {
            let bundle = report.bundle(&self.magic, &self.view());
            self.last_report = bundle[haloscope_report::JSON_TYPE].clone();
            self.output.publish(wrap(bundle));
        }
        if let Some(first) = report.findings.first() {
            Work::note_finding(&first.code, &self.host);
            self.last_findings = Some((self.jobs.last_start(), report));
        }
    }
}
