//! From what the user asks for to where each rank is to stop.

use anyhow::{Context, Result, bail, ensure};
use haloscope_base::moment::{Moment, Rest, Tick};
use haloscope_base::{Location, Rank, RankSet};
use haloscope_inspection::{Action, Aim, Breakpoint, BreakpointId, Hit, Reason, Site};

use super::{Past, Standing, is_same_place, is_start};

const NO_LINES: &str = "this program's lines are not counted, as it has no history. `%build` adds that to C, C++, Fortran and HIP for the virtual GPU, unless there is `--release`, `--no-check`, an `-O` flag or a sanitizer. `%back --at FILE:LINE --hit N` works without.";

#[derive(Clone, Debug)]
pub enum Back {
    /// The previous hit of a breakpoint, or else the start.
    Hit,
    Line,
    /// Where the job last stood before this.
    Stop,
    /// With no number, the last.
    Pass(Site, Option<u64>),
    Finding(String, Option<Site>),
    Store {
        rank: Rank,
        tick: Tick,
        line: Option<Location>,
    },
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Need {
    /// It goes as far as the others let it.
    #[default]
    None,
    Wish,
    /// It has been there, so a run that does not get there is another.
    Must,
}

#[derive(Clone, Debug, Default)]
pub(super) struct End {
    pub aim: Aim,
    /// A breakpoint whose first hit is the end. The aim then only bounds the way.
    pub pass: Option<Breakpoint>,
    pub need: Need,
    /// Why the report says that it has stopped there.
    pub reason: Option<Reason>,
    /// The line that the first run was about to begin at the aim, if that is known.
    pub line: Option<Location>,
}

#[derive(Clone, Default)]
pub(super) struct Route {
    pub ends: Vec<End>,
    /// Every hit of these is to be noted, however long that takes.
    pub noted: Vec<Breakpoint>,
    /// The ranks that look magics are to turn to.
    pub focus: Option<RankSet>,
    /// Which of the earlier stops it leads to.
    pub stop: Option<usize>,
}

/// What must be known first, or else the way.
pub(super) enum Decision {
    Scout(Vec<Breakpoint>),
    Go(Route),
}

fn aim(moment: impl Into<Option<Moment>>) -> Aim {
    Aim { moment: moment.into(), ..Aim::default() }
}

fn at_hit(breakpoint: &Breakpoint, hit: u64) -> Breakpoint {
    Breakpoint {
        action: Action::Stop,
        ranks: None,
        first_hit: hit,
        every: u64::MAX,
        ..breakpoint.clone()
    }
}

impl Route {
    /// The ranks go as far as they can, and no further than this.
    fn within(bounds: &[Standing]) -> Route {
        let end = |it: &Standing| {
            // A rank that had ended stays at its last line.
            let moment = it
                .moment
                .clone()
                .map(|moment| if it.has_ended { moment.tick.into() } else { moment });
            End { aim: aim(moment), line: it.line.clone(), ..End::default() }
        };
        Route { ends: bounds.iter().map(end).collect(), ..Route::default() }
    }

    fn to_start(size: usize) -> Route {
        let end = End {
            aim: aim(Moment::default()),
            reason: Some(Reason::Start),
            need: Need::Must,
            ..End::default()
        };
        Route { ends: vec![end; size], ..Route::default() }
    }

    pub fn leaders(&self) -> RankSet {
        (0..).zip(&self.ends).filter(|it| it.1.need != Need::None).map(|it| it.0).collect()
    }
}

impl Past {
    pub(super) fn end_of(
        &self,
        rank: Rank,
        standing: &Standing,
        breakpoints: &[Breakpoint],
    ) -> Result<End> {
        let Standing { moment, reason, has_ended, line } = standing.clone();
        let is_exact = moment.as_ref().is_some_and(|it| it.rest != Rest::Somewhere);
        let counted = match reason {
            Some(Reason::Breakpoint { id, hit }) if self.hits.is_from_start(id, rank) => {
                breakpoints.iter().find(|it| it.id == id).map(|it| at_hit(it, hit))
            }
            _ => None,
        };
        let (moment, pass, need) = match &reason {
            _ if has_ended => (moment.map(|it| it.tick.into()), None, Need::None),
            Some(Reason::Start) => (Some(Moment::default()), None, Need::Must),
            Some(Reason::Crashed) => {
                (moment.map(|it| Moment { rest: Rest::Somewhere, ..it }), None, Need::Must)
            }
            _ if is_exact => (moment, None, Need::Must),
            _ if counted.is_some() => (moment, counted, Need::Must),
            Some(_) if moment.is_none() => {
                bail!("where rank {rank} stood cannot be found again: {NO_LINES}")
            }
            _ => (moment, None, Need::None),
        };
        let reason = reason.filter(|it| {
            matches!(it, Reason::Start | Reason::Breakpoint { .. } | Reason::Changed { .. })
        });
        Ok(End { aim: aim(moment), pass, need, reason, line })
    }

