//! The run has the right value somewhere, and an operation has got another: where did it go astray?

use haloscope_trail::transcript::Kind;
use rustc_hash::FxHashSet;

use super::Comparison;
use super::exchange::Progress;
use crate::cause::{Aspect, Cause, Fault, Moment, Role};
use crate::graph::{NONE, NodeId, Operand};
use crate::matching::Likeness;

/// How many operations back the cells before one are looked for.
const SWEEP_WITHIN: usize = 4000;
/// Symmetry gives one value to this many cells.
pub(crate) const FEW_OWNERS: usize = 8;

/// The value that was due, as the run has it.
pub(crate) struct Due {
    bits: u64,
    flags: u8,
    /// The operations that have computed it, in order. None has if it is an input.
    pub owners: Vec<NodeId>,
    pub beat: u32,
    /// It is the zero beyond a wall, where no message belongs.
    pub is_wall: bool,
}

impl Comparison {
    fn due(&self, right: &Operand) -> Due {
        let source = self.reference.origin(right.from);
        let twin = source.and_then(|it| self.twin(it)).map(|it| &self.run[it]);
        let bits = twin.map_or(right.bits, |it| it.bits);
        let passes = twin.map_or(&[][..], |it| self.passes(it.site, it.beat)[0]);
        let owners = passes
            .iter()
            .copied()
            .filter(|&it| self.run[it].bits == bits && !self.run[it].is_move())
            .collect();
        Due {
            is_wall: source.is_none() && bits == 0,
            bits,
            flags: right.flags,
            owners,
            beat: twin.map_or(0, |it| it.beat),
        }
    }

    pub(crate) fn bears(&self, due: &Due, id: NodeId) -> bool {
        let node = &self.run[id];
        node.holds(due.bits, due.flags)
            && (due.owners.is_empty() || due.owners.binary_search(&node.origin).is_ok())
    }

    pub(crate) fn route(
        &self,
        mut cause: Cause,
        wanted: NodeId,
        right: &Operand,
        found: NodeId,
        wrong: &Operand,
    ) -> Cause {
        let (run, due) = (&self.run, self.due(right));
        let (source, stand_in, arrival) =
            (self.reference.origin(right.from), run.origin(wrong.from), run.arrival(wrong));
        let elsewhere = due.owners.iter().copied().find(|&it| run[it].rank != run[found].rank);
        let sender = arrival.map(|it| run.operands(it)[0].from).filter(|&it| it != NONE);
        let on_sender = sender
            .and_then(|sent| due.owners.iter().copied().find(|&it| run[it].rank == run[sent].rank));
        cause.owner = on_sender.or(elsewhere).map(|it| Moment::of(run, it));
        cause.has_one_owner = (1..=FEW_OWNERS).contains(&due.owners.len());
        cause.hops = run.way(wrong).filter(|&it| run[it].kind == Kind::Received).count();
        cause.arrival = arrival.map(|it| Moment::of(run, it));

        if source.is_none()
            && stand_in.is_none()
            && (!run.has_seen(right.bits) || arrival.is_none() && wrong.bits != 0)
        {
            let first = run.way(wrong).last().or(Some(found));
            return cause
                .being(if run.beats.start > 0 { Fault::Earlier } else { Fault::Unseen })
                .suspect(run, first, Role::Stores, 1.0);
        }
        if source.is_some_and(|it| self.is_swept(wanted, right, it)) {
            return cause.being(Fault::Sweep).suspect(run, found, Role::Uses, 1.0);
        }
        let writer = run.way(wrong).chain(stand_in).find(|&it| !run[it].is_passing());
        let was_right = |it: &NodeId| {
            let before = run[*it].previous;
            before != NONE
                && !due.owners.is_empty()
                && self.bears(&due, before)
                && run.is_in_field(*it)
                && (arrival.is_none()
                    || run[before].beat == run[*it].beat
                    || !run[before].is_move() && !run.operands(before).is_empty()
                    // A ghost that starts with the right value has an owner elsewhere too.
                    || elsewhere.is_none())
        };
        if let Some(writer) = writer.filter(was_right) {
            let cause = cause.being(Fault::Overwritten).suspect(run, writer, Role::Stores, 1.0);
            return self.blame_way(cause, wrong, 0.6).suspect(run, found, Role::Uses, 0.3);
        }
        if let Some([first, second]) = self.rival_receives(&due, found, arrival) {
            return cause
                .being(Fault::Missed)
                .suspect(run, second, Role::Receives, 1.0)
                .suspect(run, first, Role::Receives, 0.98)
                .suspect(run, found, Role::Uses, 0.3);
        }
        let is_old = sender.is_some_and(|it| self.is_old(wrong, it, found, &due));
        let slot = cause.clash.and_then(|it| it.slot).unwrap_or(0);
        if arrival.is_some() && !is_old {
            let beside = sender
                .filter(|&it| self.is_unpacked(it))
                .and_then(|_| self.filled_neighbour(found, slot, None));
            let beside = beside.filter(|it| {
                run.arrival(it).map(|it| (run[it].site, run[it].caller))
                    == arrival.map(|it| (run[it].site, run[it].caller))
            });
            let cause =
                cause.being(if beside.is_some() { Fault::Missed } else { Fault::WrongCell });
            return self.blame_exchange(cause, found, wrong, beside, &due, 1).suspect(
                run,
                found,
                Role::Uses,
                0.3,
            );
        }
        // A wall's rule, or an exchange with itself, that only the reference has had.
        let is_lacking = |&it: &NodeId| {
            let [done, due] = self.counts(self.reference[it].site, self.reference[it].beat);
            self.reference[it].kind == Kind::Copy
                && self.reference.is_in_field(it)
                && done < due
                && self.classes.is_none()
        };
        let wall = self
            .reference
            .way(right)
            .take(2)
            .find(is_lacking)
            .filter(|_| self.reference.arrival(right).is_none());
        cause = cause.suspect_of(&self.reference, wall, Role::Stores, 0.97, Aspect::Bounds);
        let reads_field = run.reads_field(wrong)
            || run.way(wrong).any(|it| run.reads_field(&run.operands(it)[0]));
        let is_fresh = source.zip(stand_in).is_some_and(|(a, b)| {
            (self.class(self.reference[a].site), self.reference[a].beat)
                == (self.class(run[b].site), run[b].beat)
                && !run.operands(b).is_empty()
                || run.share_region(found, b)
        });
        if arrival.is_none()
            && (!reads_field
                || is_fresh
                || wrong.address == run[found].address
                || elsewhere.is_none() && !due.owners.is_empty())
        {
            return self.local(cause, right, found, wrong, reads_field && run.reads_field(wrong));
        }
        self.unrefreshed(cause, found, wrong, &due, writer)
    }

