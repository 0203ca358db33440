//! Replaces a job with a second run, and takes that to the end of a route.

use std::collections::{BTreeMap, VecDeque};
use std::sync::atomic::Ordering;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use haloscope_allocation::Cluster;
use haloscope_base::moment::Rest;
use haloscope_base::{Rank, RankSet};
use haloscope_inspection::{Aim, Breakpoint, BreakpointId, Motion, Reason};
use haloscope_wire::debug::{Answer, Query};

use super::edits::Edit;
use super::route::{End, Need, PASSING, Route};
use super::{Past, Standing};
use crate::wait::Lull;
use crate::{Job, Launch, Start};

/// How often a rank that has been somewhere is given another chance to get there.
const MOST_STALLS: u32 = 3;

/// One rank's way: the changes to make, and the end.
struct Way {
    edits: VecDeque<(Edit, End)>,
    end: End,
    is_there: bool,
}

pub(super) struct Arrival {
    pub lull: Lull,
    /// The ranks that are at their ends.
    pub there: RankSet,
    pub now: Vec<Standing>,
    /// Those that lay beyond.
    pub undone: Vec<Edit>,
}

impl Way {
    /// The next change, if it comes no later than the end.
    fn edit(&self) -> Option<&End> {
        let (_, at) = self.edits.front()?;
        let is_beyond = at
            .aim
            .moment
            .as_ref()
            .zip(self.end.aim.moment.as_ref())
            .is_some_and(|(at, end)| at > end);
        (!is_beyond).then_some(at)
    }

    fn aim(&self) -> Aim {
        self.edit().unwrap_or(&self.end).aim.clone()
    }
}

impl End {
    fn is_reached(
        &self,
        standing: &Standing,
        rank: Rank,
        hits: &BTreeMap<BreakpointId, BTreeMap<Rank, u64>>,
    ) -> bool {
        let Standing { moment, reason, .. } = standing;
        match (&self.pass, &self.aim.moment) {
            (Some(pass), _) => hits
                .get(&pass.id)
                .and_then(|it| it.get(&rank))
                .is_some_and(|&it| it >= pass.first_hit),
            _ if *reason == Some(Reason::Crashed) => self
                .aim
                .moment
                .as_ref()
                .is_none_or(|to| moment.as_ref().is_some_and(|it| it.tick == to.tick)),
            (None, Some(to)) if to.rest == Rest::Somewhere && self.need == Need::Must => false,
            (None, to) => {
                *reason == Some(Reason::Past { is_missed: false }) || to.is_some() && moment == to
            }
        }
    }
}

impl Job {
    /// All that can fail while the job is still as it was. Gives the launch of the second run.
    pub(super) fn prepare_second_run(&mut self, cluster: &mut Cluster) -> Result<Launch> {
        let mut launch = self.plan.launch.clone();
        if self.link.is_some() {
            self.catch_up()?;
            self.ask(haloscope_wire::Query::Tapes)?;
        }
        let is_early = self.ranks.iter().any(|it| it.world.is_none());
        launch.start = Some(if is_early || launch.start == Some(Start::AtMain) {
            Start::AtMain
        } else {
            Start::Stopped
        });
        let past = self.past.as_mut().context("the run was not recorded")?;
        let input = self.plan.launch.typed_input();
        past.files.prepare(&mut launch, input.as_deref())?;
        if launch.allocation.is_some() {
            launch.allocation = cluster.nodes_for(launch.options.ranks)?;
        }
        past.tapes.write_scripts(&past.scripts())?;
        past.files.stash((!past.is_final).then(|| super::moments(&past.frontier)))?;
        Ok(launch)
    }

    pub(super) fn hasten(&mut self, id: BreakpointId) -> Result<bool> {
        let answers = self.ask_debugger(Query::Hasten(id))?;
        Ok(!answers.iter().any(|it| matches!(it, Answer::Hastened(false))))
    }

    /// Plants one breakpoint for all the ends that are the same hit, and gives them its number.
    fn plant_passes(&mut self, ways: &mut [Way]) -> Result<Vec<BreakpointId>> {
        let mut passes: Vec<Breakpoint> = Vec::new();
        for (rank, way) in (0..).zip(ways) {
            let ends = way.edits.iter_mut().map(|it| &mut it.1).chain([&mut way.end]);
            for pass in ends.filter_map(|it| it.pass.as_mut()) {
                let is_same = |it: &Breakpoint| {
                    (&it.site, &it.condition, it.first_hit)
                        == (&pass.site, &pass.condition, pass.first_hit)
                };
                let place = passes.iter().position(is_same).unwrap_or(passes.len());
                pass.id = PASSING + 1 + place as BreakpointId;
                passes.extend((place == passes.len()).then(|| pass.clone()));
                passes[place].ranks.get_or_insert_default().insert(rank);
            }
        }
        for pass in &passes {
            self.plant(pass)?;
            self.hasten(pass.id)?;
        }
        Ok(passes.iter().map(|it| it.id).collect())
    }

