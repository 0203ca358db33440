//! The order of the experiments.

mod scene;

use std::time::Duration;

use anyhow::Result;
use haloscope_allocation::Cluster;
use haloscope_arrays::Arrays;
use haloscope_base::{BACK, Finding, Severity, settings};
use haloscope_host::process::Interrupted;
use haloscope_job::{Jobs, Launch, Observer, Scripts, Start};
use haloscope_report::{Block, Publication, Report, State};
use haloscope_trail::transcript::Orders;

use crate::account::{Account, Doubt, Verdict};
use crate::orders::Reordering;
use crate::reference::{Compared, Reference};
use crate::runs::{Run, Runner, Trial};
use crate::source::Sources;
use crate::wording::Found;
use crate::{Diagnose, HORIZONS, suspects};

/// Over all ranks, at the start of a run.
const OPENING_EVENTS: u64 = 1_500_000;

pub struct Inquiry<'a> {
    arrays: &'a Arrays,
    launch: Launch,
    /// It is dropped once it is known that it cannot be compared with.
    reference: Option<Reference>,
    /// The errors that it has too, and that so do not explain a difference.
    shared: Vec<Finding>,
    /// The checks that the user has left in the last job.
    rules: Vec<Box<dyn Observer>>,
    runner: Runner,
    sources: Sources,
    account: Account,
}

/// What a rehearsal has found.
enum Lead {
    Difference(Box<Found>),
    Order(Box<Finding>),
}

/// Whether an error may well follow from a wrong value, which a comparison would find sooner.
fn is_symptom(finding: &Finding) -> bool {
    let is_abort = finding.details.get("signal").is_none_or(|it| it == "SIGABRT");
    ["value.nan", "value.uninitialized", "gpu.uninitialized", "heap.overflow", "run.timeout"]
        .contains(&&*finding.code)
        || finding.code == "crash.signal" && is_abort
}

/// Whether old programs often have such an error, and the right answer all the same.
fn may_be_harmless(finding: &Finding) -> bool {
    [
        "gpu.barrier-divergence",
        "gpu.out-of-bounds",
        "gpu.race",
        "gpu.uninitialized",
        "value.uninitialized",
    ]
    .contains(&&*finding.code)
}

fn codes<'a>(findings: impl Iterator<Item = &'a Finding>) -> Option<String> {
    let codes = std::collections::BTreeSet::from_iter(findings.map(|it| format!("`{}`", it.code)));
    (!codes.is_empty()).then(|| Vec::from_iter(codes).join(", "))
}