    /// No message has a part in it.
    fn local(
        &self,
        cause: Cause,
        right: &Operand,
        found: NodeId,
        wrong: &Operand,
        is_in_field: bool,
    ) -> Cause {
        let (run, mut weight, mut cause) = (&self.run, 1.0, cause);
        // On a torus one rank exchanges with itself, and may be the one to be wrong.
        let theirs = self.reference.way(right).filter(|&it| {
            !self.reference[it].is_passing() && self.reference.arrival(right).is_some()
        });
        for (step, weight) in theirs.zip([1.1, 0.9, 0.95, 1.0]) {
            let role =
                if self.reference[step].kind == Kind::Copy { Role::Stores } else { Role::Sends };
            cause = cause.suspect(&self.reference, step, role, weight);
        }
        let mut cause = cause.being(if is_in_field { Fault::Misread } else { Fault::Leftover });
        let is_shared = |&it: &NodeId| {
            self.reference.way(right).any(|other| self.reference[other].site == run[it].site)
        };
        // A copy that only the run has made comes first.
        let (shared, own): (Vec<_>, Vec<_>) = run.way(wrong).partition(is_shared);
        for copy in own.into_iter().chain(shared).take(3) {
            cause = cause.suspect(run, copy, Role::Stores, weight);
            weight *= 0.7;
        }
        let source = self
            .reference
            .origin(right.from)
            .filter(|_| !is_in_field && !self.setting.is_other_build);
        let cause = cause.suspect(run, found, Role::Uses, weight.max(0.8));
        cause.suspect(&self.reference, source, Role::Computes, 0.85).suspect(
            run,
            run.origin(wrong.from),
            Role::Computes,
            if is_in_field { 0.3 } else { 0.75 },
        )
    }

