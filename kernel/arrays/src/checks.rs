//! Checks that wait at a line, and are made at each pass of it while the job runs.

use std::collections::BTreeSet;

use anyhow::{Context, Result};
use haloscope_base::{Finding, Location};
use haloscope_host::Host;
use haloscope_inspection::{BreakpointId, Motion, Placement, Site};
use haloscope_job::debug::{Anchor, Checkpoint, displacement};
use haloscope_job::{Job, Jobs, Observer};
use haloscope_report::{Block, Report, Tone, counted};
use haloscope_wire::arrays::Visit;
use serde_json::json;

use crate::nodes::{Arrays, Nodes, explained, open_job};

#[derive(Clone, Debug, PartialEq, clap::Args)]
pub struct When {
    /// Not now, but at each pass of this line as the job runs on
    #[arg(long, value_name = "FILE:LINE")]
    pub at: Option<String>,
    /// Only at the first pass and every K-th after it
    #[arg(long, value_name = "K", default_value_t = 1, requires = "at", value_parser = clap::value_parser!(u64).range(1..))]
    pub every: u64,
    /// Let the job run on at once, as `%continue` does
    #[arg(long = "continue", requires = "at")]
    pub go: bool,
    /// Take away what this magic has left at any line
    #[arg(long)]
    pub clear: bool,
}

pub enum Flow {
    Go,
    /// The job stops here, and the check goes on when the job does.
    Stop(Vec<Finding>),
    /// The job stops here, and the check is over.
    Done(Vec<Finding>),
}

pub trait Check {
    /// The name of the magic that made it.
    fn magic(&self) -> &'static str;

    /// Such as "the halos of `u`". A check replaces one with the same subject at the same line.
    fn subject(&self) -> String;

    /// The same check for a restarted job, if it is meant to outlast one.
    fn fresh(&self) -> Option<Box<dyn Check>>;

    /// Passes are counted from 1.
    fn pass(&mut self, nodes: &mut Nodes, pass: u64) -> Result<Flow>;

    /// What it has seen so far, after at least one pass. Findings come from `pass`.
    fn report(&mut self) -> Result<Report>;
}

/// A check, with where and how often it is wanted.
struct Wish {
    check: Box<dyn Check>,
    site: Site,
    anchor: Option<Anchor>,
    every: u64,
}

struct Armed {
    wish: Wish,
    id: BreakpointId,
    placements: Vec<Placement>,
    passes: u64,
    over: bool,
    /// What no report has shown yet.
    news: Option<Result<Vec<Finding>>>,
}

/// The checks of one job.
struct Checks {
    arrays: Arrays,
    armed: Vec<Armed>,
    /// From the job before a restart, until the ranks are there to arm them in.
    inherited: Vec<Wish>,
    visits: u64,
    /// For the next report: which checks are not where they were asked for.
    remarks: BTreeSet<String>,
}

impl Arrays {
    fn checks<T>(&self, job: &mut Job, work: impl FnOnce(&mut Checks, &mut Job) -> T) -> T {
        job.with(|| Checks::new(self.clone(), Vec::new()), work)
    }

    /// Takes away the checks that a magic has left.
    pub fn clear(&self, jobs: &mut Jobs, magic: &str) -> Result<Report> {
        let is_its = |wish: &Wish| wish.check.magic() == magic;
        let removed = jobs.last().map(|job| self.checks(job, |all, job| all.remove(job, is_its)));
        let removed = counted(removed.transpose()?.unwrap_or(0), "check");
        Ok(Report::titled(Tone::Plain, format!("{removed} removed.")))
    }

    /// Arms a check, and makes it at once if the job stands at its line. Returns whether that stops it.
    pub(crate) fn add(
        &self,
        jobs: &mut Jobs,
        site: Site,
        every: u64,
        check: Box<dyn Check>,
    ) -> Result<bool> {
        let wish = Wish { check, site, every, anchor: None };
        self.checks(open_job(jobs)?, |all, job| all.add(job, wish))
    }

    /// Adds what the checks have found while the job has not moved.
    pub(crate) fn annotate(&self, job: &mut Job, report: Report) -> Result<Report> {
        self.checks(job, |all, job| all.annotate(job, report))
    }

