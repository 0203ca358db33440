//! Finds the first differences that matter, and settles on one cause.

use std::collections::BTreeSet;

use haloscope_trail::transcript::{Kind, WIDE};
use rustc_hash::FxHashSet;

use super::{Comparison, Level};
use crate::cause::{Cause, Fault, Suspect};
use crate::graph::{Graph, NodeId};
use crate::matching::Likeness;
use crate::transcript::SiteId;
use crate::ways::{Ways, by_line};

/// One cell may be paired wrongly, so several have a say.
const VOTERS: usize = 9;
const SECOND_OPINIONS: usize = 6;
/// An instruction that runs this often in a beat works on the data.
const BULK: usize = 12;

#[derive(Default)]
pub struct Judgement {
    pub cause: Option<Cause>,
    /// The instructions whose results are not all in the run, and those that are not there to the last bit.
    pub differing: BTreeSet<SiteId>,
    pub inexact: BTreeSet<SiteId>,
    /// Those that print what owes nothing to the data, such as times and sizes.
    pub incidental: BTreeSet<SiteId>,
    /// Whether some field differs by more than rounding.
    pub has_wrong_fields: bool,
}

/// Far more than the rounding of any sum.
pub(crate) fn is_gross(one: f64, other: f64, flags: u8) -> bool {
    let allowed = if flags & WIDE != 0 { 1e-7 } else { 1e-2 } * one.abs().max(other.abs());
    (one - other).abs() > allowed || one.is_finite() != other.is_finite()
}

impl Comparison {
    /// `differs_later` says that the runs are known to part by more than rounding. Of the output, only
    /// that of the instructions in `printed` counts.
    pub fn judge(
        &mut self,
        differs_later: bool,
        is_cramped: bool,
        printed: &BTreeSet<SiteId>,
    ) -> Judgement {
        self.is_cramped = is_cramped && differs_later;
        let mut is_inexact = false;
        let (mut judgement, graph) = (Judgement::default(), &self.reference);
        for id in graph
            .ids()
            .filter(|&it| graph[it].kind == Kind::Store && self.likeness(it) > Likeness::Equal)
        {
            // What differs in the last beat has had no time to show.
            let has_had_time = graph[id].beat + 1 < graph.beats.end;
            is_inexact = true;
            judgement.inexact.extend(has_had_time.then_some(graph[id].site));
            judgement.differing.extend(
                (has_had_time && self.likeness(id) > Likeness::Close).then_some(graph[id].site),
            );
            judgement.has_wrong_fields = judgement.has_wrong_fields
                || self.likeness(id) == Likeness::None && self.is_result(id);
        }
        let is_lost = |&it: &NodeId| {
            graph[it].kind == Kind::Output
                && self.likeness(it) == Likeness::None
                && printed.contains(&graph[it].site)
        };
        let mut outputs = Vec::from_iter(graph.ids().filter(is_lost));
        if !outputs.is_empty() {
            let is_data = self.find_data();
            judgement.incidental.extend(
                outputs.extract_if(.., |it| !is_data[*it as usize]).map(|it| graph[it].site),
            );
        }
        if !is_inexact && outputs.is_empty() {
            return judgement;
        }
        // A front that comes to a border first shows there in the last bits.
        self.level = Level::Exact;
        let matters = differs_later || judgement.has_wrong_fields || !outputs.is_empty();
        let exact = matters.then(|| self.first_cause(&[])).flatten();
        self.level = Level::Rough;
        judgement.cause = match exact {
            Some(cause)
                if (cause.fault.is_in_halo() || cause.fault == Fault::Repeated) && cause.lasts =>
            {
                Some(cause)
            }
            exact => self.first_cause(&outputs).or(exact.filter(|it| it.fault == Fault::Earlier)),
        };
        judgement
    }

    /// Whether a store is to a field that both runs compute. A sum may take other stages in each.
    fn is_result(&self, wanted: NodeId) -> bool {
        let node = &self.reference[wanted];
        self.reference.is_in_field(wanted)
            && !self.is_funnel(wanted)
            && self.counts(node.site, node.beat)[0] > 0
    }

    fn find_data(&self) -> Vec<bool> {
        let (graph, mut is_data) = (&self.reference, vec![false; self.reference.nodes.len()]);
        let mut counts = rustc_hash::FxHashMap::<_, usize>::default();
        graph
            .nodes
            .iter()
            .filter(|it| it.kind == Kind::Store)
            .for_each(|it| *counts.entry((it.site, it.beat)).or_default() += 1);
        for id in graph.ids() {
            let node = &graph[id];
            let is_bulk = counts.get(&(node.site, node.beat)).is_some_and(|&it| it >= BULK);
            let prints_field = node.kind == Kind::Output
                && graph.operands(id).iter().any(|it| graph.is_from_field(it));
            let evolves =
                |it: NodeId| node.kind == Kind::Store && (1..node.beat).contains(&graph[it].beat);
            is_data[id as usize] = is_bulk
                || prints_field
                || graph.sources(id).any(|it| is_data[it as usize] || evolves(it));
        }
        is_data
    }

