//! Gives each operation of the reference its twin in the run, from the surest likeness to the loosest.

use std::hash::BuildHasher;

use haloscope_trail::transcript::{Kind, WIDE, are_close};
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use crate::graph::{Graph, NONE, NodeId};
use crate::transcript::{SiteId, Sites, mixed};

/// Limits such as "no time step yet" say nothing of a field's size.
const LARGEST_SCALE: f64 = 1e15;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Likeness {
    /// In its operands too.
    Same,
    Equal,
    Close,
    /// It adds the same term to another sum.
    Partial,
    None,
}

pub struct Matching {
    /// By node of the reference, and of the run.
    pub wanted: Vec<Likeness>,
    pub found: Vec<Likeness>,
    pub twins: Vec<NodeId>,
    /// The size of each instruction's results, in the reference.
    pub scales: FxHashMap<SiteId, f64>,
}

pub fn note_scale(scales: &mut FxHashMap<SiteId, f64>, site: SiteId, value: f64) {
    let scale = scales.entry(site).or_default();
    *scale = if value.abs() < LARGEST_SCALE { scale.max(value.abs()) } else { *scale };
}

struct Matcher<'a> {
    graphs: [&'a Graph; 2],
    open: [Vec<NodeId>; 2],
    matching: Matching,
}

impl Matching {
    /// `class` says which instructions of the two may be twins.
    pub fn new(reference: &Graph, run: &Graph, class: impl Fn(SiteId) -> SiteId) -> Matching {
        let graphs = [reference, run];
        let open =
            graphs.map(|graph| Vec::from_iter(graph.ids().filter(|&it| !graph[it].is_move())));
        let mut scales = FxHashMap::default();
        open[0]
            .iter()
            .for_each(|&it| note_scale(&mut scales, reference[it].site, reference[it].value()));
        let [wanted, found] = graphs.map(|it| vec![Likeness::None; it.nodes.len()]);
        let matching = Matching { wanted, found, twins: vec![NONE; reference.nodes.len()], scales };
        let mut matcher = Matcher { graphs, open, matching };

        let place =
            |graph: &Graph, id: NodeId| (graph[id].beat, graph[id].kind, class(graph[id].site));
        matcher.by_key(Likeness::Same, |graph, id| {
            Some(hash((place(graph, id), fingerprint(graph, id))))
        });
        matcher.by_key(Likeness::Equal, |graph, id| {
            Some(hash((place(graph, id), mixed(graph[id].bits))))
        });
        // A border may have a line of its own. A round number could come from anywhere.
        matcher.by_key(Likeness::Equal, |graph, id| {
            let node = &graph[id];
            let is_rare = node.bits.trailing_zeros() < if node.flags & WIDE != 0 { 24 } else { 10 };
            (is_rare && node.kind == Kind::Store || node.kind == Kind::Output)
                .then(|| hash((node.beat, node.kind, mixed(node.bits))))
        });
        matcher.by_extreme(|graph, id| hash((place(graph, id), mixed(graph[id].bits))));
        matcher.by_value(place);
        matcher.by_key(Likeness::Partial, |graph, id| {
            graph
                .accumulates(id)
                .then(|| hash((place(graph, id), terms(graph, id, graph[id].address))))
        });
        matcher.matching
    }

    /// For another build of nearly the same source: the run's instruction for each of the reference's.
    pub fn namesakes(
        &self,
        reference: &Graph,
        run: &Graph,
        sites: &Sites,
    ) -> Option<FxHashMap<SiteId, SiteId>> {
        let [wanted, found] = [reference, run].map(|graph| {
            let all = graph.nodes.iter().filter(|it| it.kind == Kind::Store).map(|it| it.site);
            let mut all = Vec::from_iter(FxHashSet::from_iter(all));
            all.sort_by_key(|&it| sites.offset(it));
            all
        });
        (wanted.len() == found.len()).then_some(())?;
        let names = FxHashMap::from_iter(wanted.into_iter().zip(found));
        let twins = reference.ids().filter(|&it| {
            reference[it].kind == Kind::Store && self.wanted[it as usize] == Likeness::Same
        });
        let (mut matched, mut agreed) = (FxHashSet::default(), FxHashSet::default());
        for (site, twin) in twins.map(|it| (reference[it].site, run[self.twins[it as usize]].site))
        {
            matched.insert(site);
            agreed.extend((names[&site] == twin).then_some(site));
        }
        (!matched.is_empty() && 4 * agreed.len() >= 3 * matched.len()).then_some(names)
    }
}

