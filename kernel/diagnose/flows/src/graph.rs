//! Which operation took its operands from which, over all ranks of a run.

use std::collections::VecDeque;
use std::iter::successors;
use std::ops::{Index, Range};

use haloscope_base::Rank;
use haloscope_base::moment::Tick;
use haloscope_trail::transcript::{BULK, Event, Kind, PASSING, REACH_SHIFT, SHARES, WIDE, number};
use rustc_hash::FxHashMap;

use crate::transcript::{SiteId, Sites, Transcript, site};

/// A rank's nodes are side by side, in their order.
pub type NodeId = u32;
pub const NONE: NodeId = NodeId::MAX;

/// How many loads of other statements may lie between a store and its own.
const MOST_BETWEEN: usize = 32;
const MOST_PENDING: usize = 1 << 22;
/// How many operations back the conditions that led to one are looked for.
pub(crate) const CONDITIONS_WITHIN: usize = 40;
const LONGEST_WAY: usize = 48;
/// An instruction that has been at more places than this works on a field.
const MOST_FOR_SCALAR: u64 = 4;
/// In bytes.
const LARGEST_TABLE: u64 = 512;

pub struct Node {
    pub site: SiteId,
    pub beat: u32,
    pub rank: Rank,
    pub kind: Kind,
    pub flags: u8,
    pub address: u64,
    pub bits: u64,
    /// The operation that computed its value, which may be itself.
    pub origin: NodeId,
    /// What it has overwritten.
    pub previous: NodeId,
    pub caller: SiteId,
    operands: Range<u32>,
    thread: u32,
    lines: u64,
}

#[derive(Clone, Copy)]
pub struct Operand {
    pub site: SiteId,
    /// What stored it.
    pub from: NodeId,
    pub flags: u8,
    pub address: u64,
    pub bits: u64,
}

#[derive(Clone, Copy)]
struct Places {
    last: u64,
    changes: u64,
    lowest: u64,
    highest: u64,
    /// Once it has been told, for an earlier rank.
    is_field: bool,
}

#[derive(Default)]
pub struct Graph {
    pub clock: SiteId,
    pub(crate) nodes: Vec<Node>,
    pub(crate) beats: Range<u32>,
    pub(crate) ranks: usize,
    operands: Vec<Operand>,
    threads: Vec<Tick>,
    /// Where each instruction has read, and where it has written, on any one rank.
    places: FxHashMap<(SiteId, bool), Places>,
}

impl Node {
    pub fn value(&self) -> f64 {
        number(self.bits, self.flags)
    }

    pub fn is_passing(&self) -> bool {
        self.flags & PASSING != 0
    }

    pub fn is_bulk(&self) -> bool {
        self.flags & BULK != 0
    }

    pub fn is_move(&self) -> bool {
        matches!(self.kind, Kind::Copy | Kind::Sent | Kind::Received | Kind::Given)
    }

    /// Bytes are moved in words, so one of the two may be half of the other.
    pub fn holds(&self, bits: u64, flags: u8) -> bool {
        self.bits == bits || (self.flags ^ flags) & WIDE != 0 && self.bits as u32 == bits as u32
    }
}

impl Operand {
    pub fn value(&self) -> f64 {
        number(self.bits, self.flags)
    }
}

impl Index<NodeId> for Graph {
    type Output = Node;

    fn index(&self, id: NodeId) -> &Node {
        &self.nodes[id as usize]
    }
}

/// Where the reading of one rank stands.
#[derive(Default)]
struct Reader {
    rank: Rank,
    writers: FxHashMap<u64, NodeId>,
    /// The running thread's loads that await their store, and the other threads'.
    pending: Vec<Operand>,
    parked: FxHashMap<u64, Vec<Operand>>,
    given: FxHashMap<SiteId, VecDeque<NodeId>>,
    thread: Tick,
    caller: SiteId,
    lines: u64,
}

