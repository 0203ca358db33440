//! The order of the experiments, and where the job is left.

use std::time::Duration;

use anyhow::Result;
use haloscope_allocation::Cluster;
use haloscope_arrays::{Arrays, disputed_borders};
use haloscope_base::moment::Tick;
use haloscope_base::{BACK, Finding, Rank, counted, settings};
use haloscope_flows::Fault;
use haloscope_host::process::Interrupted;
use haloscope_job::{Back, Jobs, Launch, Observer, Scripts, Start};
use haloscope_report::{Block, Publication, Report, State};
use haloscope_trail::transcript::Orders;

use crate::account::{Account, Doubt, Verdict};
use crate::orders::Reordering;
use crate::reference::{Compared, Found, Reference};
use crate::runs::{Run, Runner, Trial};
use crate::source::Sources;
use crate::{Diagnose, HORIZONS, picture, suspects, wording};

/// Over all ranks, at the start of a run.
const OPENING_EVENTS: u64 = 1_500_000;
/// By then two buffers in turn have both been exchanged.
const HALO_STEP: u32 = 4;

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
    Order(Finding),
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
            let run = run?;
            let is_whole = jobs.open().is_none() || run.errors().all(is_symptom);
            let lead = if is_whole { self.rehearse_beside(&run, round == 0, jobs)? } else { None };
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
        let report = match lead {
            Some(Lead::Difference(found)) => self.stand_at(*found, &run, jobs, cluster)?,
            Some(Lead::Order(finding)) => ended(&run).findings([finding]),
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

    fn rehearse_beside(
        &mut self,
        run: &Run,
        is_first: bool,
        jobs: &mut Jobs,
    ) -> Result<Option<Lead>> {
        let has_orders = is_first
            && run.errors().next().is_none()
            && (run.has_virtual_gpu || !run.choices.is_empty());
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
                Compared::Unknown(doubt) => (account.doubt, self.reference) = (Some(*doubt), None),
                Compared::Agree => account.doubt = None,
            }
        }
        let reordering = Reordering { launch, run, scripts, runner, sources, account };
        Ok(if has_orders { reordering.try_all()?.map(Lead::Order) } else { None })
    }

    /// Its report, if the job has got there.
    fn go_to(
        &self,
        rank: Rank,
        tick: Tick,
        line: Option<haloscope_base::Location>,
        jobs: &mut Jobs,
        cluster: &mut Cluster,
    ) -> Result<Option<Report>> {
        if std::env::var_os("TUNE").is_some() && line.is_some() {
            return Ok(None);
        }
        let output = cluster.output;
        let (arrived, _) =
            output.capture(|| jobs.back(&Back::Store { rank, tick, line }, None, cluster));
        output.check_interrupt()?;
        let is_there = |it: &Report| {
            it.is_stopped() && it.findings.iter().all(|it| it.code != haloscope_base::tape::STRAYED)
        };
        let report = arrived.ok().filter(is_there);
        if report.is_none() {
            jobs.kill();
        }
        Ok(report)
    }

    fn stand_at(
        &mut self,
        found: Found,
        run: &Run,
        jobs: &mut Jobs,
        cluster: &mut Cluster,
    ) -> Result<Report> {
        // Values tell little in a flat field, so the borders are asked too.
        let is_plain =
            found.cause.is_pinned && found.cause.has_one_owner && found.cause.fault.is_in_halo();
        let is_open = !is_plain
            && matches!(
                found.cause.fault,
                Fault::WrongCell
                    | Fault::Missed
                    | Fault::Overwritten
                    | Fault::Misread
                    | Fault::Leftover
            );
        let mut border = if is_open { self.ask_borders(run, jobs, cluster)? } else { None };
        if let Some((border, stop)) = border.take_if(|_| !found.cause.fault.is_in_halo()) {
            return Ok(saying(stop, suspects::widen(border, &[], &mut self.sources), Vec::new()));
        }
        let moment = found.cause.moment.filter(|it| it.tick.lines != 0);
        let line = moment.and_then(|it| self.sources.line(&self.runner.sites, it.site));
        let stop = moment
            .map(|it| self.go_to(it.rank, it.tick, line.clone(), jobs, cluster))
            .transpose()?
            .flatten();
        let mut element = None;
        if let (Some(_), Some(moment), Some(line)) = (&stop, moment, &line) {
            element =
                wording::element(&found.cause, moment.rank, line, jobs.job()?, &mut self.sources)?;
        }
        let mut finding = wording::finding(
            &found,
            (element.as_deref(), border.as_ref().map(|it| &it.0)),
            &self.runner.sites,
            &mut self.sources,
        );
        wording::blame_wildcard(&mut finding, &run.choices);
        let mut blocks = Vec::from_iter(
            found
                .patch
                .as_ref()
                .map(|it| picture::draw(it, &found.cause, element.as_deref()))
                .transpose()?,
        );
        blocks.extend(
            stop.iter()
                .filter_map(|it| it.headline.as_ref())
                .map(|it| Block::Text(it.1.replace("Went back. ", "The job stands there. "))),
        );
        let report = saying(stop.unwrap_or(ended(run)), finding, blocks);
        let (old, new): (Vec<_>, Vec<_>) = run.errors().partition(|it| self.is_shared(it));
        let note = codes(old.into_iter())
            .map(|it| format!("Both runs also had {it}, which `%run` shows."));
        Ok(note.into_iter().fold(with_consequences(report, new.into_iter()), Report::note))
    }

    fn report_checks(
        &mut self,
        run: Run,
        mut errors: Vec<Finding>,
        jobs: &mut Jobs,
        cluster: &mut Cluster,
    ) -> Result<Report> {
        let mut report = run.report;
        // A rank that is frozen has often only met what an earlier error has left.
        let is_last = |it: &Finding| {
            (is_symptom(it), ["crash.signal", "mpi.deadlock", "mpi.leak"].contains(&&*it.code))
        };
        errors.sort_by_key(|it| {
            (self.is_shared(it) && may_be_harmless(it), is_last(it), it.code == "value.nan")
        });
        let mut cause = suspects::widen(errors.remove(0), &run.choices, &mut self.sources);
        if let Some((rank, tick)) = cause.moment.filter(|_| jobs.open().is_none())
            && let Some(stop) = self.go_to(rank, tick, cause.location.clone(), jobs, cluster)?
        {
            cause.details.remove(BACK);
            let place = stop.headline.iter().map(|it| {
                Block::Text(it.1.replace("Went back. ", "The job stands just before it. "))
            });
            let blocks = place.collect();
            report = saying(stop, cause, blocks);
        } else if jobs.open().is_none() {
            report = saying(report, cause, Vec::new());
        } else {
            report.findings = vec![cause];
        }
        Ok(with_consequences(report, errors.iter()))
    }

    /// A border on which two ranks disagree, with the stop at which they were asked.
    fn ask_borders(
        &mut self,
        run: &Run,
        jobs: &mut Jobs,
        cluster: &mut Cluster,
    ) -> Result<Option<(Finding, Report)>> {
        let (transcript, beat) = (&run.transcript, run.transcript.time_loop(None));
        let start =
            transcript.start_of(beat, HALO_STEP.min(transcript.last(beat).saturating_sub(1)));
        let is_possible = run.stall.is_none()
            && self.launch.options.ranks > 1
            && beat != 0
            && jobs.current().is_some();
        let Some(tick) = start.filter(|_| is_possible) else { return Ok(None) };
        let Some(stop) = self.go_to(0, tick, None, jobs, cluster)? else { return Ok(None) };
        let (findings, ghosts) = disputed_borders(self.arrays, jobs).unwrap_or_default();
        cluster.output.check_interrupt()?;
        let border = findings.into_iter().find(Finding::is_error);
        let outcome = codes(border.iter())
            .map_or(format!("None is disputed, among {}", counted(ghosts, "ghost")), |it| {
                format!("Found {it}")
            });
        self.account.note("The borders, as each rank sees them", outcome);
        Ok(border.map(|it| (it, stop)))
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
        if let Some(stall) = &run.stall {
            self.account.doubt = Some(Doubt::new(
                format!("every rank waits in MPI, though no deadlock is proven: {stall}"),
                "a look at the stacks: `%run`, an interrupt, and `%mpi`",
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
    halt.blocks = Vec::from_iter(
        (!blocks.is_empty()).then_some(Block::Spoiler { name: "The place", blocks }),
    );
    halt
}

fn with_consequences<'a>(report: Report, errors: impl Iterator<Item = &'a Finding>) -> Report {
    match codes(errors) {
        Some(codes) => report.note(format!(
            "The run also had {codes}, which may follow from it. `%run` shows them."
        )),
        None => report,
    }
}
