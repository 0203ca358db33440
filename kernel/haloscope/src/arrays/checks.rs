//! Checks that wait at a line, and are made at each pass of it while the job runs.

use std::collections::BTreeSet;
use std::time::Instant;

use anyhow::{Context, Result};
use haloscope_analysis::{Finding, Location};
use haloscope_inspection::{BreakpointId, Motion, Placement, Site};
use haloscope_wire::arrays::Visit;
use serde_json::json;

use super::nodes::Nodes;
use crate::job::debug::{self, Anchor, Checkpoint};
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
    anchor: Option<Anchor>,
    every: u64,
    id: BreakpointId,
    placements: Vec<Placement>,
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
    visits: u64,
    /// For the next report: which checks are not where they were asked for.
    remarks: BTreeSet<String>,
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
    release(session, removed.iter().filter(|one| !one.over).map(|one| one.id).collect())?;
    Ok(removed.len())
}

/// Takes away those of these checkpoints at which no check waits any more.
fn release(session: &mut Session, mut ids: BTreeSet<BreakpointId>) -> Result<()> {
    ids.retain(|&id| armed(session).iter().all(|one| one.over || one.id != id));
    ids.into_iter().try_for_each(|id| session.job()?.remove_checkpoint(id))
}

pub fn clear(session: &mut Session, magic: &str) -> Result<Report> {
    let removed = remove(session, |one| one.check.magic() == magic)?;
    Ok(Report::titled(Tone::Plain, format!("{} removed.", counted(removed, "check"))))
}

/// Arms a check, and makes it at once if the job stands at its line. Returns whether that stops it.
pub fn add(session: &mut Session, site: &Site, every: u64, check: Box<dyn Check>) -> Result<bool> {
    // Each breakpoint at a line costs gdb a long report at every pass, so checks share one.
    let shares = |one: &&Armed| !one.over && one.site == *site && one.every == 1 && every == 1;
    let shared = armed(session).iter().find(shares).map(|one| (one.id, one.placements.clone()));
    let job = Nodes::of(session)?.job;
    let Checkpoint { id, placements, already_there } = match shared {
        Some((id, placements)) => {
            Checkpoint { id, already_there: job.stands_at(site, &placements)?, placements }
        }
        None => job.add_checkpoint(site.clone(), every)?,
    };
    let (site, subject) = (site.clone(), check.subject());
    session.arrays.checks.remarks.extend(debug::displacement(&site, &placements));
    let new = Armed {
        check,
        anchor: Anchor::of(&site, &placements, &session.host),
        site: site.clone(),
        every,
        id,
        placements,
        passes: 0,
        over: false,
        news: None,
    };
    let replaced =
        armed(session).extract_if(.., |old| old.site == site && old.check.subject() == subject);
    let freed = replaced.filter(|old| !old.over).map(|old| old.id).collect();
    armed(session).push(new);
    release(session, freed)?;
    Ok(already_there && visit(session, |one| one.site == site && one.check.subject() == subject))
}

/// Arms the checks of one cell. Returns nothing if there are none.
pub fn arm(session: &mut Session, checks: Vec<(When, Box<dyn Check>)>) -> Result<Option<Report>> {
    if checks.is_empty() {
        return Ok(None);
    }
    let (mut go, mut stopped) = (false, false);
    for (when, check) in checks {
        let site = debug::site(when.at.as_deref().context("a check needs a line")?, session)?;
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
    for Armed { check, mut site, mut anchor, every, .. } in
        std::mem::take(&mut session.arrays.checks.armed)
    {
        if let Some(check) = check.fresh() {
            let job = session.job()?;
            let moved = anchor.as_mut().and_then(|anchor| anchor.follow(&mut site, job));
            let moved = moved.map(|how| format!("The check of {} {how}.", check.subject()));
            session.arrays.checks.remarks.extend(moved);
            add(session, &site, every, check)?;
            // The file may be newer than the program, and than the line's number.
            armed(session).last_mut().into_iter().for_each(|new| new.anchor = anchor.take());
        }
    }
    Ok(())
}

/// Makes the checks that are armed at these checkpoints. Returns whether the job must stop here.
pub fn at_checkpoints(session: &mut Session, ids: &[BreakpointId]) -> bool {
    visit(session, |one| ids.contains(&one.id))
}

fn visit(session: &mut Session, is_due: impl Fn(&Armed) -> bool) -> bool {
    let mut all = std::mem::take(armed(session));
    session.arrays.checks.visits += 1;
    let (number, mut stop, mut ended) = (session.arrays.checks.visits, false, BTreeSet::new());
    for one in all.iter_mut().filter(|one| !one.over && is_due(one)) {
        one.passes = if one.passes == 0 { 1 } else { one.passes + one.every };
        let visit = Some(Visit { site: one.id, number });
        stop |= Nodes::of(session).is_ok_and(|nodes| one.pass(Nodes { visit, ..nodes }));
        ended.extend(one.over.then_some(one.id));
    }
    *armed(session) = all;
    if let Err(error) = release(session, ended)
        && let Some(one) = armed(session).iter_mut().find(|one| one.over && is_due(one))
    {
        one.news = Some(Err(error));
    }
    stop
}

impl Armed {
    fn place(&self) -> Option<Location> {
        self.placements.iter().find_map(|place| place.location.clone())
    }

    fn line(&self) -> String {
        self.place().map_or_else(|| self.site.to_string(), |place| place.to_string())
    }

    /// Returns whether the job must stop here.
    fn pass(&mut self, mut nodes: Nodes) -> bool {
        nodes.job.output.progress(&format!("Pass {} of {}", self.passes, self.line()));
        let flow = self.check.pass(&mut nodes, self.passes);
        let stop = !matches!(flow, Ok(Flow::Go));
        let interrupted = nodes.job.output.check_interrupt().is_err();
        let place = self.place();
        let dated = |finding: Finding| finding.with("pass", self.passes).at(place.clone());
        self.over = matches!(flow, Ok(Flow::Done(_))) || flow.is_err() && !interrupted;
        self.news = Some(match flow {
            Ok(Flow::Stop(found) | Flow::Done(found)) => Ok(found.into_iter().map(dated).collect()),
            Err(error) if !interrupted => Err(error),
            _ => Ok(Vec::new()),
        });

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
            Some(Ok(findings)) => {
                let mut part = one.check.report()?;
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
            let times = if passes == 1 { "1 pass".to_owned() } else { format!("{passes} passes") };
            part.blocks.push(Block::Note(
                format!("After {times} of {line}. {rest}").trim_end().to_owned(),
            ));
        }
        part = part.field("passes", passes);
        results.push(json!({"magic": one.check.magic(), "at": line, "result": part.fields}));
        report.append(part);
    }
    let remarks = std::mem::take(&mut session.arrays.checks.remarks);
    report.blocks.extend(remarks.into_iter().map(Block::Text));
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