impl Graph {
    pub fn new(transcript: &Transcript, sites: &Sites, beat: SiteId, beats: Range<u32>) -> Graph {
        let mut graph =
            Graph { beats, clock: beat, ranks: transcript.ranks.len(), ..Graph::default() };
        let (mut sent, mut received) = (FxHashMap::default(), Vec::new());
        for rank in 0..graph.ranks {
            let mut reader = Reader { rank: rank as Rank, ..Reader::default() };
            graph.threads.push(Tick::default());
            let Range { start, end } = graph.beats;
            for (now, event) in transcript.timed(rank, beat).take_while(|it| it.0 < end) {
                let id = graph.nodes.len() as NodeId;
                match event.kind() {
                    Kind::Thread => graph.switch(&mut reader, event),
                    Kind::Caller => reader.caller = site(event),
                    _ if now < start => continue,
                    Kind::Sent => _ = sent.insert(event.more, id),
                    Kind::Received => received.push((event.more, id)),
                    _ => {}
                }
                graph.add(&mut reader, event, now, sites);
            }
            graph.find_fields();
        }
        for (ticket, id) in received {
            let from = sent
                .get(&ticket)
                .copied()
                .filter(|&it| graph[it].holds(graph[id].bits, graph[id].flags));
            let slot = graph[id].operands.start as usize;
            graph.operands[slot].from = from.unwrap_or(NONE);
        }
        graph.find_origins();
        graph
    }

    fn switch(&mut self, reader: &mut Reader, event: &Event) {
        let thread = Tick {
            lines: event.pc(),
            region: event.address,
            block: event.bits,
            thread: event.more,
            own_lines: 0,
        };
        let theirs = reader.parked.remove(&thread.thread).unwrap_or_default();
        let own = std::mem::replace(&mut reader.pending, theirs);
        reader.parked.extend((!own.is_empty()).then_some((reader.thread.thread, own)));
        reader.thread = thread;
        self.threads.push(thread);
    }

    fn note_place(&mut self, key: (SiteId, bool), address: u64) {
        let new = Places {
            last: address,
            changes: 0,
            lowest: address,
            highest: address,
            is_field: false,
        };
        let it = self.places.entry(key).or_insert(new);
        it.changes += u64::from(std::mem::replace(&mut it.last, address) != address);
        (it.lowest, it.highest) = (it.lowest.min(address), it.highest.max(address));
    }

    /// Calls at several depths move a local a few times, and a table of weights is gone through for each cell.
    fn find_fields(&mut self) {
        let beats = self.nodes.last().map_or(1, |it| u64::from(it.beat - self.beats.start) + 1);
        self.places.retain(|_, it| {
            let span = it.highest - it.lowest;
            it.is_field |= it.changes > MOST_FOR_SCALAR
                && (span > LARGEST_TABLE || it.changes <= 4 * span * beats);
            it.is_field
        });
    }

    fn load(&mut self, reader: &Reader, event: &Event, address: u64) -> Operand {
        let (bits, flags) = (event.bits, event.flags());
        let from = reader.writers.get(&address).copied().filter(|&it| self[it].holds(bits, flags));
        let is_passing = match event.kind() {
            Kind::Use | Kind::Test => flags & PASSING != 0,
            _ => from.is_some_and(|it| self[it].is_passing()),
        };
        if !is_passing {
            self.note_place((site(event), false), address);
        }
        Operand {
            site: site(event),
            from: from.unwrap_or(NONE),
            flags: flags & WIDE | if is_passing { PASSING } else { 0 },
            address,
            bits,
        }
    }

