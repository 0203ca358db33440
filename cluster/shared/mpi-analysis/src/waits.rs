//! Which ranks can go on.
//!
//! Each blocked rank needs all, or any, of some other ranks to act. A rank that is not blocked is
//! assumed able to do anything. What that cannot free, step by step, is stuck for good.

use haloscope_base::Rank;
use haloscope_mpi_record::{ANY, CommId, InCall, Mode, Op, OpKind, Others, SiteId};
use rustc_hash::FxHashMap;

use crate::facts::Facts;
use crate::messages::Origin;
use crate::receiving::{Prospect, Receiving};
use crate::{Checker, Liveness};

/// Whom an operation waits for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Peers {
    Rank(Rank),
    /// Any member in this stretch of a communicator's places.
    AnyOf(CommId, usize, usize),
    /// Those who have not joined the collective at this position.
    Absent(CommId, u64),
    /// The members have all come, but to different collectives.
    Quarrelling(CommId),
}

/// An awaited operation that cannot complete as things stand.
#[derive(Clone, Copy)]
pub struct Blocker<'a> {
    pub op: &'a Op,
    pub peers: Peers,
    /// Of the call that waits for it.
    pub site: SiteId,
    node: usize,
}

pub struct Stuck<'a> {
    pub rank: Rank,
    /// The first, if several threads are in one.
    pub call: InCall,
    pub blockers: Vec<Blocker<'a>>,
}

/// How a question about stuck ranks is put.
pub struct Terms<'a> {
    pub liveness: &'a dyn Fn(Rank) -> Liveness,
    /// Whether a stopped rank counts as one that may yet act.
    pub stopped_may_act: bool,
}

/// A node is free once `missing` of those that it needs are. The first nodes are the ranks.
struct Graph {
    missing: Vec<usize>,
    needed_by: Vec<Vec<usize>>,
}

impl Graph {
    fn set(&mut self, node: usize, all: bool, needs: impl IntoIterator<Item = usize>) {
        let count = needs.into_iter().map(|needed| self.needed_by[needed].push(node)).count();
        self.missing[node] = if all { count } else { 1 };
    }

    fn add(&mut self, all: bool, needs: impl IntoIterator<Item = Rank>) -> usize {
        self.missing.push(0);
        self.needed_by.push(Vec::new());
        let node = self.missing.len() - 1;
        self.set(node, all, needs.into_iter().map(|rank| rank as usize));
        node
    }

    fn reduce(&mut self) {
        let mut freed: Vec<usize> =
            (0..self.missing.len()).filter(|&n| self.missing[n] == 0).collect();
        while let Some(node) = freed.pop() {
            for &waiter in &self.needed_by[node] {
                if self.missing[waiter] > 0 {
                    self.missing[waiter] -= 1;
                    freed.extend((self.missing[waiter] == 0).then_some(waiter));
                }
            }
        }
    }
}

struct Builder<'a> {
    checker: &'a Checker,
    graph: Graph,
    /// Sets of ranks that many wait for have one node, which keeps the graph linear in size.
    shared: FxHashMap<Peers, usize>,
    /// The most that any member is behind, for each communicator.
    least_joined: FxHashMap<CommId, u64>,
    receiving: FxHashMap<Rank, Receiving>,
    /// The locks held, by window.
    locks: FxHashMap<CommId, Vec<(Rank, &'a Op)>>,
}

impl Facts {
    /// The calls that the rank is certainly still in, with no other thread to help it.
    fn blocking_calls(&self) -> Option<&[InCall]> {
        let (standing, calls) = (&self.standing, &self.standing.calls[..]);
        let has_no_other =
            if standing.threaded { standing.others == Others::None } else { calls.len() == 1 };
        let blocks = calls.iter().all(|it| matches!(it.mode, Mode::All | Mode::Any));
        (self.is_reliable() && !standing.gone && has_no_other && blocks && !calls.is_empty())
            .then_some(calls)
    }
}

