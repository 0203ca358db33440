//! Going back, by running again to an exact earlier moment.
//!
//! A [`Past`] is what that takes. It starts with a launch, and each second run takes it over from the
//! job that it replaces. [`route`] decides where the ranks go, and [`travel`] takes them there.

mod aside;
mod back;
mod edits;
mod files;
mod hits;
mod offers;
mod route;
mod shown;
mod strays;
mod tapes;
mod travel;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Instant;

use anyhow::Result;
use haloscope_base::moment::{Moment, Rest, Tick};
use haloscope_base::{Location, Rank, undo};
use haloscope_host::sweeper;
use haloscope_inspection::Reason;
use haloscope_report::{Report, State};
use haloscope_wire::debug::{Answer, Query};
use tempfile::TempDir;

pub use aside::Scripts;
pub use back::Reached;
pub use route::Back;

use crate::{Job, Launch};

/// One rank at a halt.
#[derive(Clone, Debug, Default, PartialEq)]
struct Standing {
    /// `None` where lines are not counted.
    moment: Option<Moment>,
    /// `None` unless it stopped for its own sake: it was waiting for another, or has ended.
    reason: Option<Reason>,
    has_ended: bool,
    /// By which a second run's moment can be checked. It is known at a stop.
    line: Option<Location>,
}

impl Standing {
    /// Whether only the others have kept it from going on.
    fn is_held(&self) -> bool {
        !self.has_ended && matches!(self.reason, None | Some(Reason::Paused))
    }
}

pub(crate) struct Past {
    pub began: Instant,
    pub files: files::Files,
    pub hits: hits::Hits,
    pub shown: shown::Shown,
    pub tapes: tapes::Tapes,
    /// The last line of each rank that has ended.
    pub last_lines: BTreeMap<Rank, Tick>,
    /// Where the job has stopped, oldest first.
    stops: Vec<Vec<Standing>>,
    now: Vec<Standing>,
    /// The furthest that each rank has been.
    frontier: Vec<Standing>,
    /// The run could go no further than that.
    is_final: bool,
    edits: Vec<edits::Edit>,
    offers: offers::Offers,
    strays: strays::Strays,
    /// Sentences for the next report.
    remarks: Vec<String>,
    /// Set during a travel: when to tell of its progress next, and the lines that ranks have to go.
    travel: Option<(Instant, BTreeMap<Rank, u64>)>,
    folder: TempDir,
}

impl Past {
    /// Has a launch recorded. `None` for one that is not to be, or whose record has no place.
    pub fn begin(launch: &mut Launch) -> Option<Past> {
        if launch.options.no_record
            || launch.variables.contains_key(undo::VARIABLE)
            || launch.is_static()
        {
            return None;
        }
        std::fs::create_dir_all(&launch.host.cache).ok()?;
        let folder = sweeper::folder_in(&launch.host.cache).ok()?;
        let files = files::Files::begin(folder.path(), launch).ok()?;
        let scripts = folder.path().join(SCRIPTS).display().to_string();
        launch.variables.insert(haloscope_base::tape::VARIABLE.into(), scripts);
        let (hits, shown, tapes, last_lines, stops, now, frontier) = Default::default();
        let (is_final, edits, offers, strays, remarks, travel) = Default::default();
        Some(Past {
            began: Instant::now(),
            files,
            hits,
            shown,
            tapes,
            last_lines,
            stops,
            now,
            frontier,
            is_final,
            edits,
            offers,
            strays,
            remarks,
            travel,
            folder,
        })
    }

    fn scripts(&self) -> PathBuf {
        self.folder.path().join(SCRIPTS)
    }

    /// What came after `now` in earlier runs is no longer this one's future.
    fn branch(&mut self) {
        self.tapes.forget();
        self.offers.forget_after(&self.now);
        (self.frontier, self.is_final) = (self.now.clone(), false);
        self.files.is_branched = true;
    }

    /// Its job has been ended, to make way for a second run.
    pub fn rewind(&mut self) -> Result<()> {
        self.strays = Default::default();
        self.shown.rewind();
        self.last_lines.clear();
        self.files.rewind()
    }

