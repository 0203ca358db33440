//! `%back`: scouts if it must, travels, and hands the user's breakpoints and checks on.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering;
use std::time::Instant;

use anyhow::{Context, Result, bail, ensure};
use haloscope_allocation::Cluster;
use haloscope_base::tape::STRAYED;
use haloscope_base::{Rank, RankSet};
use haloscope_inspection::{Action, Breakpoint, BreakpointId, Change, Reason, Site};
use haloscope_report::{Block, Report, Tone};
use haloscope_trail::sought::{self, Sought};
use haloscope_wire::debug::Query;

use super::route::{Back, Decision, Need, PASSING, Route};
use super::travel::Arrival;
use super::{Past, Standing, edits};
use crate::wait::Lull;
use crate::{Job, Jobs};

const UNRECORDED: &str = "this run was not recorded: it had `--no-record`, is statically linked, or the cache cannot be written. %restart runs it afresh.";

/// What came of a travel.
pub enum Reached {
    There(Report),
    /// It was interrupted or has strayed, as the report says.
    Elsewhere(Report),
}

impl Job {
    fn past(&mut self) -> Result<&mut Past> {
        self.past.as_mut().context(UNRECORDED)
    }

    /// As at the last halt, but for the threads that are in focus now.
    fn stand_in_focus(&mut self) -> Result<Vec<Standing>> {
        let mut now = self.past()?.now.clone();
        ensure!(
            now.len() == self.ranks.len(),
            "the job never came to a halt. %restart runs it afresh."
        );
        if self.link.is_some() {
            now.iter_mut().zip(self.stand(true)?).for_each(|(it, fresh)| {
                (it.moment, it.line) = (fresh.moment.or(it.moment.take()), fresh.line)
            });
        }
        Ok(now)
    }
}

impl Jobs {
    /// The codes of the findings that can be gone back to.
    pub fn findings_with_moments(&mut self) -> Vec<String> {
        self.current()
            .and_then(|it| it.past.as_ref())
            .map(|it| it.offers.codes())
            .unwrap_or_default()
    }

    pub fn back(
        &mut self,
        back: &Back,
        ranks: Option<&RankSet>,
        cluster: &mut Cluster,
    ) -> Result<Report> {
        let (breakpoints, job) = (self.breakpoints(), self.job()?);
        let now = job.stand_in_focus()?;
        if let Some(rank) =
            ranks.into_iter().flat_map(RankSet::iter).find(|&it| it as usize >= now.len())
        {
            bail!(
                "there is no rank {rank}: the job has {}",
                RankSet::all(now.len() as u32).named()
            );
        }
        let ranks =
            ranks.cloned().or(job.debug.focus.clone().filter(|_| matches!(back, Back::Line)));
        if let (Back::Pass(site, _), false) = (back, job.living().is_empty()) {
            job.plant(&Breakpoint::new(PASSING, site.clone(), Action::Note))?;
            job.remove_breakpoint(PASSING)?;
        }
        let past = job.past()?;
        past.hits.forget(PASSING);
        let home = past.route_to(&past.now, &breakpoints);
        let mut decision = past.decide(back, ranks.as_ref(), &now, &breakpoints)?;
        if let Decision::Scout(noted) = decision {
            let was = past.now.clone();
            let route = Route { noted, ..past.route_to(&was, &breakpoints)? };
            if let Reached::Elsewhere(report) = self.go_or_return(&route, &home, cluster)? {
                return Ok(report);
            }
            let past = self.job()?.past()?;
            // The last line of a rank that had ended is behind it, though the scout has stopped there.
            past.now
                .iter_mut()
                .zip(was)
                .filter(|it| it.1.has_ended)
                .for_each(|(it, was)| *it = was);
            decision = past.decide(back, ranks.as_ref(), &now, &breakpoints)?;
        }
        let Decision::Go(route) = decision else {
            bail!(
                "where that was hit before cannot be known: a watchpoint counts only from when it is set. `%why EXPR --go` goes to the store that computed a value."
            );
        };
        let (Reached::There(report) | Reached::Elsewhere(report)) =
            self.go_or_return(&route, &home, cluster)?;
        Ok(report)
    }

