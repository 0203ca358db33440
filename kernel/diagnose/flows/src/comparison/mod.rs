//! Two graphs side by side, with their twins.

mod branches;
mod exchange;
mod explain;
mod hop;
mod partner;
mod patch;
mod roots;
mod route;
mod sums;
mod terms;

use haloscope_base::Rank;
use haloscope_trail::transcript::{Kind, are_close};
use rustc_hash::{FxHashMap, FxHashSet};

pub use patch::Patch;
pub use roots::Judgement;

use crate::graph::{Graph, NONE, NodeId, Operand};
use crate::matching::{Likeness, Matching};
use crate::results::{Growth, growth};
use crate::transcript::{SiteId, Sites};
use partner::Known;

/// How the reference differs from the run.
#[derive(Clone, Copy, Debug, Default)]
pub struct Setting {
    pub is_other_build: bool,
    /// It has one host thread for each rank.
    pub has_fewer_threads: bool,
}

/// What counts as a difference.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Level {
    Exact,
    Rough,
}

type BySite = FxHashMap<(SiteId, u32), Vec<NodeId>>;

pub struct Comparison {
    pub(crate) reference: Graph,
    pub(crate) run: Graph,
    pub(crate) setting: Setting,
    pub(crate) matching: Matching,
    pub(crate) level: Level,
    /// No further beat could be transcribed, and the runs are known to part.
    pub(crate) is_cramped: bool,
    /// For another build, the instructions that have been paired with the run's. Any others may be twins.
    pub(crate) classes: Option<FxHashSet<SiteId>>,
    /// These are found only once something differs.
    pub(crate) known: Known,
    by_site: std::cell::OnceCell<[BySite; 2]>,
    traffic: std::cell::OnceCell<FxHashMap<(Rank, u32), usize>>,
}

impl Comparison {
    pub fn new(
        mut reference: Graph,
        run: Graph,
        mut setting: Setting,
        sites: &Sites,
    ) -> Comparison {
        let is_other_build = setting.is_other_build;
        let mut classes = is_other_build.then(FxHashSet::default);
        let mut matching =
            Matching::new(&reference, &run, |site| if is_other_build { 0 } else { site });
        if let Some(names) =
            is_other_build.then(|| matching.namesakes(&reference, &run, sites)).flatten()
        {
            reference.rename(&names);
            let stores = classes.insert(names.into_values().collect());
            (matching, setting.is_other_build) = (
                Matching::new(
                    &reference,
                    &run,
                    |site| if stores.contains(&site) { site } else { 0 },
                ),
                false,
            );
        }
        let (known, by_site, traffic) = Default::default();
        Comparison {
            reference,
            run,
            setting,
            matching,
            level: Level::Exact,
            is_cramped: false,
            known,
            by_site,
            traffic,
            classes,
        }
    }

    pub fn operations(&self) -> usize {
        self.reference.nodes.iter().filter(|it| it.kind == Kind::Store).count()
    }

    pub fn growth(&self) -> Option<Growth> {
        let mut counts = FxHashMap::<SiteId, [u64; 2]>::default();
        for (side, graph) in [&self.run, &self.reference].into_iter().enumerate() {
            let stores = graph.nodes.iter().filter(|it| it.kind == Kind::Store);
            stores.for_each(|it| counts.entry(it.site).or_default()[side] += 1);
        }
        growth(counts.into_values())
    }

    pub(crate) fn class(&self, site: SiteId) -> SiteId {
        if self.classes.as_ref().is_none_or(|it| it.contains(&site)) { site } else { 0 }
    }

    pub(crate) fn likeness(&self, wanted: NodeId) -> Likeness {
        self.matching.wanted[wanted as usize]
    }

    pub(crate) fn twin(&self, wanted: NodeId) -> Option<NodeId> {
        Some(self.matching.twins[wanted as usize]).filter(|&it| it != NONE)
    }

    fn is_beyond_level(&self, likeness: Likeness) -> bool {
        likeness > if self.level == Level::Exact { Likeness::Equal } else { Likeness::Close }
    }

    pub(crate) fn is_off(&self, wanted: NodeId) -> bool {
        self.is_beyond_level(self.likeness(wanted))
    }

    /// Whether an operation of the run is none that the reference has.
    pub(crate) fn is_extra(&self, found: NodeId) -> bool {
        self.is_beyond_level(self.matching.found[found as usize])
    }

    /// The passes of an instruction in a beat: in the run, and in the reference.
    pub(crate) fn passes(&self, site: SiteId, beat: u32) -> [&[NodeId]; 2] {
        let index = |graph: &Graph| {
            let mut all = BySite::default();
            graph.ids().for_each(|it| {
                all.entry((self.class(graph[it].site), graph[it].beat)).or_default().push(it)
            });
            all
        };
        let both = self.by_site.get_or_init(|| [&self.run, &self.reference].map(index));
        both.each_ref().map(|it| it.get(&(self.class(site), beat)).map_or(&[][..], Vec::as_slice))
    }

    pub(crate) fn counts(&self, site: SiteId, beat: u32) -> [usize; 2] {
        self.passes(site, beat).map(<[NodeId]>::len)
    }

    /// How many values a rank of the run sends and receives in a beat.
    pub(crate) fn traffic(&self, rank: Rank, beat: u32) -> usize {
        let count = || {
            let mut all = FxHashMap::default();
            self.run
                .nodes
                .iter()
                .filter(|it| matches!(it.kind, Kind::Sent | Kind::Received))
                .for_each(|it| *all.entry((it.rank, it.beat)).or_default() += 1);
            all
        };
        self.traffic.get_or_init(count).get(&(rank, beat)).copied().unwrap_or(0)
    }

    pub(crate) fn are_close(&self, right: &Operand, wrong: &Operand) -> bool {
        let scale = self
            .reference
            .origin(right.from)
            .map_or(0.0, |it| self.matching.scales[&self.reference[it].site]);
        are_close(right.value(), wrong.value(), right.flags, scale)
    }
}