    pub fn add_remarks(&mut self, report: Report) -> Report {
        let remarks = self.remarks.drain(..).chain(self.files.remarks.drain(..));
        remarks.fold(report, Report::note)
    }

    /// A breakpoint's hits are known from here on. A travel hands on those that are known already.
    pub fn watch_hits(&mut self, id: haloscope_inspection::BreakpointId) {
        if self.travel.is_none() {
            self.hits.watch(id, (!is_start(&self.now)).then_some(&self.now[..]));
        }
    }
}

const SCRIPTS: &str = "scripts";

fn is_start(standing: &[Standing]) -> bool {
    standing.iter().all(|it| it.reason == Some(Reason::Start))
}

fn is_same_place(one: &[Standing], other: &[Standing]) -> bool {
    one.iter()
        .zip(other)
        .all(|(a, b)| a.moment == b.moment && (a.moment.is_some() || a.reason == b.reason))
}

fn moments(standing: &[Standing]) -> BTreeMap<Rank, Moment> {
    (0..).zip(standing).filter_map(|(rank, it)| Some((rank, it.moment.clone()?))).collect()
}

impl Job {
    fn ask_where(&mut self, is_exact: bool) -> Result<BTreeMap<Rank, Moment>> {
        let mut all = BTreeMap::new();
        for answer in self.ask_debugger(Query::Where { is_exact })? {
            if let (Answer::Where(moments, hits), Some(past)) = (answer, &mut self.past) {
                all.extend(moments);
                past.hits.extend(hits);
            }
        }
        Ok(all)
    }

    fn stand(&mut self, is_exact: bool) -> Result<Vec<Standing>> {
        let mut moments =
            if self.living().is_empty() { BTreeMap::new() } else { self.ask_where(is_exact)? };
        let last_lines = self.past.iter().flat_map(|it| &it.last_lines);
        let last_lines = last_lines.filter(|it| self.ranks[*it.0 as usize].ending.is_some());
        moments.extend(
            last_lines.map(|(&rank, &tick)| (rank, Moment { tick, rest: Rest::Somewhere })),
        );
        let has_lines = is_exact && moments.values().any(|it| it.rest == Rest::Start);
        let places = if has_lines {
            self.places(&self.living()).unwrap_or_default()
        } else {
            BTreeMap::new()
        };
        let line =
            |rank| places.get(&rank)?.stack.first().filter(|it| it.is_user())?.location.clone();
        let of_rank = |(rank, state): (Rank, &crate::RankState)| Standing {
            moment: moments.remove(&rank),
            reason: self
                .debug
                .reason(rank)
                .filter(|_| state.ending.is_none() && !self.debug.is_waiting(rank))
                .cloned(),
            has_ended: state.ending.is_some(),
            line: line(rank),
        };
        Ok((0..).zip(&self.ranks).map(of_rank).collect())
    }

    /// Called at each halt, before the job may be ended. `None` is a timeout.
    pub(crate) fn note_halt(&mut self, state: Option<State>) -> Result<()> {
        if self.past.is_none() || self.link.is_none() {
            return Ok(());
        }
        let mut now = self.stand(state == Some(State::Stopped))?;
        if state == Some(State::Deadlocked) {
            now.iter_mut().for_each(|it| it.reason = None);
        }
        if state.is_none() || state == Some(State::Exited) && !self.living().is_empty() {
            self.ask(haloscope_wire::Query::Tapes)?;
        }
        let Some(past) = &mut self.past else { return Ok(()) };
        past.hits.pin(&now);
        if state == Some(State::Stopped)
            && past.stops.last().is_none_or(|last| !is_same_place(last, &now))
        {
            past.stops.push(now.clone());
        }
        past.frontier.resize(now.len(), Standing::default());
        for (furthest, now) in past
            .frontier
            .iter_mut()
            .zip(&now)
            .filter(|(it, now)| it.moment <= now.moment && !it.has_ended)
        {
            furthest.clone_from(now);
        }
        let is_over = state != Some(State::Stopped);
        past.files.note_halt(&moments(&now), is_over, past.travel.is_none());
        past.now = now;
        past.is_final |= is_over;
        if past.strays.take_departure() {
            past.branch();
            past.is_final = is_over;
        }
        Ok(())
    }
}
