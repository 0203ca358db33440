//! Which of the run's operations stands in the place of one that has no twin.
//!
//! In a flat field many cells look alike, and which of them was left without a twin is chance. So any
//! is considered whose like the run has too often, and one that has read a ghost is preferred.

use std::cell::{OnceCell, RefCell};
use std::cmp::Reverse;
use std::rc::Rc;

use haloscope_trail::transcript::Kind;
use rustc_hash::{FxHashMap, FxHashSet};

use super::Comparison;
use crate::graph::{Graph, NONE, NodeId, Operand};
use crate::matching::{Likeness, fingerprint};
use crate::transcript::SiteId;

/// How many operations on each side of two are compared, to tell one cell from another.
const CONTEXT: u32 = 6;
/// A longer list of operands is a sum over an array.
const MOST_OPERANDS: usize = 64;
/// In operations, within one beat.
const FURTHEST_FROM_GHOST: u8 = 8;
const MOST_CANDIDATES: usize = 50_000;

#[derive(Clone, Copy)]
pub(crate) struct Partner {
    pub node: NodeId,
    pub has_close_operands: bool,
    pub is_live: bool,
    /// No cell of the reference is like it, so it is certainly wrong.
    pub is_novel: bool,
    /// About 2 for each equal operand.
    pub similarity: f64,
    differing: usize,
    ghost: Ghostliness,
    /// It takes another entry of a table that was filled before the time loop, as another pass would.
    has_other_weight: bool,
}

/// How much an operand looks like a ghost.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Ghostliness {
    None,
    ComputedFromOne,
    /// It is older than the value that is due, or was never written.
    Old,
    Received,
    /// Before the value that is due was computed.
    ReceivedEarlier,
}

/// How much more often the run has an operation, with these very operands, than the reference.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Excess {
    None,
    Some,
    /// The reference does not have it at all.
    Novel,
}

type Candidates = Rc<[(NodeId, Excess)]>;

/// What is worked out only once something differs.
#[derive(Default)]
pub(crate) struct Known {
    lives: OnceCell<Vec<u32>>,
    distances: OnceCell<Vec<u8>>,
    candidates: RefCell<FxHashMap<(SiteId, u32, Kind), Candidates>>,
}

/// For each operation, how many others lie between it and a ghost; for a copy, 0 if it is of one.
fn distances(run: &Graph) -> Vec<u8> {
    let mut all = vec![u8::MAX; run.nodes.len()];
    for id in run.ids() {
        let through = |operand: &Operand| match operand.from {
            from if from == NONE || from > id => u8::MAX,
            from if run[from].is_move()
                && all[from as usize] == 0
                && (run.is_from_field(operand) || run[id].is_move()) =>
            {
                0
            }
            from if run[from].beat == run[id].beat => all[from as usize],
            _ => u8::MAX,
        };
        let nearest = run.operands(id).iter().map(through).min().unwrap_or(u8::MAX);
        all[id as usize] = match run[id].kind {
            Kind::Received => 0,
            Kind::Reduced => u8::MAX,
            _ => nearest.saturating_add(u8::from(!run[id].is_move())),
        };
    }
    all
}

impl Comparison {
    /// What is computed in a ghost is mostly thrown away within its step.
    fn is_live(&self, found: NodeId) -> bool {
        let (node, lives) = (&self.run[found], self.known.lives.get_or_init(|| self.run.lives()));
        node.kind == Kind::Test
            || lives[found as usize] > node.beat
            || node.beat + 1 == self.run.beats.end
    }

    pub(crate) fn ghostliness(
        &self,
        right: &Operand,
        found: NodeId,
        wrong: &Operand,
    ) -> Ghostliness {
        let (run, distances) =
            (&self.run, self.known.distances.get_or_init(|| distances(&self.run)));
        let (source, stand_in) = (self.reference.origin(right.from), run.origin(wrong.from));
        let is_alike = source.zip(stand_in).is_some_and(|(a, b)| self.is_same_step(a, b));
        let is_older = wrong.address != run[found].address
            && stand_in.is_none_or(|it| {
                source.is_some_and(|source| run[it].beat <= self.reference[source].beat)
            });
        match distances.get(wrong.from as usize).copied().unwrap_or(u8::MAX) {
            0 if run.is_from_field(wrong) => match run.arrival(wrong).zip(source) {
                Some((arrival, source)) if run[arrival].beat < self.reference[source].beat => {
                    Ghostliness::ReceivedEarlier
                }
                _ => Ghostliness::Received,
            },
            _ if !is_alike
                && is_older
                && run.is_from_field(wrong)
                && (source.is_some() || wrong.bits == 0) =>
            {
                Ghostliness::Old
            }
            1..=FURTHEST_FROM_GHOST if is_alike => Ghostliness::ComputedFromOne,
            _ => Ghostliness::None,
        }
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
        let far =
            || unequal.iter().flatten().filter(|it| !self.are_close(&right[it[0]], &wrong[it[1]]));
        let differing = if unequal.is_some() { far().count() } else { right.len() }
            + right.len().abs_diff(wrong.len());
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
        let [a, b] = [self.reference[wanted].value(), self.run[found].value()];
        let nearness = 0.1 / (1.0 + (a - b).abs() / (a.abs() + b.abs()));
        let slots = unequal
            .iter()
            .flatten()
            .take(MOST_OPERANDS)
            .map(|it| self.ghostliness(&right[it[0]], found, &wrong[it[1]]));
        let is_weight = |graph: &Graph, user: NodeId, it: &Operand| {
            !graph.is_from_field(it)
                && graph[user].beat > 0
                && graph.origin(it.from).is_some_and(|it| graph[it].beat == 0)
        };
        let has_other_weight = far().any(|&[a, b]| {
            is_weight(&self.reference, wanted, &right[a]) && is_weight(&self.run, found, &wrong[b])
        });
        Partner {
            node: found,
            has_other_weight,
            has_close_operands: differing == 0,
            is_live: self.is_live(found),
            is_novel: false,
            similarity: (right.len().saturating_sub(differing) + telling) as f64
                + 0.3 * context as f64
                + nearness.max(0.0),
            differing,
            ghost: slots.min().unwrap_or(Ghostliness::None),
        }
    }