    /// Runs again to where the job stands, with the passes of a store numbered.
    pub fn scout(
        &mut self,
        sought: &Sought,
        looked_at: Rank,
        cluster: &mut Cluster,
    ) -> Result<Reached> {
        let (breakpoints, job) = (self.breakpoints(), self.job()?);
        let callers = job.places(&looked_at.into())?.values().map(edits::callers).sum();
        let now = job.stand_in_focus()?;
        let route = job.past()?.route_to(&now, &breakpoints)?;
        let reached = self.go(&route, Some(sought), cluster)?;
        if let Reached::There(_) = reached {
            self.job()?.select_by_callers(looked_at, callers)?;
        }
        Ok(reached)
    }

    /// A place that turns out not to exist must not cost the user the one where they stood.
    fn go_or_return(
        &mut self,
        route: &Route,
        home: &Result<Route>,
        cluster: &mut Cluster,
    ) -> Result<Reached> {
        let before = self.job()?.started;
        let outcome = self.go(route, None, cluster);
        if let (Err(_), Ok(home), Ok(())) = (&outcome, home, cluster.output.check_interrupt())
            && self.current().is_some_and(|it| it.started != before && it.past.is_some())
        {
            // The first error is the one to tell.
            let _ = self.go(home, None, cluster);
        }
        outcome
    }

    fn go(
        &mut self,
        route: &Route,
        sought: Option<&Sought>,
        cluster: &mut Cluster,
    ) -> Result<Reached> {
        let (breakpoints, old) = (self.breakpoints(), self.job()?);
        let edits = old.past()?.edits_to_make(route, &breakpoints)?;
        let mut launch = old.prepare_second_run(cluster)?;
        launch.variables.remove(sought::VARIABLE);
        launch.variables.extend(
            sought.map(serde_json::to_string).transpose()?.map(|it| (sought::VARIABLE.into(), it)),
        );
        let (heirs, focus) = (old.heirs(), route.focus.clone().or(old.debug.focus.clone()));
        let job = self.take_over(launch, breakpoints.clone(), cluster.output)?;
        let ends =
            (0..).zip(&route.ends).filter(|it| it.1.need == Need::Must && it.1.pass.is_none());
        let ends = ends.filter_map(|(rank, end)| Some((rank, end.aim.moment.as_ref()?.tick.lines)));
        let past = job.past()?;
        past.travel = Some((Instant::now(), ends.collect()));
        let has_lines = past.now.iter().any(|it| it.moment.is_some());
        let outcome = match job.reach_first_line() {
            Ok(Some(report)) => Ok(Err(report)),
            Ok(None) => job.travel_noting(route, edits, &breakpoints, has_lines).map(Ok),
            Err(error) => Err(error),
        };
        job.observers.extend(heirs);
        job.debug.focus = focus;
        let reached = outcome.and_then(|outcome| match outcome {
            Ok(arrival) => self.arrive(route, arrival),
            Err(report) => {
                Ok(Reached::Elsewhere(not_the_past(report, "It did not come to its first line.")))
            }
        });
        self.current().and_then(|it| it.past.as_mut()).into_iter().for_each(|it| it.travel = None);
        reached
    }