impl<'a> Inquiry<'a> {
    pub fn new(
        options: &Diagnose,
        arrays: &'a Arrays,
        jobs: &mut Jobs,
        cluster: &mut Cluster,
    ) -> Result<Inquiry<'a>> {
        let launch = Launch::new(&options.launch, &cluster.host.directory.clone(), cluster)?;
        let reference = Reference::of(options, &launch, cluster)?;
        let last = jobs.last().filter(|it| it.plan.launch.subject() == launch.subject());
        let rules = last.map(|it| it.heirs()).unwrap_or_default();
        let (runner, sources) =
            (Runner::new(&launch.host, cluster.output)?, Sources::new(&launch.host));
        Ok(Inquiry {
            arrays,
            launch,
            reference,
            shared: Vec::new(),
            rules,
            runner,
            sources,
            account: Account::default(),
        })
    }

    pub fn hold(mut self, jobs: &mut Jobs, cluster: &mut Cluster) -> Result<(Verdict, Report)> {
        let outcome = self.experiment(jobs, cluster);
        // A restart is of the plain run, with the user's checks.
        jobs.remember(&self.launch.options, &self.launch.host.directory);
        jobs.last().into_iter().for_each(|it| it.adopt_observers(std::mem::take(&mut self.rules)));
        let (report, has_cause) = outcome.inspect_err(|_| _ = jobs.kill())?;
        Ok(self.account.close(report, has_cause))
    }

    /// Gives the report, and whether its first finding is a cause.
    fn experiment(&mut self, jobs: &mut Jobs, cluster: &mut Cluster) -> Result<(Report, bool)> {
        let mut horizons = HORIZONS.into_iter().enumerate();
        let (run, printed, lead) = loop {
            let (round, horizon) = horizons.next().expect("no run is cut at the last");
            let (run, printed) = cluster.output.capture(|| self.checked_run(horizon, jobs));
            let mut run = run?;
            run.report = run
                .report
                .without_known(&haloscope_report::View { host: &self.launch.host, lab: None });
            let is_whole = jobs.open().is_none() || run.errors().all(is_symptom);
            let lead = if is_whole { self.rehearse_beside(&run, jobs)? } else { None };
            // An error that only this run has is surer than any comparison.
            let lead = lead.filter(|_| {
                run.errors().all(|it| is_symptom(it) || may_be_harmless(it) || self.is_shared(it))
            });
            let is_timed_out =
                run.report.halt.as_ref().is_some_and(|it| it.timed_out) || run.stall.is_some();
            let is_settled = run
                .errors()
                .any(|it| round > 0 || !may_be_harmless(it) || self.reference.is_none());
            if lead.is_some() || !run.is_cut || is_timed_out || is_settled {
                break (run, printed, lead);
            }
            jobs.retract()?;
        };
        for publication in printed.into_iter().filter(|it| matches!(it, Publication::Text(..))) {
            cluster.output.publish(publication);
        }
        // Going back is quicker without, and an unset value is the only one that it changes.
        if let Some(job) = jobs.current().filter(|_| run.errors().next().is_none()) {
            job.plan.launch.options.memory = self.launch.options.memory;
        }
        let errors = Vec::from_iter(run.errors().filter(|it| it.code != "run.timeout").cloned());
        // A line that never runs is explained by a launch of no blocks, which is otherwise a warning.
        let is_unrun = matches!(&lead, Some(Lead::Difference(it)) if it.cause.counts[0] == 0);
        let refusal = run.report.findings.iter().find(|it| it.code == "gpu.launch-failed");
        let refusal = refusal
            .filter(|_| is_unrun)
            .map(|it| Finding { severity: Severity::Error, ..it.clone() });
        let (lead, errors) = match refusal {
            Some(refusal) => (None, vec![refusal]),
            None => (lead, errors),
        };
        let report = match lead {
            Some(Lead::Difference(found)) => self.stand_at(*found, &run, jobs, cluster)?,
            Some(Lead::Order(finding)) => ended(&run).findings([*finding]),
            None if !errors.is_empty() => self.report_checks(run, errors, jobs, cluster)?,
            None => match self.last_resorts(&run, jobs, cluster)? {
                Some(report) => report,
                None => return Ok((self.without_cause(run), false)),
            },
        };
        Ok((report, true))
    }

    fn is_shared(&self, error: &Finding) -> bool {
        self.shared.iter().any(|it| (&it.code, &it.location) == (&error.code, &error.location))
    }

    fn checked_run(&mut self, horizon: Duration, jobs: &mut Jobs) -> Result<Run> {
        let mut launch = self.launch.clone();
        (launch.options.strict, launch.options.memory) = (true, launch.suits_heap_checks());
        launch.variables.insert(settings::OTHER_MATCH.into(), "0".into());
        let name = format!(
            "Every check, with {}`--strict`",
            if launch.options.memory { "`--memory` and " } else { "" }
        );
        let orders = Orders {
            whole: 0..u32::MAX,
            most_events: OPENING_EVENTS / u64::from(launch.options.ranks),
            ..Orders::default()
        };
        let trial = Trial {
            ends_at: |it| !may_be_harmless(it),
            ..Trial::new("Running with every check", launch, orders, horizon)
        };
        let run = self.runner.run(trial, jobs, &self.runner.output.clone())?;
        let how_far = if run.is_cut { " as far as it was run" } else { "" };
        self.account.note(
            name,
            codes(run.errors()).map_or(format!("No error{how_far}"), |it| format!("Found {it}")),
        );
        Ok(run)
    }

    fn rehearse_beside(&mut self, run: &Run, jobs: &mut Jobs) -> Result<Option<Lead>> {
        // In every round, since the last one's verdict covers all of its run.
        let has_orders =
            run.errors().next().is_none() && (run.has_virtual_gpu || !run.choices.is_empty());
        if self.reference.is_none() {
            self.account.doubt.get_or_insert(Doubt::new(
                "a run on one rank has no other to be compared with",
                "more ranks (`-n`), a rule (`%invariant`), or a build that is right (`--against`)",
            ));
            if !has_orders {
                return Ok(None);
            }
        }
        match jobs.aside(|scripts| self.rehearse(run, has_orders, scripts)) {
            Ok(lead) => lead,
            Err(error) if error.is::<Interrupted>() => Err(error),
            Err(error) => {
                let why = format!(
                    "a second run cannot be given the same input: {}",
                    error.to_string().split(". %restart").next().unwrap_or_default()
                );
                self.account.doubt = Some(Doubt::new(
                    why.trim_end_matches('.'),
                    "inputs that are plain files, and that the run does not change",
                ));
                Ok(None)
            }
        }
    }

    fn rehearse(&mut self, run: &Run, has_orders: bool, scripts: &Scripts) -> Result<Option<Lead>> {
        let Inquiry { runner, sources, account, .. } = self;
        // Only the checker's allocator outlives an overflow.
        let launch = &mut self.launch.clone();
        launch.options.memory |= run.errors().any(|it| it.code.starts_with("heap."));
        if let Some(reference) = &self.reference {
            let (compared, outcome, errors) =
                reference.compare(launch, run, scripts, runner, sources)?;
            self.shared = errors;
            account.note(format!("Against {}", reference.name), outcome);
            match compared {
                Compared::Differ(found) => return Ok(Some(Lead::Difference(found))),
                // A library may take seconds to start, and a longer run is still to come.
                Compared::Unknown(doubt) if run.is_cut && !run.transcript.has_stepped() => {
                    account.doubt = Some(*doubt)
                }
                Compared::Unknown(doubt) => (account.doubt, self.reference) = (Some(*doubt), None),
                Compared::Misprint(doubt) => account.doubt = Some(*doubt),
                Compared::Agree => account.doubt = None,
            }
        }
        let hangs = run.stall.is_some();
        let reordering = Reordering { launch, run, scripts, runner, sources, account, hangs };
        Ok(if has_orders { reordering.try_all()?.map(|it| Lead::Order(it.into())) } else { None })
    }

    /// What needs no reference: the halos' own evidence, and the user's rules.
    fn last_resorts(
        &mut self,
        run: &Run,
        jobs: &mut Jobs,
        cluster: &mut Cluster,
    ) -> Result<Option<Report>> {
        if self.account.doubt.is_some() {
            if let Some((border, stop)) = self.ask_borders(run, jobs, cluster)? {
                return Ok(Some(saying(
                    stop,
                    suspects::widen(border, &[], &mut self.sources),
                    Vec::new(),
                )));
            }
            if jobs.open().is_some() {
                jobs.kill();
            }
        }
        if self.rules.is_empty() {
            return Ok(None);
        }
        jobs.retract()?;
        let (mut launch, rules) = (self.launch.clone(), std::mem::take(&mut self.rules));
        launch.start = Some(Start::Running);
        let output = cluster.output;
        let mut report = output.capture(|| jobs.launch_with(launch, rules, output)).0?;
        // The user's breakpoints are passed by.
        while let Some(job) = jobs
            .open()
            .filter(|_| report.is_stopped() && !report.findings.iter().any(Finding::is_error))
        {
            output.check_interrupt()?;
            report =
                output.capture(|| job.resume(None, haloscope_inspection::Motion::Continue)).0?;
        }
        report.findings.retain(Finding::is_error);
        self.account.note(
            "Your own checks",
            codes(report.findings.iter()).map_or("They hold".into(), |it| format!("Found {it}")),
        );
        Ok((!report.findings.is_empty()).then_some(report))
    }

    fn without_cause(&mut self, run: Run) -> Report {
        let report = ended(&run);
        if run.stall.is_some() {
            self.account.doubt = Some(Doubt::new(
                "the job seems to hang, though no deadlock is proven",
                "a look at the stacks: `%run`, and then `%stacks` and `%queues`",
            ));
        } else if run.report.halt.as_ref().is_some_and(|it| it.timed_out) {
            self.account.doubt.get_or_insert(Doubt::new(
                "nothing was wrong before the timeout",
                "a longer `--timeout`",
            ));
        } else if run.has_failed() {
            self.account.doubt.get_or_insert(Doubt::new(
                "the program fails, and fails alike in the reference",
                "a rule (`%invariant`), or a build that is right (`--against`)",
            ));
        }
        let warnings =
            run.report.findings.into_iter().filter(|it| !it.is_error() && it.code != "heap.leak");
        let warnings = warnings.map(|mut it| (it.details.remove(BACK), it).1);
        report.findings(warnings)
    }
}

fn ended(run: &Run) -> Report {
    let mut report = Report::default();
    report.halt = run.report.halt.clone().filter(|it| it.state == State::Exited && !run.is_cut);
    report
}

/// Keeps a halt's fields, and shows only the cause and its place.
fn saying(mut halt: Report, cause: Finding, blocks: Vec<Block>) -> Report {
    halt.findings = vec![cause];
    halt.blocks =
        Vec::from_iter((!blocks.is_empty()).then_some(Block::Spoiler { name: "Place", blocks }));
    halt
}