    /// The ghost has missed the last exchange, if there has been one.
    fn unrefreshed(
        &self,
        cause: Cause,
        found: NodeId,
        wrong: &Operand,
        due: &Due,
        writer: Option<NodeId>,
    ) -> Cause {
        let (run, arrival) = (&self.run, self.run.arrival(wrong));
        let slot = cause.clash.and_then(|it| it.slot).unwrap_or(0);
        let has_come = !due.owners.is_empty()
            && self.progress(due, found, None) > Progress::SentElsewhere(NONE);
        // In a flat field any value that has come may seem to be the one.
        let beside = self
            .filled_neighbour(found, slot, arrival)
            .filter(|_| !has_come || due.owners.len() > FEW_OWNERS);
        // The same code has filled this ghost before, so the last call has only asked for fewer.
        let unpacker = |it: &Operand| self.hop(it).map(|it| run[it.unpacker()].site);
        let beside = beside.filter(|it| arrival.is_none() || unpacker(it) != unpacker(wrong));
        if has_come || beside.is_some() {
            // It may be unpacked from a buffer that nothing has filled.
            let unpack = writer.filter(|&it| {
                run[it].kind == Kind::Copy && run[it].beat == run[found].beat && self.is_blank(it)
            });
            let cause = cause.suspect(run, unpack, Role::Unpacks, 0.96);
            let nothing = Operand { from: NONE, ..*wrong };
            let cause =
                self.blame_exchange(cause.being(Fault::Missed), found, &nothing, beside, due, 1);
            return cause.suspect(
                run,
                found,
                Role::Uses,
                if has_come && due.owners.len() > FEW_OWNERS { 0.8 } else { 0.6 },
            );
        }
        let earlier = (0..found)
            .rev()
            .take_while(|&it| run[it].rank == run[found].rank && run[it].beat >= due.beat);
        let is_wall = |&it: &NodeId| {
            let [done, due] = self.counts(run[it].site, run[it].beat);
            arrival.is_none()
                && run[it].beat > 0
                && 2 * done > 3 * due
                && !self.setting.is_other_build
        };
        let cause = cause
            .being(if arrival.is_some() { Fault::Stale } else { Fault::Unfilled })
            .suspect(run, found, Role::Uses, 1.0);
        let owner = cause.owner.map(|it| it.node);
        let cause = cause.suspect(run, writer.filter(is_wall), Role::Stores, 0.9).suspect(
            run,
            owner,
            Role::Owns,
            0.4,
        );
        let is_empty = |&it: &NodeId| {
            run[it].kind == Kind::Sent && run[it].address == 0 && run[it].beat == run[found].beat
        };
        let cause =
            cause.suspect_of(run, run.ids().find(is_empty), Role::Sends, 0.92, Aspect::Bounds);
        let latest = earlier.filter(|&it| run[it].kind == Kind::Sent).take(1).next();
        let sent = arrival.map(|it| run.operands(it)[0].from).filter(|&it| it != NONE).or(latest);
        let packed =
            sent.and_then(|it| run.way(&run.operands(it)[0]).find(|&it| !run[it].is_passing()));
        cause.suspect(run, sent, Role::Sends, 0.5).suspect(run, packed, Role::Packs, 0.45)
    }

    /// Whether it copies the same value as the copy beside it.
    pub(crate) fn is_fill(&self, id: NodeId) -> bool {
        let (run, source) =
            (&self.run, |it: NodeId| self.run.operands(it).first().map(|it| (it.from, it.address)));
        let mut beside =
            [id.wrapping_sub(1), id + 1].into_iter().filter(|it| run.ids().contains(it));
        run[id].kind == Kind::Copy
            && beside.any(|it| run[it].site == run[id].site && source(it) == source(id))
    }

    /// Whether a step has taken what its place was cleared to, or has held from the start.
    pub(crate) fn is_blank(&self, step: NodeId) -> bool {
        let (run, taken) = (&self.run, &self.run.operands(step)[0]);
        let is_constant = run.origin(taken.from).is_none_or(|it| run.operands(it).is_empty());
        taken.from == NONE
            || self.is_fill(taken.from)
            || is_constant
                && run
                    .way(taken)
                    .all(|it| run[it].kind == Kind::Copy && !run.reads_field(&run.operands(it)[0]))
    }

    /// Whether a value was sent from a place that nothing had filled since the last message from there.
    pub(crate) fn is_unpacked(&self, sent: NodeId) -> bool {
        let (run, from) = (&self.run, self.run.operands(sent)[0].from);
        let is_from_it = |it: NodeId| {
            run[it].kind == Kind::Sent
                && run.operands(it)[0].from == from
                && run[it].site == run[sent].site
        };
        self.is_blank(sent)
            || self.copies_face(from) && (from..sent).rev().take(1 << 16).any(is_from_it)
    }