impl Checker {
    pub(crate) fn stuck(&self, terms: &Terms) -> Vec<Stuck<'_>> {
        let blocked: Vec<(Rank, &[InCall])> = (self.all_ranks())
            .filter_map(|(rank, facts)| Some((rank, facts.blocking_calls()?)))
            .filter(|&(rank, _)| (terms.liveness)(rank) == Liveness::Running)
            .collect();
        if blocked.is_empty() {
            return Vec::new();
        }
        let mut builder = Builder::new(self);
        for (rank, facts) in self.all_ranks() {
            let liveness = (terms.liveness)(rank);
            if facts.has_ended(liveness)
                || (liveness == Liveness::Stopped && !terms.stopped_may_act)
            {
                builder.graph.set(rank as usize, false, []);
            }
        }
        let mut stuck: Vec<Stuck> =
            blocked.into_iter().map(|(rank, calls)| builder.block(rank, calls)).collect();

        builder.graph.reduce();
        let is_stuck = |node: usize| builder.graph.missing[node] > 0;
        stuck.retain_mut(|stuck| {
            stuck.blockers.retain(|blocker| is_stuck(blocker.node));
            is_stuck(stuck.rank as usize)
        });
        stuck
    }

    /// The ranks that `peers` stands for.
    pub(crate) fn expand(&self, peers: Peers) -> Vec<Rank> {
        let ranks =
            |members: &[crate::comms::Member]| members.iter().map(|member| member.rank).collect();
        match peers {
            Peers::Rank(rank) => vec![rank],
            Peers::AnyOf(comm, from, to) => ranks(&self.comms[&comm].members[from..to]),
            Peers::Absent(comm, position) => self.comms[&comm].absent(position).collect(),
            Peers::Quarrelling(comm) => ranks(&self.comms[&comm].members),
        }
    }
}

impl<'a> Builder<'a> {
    fn new(checker: &'a Checker) -> Self {
        let size = checker.ranks.len();
        let mut locks: FxHashMap<CommId, Vec<_>> = FxHashMap::default();
        for (rank, facts) in checker.all_ranks().filter(|(_, facts)| facts.is_reliable()) {
            let awaited =
                |op: &Op| facts.standing.calls.iter().any(|call| call.serial == op.waiter);
            for op in facts.standing.pending.iter().filter(|op| is_lock(op) && !awaited(op)) {
                locks.entry(op.comm).or_default().push((rank, op));
            }
        }
        let graph = Graph { missing: vec![0; size], needed_by: vec![Vec::new(); size] };
        let (shared, least_joined, receiving) = Default::default();
        Builder { checker, graph, shared, least_joined, receiving, locks }
    }

