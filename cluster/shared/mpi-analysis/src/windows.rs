//! One-sided accesses: each must fit its window, and none may meet another that nothing orders it with.

use std::collections::BTreeMap;
use std::ops::Range;
use std::rc::Rc;

use haloscope_base::{Finding, RACE, Rank, RankSet, Severity, counted};
use haloscope_mpi_record::{Access, CommId, Completion, Cover, Effect, Group, shared_bytes};
use rustc_hash::FxHashMap;

use crate::Checker;
use crate::facts::at;
use crate::findings::{INVALID, MISMATCH};
use crate::signatures::Misfit;
use crate::wording::capitalised;

/// How many others an access is compared with: of its own rank's, and of its neighbours in memory.
const MOST_RIVALS: usize = 64;
/// One that lasts longer is compared in its first few and its last.
const MOST_PHASES: u64 = 4;
pub const MOST_ACCESSES: usize = 1 << 20;

/// A span of time in which any two accesses may be concurrent.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Period {
    Phase(u64),
    Exposure(u64),
}

#[derive(Clone)]
struct Made {
    origin: Rank,
    access: Access,
    end: u64,
}

/// One rank's part of a window.
#[derive(Default)]
struct Target {
    /// The size is not known for a dynamic window.
    bytes_and_unit: Option<(Option<u64>, i64)>,
    exposures: u64,
    /// For each origin, those that it has had a part in.
    exposed_to: FxHashMap<Rank, Vec<u64>>,
    /// By first byte and order of arrival, with the greatest span among them.
    done: FxHashMap<Period, (Filed, i64)>,
}

type Filed = BTreeMap<(i64, usize), Rc<Made>>;

#[derive(Default)]
pub struct Windows {
    targets: FxHashMap<(CommId, Rank), Target>,
    /// By window and origin.
    open: FxHashMap<(CommId, Rank), Vec<Access>>,
    /// Each origin's, in its order. They wait for the target's own records.
    news: BTreeMap<Rank, Vec<Step>>,
    pub accesses: usize,
}

pub enum Step {
    Access(Box<Access>),
    Completion(Completion),
}

impl Windows {
    pub fn describe(&mut self, window: CommId, rank: Rank, bytes: Option<u64>, unit: i64) {
        self.targets.entry((window, rank)).or_default().bytes_and_unit = Some((bytes, unit));
    }

    pub fn expose(&mut self, window: CommId, rank: Rank, origins: &Group) {
        let target = self.targets.entry((window, rank)).or_default();
        origins
            .iter()
            .for_each(|it| target.exposed_to.entry(it).or_default().push(target.exposures));
        target.exposures += 1;
    }

    pub fn note(&mut self, rank: Rank, step: Step) {
        self.accesses += usize::from(matches!(step, Step::Access(_)));
        if self.accesses <= MOST_ACCESSES {
            self.news.entry(rank).or_default().push(step);
        }
    }

    /// In the target's terms, with the size of its window. `None` until the target has told of them.
    fn translate(&self, origin: Rank, access: &Access) -> Option<(Access, Option<u64>)> {
        let (target, mut access) =
            (self.targets.get(&(access.window, access.target))?, access.clone());
        let (bytes, unit) = target.bytes_and_unit?;
        if let (Cover::Exposure(nth), false) = (&mut access.cover, access.effect.is_own()) {
            *nth = *target.exposed_to.get(&origin)?.get(*nth as usize)?;
        }
        let start = access.displacement.saturating_mul(unit);
        access
            .blocks
            .iter_mut()
            .for_each(|it| *it = start.saturating_add(it.start)..start.saturating_add(it.end));
        Some((access, bytes))
    }
}

fn span(access: &Access) -> Option<Range<i64>> {
    Some(access.blocks.first()?.start..access.blocks.last()?.end)
}