    fn arrive(
        &mut self,
        route: &Route,
        Arrival { lull, there, now, undone }: Arrival,
    ) -> Result<Reached> {
        let is_interrupted = matches!(lull, Lull::Interrupted);
        let job = self.job()?;
        let needed = |need| {
            RankSet::from_iter((0..).zip(&route.ends).filter(|it| it.1.need == need).map(|it| it.0))
        };
        let mut missing: RankSet =
            needed(Need::Must).iter().filter(|&it| !there.contains(it)).collect();
        for ((rank, end), now) in (0..).zip(&route.ends).zip(&now) {
            let is_elsewhere =
                end.line.as_ref().zip(now.line.as_ref()).is_some_and(|(then, now)| then != now);
            missing.extend((is_elsewhere && end.aim.moment == now.moment).then_some(rank));
        }
        let past = job.past()?;
        past.compare_output();
        if !missing.is_empty() && !is_interrupted && !past.strays.in_course {
            past.strays.add(
                "course",
                missing,
                "The second run did not come to where the first had been.".into(),
            );
        }
        let counts = past.hits.counts();
        let is_past = |stop: &Vec<Standing>| {
            (0..).zip(stop).zip(&now).all(|((rank, then), now)| is_before(then, now, rank, &counts))
        };
        match route.stop {
            Some(stop) => past.stops.truncate(stop),
            None => past.stops.retain(is_past),
        }
        past.now.clone_from(&now);
        for rank in RankSet::from_iter(undone.iter().map(|it| it.rank)).iter() {
            let own = past.edits.iter().filter(|it| it.rank == rank).count();
            let mut kept = 0..own - undone.iter().filter(|it| it.rank == rank).count();
            past.edits.retain(|it| it.rank != rank || kept.next().is_some());
        }
        let has_undone =
            undone.iter().any(|it| it.change == Change::Assigned) || past.edits_left_behind(route);
        if has_undone {
            past.branch();
            past.remarks.push("This is before a change by hand, which is now undone.".into());
        }
        if has_undone || past.strays.in_course {
            job.cut_scripts()?;
        }
        let mut remarks = Vec::new();
        if !job.living().is_empty() {
            remarks = self.plant_waiting()?;
            let counts = counts.iter().map(|(&(id, rank), &count)| (id, rank, count));
            self.job()?.ask_debugger(Query::Settle(counts.collect()))?;
        }
        let job = self.job()?;
        for (rank, end) in (0..).zip(&route.ends) {
            let usual = if end.need == Need::None || !there.contains(rank) {
                Reason::Focused
            } else {
                Reason::Past { is_missed: false }
            };
            job.debug.give_reason(
                rank,
                end.reason.clone().filter(|_| there.contains(rank)).unwrap_or(usual),
            );
        }
        job.consult((), |observer, job, ()| observer.begin(job))?;
        let mut report = job.conclude(lull, &job.living())?;
        // The others have been shown before, or are still to come.
        report
            .findings
            .retain(|it| it.code == STRAYED || !is_interrupted && route.leaders().is_empty());
        report = remarks.into_iter().fold(report, Report::note);
        job.output.interrupt_flag().fetch_or(is_interrupted, Ordering::Relaxed);
        job.judge_arrival(report, route, &there, is_interrupted)
    }
}

impl Past {
    /// A route to the start leaves out the changes that come later.
    fn edits_left_behind(&mut self, route: &Route) -> bool {
        let is_to_start = route.ends.iter().all(|it| it.reason == Some(Reason::Start));
        let later =
            self.edits.extract_if(.., |it| is_to_start && it.at.reason != Some(Reason::Start));
        later.filter(|it| it.change == Change::Assigned).count() > 0
    }
}

fn is_before(
    then: &Standing,
    now: &Standing,
    rank: Rank,
    counts: &BTreeMap<(BreakpointId, Rank), u64>,
) -> bool {
    match (&then.moment, &then.reason) {
        (Some(_), _) => then.moment <= now.moment || now.has_ended,
        (None, Some(Reason::Breakpoint { id, hit })) => {
            counts.get(&(*id, rank)).is_some_and(|it| hit <= it)
        }
        (None, reason) => matches!(reason, None | Some(Reason::Start)),
    }
}

fn not_the_past(mut report: Report, why: &str) -> Report {
    let place = report.headline.take().map(|it| Block::Text(it.1));
    report.blocks.splice(..0, place);
    report
        .headed(Tone::Warning, format!("This is another run, and not the past. {why}"))
        .field("past", "other")
}