    fn add(&mut self, reader: &mut Reader, event: &Event, beat: u32, sites: &Sites) {
        let (kind, id, first) = (event.kind(), self.nodes.len() as NodeId, self.operands.len());
        let own = |graph: &mut Graph, reader: &Reader, address| {
            let operand = graph.load(reader, event, address);
            graph.operands.push(operand);
        };
        match kind {
            Kind::Use => {
                let operand = self.load(reader, event, event.address);
                reader.pending.truncate(if reader.pending.len() < MOST_PENDING {
                    MOST_PENDING
                } else {
                    0
                });
                reader.lines = event.more;
                return reader.pending.push(operand);
            }
            Kind::Store => self.take_operands(&mut reader.pending, event, sites),
            Kind::Copy => own(self, reader, event.more),
            Kind::Test | Kind::Sent | Kind::Given | Kind::Output => {
                own(self, reader, event.address)
            }
            Kind::Received | Kind::Reduced => {
                let given = reader
                    .given
                    .get_mut(&site(event))
                    .and_then(VecDeque::pop_front)
                    .filter(|_| kind == Kind::Reduced);
                let bits = given.map_or(event.bits, |it| self[it].bits);
                self.operands.push(Operand {
                    site: site(event),
                    from: given.unwrap_or(NONE),
                    flags: event.flags(),
                    address: 0,
                    bits,
                });
            }
            _ => return,
        }
        if kind == Kind::Given {
            reader.given.entry(site(event)).or_default().push_back(id);
        }
        let writes = matches!(kind, Kind::Store | Kind::Copy | Kind::Received | Kind::Reduced);
        if writes && event.flags() & PASSING == 0 {
            self.note_place((site(event), true), event.address);
        }
        if !matches!(kind, Kind::Copy | Kind::Sent | Kind::Received) {
            reader.lines = event.more % (1 << REACH_SHIFT);
        }
        self.nodes.push(Node {
            site: site(event),
            beat,
            rank: reader.rank,
            kind,
            flags: event.flags(),
            address: event.address,
            bits: event.bits,
            origin: id,
            previous: writes
                .then(|| reader.writers.insert(event.address, id))
                .flatten()
                .unwrap_or(NONE),
            caller: if matches!(kind, Kind::Store | Kind::Copy | Kind::Sent | Kind::Received) {
                reader.caller
            } else {
                0
            },
            operands: first as u32..self.operands.len() as u32,
            thread: self.threads.len() as u32 - 1,
            lines: reader.lines,
        });
    }

    fn take_operands(&mut self, pending: &mut Vec<Operand>, store: &Event, sites: &Sites) {
        let (end, reach) = (sites.offset(site(store)) + 1, store.more >> REACH_SHIFT);
        let is_its = |it: &Operand| (end - reach.min(end)..end).contains(&sites.offset(it.site));
        let (mut start, mut between) = (pending.len(), 0);
        while reach > 0 && start > 0 && between < MOST_BETWEEN {
            start -= 1;
            between += usize::from(!is_its(&pending[start]));
        }
        match store.flags() & SHARES {
            0 => self.operands.extend(pending.extract_if(start.., |it| is_its(it))),
            _ => self.operands.extend(pending[start..].iter().filter(|it| is_its(it))),
        }
    }

    fn find_origins(&mut self) {
        let mut way = Vec::new();
        for id in 0..self.nodes.len() as NodeId {
            let mut at = id;
            while at != NONE && self[at].is_move() && self[at].origin == at {
                way.push(at);
                // Marked on the way, so that tickets which collide lead round no circle.
                self.nodes[at as usize].origin = NONE;
                at = self.operands(at)[0].from;
            }
            let origin = self.origin(at).unwrap_or(NONE);
            way.drain(..).for_each(|it| self.nodes[it as usize].origin = origin);
        }
    }

    pub(crate) fn rename(&mut self, names: &FxHashMap<SiteId, SiteId>) {
        let name = |site: SiteId| names.get(&site).copied().unwrap_or(site);
        self.nodes
            .iter_mut()
            .filter(|it| it.kind == Kind::Store)
            .for_each(|it| it.site = name(it.site));
        let renamed = Vec::from_iter(
            self.places
                .iter()
                .filter(|it| it.0.1)
                .map(|(key, &place)| ((name(key.0), true), place)),
        );
        self.places.extend(renamed);
    }

    pub(crate) fn ids(&self) -> Range<NodeId> {
        0..self.nodes.len() as NodeId
    }

    pub(crate) fn operands(&self, id: NodeId) -> &[Operand] {
        &self.operands[self[id].operands.start as usize..self[id].operands.end as usize]
    }

    pub(crate) fn origin(&self, from: NodeId) -> Option<NodeId> {
        self.nodes.get(from as usize).map(|it| it.origin).filter(|&it| it != NONE)
    }

    /// The operations that computed its operands.
    pub(crate) fn sources(&self, id: NodeId) -> impl Iterator<Item = NodeId> {
        self.operands(id).iter().filter_map(|it| self.origin(it.from))
    }