    pub(super) fn route_to(
        &self,
        standing: &[Standing],
        breakpoints: &[Breakpoint],
    ) -> Result<Route> {
        let ends = (0..).zip(standing).map(|(rank, it)| self.end_of(rank, it, breakpoints));
        Ok(Route { ends: ends.collect::<Result<_>>()?, ..Route::default() })
    }

    fn to_stop(&self, stop: usize, breakpoints: &[Breakpoint]) -> Result<Route> {
        Ok(Route { stop: Some(stop), ..self.route_to(&self.stops[stop], breakpoints)? })
    }

    /// `now` is of the threads in focus. `chosen` are the ranks that the user has named.
    pub(super) fn decide(
        &self,
        back: &Back,
        chosen: Option<&RankSet>,
        now: &[Standing],
        breakpoints: &[Breakpoint],
    ) -> Result<Decision> {
        let size = now.len();
        let ranks = chosen.cloned().unwrap_or_else(|| RankSet::all(size as u32));
        let mut onward = Route::within(&self.frontier);
        Ok(Decision::Go(match back {
            Back::Hit => {
                let stopping = Vec::from_iter(
                    breakpoints.iter().filter(|it| it.action == Action::Stop).cloned(),
                );
                return self.to_previous_hit(stopping, &ranks, breakpoints);
            }
            Back::Line => self.to_previous_line(chosen, now)?,
            Back::Stop => {
                let stop = self.stops.iter().rposition(|it| !is_same_place(it, &self.now));
                stop.map_or(Ok(Route::to_start(size)), |it| self.to_stop(it, breakpoints))?
            }
            Back::Pass(site, None) => {
                let line = Breakpoint::new(PASSING, site.clone(), Action::Stop);
                return self.to_previous_hit(vec![line], &ranks, breakpoints);
            }
            Back::Pass(site, Some(hit)) => {
                for end in ranks.iter().map(|it| it as usize) {
                    let pass = at_hit(&Breakpoint::new(PASSING, site.clone(), Action::Stop), *hit);
                    (onward.ends[end].pass, onward.ends[end].need) = (Some(pass), Need::Wish);
                    onward.ends[end].aim.moment.take_if(|_| self.is_final);
                    onward.ends[end].aim.enters = matches!(site, Site::Function(_));
                }
                onward
            }
            Back::Finding(code, at) => {
                let (rank, tick, line) = self.offers.find(code, at.as_ref(), chosen)?;
                return self.decide(&Back::Store { rank, tick, line }, None, now, breakpoints);
            }
            Back::Store { rank, tick, line } => {
                let aim = Aim { line: line.clone(), ..aim(Moment::from(*tick)) };
                onward.ends[*rank as usize] = End { aim, need: Need::Must, ..End::default() };
                Route { focus: Some((*rank).into()), ..onward }
            }
        }))
    }