impl Job {
    /// Counts the hits of the user's breakpoints on the way, where that is quick or cannot be done without.
    fn travel_noting(
        &mut self,
        route: &Route,
        edits: Vec<(edits::Edit, super::route::End)>,
        breakpoints: &[Breakpoint],
        has_lines: bool,
    ) -> Result<Arrival> {
        let is_wanted =
            |it: &&Breakpoint| it.action == Action::Stop && !matches!(it.site, Site::Change(_));
        let extra = route.noted.iter().filter(|it| it.id == PASSING);
        let (mut noted, mut hastened) = (Vec::new(), Vec::new());
        // A line has one tally, and that of a pass must be quick.
        let is_passed = |it: &Breakpoint| {
            route.ends.iter().flat_map(|end| &end.pass).any(|pass| pass.site == it.site)
        };
        for breakpoint in extra.chain(breakpoints.iter().filter(is_wanted)) {
            let (id, is_needed) =
                (breakpoint.id, !has_lines || route.noted.iter().any(|it| it.id == breakpoint.id));
            if !is_needed && (breakpoint.condition.is_some() || is_passed(breakpoint)) {
                continue;
            }
            match self.plant(&Breakpoint { action: Action::Note, ..breakpoint.clone() }) {
                Err(error) if id == PASSING => return Err(error),
                Err(_) => continue,
                Ok(_) if self.hasten(id)? => hastened.push(id),
                Ok(_) if is_needed => {}
                Ok(_) => {
                    self.remove_breakpoint(id)?;
                    continue;
                }
            }
            self.past()?.hits.watch(id, None);
            noted.push(id);
        }
        let arrival = self.travel(route, edits)?;
        noted.iter().try_for_each(|&id| self.remove_breakpoint(id))?;
        let hits = &mut self.past()?.hits;
        hastened.into_iter().for_each(|id| hits.keep_latest(id));
        breakpoints
            .iter()
            .filter(|it| !noted.contains(&it.id))
            .for_each(|it| hits.forget_after(it.id, &arrival.now));
        Ok(arrival)
    }

    fn judge_arrival(
        &mut self,
        mut report: Report,
        route: &Route,
        there: &RankSet,
        is_interrupted: bool,
    ) -> Result<Reached> {
        let (unrecorded, past) = (self.unrecorded(), self.past()?);
        report = report.field("record_bytes", past.tapes.bytes());
        if past.strays.has_strayed() {
            let why = if past.strays.in_course {
                "It was stopped where it strayed."
            } else {
                "It is at the same point, with other values."
            };
            return Ok(Reached::Elsewhere(not_the_past(report, why)));
        }
        report = report.field("past", if unrecorded.is_empty() { "same" } else { "unproven" });
        if !unrecorded.is_empty() {
            report = report.note(format!(
                "No record holds {}. Up to here the two runs agree in their messages and output, and other values may differ.",
                unrecorded.join(", nor ")
            ));
        }
        let (tone, place) = report.headline.take().unwrap_or_default();
        if is_interrupted {
            return Ok(Reached::Elsewhere(
                report.headed(Tone::Warning, format!("Interrupted on the way back. {place}")),
            ));
        }
        let leaders = route.leaders();
        if let Some(pass) = route
            .ends
            .iter()
            .find_map(|it| it.pass.as_ref())
            .filter(|_| leaders.iter().all(|it| !there.contains(it)))
        {
            bail!(
                "the run has not come to pass {} of {} on {}",
                pass.first_hit,
                pass.site,
                leaders.named()
            );
        }
        if let Some(focus) = route.focus.as_ref().filter(|_| self.ranks.len() > 1) {
            report = report.note(format!(
                "The focus is on {}; `%focus --ranks all` widens it again.",
                focus.named()
            ));
        }
        Ok(Reached::There(report.headed(tone, format!("Went back. {place}"))))
    }
}