    /// The copies and messages that brought an operand, the last first.
    pub(crate) fn way(&self, operand: &Operand) -> impl Iterator<Item = NodeId> + use<'_> {
        let is_move = |&it: &NodeId| it != NONE && self[it].is_move();
        successors(Some(operand.from).filter(is_move), move |&it| {
            Some(self.operands(it)[0].from).filter(is_move)
        })
        .take(LONGEST_WAY)
    }

    pub(crate) fn arrival(&self, operand: &Operand) -> Option<NodeId> {
        self.way(operand).find(|&it| self[it].kind == Kind::Received)
    }

    /// The conditions since the last cell was finished, the nearest first.
    pub(crate) fn tests_before(&self, id: NodeId) -> impl Iterator<Item = NodeId> {
        let is_own =
            move |&it: &NodeId| self[it].rank == self[id].rank && self[it].site != self[id].site;
        let earlier = (0..id).rev().take(CONDITIONS_WITHIN).take_while(is_own);
        earlier.filter(|&it| self[it].kind == Kind::Test)
    }

    fn moves_along(&self, site: SiteId, writes: bool) -> bool {
        self.places.contains_key(&(site, writes))
    }

    pub(crate) fn is_in_field(&self, id: NodeId) -> bool {
        !self[id].is_passing() && self.moves_along(self[id].site, true)
    }

    pub(crate) fn reads_field(&self, operand: &Operand) -> bool {
        operand.flags & PASSING == 0 && self.moves_along(operand.site, false)
    }

    /// Directly, or through locals and arguments.
    pub(crate) fn is_from_field(&self, operand: &Operand) -> bool {
        self.reads_field(operand)
            || self
                .way(operand)
                .take(4)
                .any(|it| self[it].kind == Kind::Copy && self.reads_field(&self.operands(it)[0]))
    }

    /// Whether it takes what was in its own place.
    pub(crate) fn accumulates(&self, id: NodeId) -> bool {
        self[id].kind == Kind::Store
            && self.operands(id).iter().any(|it| it.address == self[id].address)
    }

    pub(crate) fn has_seen(&self, bits: u64) -> bool {
        self.operands.iter().any(|it| it.bits == bits)
    }

    pub(crate) fn tick(&self, id: NodeId) -> Tick {
        match self.threads[self[id].thread as usize] {
            Tick { region: 0, .. } => Tick::on_main_thread(self[id].lines),
            thread => Tick { own_lines: self[id].lines, ..thread },
        }
    }

    /// All that a node's rank does in its beat.
    pub(crate) fn beat_of(&self, id: NodeId) -> Range<NodeId> {
        let key = |it: &Node| (it.rank, it.beat);
        let [start, end] = [false, true].map(|within| {
            self.nodes.partition_point(|it| {
                key(it) < key(&self[id]) || within && key(it) == key(&self[id])
            }) as NodeId
        });
        start..end
    }

    /// The beat, and how far into it the rank is, in millionths. Ranks share no better clock.
    pub(crate) fn time(&self, id: NodeId) -> (u32, usize) {
        let all = self.beat_of(id);
        (self[id].beat, 1_000_000 * id.saturating_sub(all.start) as usize / all.len().max(1))
    }

    /// Whether both lie in one kernel or one team of threads.
    pub(crate) fn share_region(&self, one: NodeId, other: NodeId) -> bool {
        self[one].rank == self[other].rank
            && self.tick(one).region != 0
            && self.tick(one).region == self.tick(other).region
    }

    /// For each node, the last beat that its value bears on; `u32::MAX` for a reduction or the output.
    pub(crate) fn lives(&self) -> Vec<u32> {
        let end = |id| {
            if matches!(self[id].kind, Kind::Given | Kind::Output) {
                u32::MAX
            } else {
                self[id].beat
            }
        };
        let mut seeds = Vec::from_iter(
            self.ids().filter(|&it| !self[it].is_move() || self[it].kind == Kind::Given),
        );
        seeds.sort_by_key(|&it| std::cmp::Reverse(end(it)));
        let (mut lives, mut open) = (vec![None; self.nodes.len()], Vec::new());
        for seed in seeds {
            open.push(seed);
            while let Some(id) = open.pop() {
                if lives[id as usize].is_none() {
                    lives[id as usize] = Some(end(seed));
                    open.extend(self.sources(id));
                }
            }
        }
        lives.into_iter().map(Option::unwrap_or_default).collect()
    }
}