/// The bytes whose value depends on which of two comes first.
fn clash(one: &Access, other: &Access) -> Option<Range<i64>> {
    let is_atomic = |it: &Access| matches!(it.effect, Effect::Atomic { .. });
    let is_alike =
        one.digest.is_some() && (one.digest, &one.blocks) == (other.digest, &other.blocks);
    let commute = is_alike
        || is_atomic(one) && is_atomic(other)
        || !(one.effect.writes() || other.effect.writes());
    shared_bytes(&one.blocks, &other.blocks).filter(|_| one.target == other.target && !commute)
}

fn are_concurrent(one: &Made, other: &Made) -> bool {
    use Cover::{ExclusiveLock, Exposure, SharedLock};
    match (one.access.cover, other.access.cover) {
        (Exposure(_), Exposure(_)) => true,
        (ExclusiveLock, SharedLock | ExclusiveLock) | (SharedLock, ExclusiveLock) => false,
        _ => one.end >= other.access.begin && other.end >= one.access.begin,
    }
}

impl Checker {
    pub(crate) fn check_windows(&mut self) {
        for (origin, steps) in std::mem::take(&mut self.windows.news) {
            let mut steps = steps.into_iter();
            while let Some(step) = steps.next() {
                match &step {
                    Step::Completion(completion) => self.complete(origin, completion),
                    Step::Access(access) => match self.windows.translate(origin, access) {
                        Some((access, bytes)) => self.issue(origin, access, bytes),
                        None => drop(
                            self.windows
                                .news
                                .insert(origin, [step].into_iter().chain(steps.by_ref()).collect()),
                        ),
                    },
                }
            }
        }
    }

    fn issue(&mut self, origin: Rank, access: Access, bytes: Option<u64>) {
        if access.effect.is_own() {
            return self.file(Made { origin, end: access.begin & !1, access });
        }
        self.check_fit(origin, &access, bytes);
        let open = self.windows.open.entry((access.window, origin)).or_default();
        let rival = open
            .iter()
            .rev()
            .take(MOST_RIVALS)
            .find_map(|it| Some((it.clone(), clash(it, &access)?)));
        open.push(access.clone());
        if let Some((earlier, bytes)) = rival {
            let remedy = "A rank's own accesses have no order until it completes the first: with a flush of that target, an unlock or a fence.";
            self.report_race(
                [(origin, &access), (origin, &earlier)],
                bytes,
                Severity::Error,
                remedy,
            );
        }
    }

    fn check_fit(&mut self, origin: Rank, access: &Access, bytes: Option<u64>) {
        let facts = &self.ranks[origin as usize];
        let (call, place) = (facts.call(access.site), facts.place(access.site));
        if let Some((span, bytes)) = span(access)
            .zip(bytes)
            .filter(|(span, bytes)| span.start < 0 || span.end as u64 > *bytes)
        {
            let symptom = format!(
                "{call} reaches bytes {} to {} of the window of rank {}, which has {}.",
                span.start,
                span.end - 1,
                access.target,
                counted(bytes as usize, "byte")
            );
            let diagnosis = "The displacement is counted in the unit that the target gave, and the window's size in bytes.";
            self.findings.add(
                "range",
                Finding::error(INVALID, symptom).because(diagnosis).on(origin).at(place.clone()),
            );
        }
        let [given, room] = access.amounts.map(|it| facts.data(it));
        if let Some((given, room)) = given.zip(room)
            && let Some(misfit) = given.misfit(room, false)
        {
            let symptom = format!("{call} moves {given} into room for {room}.");
            let finding = Finding::error(MISMATCH, symptom).because("The counts and datatypes of the origin and the target must agree, as those of a send and its receive do.");
            let severity =
                if misfit == Misfit::Untyped { Severity::Warning } else { Severity::Error };
            self.findings.add("one-sided", Finding { severity, ..finding }.on(origin).at(place));
        }
    }

