//! Two graphs side by side, and the search for the operation that stands in another's place.

use haloscope_base::Rank;
use haloscope_trail::transcript::{Kind, are_close};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::graph::{Graph, NONE, NodeId, Operand};
use crate::matching::{Likeness, Matching};
use crate::transcript::{SiteId, Sites};

/// How many operations on each side of two are compared, to tell one cell from another.
const CONTEXT: u32 = 6;
/// A longer list of operands is a sum over an array.
const MOST_OPERANDS: usize = 64;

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
    pub(crate) differs_later: bool,
    /// For another build, the instructions that have been paired with the run's. Any others may be twins.
    pub(crate) classes: Option<FxHashSet<SiteId>>,
    /// These are found only once something differs.
    lives: std::cell::OnceCell<Vec<u32>>,
    by_site: std::cell::OnceCell<[BySite; 2]>,
    traffic: std::cell::OnceCell<FxHashMap<(Rank, u32), usize>>,
}

/// An operation of the run that may stand for one of the reference.
#[derive(Clone, Copy)]
pub(crate) struct Partner {
    pub node: NodeId,
    pub has_close_operands: bool,
    pub is_live: bool,
    /// 2 for each equal operand.
    pub similarity: f64,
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
        let (lives, by_site, traffic) = Default::default();
        Comparison {
            reference,
            run,
            setting,
            matching,
            level: Level::Exact,
            differs_later: false,
            lives,
            by_site,
            traffic,
            classes,
        }
    }

    pub fn operations(&self) -> usize {
        self.reference.nodes.iter().filter(|it| it.kind == Kind::Store).count()
    }

    /// How many values the run stores in fields, and how many the reference does.
    pub fn work(&self) -> [u64; 2] {
        [&self.run, &self.reference].map(|graph| {
            graph.ids().filter(|&it| graph[it].kind == Kind::Store && graph.is_in_field(it)).count()
                as u64
        })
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

    /// What is computed in a ghost is mostly thrown away within its step.
    fn is_live(&self, found: NodeId) -> bool {
        let (node, lives) = (&self.run[found], self.lives.get_or_init(|| self.run.lives()));
        node.kind == Kind::Test
            || lives[found as usize] > node.beat
            || node.beat + 1 == self.run.beats.end
    }

    pub(crate) fn are_close(&self, right: &Operand, wrong: &Operand) -> bool {
        let scale = self
            .reference
            .origin(right.from)
            .map_or(0.0, |it| self.matching.scales[&self.reference[it].site]);
        are_close(right.value(), wrong.value(), right.flags, scale)
    }

    /// The places of the operands that differ, in the reference and in the run. `None` if they do not pair.
    pub(crate) fn unequal(&self, wanted: NodeId, found: NodeId) -> Option<Vec<[usize; 2]>> {
        let (right, wrong) = (self.reference.operands(wanted), self.run.operands(found));
        if right.len() == wrong.len() && self.reference[wanted].site == self.run[found].site {
            return Some(
                (0..right.len())
                    .filter(|&it| right[it].bits != wrong[it].bits)
                    .map(|it| [it, it])
                    .collect(),
            );
        }
        (right.len().max(wrong.len()) <= MOST_OPERANDS).then_some(())?;
        let mut others = Vec::from_iter(0..wrong.len());
        let mut lacks = |bits| {
            others
                .iter()
                .position(|&it| wrong[it].bits == bits)
                .map(|it| others.remove(it))
                .is_none()
        };
        let own = Vec::from_iter((0..right.len()).filter(|&it| lacks(right[it].bits)));
        Some(own.into_iter().zip(others).map(Into::into).collect())
    }

    pub(crate) fn compare(&self, wanted: NodeId, found: NodeId) -> Partner {
        let (right, wrong) = (self.reference.operands(wanted), self.run.operands(found));
        let unequal = self.unequal(wanted, found);
        let is_close = |&&[a, b]: &&[usize; 2]| self.are_close(&right[a], &wrong[b]);
        let (differing, close) = unequal
            .as_ref()
            .map_or((right.len(), 0), |it| (it.len(), it.iter().filter(is_close).count()));
        let is_shared = |it: &&Operand| {
            it.bits != 0 && wrong.iter().take(MOST_OPERANDS).any(|other| other.bits == it.bits)
        };
        let telling = right.iter().take(MOST_OPERANDS).filter(is_shared).count();
        let bits = |graph: &Graph, id: NodeId, by: u32| {
            graph.nodes.get(id.wrapping_add(by).wrapping_sub(CONTEXT) as usize).map(|it| it.bits)
        };
        let context = (0..=2 * CONTEXT)
            .filter(|&by| bits(&self.reference, wanted, by) == bits(&self.run, found, by))
            .count();
        // Of two cells that share an operand, the one at a border is likelier to have the other wrong.
        let has_come =
            unequal.iter().flatten().take(4).any(|it| self.run.arrival(&wrong[it[1]]).is_some());
        let equal = right.len().min(wrong.len()).saturating_sub(differing);
        let [a, b] = [self.reference[wanted].value(), self.run[found].value()];
        let nearness = 0.1 / (1.0 + (a - b).abs() / (a.abs() + b.abs()));
        Partner {
            node: found,
            has_close_operands: unequal.is_some()
                && close == differing
                && right.len() == wrong.len(),
            is_live: self.is_live(found),
            similarity: (equal + telling + close + usize::from(has_come && telling > 0)) as f64
                + 0.3 * context as f64
                + nearness.max(0.0),
        }
    }

    /// The likeliest of the run's operations at the same instruction.
    pub(crate) fn partner(&self, wanted: NodeId) -> Option<Partner> {
        let node = &self.reference[wanted];
        if self.likeness(wanted) == Likeness::Partial {
            return self.twin(wanted).map(|it| self.compare(wanted, it));
        }
        let is_free = |it: &Partner| {
            self.matching.found[it.node as usize] > Likeness::Close
                || self.twin(wanted) == Some(it.node)
        };
        let open = self.passes(node.site, node.beat)[0].iter().filter(|&&it| {
            self.run[it].kind == node.kind && self.matching.found[it as usize] != Likeness::Same
        });
        let has_operands = !self.reference.operands(wanted).is_empty();
        let all = open
            .map(|&it| self.compare(wanted, it))
            .filter(|it| is_free(it) || it.has_close_operands && has_operands);
        let key = |it: &Partner| {
            (
                it.has_close_operands && has_operands,
                is_free(it),
                it.is_live,
                it.similarity.to_bits(),
            )
        };
        all.rev().max_by_key(key)
    }
}