/// Of its operands, but for any at this address. Their order does not count, as another build's may be another.
fn terms(graph: &Graph, id: NodeId, but: u64) -> u64 {
    graph
        .operands(id)
        .iter()
        .filter(|it| it.address != but)
        .fold(0, |sum, it| sum.wrapping_add(mixed(it.bits)))
}

/// Of its operands and its result.
pub fn fingerprint(graph: &Graph, id: NodeId) -> u64 {
    mixed(graph[id].bits).rotate_left(17) ^ terms(graph, id, u64::MAX)
}

fn hash(key: impl std::hash::Hash) -> u64 {
    FxBuildHasher.hash_one(key)
}

impl Matcher<'_> {
    fn join(&mut self, likeness: Likeness, wanted: NodeId, found: NodeId) {
        let matching = &mut self.matching;
        (matching.wanted[wanted as usize], matching.found[found as usize]) = (likeness, likeness);
        matching.twins[wanted as usize] = found;
    }

    fn close_round(&mut self) {
        self.open[0].retain(|&it| self.matching.wanted[it as usize] == Likeness::None);
        self.open[1].retain(|&it| self.matching.found[it as usize] == Likeness::None);
    }

    fn by_key(&mut self, likeness: Likeness, key: impl Fn(&Graph, NodeId) -> Option<u64>) {
        let [wanted, found] = [0, 1].map(|side| {
            let mut keyed = Vec::from_iter(
                self.open[side].iter().filter_map(|&it| Some((key(self.graphs[side], it)?, it))),
            );
            keyed.sort_unstable();
            keyed
        });
        let mut found = found.into_iter().peekable();
        for (key, id) in wanted {
            while found.next_if(|it| it.0 < key).is_some() {}
            found
                .next_if(|it| it.0 == key)
                .into_iter()
                .for_each(|it| self.join(likeness, id, it.1));
        }
        self.close_round();
    }

    /// A greatest value so far is stored again and again, and one twin does for all.
    fn by_extreme(&mut self, key: impl Fn(&Graph, NodeId) -> u64) {
        let [reference, run] = self.graphs;
        let is_running =
            |graph: &Graph, id: NodeId| graph.accumulates(id) && !graph.is_in_field(id);
        let is_kept =
            |id: NodeId| reference.operands(id).iter().any(|it| it.bits == reference[id].bits);
        let wanted = Vec::from_iter(
            self.open[0].iter().copied().filter(|&it| is_running(reference, it) && is_kept(it)),
        );
        let found = FxHashMap::from_iter(
            run.ids()
                .take(if wanted.is_empty() { 0 } else { usize::MAX })
                .filter(|&it| is_running(run, it))
                .map(|it| (key(run, it), it)),
        );
        for (id, &twin) in
            wanted.into_iter().filter_map(|it| Some((it, found.get(&key(reference, it))?)))
        {
            (self.matching.wanted[id as usize], self.matching.twins[id as usize]) =
                (Likeness::Equal, twin);
        }
        self.close_round();
    }

    fn by_value<P: Ord>(&mut self, place: impl Fn(&Graph, NodeId) -> P) {
        let [wanted, found] = [0, 1].map(|side| {
            let graph = self.graphs[side];
            let mut all = Vec::from_iter(
                self.open[side].iter().map(|&it| (place(graph, it), graph[it].value(), it)),
            );
            all.sort_unstable_by(|a, b| a.0.cmp(&b.0).then(a.1.total_cmp(&b.1)));
            all
        });
        let mut found = found.into_iter().peekable();
        for (place, value, id) in wanted {
            let node = &self.graphs[0][id];
            let scale = self.matching.scales[&node.site];
            let is_close =
                |it: &(P, f64, NodeId)| it.0 == place && are_close(it.1, value, node.flags, scale);
            while found
                .next_if(|it| {
                    !is_close(it) && it.0.cmp(&place).then(it.1.total_cmp(&value)).is_lt()
                })
                .is_some()
            {}
            found.next_if(is_close).into_iter().for_each(|it| self.join(Likeness::Close, id, it.2));
        }
        self.close_round();
    }
}