    fn complete(
        &mut self,
        origin: Rank,
        &Completion { window, target, turn, is_local, end }: &Completion,
    ) {
        let Some(open) = self.windows.open.get_mut(&(window, origin)) else { return };
        let is_meant = |it: &mut Access| {
            target.is_none_or(|target| target == it.target)
                && turn.is_none_or(|turn| turn == it.turn)
                && !(is_local
                    && matches!(it.effect, Effect::Put | Effect::Atomic { fetches: false, .. }))
        };
        for access in Vec::from_iter(open.extract_if(.., is_meant)) {
            self.file(Made { origin, access, end });
        }
    }

    /// Compares an access that has ended with those of other ranks.
    fn file(&mut self, made: Made) {
        let (made, serial) = (Rc::new(made), self.next_serial());
        let Made { origin, access, end } = &*made;
        let Some(span) = span(access) else { return };
        let (first, last) = (access.begin / 2, end / 2);
        let periods = match access.cover {
            Cover::Exposure(nth) => vec![Period::Exposure(nth)],
            _ => (first..last.min(first + MOST_PHASES)).chain([last]).map(Period::Phase).collect(),
        };
        for period in periods {
            let target = self.windows.targets.entry((access.window, access.target)).or_default();
            let (filed, longest) = target.done.entry(period).or_default();
            let near = filed
                .range((span.start.saturating_sub(*longest), 0)..(span.end, 0))
                .rev()
                .map(|it| it.1);
            let mut rivals = near
                .take(MOST_RIVALS)
                .filter(|it| it.origin != *origin && are_concurrent(it, &made));
            let rival = rivals.find_map(|it| Some((it.clone(), clash(&it.access, access)?)));
            filed.insert((span.start, serial), made.clone());
            *longest = (*longest).max(span.end - span.start);
            if let Some((rival, bytes)) = rival {
                self.report_between_ranks(&made, &rival, bytes);
            }
        }
    }

    fn next_serial(&mut self) -> usize {
        self.serial += 1;
        self.serial
    }

    fn report_between_ranks(&mut self, one: &Made, other: &Made, bytes: Range<i64>) {
        // Which is seen first is chance.
        let mut pair = [one, other].map(|it| (it.origin, &it.access));
        pair.sort_by_key(|&(rank, it)| {
            (!it.effect.is_own(), self.facts(rank).place(it.site), rank)
        });
        let (severity, remedy) = match (pair[0].1.effect, pair[1].1.cover) {
            (_, Cover::Fence) => (
                Severity::Error,
                "Between two fences nothing is ordered. Put another fence between them, or use MPI_Accumulate.",
            ),
            (_, Cover::Exposure(_)) => (
                Severity::Error,
                "Between MPI_Win_post and MPI_Win_wait nothing is ordered. Move one out of that epoch.",
            ),
            // The unified memory model lets a rank poll its own window.
            (Effect::Load, _) => (
                Severity::Warning,
                "It may see the old value or the new. Unless it is polling, complete the access and tell the target before it reads.",
            ),
            _ => (
                Severity::Error,
                "A shared lock keeps nobody out. Lock exclusively, use an atomic call, or complete one and synchronise before the other.",
            ),
        };
        self.report_race(pair, bytes, severity, remedy);
    }

    fn report_race(
        &mut self,
        pair: [(Rank, &Access); 2],
        bytes: Range<i64>,
        severity: Severity,
        remedy: &str,
    ) {
        let [(first, here), (second, there)] = pair.map(|(rank, it)| {
            let (facts, place) = (self.facts(rank), self.facts(rank).place(it.site));
            (format!("{} of rank {rank}{}", facts.call(it.site), at(&place)), place)
        });
        let symptom = format!(
            "{} and {second} both use bytes {} to {} of the window of rank {}, in no order, and one writes.",
            capitalised(&first),
            bytes.start,
            bytes.end - 1,
            pair[0].1.target
        );
        let finding = Finding::error(RACE, symptom)
            .because(remedy)
            .on(RankSet::from_iter(pair.map(|it| it.0)));
        let finding =
            finding.see("the other access", there.filter(|it| Some(it) != here.as_ref())).at(here);
        self.findings.add("window", Finding { severity, ..finding });
    }
}
