//! Finds the ranks at the root of a deadlock, and says what is wrong between them.

use haloscope_base::{Finding, Rank, RankSet};
use haloscope_mpi_record::{OpKind, Phase};
use petgraph::algo::kosaraju_scc;
use petgraph::graph::{DiGraph, NodeIndex};
use rustc_hash::FxHashMap;

use crate::deadlock::sole_comm;
use crate::facts::at;
use crate::near_miss::{Difference, NearMiss, Strays};
use crate::waits::{Peers, Stuck};
use crate::wording::{capitalised, they};
use crate::{Checker, Link, Part};

/// How many waits, or misses, a finding spells out.
const MOST_TOLD: usize = 4;

impl Checker {
    /// The groups of stuck ranks that wait for no stuck rank outside their group.
    pub(crate) fn knots(&self, stuck: &[Stuck]) -> Vec<Vec<usize>> {
        let mut graph = DiGraph::<(), ()>::default();
        let nodes: FxHashMap<Rank, NodeIndex> =
            stuck.iter().map(|s| (s.rank, graph.add_node(()))).collect();
        let mut hubs: FxHashMap<Peers, (NodeIndex, bool)> = FxHashMap::default();
        for (rank, blocker) in stuck.iter().flat_map(|s| s.blockers.iter().map(|b| (s.rank, b))) {
            let (hub, leads_nowhere) = *hubs.entry(blocker.peers).or_insert_with(|| {
                let hub = graph.add_node(());
                for &peer in self.expand(blocker.peers).iter().filter_map(|peer| nodes.get(peer)) {
                    graph.add_edge(hub, peer, ());
                }
                (hub, graph.neighbors(hub).next().is_none())
            });
            // All who wait for the same ended ranks are at the root together.
            if leads_nowhere {
                graph.add_edge(hub, nodes[&rank], ());
            }
            graph.add_edge(nodes[&rank], hub, ());
        }
        let components = kosaraju_scc(&graph);
        let mut component_of = vec![0; graph.node_count()];
        for (number, node) in
            components.iter().enumerate().flat_map(|(n, c)| c.iter().map(move |node| (n, node)))
        {
            component_of[node.index()] = number;
        }
        let is_closed = |component: &&Vec<NodeIndex>| {
            let mut onward = component.iter().flat_map(|&node| graph.neighbors(node));
            onward.all(|next| component_of[next.index()] == component_of[component[0].index()])
        };
        let members = |component: &Vec<NodeIndex>| {
            let mut members: Vec<usize> =
                component.iter().map(|node| node.index()).filter(|&n| n < stuck.len()).collect();
            members.sort_unstable();
            members
        };
        let mut knots: Vec<_> = components.iter().filter(is_closed).map(members).collect();
        knots.sort_unstable();
        knots
    }

    /// The ranks that have gone another way than the rest, which is where the fault is likeliest:
    /// those that several ranks at other lines wait for by name, or else the few that are elsewhere
    /// than the many.
    pub(crate) fn odd_ones(&self, knot: &[&Stuck]) -> RankSet {
        let place = |stuck: &Stuck| {
            let facts = self.facts(stuck.rank);
            (facts.call(stuck.call.site).to_owned(), facts.place(stuck.call.site))
        };
        let places: FxHashMap<Rank, _> = knot.iter().map(|it| (it.rank, place(it))).collect();
        let mut awaited: FxHashMap<Rank, RankSet> = FxHashMap::default();
        for stuck in knot {
            let by_name = stuck.blockers.iter().filter(|it| !matches!(it.peers, Peers::Absent(..)));
            for peers in by_name.map(|blocker| self.expand(blocker.peers)) {
                if let [peer] = peers[..]
                    && places.get(&peer).is_some_and(|theirs| *theirs != places[&stuck.rank])
                {
                    awaited.entry(peer).or_default().insert(stuck.rank);
                }
            }
        }
        let mut groups: FxHashMap<_, RankSet> = FxHashMap::default();
        places.iter().for_each(|(&rank, place)| _ = groups.entry(place).or_default().insert(rank));
        let most = groups.values().map(RankSet::len).max().unwrap_or(0);
        let few = groups.values().filter(|group| group.len() < most && 2 * most > knot.len());
        let missed: RankSet =
            awaited.iter().filter(|(_, by)| by.len() > 1).map(|it| *it.0).collect();
        if missed.is_empty() || 2 * missed.len() >= knot.len() {
            return few.flat_map(RankSet::iter).collect();
        }
        missed
    }

