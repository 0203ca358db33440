//! Finds the first differences that matter, and settles on one cause.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use haloscope_trail::transcript::{Kind, WIDE};

use crate::cause::{Cause, Fault, Suspect};
use crate::comparison::{Comparison, Level};
use crate::graph::{NONE, NodeId};
use crate::matching::Likeness;
use crate::transcript::SiteId;

/// One cell may be paired wrongly, so several have a say.
const VOTERS: usize = 9;
const MOST_LINES_TRIED: usize = 24;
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

/// The ways from operations that differ to where that shows.
pub(crate) struct Ways {
    ends: Vec<NodeId>,
    next: Vec<NodeId>,
}

impl Ways {
    fn end(&self, id: NodeId) -> Option<NodeId> {
        Some(self.ends[id as usize]).filter(|&it| it != NONE)
    }

    pub fn next(&self, id: NodeId) -> Option<NodeId> {
        Some(self.next[id as usize]).filter(|&it| it != NONE)
    }
}

/// Far more than the rounding of any sum.
pub(crate) fn is_gross(one: f64, other: f64, flags: u8) -> bool {
    let allowed = if flags & WIDE != 0 { 1e-7 } else { 1e-2 } * one.abs().max(other.abs());
    (one - other).abs() > allowed || one.is_finite() != other.is_finite()
}