    fn candidates(&self, wanted: NodeId) -> Candidates {
        let node = &self.reference[wanted];
        let list = || {
            let [found, due] = self.passes(node.site, node.beat);
            let found = found.iter().copied().filter(|&it| self.run[it].kind == node.kind);
            let mut counts = FxHashMap::<u64, [usize; 2]>::default();
            due.iter().for_each(|&it| {
                counts.entry(fingerprint(&self.reference, it)).or_default()[1] += 1
            });
            found
                .clone()
                .for_each(|it| counts.entry(fingerprint(&self.run, it)).or_default()[0] += 1);
            let values = FxHashSet::from_iter(due.iter().map(|&it| self.reference[it].bits));
            let excess = |it: NodeId| match (
                counts[&fingerprint(&self.run, it)],
                self.matching.found[it as usize],
            ) {
                ([_, 0], Likeness::Partial | Likeness::None)
                    if !values.contains(&self.run[it].bits) =>
                {
                    Excess::Novel
                }
                ([done, due], likeness)
                    if done > due && (due > 0 || likeness > Likeness::Close) =>
                {
                    Excess::Some
                }
                _ => Excess::None,
            };
            let is_open = |it: &(NodeId, Excess)| {
                it.1 != Excess::None || self.matching.found[it.0 as usize] != Likeness::Same
            };
            found.map(|it| (it, excess(it))).filter(is_open).take(MOST_CANDIDATES).collect()
        };
        self.known
            .candidates
            .borrow_mut()
            .entry((self.class(node.site), node.beat, node.kind))
            .or_insert_with(list)
            .clone()
    }

    /// The reference's operation for the same cell as one that is certainly wrong.
    pub(crate) fn counterpart(&self, found: NodeId) -> Option<NodeId> {
        let node = &self.run[found];
        let lacking = self.passes(node.site, node.beat)[1].iter().copied().filter(|&it| {
            self.reference[it].kind == node.kind && self.likeness(it) != Likeness::Same
        });
        let key = |&wanted: &NodeId| {
            let it = self.compare(wanted, found);
            (
                Reverse(it.differing),
                !it.has_other_weight,
                it.ghost.min(Ghostliness::Old),
                self.is_off(wanted),
                it.ghost == Ghostliness::ReceivedEarlier,
                it.similarity.to_bits(),
            )
        };
        lacking.take(MOST_CANDIDATES).max_by_key(key)
    }

    /// The likeliest of the run's operations at the same instruction.
    pub(crate) fn partner(&self, wanted: NodeId) -> Option<Partner> {
        let (twin, has_operands) = (self.twin(wanted), !self.reference.operands(wanted).is_empty());
        if self.likeness(wanted) == Likeness::Partial && !self.reference.is_in_field(wanted) {
            return twin.map(|it| self.compare(wanted, it));
        }
        let is_twin = |it: NodeId| twin == Some(it) && self.likeness(wanted) == Likeness::Close;
        let candidates = self.candidates(wanted);
        let all = candidates.iter().map(|&(it, excess)| {
            (self.compare(wanted, it), if is_twin(it) { Excess::Novel } else { excess })
        });
        let all = all.filter(|(it, excess)| {
            *excess != Excess::None || it.has_close_operands && has_operands
        });
        let key = |it: &Partner| {
            let is_ghost = it.ghost > Ghostliness::None;
            // A row of ghosts may give one cell several wrong operands.
            let differing = Reverse(if is_ghost && it.is_novel && it.similarity >= 2.0 {
                it.differing.min(1)
            } else {
                it.differing
            });
            (
                it.has_close_operands && has_operands,
                it.is_live,
                differing,
                !it.has_other_weight,
                it.is_novel,
                Reverse(it.differing),
                it.ghost,
                it.similarity.to_bits(),
            )
        };
        let all = all.map(|(it, excess)| Partner { is_novel: excess == Excess::Novel, ..it });
        all.rev().max_by_key(key)
    }
}