    pub(crate) fn explain(
        &self,
        knot: &[&Stuck],
        strays: &Strays,
        has_ended: &dyn Fn(Rank) -> bool,
    ) -> Finding {
        let mut misses: Vec<NearMiss> =
            knot.iter().filter_map(|s| self.nearest_miss(s.rank, strays)).collect();
        let nearest = misses.iter().map(|miss| miss.difference).min();
        misses.retain(|miss| Some(miss.difference) == nearest);
        // A slip of that kind is the cause, and the rest of a cycle merely follows from it.
        let culprits: RankSet =
            misses.iter().flat_map(|miss| [miss.receiver, miss.stray.origin.source]).collect();
        let decisive = nearest.is_some_and(|nearest| nearest != Difference::Source);
        let mut root: Vec<&Stuck> =
            knot.iter().copied().filter(|s| !decisive || culprits.contains(s.rank)).collect();
        let odd = if decisive { RankSet::default() } else { self.odd_ones(&root) };
        // Where a rank has gone another way, other neighbours' messages are bound to be early.
        misses.retain(|_| odd.is_empty());
        let leads = |stuck: &Stuck| {
            let has_miss = misses.first().is_some_and(|miss| miss.receiver == stuck.rank);
            let in_collective = stuck.blockers.iter().all(|b| matches!(b.peers, Peers::Absent(..)));
            (!has_miss, !odd.contains(stuck.rank), in_collective)
        };
        root.sort_by_key(|stuck| leads(stuck));

        let (apart, rest) = root.split_at(odd.len());
        let links = [apart, rest].map(|ranks| self.links(ranks.iter().copied(), |_| Part::Root));
        let links = links.concat();
        let ended: RankSet =
            links.iter().flat_map(|link| link.on.iter()).filter(|&rank| has_ended(rank)).collect();
        let mut ranks: RankSet = root.iter().map(|stuck| stuck.rank).chain(ended.iter()).collect();
        ranks.extend(culprits.iter().filter(|_| decisive));

        let (told, untold) = links.split_at(links.len().min(MOST_TOLD));
        let is_elsewhere = |link: &&Link| told.iter().all(|it| it.location != link.location);
        let clause = |same: &[Link]| {
            let wants: Vec<&str> = same.iter().map(|link| link.wants.as_str()).collect();
            let Link { ranks, call, location, .. } = &same[0];
            let who = they(ranks, "waits", "wait");
            format!("{who} in {call}{} for {}", at(location), wants.join(", and for "))
        };
        let one_wait = |a: &Link, b: &Link| {
            (&a.ranks, &a.call, &a.location) == (&b.ranks, &b.call, &b.location)
        };
        let mut clauses: Vec<String> = told.chunk_by(one_wait).map(clause).collect();
        clauses[0] +=
            &sole_comm(root.iter().copied()).map(|id| self.comms[&id].on()).unwrap_or_default();
        clauses.extend(untold.iter().find(is_elsewhere).map(|it| clause(std::slice::from_ref(it))));
        clauses.extend((!untold.is_empty()).then(|| "the table has the other waits".to_owned()));
        let mut finding: Finding =
            Finding::error("mpi.deadlock", String::new()).on(ranks).at(links[0].location.clone());
        if let Some(miss) = misses.first() {
            finding = finding
                .see(
                    format!("rank {} sent here", miss.stray.origin.source),
                    self.sent_at(miss.stray),
                )
                .with("nearest_miss", miss.difference.name());
        }
        let (first, first_facts) = (root[0], self.facts(root[0].rank));
        let posted = misses.first().map_or(first.blockers[0].op, |miss| miss.receive).site;
        finding = finding.see(
            format!("rank {} began its {} here", first.rank, first_facts.call(posted)),
            first_facts.place(posted),
        );
        for link in links.iter().take(MOST_TOLD) {
            finding = finding
                .see(format!("{} here", they(&link.ranks, "waits", "wait")), link.location.clone());
        }
        if let Some(facts) = ended.first().map(|rank| self.facts(rank)) {
            let finalized = facts.standing.phase == Phase::Finalized;
            let how = if finalized { "already called MPI_Finalize" } else { "exited" };
            clauses.push(format!("{} {how}", they(&ended, "has", "have")));
            let place = facts.place(facts.standing.phase_site).filter(|_| finalized);
            finding = finding.see(format!("{} finalised here", ended.named()), place);
        }
        let mut shown = Vec::from_iter(finding.location.clone());
        finding.related.retain(|related| {
            let fresh = !shown.contains(&related.location);
            shown.push(related.location.clone());
            fresh
        });
        finding.symptom = format!("{}.", capitalised(&clauses.join("; ")));
        let diagnosis = self.diagnose(&root, &misses, !ended.is_empty());
        finding.because(match odd.is_empty() {
            true => diagnosis,
            false => format!(
                "{} in another call than the ranks that wait for {}: look for a call that was skipped or added on the way there. {diagnosis}",
                capitalised(&they(&odd, "is", "are")),
                if odd.len() == 1 { "it" } else { "them" }
            ),
        })
    }

    fn diagnose(&self, root: &[&Stuck], misses: &[NearMiss], some_ended: bool) -> String {
        if let Some(first) = misses.first() {
            let told: Vec<String> =
                misses.iter().take(MOST_TOLD).map(|miss| self.tell_miss(miss)).collect();
            return format!("{} Only the {} differs.", told.join(" "), first.difference.name());
        }
        let blockers = || root.iter().flat_map(|stuck| &stuck.blockers);
        let all = |kinds: &[OpKind]| blockers().all(|blocker| kinds.contains(&blocker.op.kind));
        let is_posted_early = |it: &&Stuck| {
            let mut calls =
                it.blockers.iter().map(|blocker| self.facts(it.rank).call(blocker.op.site));
            calls.all(|call| {
                ["MPI_Irecv", "MPI_Start", "MPI_Recv_init"].iter().any(|it| call.starts_with(it))
            })
        };
        let text = if blockers().any(|blocker| matches!(blocker.peers, Peers::Quarrelling(_))) {
            "The members of the communicator have made collective calls that do not match."
        } else if some_ended {
            "A rank that has finished will never take part. Check that each rank makes its share of the calls."
        } else if all(&[OpKind::Send, OpKind::SynchronousSend]) {
            "Each sends before it receives. That works only while MPI buffers the messages, which it need not do. Use MPI_Sendrecv, or post the receives first with MPI_Irecv."
        } else if all(&[OpKind::Receive]) && root.iter().all(is_posted_early) {
            "Each waits for a message that its peer has not sent. Compare how many receives are posted with how many sends, and see that no send comes after the wait."
        } else if all(&[OpKind::Receive, OpKind::Probe]) {
            "Each waits for a message that would be sent only after the wait. Use MPI_Sendrecv, or start the receives with MPI_Irecv and wait after sending."
        } else {
            "Each waits for a call that another would make only after its own wait. Put the calls in the same order on all ranks."
        };
        text.to_owned()
    }
}