    /// Whether a difference goes on through this operation. One that a reduction all but mends does not.
    fn carries(&self, id: NodeId) -> bool {
        let node = &self.reference[id];
        let is_mended = || {
            self.passes(node.site, node.beat)[0].iter().any(|&it| {
                self.run[it].kind == Kind::Reduced
                    && !is_gross(self.run[it].value(), node.value(), node.flags)
            })
        };
        self.is_off(id) && (node.kind != Kind::Reduced || !is_mended())
    }

    fn ways_to(&self, ends: Vec<NodeId>) -> Ways {
        Ways::to(&self.reference, ends, |it| self.carries(it))
    }

    /// Those on the ways whose own operands are all right.
    fn roots(&self, is_on_way: impl Fn(NodeId) -> bool) -> Vec<Vec<NodeId>> {
        let graph = &self.reference;
        by_line(
            graph,
            graph.ids().filter(|&it| is_on_way(it) && !graph.sources(it).any(|it| self.is_off(it))),
        )
    }

    /// A wrong ghost, from the run's side: its first results that no cell of the reference has. Those
    /// are certainly wrong, however many cells are alike.
    fn by_novelties(&self, opinion: &Cause, ways: &Ways, last: u32) -> Option<Cause> {
        let run = &self.run;
        let key = |graph: &Graph, id: NodeId| {
            (self.class(graph[id].site), graph[id].beat, graph[id].bits)
        };
        let is_made =
            |graph: &Graph, id: NodeId| matches!(graph[id].kind, Kind::Store | Kind::Reduced);
        let known = FxHashSet::from_iter(
            self.reference
                .ids()
                .filter(|&it| is_made(&self.reference, it))
                .map(|it| key(&self.reference, it)),
        );
        let is_novel = Vec::from_iter(
            run.ids()
                .map(|it| is_made(run, it) && self.is_extra(it) && !known.contains(&key(run, it))),
        );
        let ends = run.ids().filter(|&it| {
            is_novel[it as usize]
                && run.is_in_field(it)
                && self.matching.found[it as usize] != Likeness::Partial
        });
        let own = Ways::to(run, ends.collect(), |it| is_novel[it as usize]);
        // What is computed in ghosts may be read once more, to no effect.
        let lasts = |id: NodeId| {
            own.end(id).is_some_and(|end| {
                run[end].beat > run[id].beat + u32::from(run.beats.end > run[id].beat + 2)
            })
        };
        let roots = run.ids().filter(|&it| {
            run[it].beat <= last && lasts(it) && !run.sources(it).any(|it| is_novel[it as usize])
        });
        let explain = |found: NodeId| {
            let cause = self.differ(self.counterpart(found)?, found, ways, 0).pinned(true);
            // What the reference has left unwritten is no yardstick.
            (cause.owner.is_some() || cause.clash.is_some_and(|it| it.right != 0.0))
                .then_some(Cause { lasts: true, ..cause })
        };
        let lines = by_line(run, roots);
        let causes =
            lines.iter().filter_map(|roots| elect(voters(roots).filter_map(explain).collect()));
        let mut causes = causes
            .take(SECOND_OPINIONS)
            .filter(|it| !matches!(it.fault, Fault::Harmless | Fault::Rounding));
        let first = causes.next().filter(|it| it.fault.is_in_halo())?;
        // Cells that were paired from each side are unlikely to be paired wrongly in the same way.
        let is_sure = first.is_pinned || first.has_one_owner && first.agrees_with(opinion);
        let surer = (!is_sure).then(|| causes.find(|it| it.is_pinned && it.fault.is_in_halo()));
        surer.flatten().or(Some(first))
    }