    /// Whether the message left before the owner had the value.
    fn is_old(&self, wrong: &Operand, sent: NodeId, found: NodeId, due: &Due) -> bool {
        let run = &self.run;
        let mut own = due.owners.iter().filter(|&&it| run[it].rank == run[sent].rank).peekable();
        if own
            .peek()
            .map_or(!due.owners.is_empty() && run[sent].beat < due.beat, |&&first| first > sent)
        {
            return true;
        }
        let places = run
            .way(wrong)
            .chain(run.origin(wrong.from))
            .filter(|&it| run[it].rank == run[sent].rank && it < sent && !run[it].is_passing());
        let places = Vec::from_iter(places.map(|it| run[it].address));
        let mut later = (sent..run.ids().end)
            .take_while(|&it| run[it].rank == run[sent].rank && run[it].beat <= run[found].beat);
        !due.owners.is_empty()
            && later.any(|it| {
                run[it].previous != NONE
                    && places.contains(&run[it].address)
                    && self.bears(due, it)
                    && run[sent].beat + u32::from(run[it].kind != Kind::Copy) <= run[found].beat + 1
                    && !self.is_packing(it)
            })
    }

    /// Whether it fills a buffer that is sent before anything is computed.
    fn is_packing(&self, id: NodeId) -> bool {
        let run = &self.run;
        let mut later =
            (id..run.ids().end).take_while(|&it| run[it].is_move() && run[it].rank == run[id].rank);
        run[id].kind == Kind::Copy
            && later.any(|it| run[it].kind == Kind::Sent && run.operands(it)[0].from == id)
    }

    /// Whether the value comes from an earlier cell of a sweep in which each takes the last one's.
    fn is_swept(&self, wanted: NodeId, right: &Operand, source: NodeId) -> bool {
        let graph = &self.reference;
        let earlier = (0..=source)
            .rev()
            .take(SWEEP_WITHIN)
            .filter(|&it| graph[it].site == graph[source].site);
        let cells = Vec::from_iter(earlier.take(6));
        let takes_last = |pair: &[NodeId]| {
            let (mut feeding, mut operands) = (FxHashSet::from_iter([pair[0]]), Vec::new());
            for id in (pair[1] + 1..=pair[0]).rev() {
                if feeding.contains(&id) {
                    feeding.extend(graph.operands(id).iter().map(|it| it.from));
                    operands.extend(graph.operands(id).iter().filter(|it| graph.reads_field(it)));
                }
            }
            let takes = |test: &dyn Fn(&&Operand) -> bool| operands.iter().any(test);
            graph[pair[0]].address != graph[pair[1]].address
                && takes(&|it| it.site == right.site)
                && takes(&|it| it.from == pair[1])
        };
        graph[source].beat == graph[wanted].beat
            && graph.is_in_field(source)
            && cells.windows(2).any(takes_last)
    }

    /// The same operand of the nearest cell in the same sweep, for which it is right and has come since `arrival`.
    fn filled_neighbour(
        &self,
        found: NodeId,
        slot: usize,
        arrival: Option<NodeId>,
    ) -> Option<&Operand> {
        let (run, node) = (&self.run, &self.run[found]);
        let is_in_sweep = |&it: &NodeId| {
            (run[it].rank, run[it].beat) == (node.rank, node.beat)
                && !matches!(run[it].kind, Kind::Sent | Kind::Received)
        };
        let sweep = (0..found)
            .rev()
            .take_while(is_in_sweep)
            .chain((found..run.ids().end).take_while(is_in_sweep));
        // Two ranks may both compute a face between them, and only one of those has a twin.
        let known = FxHashSet::from_iter(
            self.passes(node.site, node.beat)[1].iter().map(|&it| self.reference[it].bits),
        );
        let right = sweep.filter(|&it| {
            run[it].site == node.site
                && run[it].caller == node.caller
                && (self.matching.found[it as usize] <= Likeness::Close
                    || known.contains(&run[it].bits))
        });
        let (own, since) = (run.operands(found)[slot].address, arrival.map(|it| run[it].beat));
        let is_newer = |it: NodeId| since.is_none_or(|beat| run[it].beat > beat);
        let filled = right
            .filter_map(|it| run.operands(it).get(slot))
            .filter(|it| run.arrival(it).is_some_and(is_newer));
        filled.min_by_key(|it| it.address.abs_diff(own))
    }
}