    /// Arms the checks of one cell. Returns nothing if there are none.
    pub fn arm(
        &self,
        jobs: &mut Jobs,
        checks: Vec<(When, Box<dyn Check>)>,
        host: &Host,
    ) -> Result<Option<Report>> {
        if checks.is_empty() {
            return Ok(None);
        }
        let (mut go, mut stopped) = (false, false);
        for (when, check) in checks {
            let site = jobs.site(when.at.as_deref().context("a check needs a line")?, host)?;
            stopped |= self.add(jobs, site, when.every, check)?;
            go |= when.go;
        }
        let job = jobs.job()?;
        if go && !stopped {
            return job.resume(None, Motion::Continue).map(Some);
        }
        let mut report = Report::default().field("state", "stopped");
        if !stopped {
            let waiting = self.checks(job, |all, _| {
                let waiting = all.armed.iter().filter(|one| !one.over);
                Vec::from_iter(
                    waiting.map(|one| format!("{} at {}", one.wish.check.subject(), one.line())),
                )
            });
            let headline = format!("As the job runs on with `%continue`: {}.", waiting.join("; "));
            report = report.headed(Tone::Plain, headline);
        }
        self.annotate(job, report).map(Some)
    }
}

impl Checks {
    fn new(arrays: Arrays, inherited: Vec<Wish>) -> Checks {
        Checks { arrays, inherited, armed: Vec::new(), visits: 0, remarks: BTreeSet::new() }
    }

    fn add(&mut self, job: &mut Job, mut wish: Wish) -> Result<bool> {
        let (site, subject) = (wish.site.clone(), wish.check.subject());
        // Each breakpoint at a line costs gdb a long report at every pass, so checks share one.
        let shares = |one: &&Armed| {
            !one.over && one.wish.site == site && [one.wish.every, wish.every] == [1, 1]
        };
        let Checkpoint { id, placements, already_there } = match self.armed.iter().find(shares) {
            Some(Armed { id, placements, .. }) => Checkpoint {
                id: *id,
                already_there: job.stands_at(&site, placements)?,
                placements: placements.clone(),
            },
            None => job.add_checkpoint(site.clone(), wish.every)?,
        };
        self.remarks.extend(displacement(&site, &placements));
        // An inherited one stays, since the file may be newer than the program.
        wish.anchor = wish.anchor.or_else(|| Anchor::of(&site, &placements, &job.plan.host));
        let is_it = |one: &Armed| one.wish.site == site && one.wish.check.subject() == subject;
        let replaced = self.armed.extract_if(.., |old| is_it(old));
        let freed = replaced.filter(|old| !old.over).map(|old| old.id).collect();
        self.armed.push(Armed { wish, id, placements, passes: 0, over: false, news: None });
        self.release(job, freed)?;
        Ok(already_there && self.visit(job, is_it))
    }

    /// Returns how many it removed.
    fn remove(&mut self, job: &mut Job, unwanted: impl Fn(&Wish) -> bool) -> Result<usize> {
        self.inherited.retain(|wish| !unwanted(wish));
        let removed = Vec::from_iter(self.armed.extract_if(.., |one| unwanted(&one.wish)));
        self.release(job, removed.iter().filter(|one| !one.over).map(|one| one.id).collect())?;
        Ok(removed.len())
    }

    /// Takes away those of these checkpoints at which no check waits any more.
    fn release(&self, job: &mut Job, mut ids: BTreeSet<BreakpointId>) -> Result<()> {
        ids.retain(|&id| self.armed.iter().all(|one| one.over || one.id != id));
        ids.into_iter().try_for_each(|id| job.remove_breakpoint(id))
    }

    fn visit(&mut self, job: &mut Job, is_due: impl Fn(&Armed) -> bool) -> bool {
        self.visits += 1;
        let (mut stop, mut ended) = (false, BTreeSet::new());
        for one in self.armed.iter_mut().filter(|one| !one.over && is_due(one)) {
            one.passes = if one.passes == 0 { 1 } else { one.passes + one.wish.every };
            let visit = Some(Visit { site: one.id, number: self.visits });
            stop |= one.pass(Nodes { visit, ..self.arrays.nodes(job) });
            ended.extend(one.over.then_some(one.id));
        }
        if let Err(error) = self.release(job, ended)
            && let Some(one) = self.armed.iter_mut().find(|one| one.over && is_due(one))
        {
            one.news = Some(Err(error));
        }
        stop
    }
}