    fn first_cause(&self, outputs: &[NodeId]) -> Option<Cause> {
        let graph = &self.reference;
        let is_wrong_field = |&it: &NodeId| {
            graph[it].kind == Kind::Store
                && self.is_off(it)
                && self.likeness(it) != Likeness::Partial
                && self.is_result(it)
        };
        let ways = self.ways_to(graph.ids().filter(is_wrong_field).collect());
        // With room for no further beat, one that lasts to the end of this must do.
        let is_last = self.is_cramped && graph.ranks == 1;
        let lasts = |id: NodeId, end: NodeId| {
            graph[end].beat > graph[id].beat
                || is_last && end > id && graph.ids().end - end < graph.ids().end / 8
        };
        let lasting = self.roots(|it| ways.end(it).is_some_and(|end| lasts(it, end)));
        let mut doubt = None;
        let mut causes = lasting
            .iter()
            .map(|roots| (roots[0], Cause { lasts: true, ..self.vote(roots, &ways) }));
        while let Some((root, cause)) = causes.next() {
            match cause.fault {
                Fault::Harmless => {}
                Fault::Rounding if self.level == Level::Rough => _ = doubt.get_or_insert(cause),
                // Rounding that has grown can turn a condition.
                Fault::Skipped | Fault::Misread | Fault::Leftover | Fault::Hidden
                    if doubt.is_some() => {}
                Fault::Rounding
                | Fault::Earlier
                | Fault::Sweep
                | Fault::Repeated
                | Fault::Hidden
                | Fault::Running => return Some(cause),
                fault => {
                    let is_exact = (fault != Fault::Skipped || cause.counts[0] < cause.counts[1])
                        && matches!(
                            fault,
                            Fault::Stale
                                | Fault::Unfilled
                                | Fault::Skipped
                                | Fault::Surplus
                                | Fault::Race
                                | Fault::Reduction
                        );
                    // Where the run's first novelty comes later, the ghost was already wrong before.
                    let last = graph[root].beat + u32::from(!is_exact && !cause.is_pinned);
                    let novelty = || {
                        (if fault.is_in_halo() { !cause.is_pinned } else { !is_exact })
                            .then(|| self.by_novelties(&cause, &ways, last))
                            .flatten()
                    };
                    let mut others = causes
                        .take(if is_exact || fault.is_in_halo() { 0 } else { SECOND_OPINIONS })
                        .take_while(|it| graph[it.0].beat == graph[root].beat);
                    let other = || others.find(|it| it.1.fault.is_in_halo()).map(|it| it.1);
                    let better = self.behind_condition(root).or_else(novelty).or_else(other);
                    return better.or(Some(cause));
                }
            }
        }
        let ways = self.ways_to(outputs.to_vec());
        let shown = self.roots(|it| ways.end(it).is_some());
        let mut causes = shown
            .iter()
            .map(|roots| self.vote(roots, &ways))
            .filter(|it| it.fault != Fault::Harmless);
        match doubt {
            Some(doubt) => causes.find(|it| it.fault.is_in_halo()).or(Some(doubt)),
            None => causes.min_by_key(|it| it.fault == Fault::Rounding),
        }
    }

    /// A wrong coordinate may bear on the fields only through conditions.
    fn behind_condition(&self, before: NodeId) -> Option<Cause> {
        let graph = &self.reference;
        let ways = self.ways_to(
            (0..before)
                .filter(|&it| graph[it].kind == Kind::Test && self.likeness(it) == Likeness::None)
                .collect(),
        );
        let roots = self.roots(|it| {
            graph[it].kind == Kind::Store
                && ways.end(it).is_some()
                && self.likeness(it) == Likeness::None
        });
        let mut causes = roots
            .iter()
            .take(SECOND_OPINIONS)
            .map(|roots| Cause { lasts: true, ..self.vote(roots, &ways) });
        causes.find(|it| it.fault == Fault::Repeated)
    }

    fn vote(&self, roots: &[NodeId], ways: &Ways) -> Cause {
        elect(voters(roots).map(|it| self.explain(it, ways, 0)).collect())
            .expect("a line has a root")
    }
}

fn voters(roots: &[NodeId]) -> impl Iterator<Item = NodeId> {
    roots.iter().copied().step_by(roots.len().div_ceil(VOTERS))
}

/// The commonest kind of cause, with the suspects of all who have found it.
fn elect(mut causes: Vec<Cause>) -> Option<Cause> {
    if causes.iter().any(|it| it.is_pinned && it.fault.is_in_halo()) {
        causes.retain(|it| it.is_pinned);
    }
    // A face says more than a corner.
    if causes.iter().any(|it| it.hops == 1 && it.fault.is_in_halo()) {
        causes.retain(|it| it.hops <= 1);
    }
    // A cell that is paired wrongly seems to have read one of its own rank.
    let is_halo = 3 * causes.iter().filter(|it| it.fault.is_in_halo()).count() >= causes.len();
    let votes = |fault| causes.iter().filter(|it| it.fault == fault).count();
    let mut winner = causes
        .iter()
        .rev()
        .max_by_key(|it| (is_halo && it.fault.is_in_halo(), votes(it.fault)))?
        .clone();
    let share = 1.0 / votes(winner.fault) as f64;
    winner.suspects.clear();
    for mut cause in causes.into_iter().filter(|it| it.fault == winner.fault) {
        let mut seen = BTreeSet::new();
        cause.suspects.sort_by(|a, b| b.weight.total_cmp(&a.weight));
        for suspect in cause.suspects.into_iter().filter(|it| seen.insert((it.site, it.caller))) {
            match winner
                .suspects
                .iter_mut()
                .find(|it| (it.site, it.caller) == (suspect.site, suspect.caller))
            {
                Some(known) => known.weight += share * suspect.weight,
                None => winner.suspects.push(Suspect { weight: share * suspect.weight, ..suspect }),
            }
        }
    }
    Some(winner)
}
