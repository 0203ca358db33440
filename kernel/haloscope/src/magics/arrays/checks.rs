//! Checks that wait at a line, and are made at each pass of it while the job runs.

use std::time::Instant;

use anyhow::{Context, Result};
use haloscope_analysis::{Finding, Location};
use haloscope_inspection::{BreakpointId, Motion, Site};
use serde_json::json;

use super::lines;
use super::nodes::Nodes;
use crate::job::debug;
use crate::magics::debug::site;
use crate::report::{Block, Report, Tone, counted};
use crate::session::Session;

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

struct Armed {
    check: Box<dyn Check>,
    site: Site,
    every: u64,
    id: BreakpointId,
    place: Option<Location>,
    passes: u64,
    over: bool,
    /// What no report has shown yet.
    news: Option<Result<Vec<Finding>>>,
}

#[derive(Default)]
pub struct Checks {
    /// When the job that they are armed in started.
    job: Option<Instant>,
    armed: Vec<Armed>,
}

/// The checks of the present job.
fn armed(session: &mut Session) -> &mut Vec<Armed> {
    let (checks, job) = (&mut session.arrays.checks, session.job.as_ref().map(|job| job.started));
    if std::mem::replace(&mut checks.job, job) != job {
        checks.armed.clear();
    }
    &mut checks.armed
}

/// Returns how many it removed.
fn remove(session: &mut Session, unwanted: impl Fn(&Armed) -> bool) -> Result<usize> {
    let removed: Vec<Armed> = armed(session).extract_if(.., |one| unwanted(one)).collect();
    for one in removed.iter().filter(|one| !one.over) {
        session.job()?.remove_checkpoint(one.id)?;
    }
    Ok(removed.len())
}

pub fn clear(session: &mut Session, magic: &str) -> Result<Report> {
    let removed = remove(session, |one| one.check.magic() == magic)?;
    Ok(Report::titled(Tone::Plain, format!("{} removed.", counted(removed, "check"))))
}

/// Arms a check, and makes it at once if the job stands at its line. Returns whether that stops it.
pub fn add(session: &mut Session, site: &Site, every: u64, check: Box<dyn Check>) -> Result<bool> {
    let checkpoint = Nodes::of(session)?.job.add_checkpoint(site.clone(), every)?;
    let id = checkpoint.id;
    remove(session, |old| old.site == *site && old.check.subject() == check.subject())?;
    let place = checkpoint.placements.into_iter().find_map(|place| place.location);
    let site = site.clone();
    armed(session).push(Armed {
        check,
        site,
        every,
        id,
        place,
        passes: 0,
        over: false,
        news: None,
    });
    Ok(checkpoint.already_there && at_checkpoints(session, &[id]))
}

/// Arms the checks of one cell. Returns nothing if there are none.
pub fn arm(session: &mut Session, checks: Vec<(When, Box<dyn Check>)>) -> Result<Option<Report>> {
    if checks.is_empty() {
        return Ok(None);
    }
    let (mut go, mut stopped) = (false, false);
    for (when, check) in checks {
        let site = site(when.at.as_deref().context("a check needs a line")?, session)?;
        stopped |= add(session, &site, when.every, check)?;
        go |= when.go;
    }
    if go && !stopped {
        return debug::resume(session, None, Motion::Continue).map(Some);
    }
    let waiting = armed(session).iter().filter(|one| !one.over);
    let waiting: Vec<_> =
        waiting.map(|one| format!("{} at {}", one.check.subject(), one.line())).collect();
    let report = match stopped {
        true => Report::default(),
        false => Report::titled(
            Tone::Plain,
            format!("As the job runs on with `%continue`: {}.", waiting.join("; ")),
        ),
    };
    annotate(session, report.field("state", "stopped")).map(Some)
}

/// Arms the last job's checks in the job that has replaced it.
pub fn rearm(session: &mut Session) -> Result<()> {
    for old in std::mem::take(&mut session.arrays.checks.armed) {
        if let Some(check) = old.check.fresh() {
            add(session, &old.site, old.every, check)?;
        }
    }
    Ok(())
}

/// Makes the checks that are armed at these checkpoints. Returns whether the job must stop here.
pub fn at_checkpoints(session: &mut Session, ids: &[BreakpointId]) -> bool {
    let mut all = std::mem::take(armed(session));
    let mut stop = false;
    for one in all.iter_mut().filter(|one| !one.over && ids.contains(&one.id)) {
        one.passes = if one.passes == 0 { 1 } else { one.passes + one.every };
        stop |= Nodes::of(session).is_ok_and(|nodes| one.pass(nodes));
    }
    *armed(session) = all;
    stop
}

impl Armed {
    fn line(&self) -> String {
        self.place.as_ref().map_or_else(|| self.site.to_string(), Location::to_string)
    }

    /// Returns whether the job must stop here.
    fn pass(&mut self, mut nodes: Nodes) -> bool {
        nodes.site = Some(self.id);
        nodes.job.output.progress(&format!("Pass {} of {}", self.passes, self.line()));
        let flow = self.check.pass(&mut nodes, self.passes);
        let stop = !matches!(flow, Ok(Flow::Go));
        let interrupted = nodes.job.output.check_interrupt().is_err();
        let dated = |finding: Finding| finding.with("pass", self.passes).at(self.place.clone());
        self.over = matches!(flow, Ok(Flow::Done(_))) || flow.is_err() && !interrupted;
        self.news = Some(match flow {
            Ok(Flow::Stop(found) | Flow::Done(found)) => Ok(found.into_iter().map(dated).collect()),
            Err(error) if !interrupted => Err(error),
            _ => Ok(Vec::new()),
        });
        if self.over
            && let Err(error) = nodes.job.remove_checkpoint(self.id)
        {
            self.news = Some(Err(error));
        }
        stop && !interrupted
    }
}

/// Adds what the checks have found to the report of a running cell.
pub fn annotate(session: &mut Session, mut report: Report) -> Result<Report> {
    let ended = session.job.as_ref().is_some_and(|job| job.living().is_empty());
    let (mut results, mut failure) = (Vec::new(), None);
    for one in armed(session) {
        let (subject, line, passes) = (one.check.subject(), one.line(), one.passes);
        let mut part = match one.news.take() {
            Some(Ok(findings)) => one.check.report()?.findings(findings),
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
            let times = if passes == 1 { "1 pass".to_owned() } else { format!("{passes} passes") };
            part.blocks.push(Block::Note(
                format!("After {times} of {line}. {rest}").trim_end().to_owned(),
            ));
        }
        part = part.field("passes", passes);
        results.push(json!({"magic": one.check.magic(), "at": line, "result": part.fields}));
        lines::append(&mut report, part);
    }
    if !results.is_empty() {
        report = report.field("checks", results);
    }
    match failure {
        None => Ok(report),
        Some(error) => {
            session.show(report);
            super::explained(session, Err(error))
        }
    }
}