    /// A rank can go on if any of its threads can.
    fn block(&mut self, rank: Rank, calls: &[InCall]) -> Stuck<'a> {
        let nodes = Vec::from_iter(calls.iter().map(|_| self.graph.add(false, [])));
        self.graph.set(rank as usize, false, nodes.iter().copied());
        let blockers = calls
            .iter()
            .zip(nodes)
            .flat_map(|(&call, node)| self.block_call(rank, call, node))
            .collect();
        Stuck { rank, call: calls[0], blockers }
    }

    fn block_call(&mut self, rank: Rank, call: InCall, node: usize) -> Vec<Blocker<'a>> {
        let facts = self.checker.facts(rank);
        let (mut blockers, mut some_may_complete) = (Vec::new(), false);
        for op in facts.awaited(&call) {
            let before = blockers.len();
            for peers in self.peers(rank, op) {
                blockers.push(Blocker { op, peers, site: call.site, node: self.node(peers, op) });
            }
            some_may_complete |= blockers.len() == before;
        }
        if call.mode == Mode::Any && some_may_complete {
            blockers.clear();
        }
        let all = call.mode == Mode::All || blockers.is_empty();
        self.graph.set(node, all, blockers.iter().map(|blocker| blocker.node));
        blockers
    }

    /// Whom an operation needs. Nobody, if it may complete as things stand.
    fn peers(&mut self, rank: Rank, op: &Op) -> Vec<Peers> {
        let checker = self.checker;
        let Some(comm) = checker.modelled(op.comm).filter(|_| op.abandoned == 0) else {
            return Vec::new();
        };
        // The standard lets these wait, but a library may not. Its verdict is awaited first.
        let is_certain = matches!(
            op.kind,
            OpKind::SynchronousSend | OpKind::Receive | OpKind::Probe | OpKind::Barrier
        );
        let settled = checker.facts(rank).standing.settled;
        let in_job = (op.peer as usize) < checker.ranks.len() || op.peer == ANY;
        let peers = match op.kind {
            _ if !(is_certain || settled) || !in_job => None,
            OpKind::Vacant | OpKind::Local | OpKind::Unmodelled => None,
            OpKind::Send | OpKind::SynchronousSend => {
                let origin = Origin { comm: op.comm, source: rank, tag: op.tag };
                let unwanted = op.peer != ANY
                    && self.receiving(op.peer as Rank).is_unwanted(origin, op.position);
                unwanted.then_some(Peers::Rank(op.peer as Rank))
            }
            OpKind::Receive | OpKind::Access | OpKind::Probe => {
                let prospect = match self.receiving(rank).prospects[&op.order] {
                    Prospect::MayComplete if checker.is_guessing => {
                        Prospect::Starved { outraced: false }
                    }
                    prospect => prospect,
                };
                match prospect {
                    Prospect::Starved { outraced: false } if op.peer != ANY => {
                        Some(Peers::Rank(op.peer as Rank))
                    }
                    Prospect::Starved { .. } => comm.place_of(rank).map(|place| {
                        let peers = comm.peers_of(place);
                        Peers::AnyOf(op.comm, peers.start, peers.end)
                    }),
                    Prospect::Takes(..) | Prospect::MayComplete => None,
                }
            }
            OpKind::Collective | OpKind::Barrier => {
                let least = || comm.members.iter().map(|member| member.joined).min().unwrap_or(0);
                let quarrel = comm.derailed_at.is_some_and(|at| at <= op.position)
                    || comm.misfit_at == Some(op.position);
                match *self.least_joined.entry(op.comm).or_insert_with(least) <= op.position {
                    _ if quarrel => settled.then_some(Peers::Quarrelling(op.comm)),
                    someone_absent => someone_absent.then_some(Peers::Absent(op.comm, op.position)),
                }
            }
            OpKind::SharedLock | OpKind::ExclusiveLock => {
                let held = self.locks.get(&op.comm).into_iter().flatten();
                let rivals = held.filter(|(holder, lock)| *holder != rank && conflict(op, lock));
                return rivals.map(|&(holder, _)| Peers::Rank(holder)).collect();
            }
        };
        peers.into_iter().collect()
    }

    fn node(&mut self, peers: Peers, op: &Op) -> usize {
        let peers = match peers {
            Peers::Rank(rank) => return rank as usize,
            // It may need only some members, so it is stuck only if they all are.
            Peers::Absent(comm, _) if op.kind != OpKind::Barrier => Peers::Quarrelling(comm),
            peers => peers,
        };
        let all = matches!(peers, Peers::Absent(..));
        *self.shared.entry(peers).or_insert_with(|| self.graph.add(all, self.checker.expand(peers)))
    }

    fn receiving(&mut self, rank: Rank) -> &Receiving {
        self.receiving.entry(rank).or_insert_with(|| self.checker.receiving(rank))
    }
}

fn is_lock(op: &Op) -> bool {
    matches!(op.kind, OpKind::SharedLock | OpKind::ExclusiveLock)
}

fn conflict(one: &Op, other: &Op) -> bool {
    let same_target = one.peer == other.peer || one.peer == ANY || other.peer == ANY;
    same_target && (one.kind == OpKind::ExclusiveLock || other.kind == OpKind::ExclusiveLock)
}