impl Armed {
    fn place(&self) -> Option<Location> {
        self.placements.iter().find_map(|place| place.location.clone())
    }

    fn line(&self) -> String {
        self.place().map_or_else(|| self.wish.site.to_string(), |place| place.to_string())
    }

    /// Returns whether the job must stop here.
    fn pass(&mut self, mut nodes: Nodes) -> bool {
        nodes.job.output.progress(&format!("Pass {} of {}", self.passes, self.line()));
        let flow = self.wish.check.pass(&mut nodes, self.passes);
        let stop = !matches!(flow, Ok(Flow::Go));
        let interrupted = nodes.job.output.check_interrupt().is_err();
        let place = self.place();
        let dated = |finding: Finding| {
            finding.clone().with("pass", self.passes).at(finding.location.clone().or(place.clone()))
        };
        self.over = matches!(flow, Ok(Flow::Done(_))) || flow.is_err() && !interrupted;
        self.news = Some(match flow {
            Ok(Flow::Stop(found) | Flow::Done(found)) => Ok(found.into_iter().map(dated).collect()),
            Err(error) if !interrupted => Err(error),
            _ => Ok(Vec::new()),
        });

        stop && !interrupted
    }
}

impl Observer for Checks {
    fn heir(&mut self) -> Option<Box<dyn Observer>> {
        let wishes = self.armed.iter().map(|one| &one.wish).chain(&self.inherited);
        let fresh = |Wish { check, site, anchor, every }: &Wish| {
            Some(Wish {
                check: check.fresh()?,
                site: site.clone(),
                anchor: anchor.clone(),
                every: *every,
            })
        };
        let wishes =
            Some(Vec::from_iter(wishes.filter_map(fresh))).filter(|all| !all.is_empty())?;
        Some(Box::new(Checks::new(self.arrays.clone(), wishes)))
    }

    fn begin(&mut self, job: &mut Job) -> Result<()> {
        for mut wish in std::mem::take(&mut self.inherited) {
            let moved = wish.anchor.as_mut().and_then(|anchor| anchor.follow(&mut wish.site, job));
            self.remarks
                .extend(moved.map(|how| format!("The check of {} {how}.", wish.check.subject())));
            self.add(job, wish)?;
        }
        Ok(())
    }

    fn at_checkpoints(&mut self, job: &mut Job, ids: &[BreakpointId]) -> bool {
        self.visit(job, |one| ids.contains(&one.id))
    }

    fn annotate(&mut self, job: &mut Job, mut report: Report) -> Result<Report> {
        let ended = job.living().is_empty();
        let (mut results, mut failure) = (Vec::new(), None);
        for one in &mut self.armed {
            let (subject, line, passes) = (one.wish.check.subject(), one.line(), one.passes);
            let mut part = match one.news.take() {
                Some(Ok(findings)) => {
                    let mut part = one.wish.check.report()?;
                    part.findings.splice(..0, findings);
                    part
                }
                Some(Err(error)) => {
                    failure.get_or_insert(
                        error.context(format!("cannot check {subject} at pass {passes} of {line}")),
                    );
                    continue;
                }
                None if ended && passes == 0 => Report::titled(
                    Tone::Warning,
                    format!("The ranks never met at {line}, so nothing is known of {subject}."),
                ),
                None => continue,
            };
            if passes > 0 {
                let rest = if one.over { "This check is over." } else { "" };
                let times =
                    if passes == 1 { "1 pass".to_owned() } else { format!("{passes} passes") };
                part.blocks.push(Block::Note(
                    format!("After {times} of {line}. {rest}").trim_end().to_owned(),
                ));
            }
            part = part.field("passes", passes);
            results.push(
                json!({"magic": one.wish.check.magic(), "at": line, "result": part.as_field()}),
            );
            report.append(part);
        }
        let remarks = std::mem::take(&mut self.remarks);
        report.blocks.extend(remarks.into_iter().map(Block::Text));
        if !results.is_empty() {
            report = report.field("checks", results);
        }
        match failure {
            None => Ok(report),
            Some(error) => Err(explained(report, error)),
        }
    }
}