impl Comparison {
    /// `differs_later` says that the runs are known to part by more than rounding. Of the output, only
    /// that of the instructions in `printed` counts.
    pub fn judge(&mut self, differs_later: bool, printed: &BTreeSet<SiteId>) -> Judgement {
        self.differs_later = differs_later;
        let (mut judgement, graph) = (Judgement::default(), &self.reference);
        for id in graph
            .ids()
            .filter(|&it| graph[it].kind == Kind::Store && self.likeness(it) > Likeness::Equal)
        {
            judgement.inexact.insert(graph[id].site);
            judgement
                .differing
                .extend((self.likeness(id) > Likeness::Close).then_some(graph[id].site));
            judgement.has_wrong_fields |=
                self.likeness(id) == Likeness::None && graph.is_in_field(id);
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
        if judgement.inexact.is_empty() && outputs.is_empty() {
            return judgement;
        }
        // A front that comes to a border first shows there in the last bits.
        self.level = Level::Exact;
        let matters = differs_later || judgement.has_wrong_fields || !outputs.is_empty();
        let exact = matters.then(|| self.first_cause(&[])).flatten();
        self.level = Level::Rough;
        judgement.cause = match exact {
            Some(cause) if cause.fault.is_in_halo() && cause.lasts => Some(cause),
            exact => self.first_cause(&outputs).or(exact.filter(|it| it.fault == Fault::Earlier)),
        };
        judgement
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
            let reads_field = |it: &crate::graph::Operand| {
                graph[id].kind != Kind::Copy
                    && graph.reads_field(it)
                    && graph[id].kind == Kind::Output
            };
            is_data[id as usize] =
                counts.get(&(graph[id].site, graph[id].beat)).is_some_and(|&it| it >= BULK)
                    || graph.sources(id).any(|it| is_data[it as usize])
                    || graph.operands(id).iter().any(reads_field);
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

    fn ways_to(&self, mut ends: Vec<NodeId>) -> Ways {
        let graph = &self.reference;
        ends.sort_by_key(|&it| Reverse((graph[it].beat, it)));
        let mut ways =
            Ways { ends: vec![NONE; graph.nodes.len()], next: vec![NONE; graph.nodes.len()] };
        let mut open = std::collections::VecDeque::new();
        for end in ends {
            open.push_back((end, NONE));
            while let Some((id, next)) = open.pop_front() {
                if ways.ends[id as usize] == NONE && self.carries(id) {
                    (ways.ends[id as usize], ways.next[id as usize]) = (end, next);
                    open.extend(graph.sources(id).map(|it| (it, id)));
                }
            }
        }
        ways
    }

    /// Those on the ways whose own operands are all right, line by line, the earliest line first.
    fn roots(&self, is_on_way: impl Fn(NodeId) -> bool) -> Vec<Vec<NodeId>> {
        let graph = &self.reference;
        let mut lines = BTreeMap::<_, Vec<NodeId>>::new();
        for id in
            graph.ids().filter(|&it| is_on_way(it) && !graph.sources(it).any(|it| self.is_off(it)))
        {
            lines.entry(graph[id].site).or_default().push(id);
        }
        let mut lines = Vec::from_iter(lines.into_values());
        for roots in &mut lines {
            let first = roots.iter().map(|&it| graph[it].beat).min();
            roots.retain(|&it| Some(graph[it].beat) == first);
        }
        lines.sort_by_key(|it| (graph[it[0]].beat, it[0]));
        lines.truncate(MOST_LINES_TRIED);
        lines
    }

    fn first_cause(&self, outputs: &[NodeId]) -> Option<Cause> {
        let graph = &self.reference;
        let is_wrong_field = |&it: &NodeId| {
            graph[it].kind == Kind::Store
                && self.is_off(it)
                && self.likeness(it) != Likeness::Partial
                && graph.is_in_field(it)
        };
        let ways = self.ways_to(graph.ids().filter(is_wrong_field).collect());
        // With room for no further beat, one that lasts to the end of this must do.
        let is_last = self.differs_later && graph.beats.len() <= 2 && graph.ranks == 1;
        let lasts = |id: NodeId, end: NodeId| {
            graph[end].beat > graph[id].beat
                || is_last && end > id && graph.ids().end - end < graph.ids().end / 8
        };
        let lasting = self.roots(|it| ways.end(it).is_some_and(|end| lasts(it, end)));
        let mut doubt = None;
        for cause in lasting.iter().map(|roots| Cause { lasts: true, ..self.vote(roots, &ways) }) {
            match cause.fault {
                Fault::Harmless => {}
                Fault::Rounding if self.level == Level::Rough => _ = doubt.get_or_insert(cause),
                // Rounding that has grown can turn a condition.
                Fault::Skipped | Fault::Misread | Fault::Leftover | Fault::Hidden
                    if doubt.is_some() => {}
                _ => return Some(cause),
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

    fn vote(&self, roots: &[NodeId], ways: &Ways) -> Cause {
        let voters = roots.iter().step_by(roots.len().div_ceil(VOTERS));
        let causes = Vec::from_iter(voters.map(|&it| self.explain(it, ways, 0)));
        if std::env::var_os("DUMP").is_some() {
            for (c, r) in causes.iter().zip(roots.iter().step_by(roots.len().div_ceil(VOTERS))) {
                eprintln!(
                    "{:?} root {r} site {} {:?} beat {} -> {:?} site {} {:?} {:?} sim {:?} {:?}",
                    self.level,
                    self.reference[*r].site,
                    self.likeness(*r),
                    c.beat,
                    c.fault,
                    c.site,
                    c.clash,
                    c.counts,
                    self.partner(*r).map(|it| it.similarity),
                    c.suspects.iter().map(|s| (s.site, s.role, s.weight)).collect::<Vec<_>>()
                );
            }
        }
        let votes = |fault| causes.iter().filter(|it| it.fault == fault).count();
        let mut winner = causes
            .iter()
            .rev()
            .max_by_key(|it| votes(it.fault))
            .expect("a line has a root")
            .clone();
        let (share, mut all) = (1.0 / votes(winner.fault) as f64, Vec::<Suspect>::new());
        for cause in causes.iter().filter(|it| it.fault == winner.fault) {
            let mut seen = BTreeSet::new();
            let mut suspects = cause.suspects.clone();
            suspects.sort_by(|a, b| b.weight.total_cmp(&a.weight));
            for suspect in suspects.iter().filter(|it| seen.insert((it.site, it.caller))) {
                match all
                    .iter_mut()
                    .find(|it| (it.site, it.caller) == (suspect.site, suspect.caller))
                {
                    Some(known) => known.weight += share * suspect.weight,
                    None => all.push(Suspect { weight: share * suspect.weight, ..*suspect }),
                }
            }
        }
        winner.suspects = all;
        winner
    }
}