    /// By default, those go back that have stopped for their own sake.
    fn to_previous_line(&self, chosen: Option<&RankSet>, now: &[Standing]) -> Result<Route> {
        let those = |is_it: &dyn Fn(&Standing) -> bool| -> RankSet {
            (0..).zip(now).filter(|it| is_it(it.1)).map(|it| it.0).collect()
        };
        let usual = [
            those(&|it| it.reason == Some(Reason::Crashed)),
            those(&|it| it.reason.as_ref().is_some_and(|it| *it != Reason::Focused)),
            those(&|it| !it.has_ended),
            those(&|_| true),
        ];
        let ranks =
            chosen.or(usual.iter().find(|it| !it.is_empty())).context("the job has no ranks")?;
        let mut route = Route::within(now);
        let start = self.stops.first().filter(|it| is_start(it));
        for rank in ranks.iter().map(|it| it as usize) {
            let Standing { moment, reason, has_ended, .. } = &now[rank];
            let Moment { tick, rest } = moment.as_ref().context(NO_LINES)?;
            let is_at_start = start.is_some_and(|it| it[rank].moment >= *moment);
            ensure!(
                !is_at_start,
                "rank {rank} is at its start. `%debug --at-main` starts before MPI_Init."
            );
            // The last line to begin is the previous one, unless it is the line that the rank is in.
            let has_left = *has_ended
                || *rest != Rest::Start && matches!(reason, Some(Reason::Returned { .. }));
            let tick = if has_left { *tick } else { tick.previous() };
            route.ends[rank] =
                End { aim: aim(Moment::from(tick)), need: Need::Wish, ..End::default() };
        }
        Ok(route)
    }

    fn to_previous_hit(
        &self,
        wanted: Vec<Breakpoint>,
        ranks: &RankSet,
        all: &[Breakpoint],
    ) -> Result<Decision> {
        let ids = |rank| Vec::from_iter(wanted.iter().filter(|it| it.covers(rank)).map(|it| it.id));
        let previous = |rank| self.hits.previous(&ids(rank), rank, &self.now[rank as usize]);
        let hits = Vec::from_iter(ranks.iter().filter_map(previous));
        let stop_of = |hit: &Hit| {
            let reason = Some(Reason::Breakpoint { id: hit.id, hit: hit.number });
            let is_it = |it: &Standing| {
                it.moment == hit.moment && (it.moment.is_some() || it.reason == reason)
            };
            self.stops.iter().position(|stop| is_it(&stop[hit.rank as usize]))
        };
        // Ranks share no clock. Hits that did not stop the job go by how much of its run each rank had done.
        let stops: Option<Vec<usize>> = hits.iter().map(|it| stop_of(it)).collect();
        let share = |hit: &Hit| {
            let now = &self.now[hit.rank as usize];
            let lines = |it: &Option<Moment>| it.as_ref().map_or(1.0, |it| it.tick.lines as f64);
            (
                now.reason == Some(Reason::Crashed),
                (lines(&hit.moment) / lines(&now.moment)).to_bits(),
            )
        };
        let leader = match &stops {
            Some(stops) => hits.iter().zip(stops).max_by_key(|it| it.1).map(|it| *it.0),
            None => hits.iter().copied().rev().max_by_key(|it| share(it)),
        };
        let is_known = match leader {
            Some(hit) => self.hits.is_whole(&ids(hit.rank), hit.rank, Some(hit)),
            None => ranks.iter().all(|rank| self.hits.is_whole(&ids(rank), rank, None)),
        };
        if !is_known {
            return Ok(Decision::Scout(wanted));
        }
        let Some(leader) = leader else {
            let never = wanted.iter().find(|it| it.id == PASSING);
            never.map_or(Ok(()), |it| bail!("the job has not passed {} before now", it.site))?;
            return Ok(Decision::Go(Route::to_start(self.now.len())));
        };
        let mut route = match stops.and(stop_of(leader)) {
            Some(stop) => self.to_stop(stop, all)?,
            None => Route::within(&self.now),
        };
        for hit in hits.iter().filter(|it| (it.id, it.number) == (leader.id, leader.number)) {
            let reason = Some(Reason::Breakpoint { id: hit.id, hit: hit.number });
            let end = &mut route.ends[hit.rank as usize];
            if end.need == Need::None {
                let standing = Standing {
                    moment: hit.moment.clone(),
                    reason: reason.clone(),
                    ..Standing::default()
                };
                *end = self.end_of(hit.rank, &standing, &wanted)?;
                (end.need, end.aim.enters) =
                    (if hit.rank == leader.rank { Need::Must } else { Need::Wish }, true);
            }
            let is_watch = matches!(end.reason, Some(Reason::Changed { .. }));
            if !is_watch && (end.pass.is_some() || end.aim.moment == hit.moment) {
                end.reason = reason.filter(|_| hit.id != PASSING);
            }
        }
        Ok(Decision::Go(route))
    }
}

/// Stands for the line of `--at`. Those of a travel's own breakpoints follow it.
pub(super) const PASSING: BreakpointId = 1 << 29;