    /// For a second run that stands at its start.
    pub(super) fn travel(&mut self, route: &Route, edits: Vec<(Edit, End)>) -> Result<Arrival> {
        let way = |(rank, end): (Rank, &End)| {
            let edits = edits.iter().filter(|it| it.0.rank == rank).cloned().collect();
            Way { edits, end: end.clone(), is_there: false }
        };
        let mut ways = Vec::from_iter((0..).zip(&route.ends).map(way));
        let passes = self.plant_passes(&mut ways)?;
        let timeout = self.plan.launch.options.timeout.take();
        let outcome = self.follow_ways(&mut ways);
        self.plan.launch.options.timeout = timeout;
        let (lull, now) = outcome?;
        passes.into_iter().try_for_each(|id| self.remove_breakpoint(id))?;
        let there = (0..).zip(&ways).filter(|it| it.1.is_there).map(|it| it.0).collect();
        Ok(Arrival {
            lull,
            there,
            now,
            undone: ways.into_iter().flat_map(|it| it.edits).map(|it| it.0).collect(),
        })
    }

    fn follow_ways(&mut self, ways: &mut [Way]) -> Result<(Lull, Vec<Standing>)> {
        let (mut leaving, mut before, mut stalls) = (self.living(), Vec::new(), 0);
        loop {
            let aims = leaving.iter().map(|rank| (rank, ways[rank as usize].aim())).collect();
            let lull = self.set_off(aims)?;
            let was_interrupted = self.output.interrupt_flag().swap(false, Ordering::Relaxed);
            self.pause_all()?;
            let (now, hits) = (self.stand(true)?, self.hits()?);
            if was_interrupted || matches!(lull, Lull::Interrupted) {
                return Ok((Lull::Interrupted, now));
            }
            leaving = RankSet::default();
            for ((rank, way), standing) in (0..).zip(&mut *ways).zip(&now) {
                // With no count of lines, the end may turn out to come before a change.
                let is_at_end = way.end.pass.is_some() && way.end.is_reached(standing, rank, &hits);
                let mut has_edited = false;
                while way.edit().is_some_and(|it| {
                    it.is_reached(standing, rank, &hits)
                        && (!has_edited || it.pass.is_some() || it.aim.moment == standing.moment)
                }) {
                    self.edit_again(&way.edits.pop_front().expect("it was just looked at").0)?;
                    has_edited = true;
                }
                let is_on_way =
                    way.edit().is_some() || has_edited && way.end.aim.moment != standing.moment;
                way.is_there |=
                    is_at_end || !is_on_way && way.end.is_reached(standing, rank, &hits);
                leaving.extend((has_edited && !way.is_there).then_some(rank));
            }
            let is_waiting =
                |(way, standing): &(&Way, &Standing)| !way.is_there && standing.is_held();
            let need = ways
                .iter()
                .zip(&now)
                .filter(is_waiting)
                .map(|it| it.0.end.need)
                .max()
                .unwrap_or_default();
            stalls = if now == before { stalls + 1 } else { 0 };
            let is_lost = self.past.as_ref().is_some_and(|it| it.strays.in_course);
            let is_over = match need {
                Need::None => true,
                Need::Wish => stalls > 0,
                Need::Must => stalls >= MOST_STALLS,
            };
            if is_lost || leaving.is_empty() && (is_over || !matches!(lull, Lull::Stopped)) {
                return Ok((lull, now));
            }
            if leaving.is_empty() {
                let stopped = (0..).zip(&now).filter(|it| !it.1.is_held()).map(|it| it.0);
                self.ask_debugger(Query::Nudge(stopped.collect()))?;
            }
            before = now;
        }
    }

    /// Those that were only waiting go on too.
    fn set_off(&mut self, aims: BTreeMap<Rank, Aim>) -> Result<Lull> {
        let is_held = |rank: &Rank| {
            !aims.contains_key(rank) && self.debug.reason(*rank) == Some(&Reason::Paused)
        };
        let held = self.living().iter().filter(is_held).collect();
        self.ask_debugger(Query::Travel(aims))?;
        self.go(held, Motion::Onward, Instant::now())
    }
}

impl Past {
    /// Each change with its end.
    pub(super) fn edits_to_make(
        &self,
        route: &Route,
        breakpoints: &[Breakpoint],
    ) -> Result<Vec<(Edit, End)>> {
        if route.ends.iter().all(|it| it.reason == Some(Reason::Start)) {
            let at_start = self.edits.iter().filter(|it| it.at.reason == Some(Reason::Start));
            return Ok(at_start.map(|it| (it.clone(), route.ends[0].clone())).collect());
        }
        let each = self.edits.iter().map(|edit| {
            let end = self
                .end_of(edit.rank, &edit.at, breakpoints)
                .context("a change by hand cannot be made again")?;
            ensure!(
                end.need == Need::Must,
                "a change by hand cannot be made again: where rank {} stood is not known",
                edit.rank
            );
            Ok((edit.clone(), end))
        });
        each.collect()
    }
}
