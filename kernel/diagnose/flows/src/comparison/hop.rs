//! One message's way from pack to unpack, and the signs that two of its steps disagree on their buffer.

use std::collections::BTreeMap;

use haloscope_trail::transcript::Kind;
use rustc_hash::FxHashSet;

use super::Comparison;
use crate::cause::Role;
use crate::graph::{NONE, NodeId, Operand};

/// One message, with the copies on each side of it, in their order.
pub(crate) struct Hop {
    pub steps: Vec<NodeId>,
    /// Places among those. The first step packs. With no copy on its side, a call stands for one.
    pub sent: usize,
    pub unpack: usize,
}

impl Hop {
    pub fn unpacker(&self) -> NodeId {
        self.steps[self.unpack]
    }
}

impl Comparison {
    /// The passes of the same instruction, for the same caller, on that rank and in that beat.
    fn alike(&self, step: NodeId) -> impl Iterator<Item = NodeId> + Clone {
        let (run, node) = (&self.run, &self.run[step]);
        let all = self.passes(node.site, node.beat)[0].iter().copied();
        all.filter(move |&it| {
            (run[it].site, run[it].kind, run[it].caller, run[it].rank)
                == (node.site, node.kind, node.caller, node.rank)
        })
    }

    /// Whether a copy is a loop of the program's over a face, and no transfer of a buffer or copy of a field.
    pub(crate) fn scatters(&self, step: NodeId) -> bool {
        !self.run[step].is_bulk() && self.copies_face(step)
    }

    /// The same, or a call that copies no more than a face.
    pub(crate) fn copies_face(&self, step: NodeId) -> bool {
        let node = &self.run[step];
        node.kind == Kind::Copy
            && !self.is_fill(step)
            && !node.is_passing()
            && self.alike(step).count() <= 2 * self.traffic(node.rank, node.beat)
    }

    pub(crate) fn hop(&self, brought: &Operand) -> Option<Hop> {
        let run = &self.run;
        let mut steps = Vec::from_iter(run.way(brought).filter(|&it| !run[it].is_passing()));
        let received = steps.iter().position(|&it| run[it].kind == Kind::Received)?;
        let beat = run[*steps.get(received + 1).unwrap_or(&steps[received])].beat;
        let before = steps[received + 1..]
            .iter()
            .skip(1)
            .take_while(|&&it| run[it].kind == Kind::Copy && run[it].beat == beat);
        // A row that is sent straight from its field has no pack.
        let pack = before.clone().position(|&it| self.scatters(it)).filter(|&it| {
            steps.get(received + 3 + it).is_none_or(|&it| run[it].kind != Kind::Received)
        });
        let length = (received
            + 2
            + pack.map_or(before.take_while(|&&it| run[it].is_bulk()).count(), |it| it + 1))
        .min(steps.len());
        steps.truncate(length);
        steps.reverse();
        let received = length - 1 - received;
        let after = received + 1..length;
        let unpack = after
            .clone()
            .find(|&it| self.scatters(steps[it]))
            .or(after.take_while(|&it| run[steps[it]].is_bulk()).last())
            .unwrap_or(received);
        let sent = received.saturating_sub(1);
        Some(Hop { steps, sent, unpack })
    }

    /// The first step that has taken, for some of the values, from another step than for most.
    pub(super) fn seam(&self, hop: &Hop) -> Option<usize> {
        let (run, last) = (&self.run, hop.steps[hop.unpack]);
        let mut ways = BTreeMap::<Vec<_>, usize>::new();
        for step in self.alike(last).filter(|&it| self.is_in_burst(it, last)) {
            let way = run
                .way(&Operand { from: step, ..run.operands(step)[0] })
                .filter(|&it| !run[it].is_passing());
            *ways
                .entry(
                    way.take(hop.unpack + 1)
                        .map(|it| (run[it].site, run[it].caller, run[it].beat))
                        .collect(),
                )
                .or_default() += 1;
        }
        let usual = ways.iter().max_by_key(|it| it.1)?.0;
        let shared = |way: &Vec<_>| way.iter().zip(usual).take_while(|(a, b)| a == b).count();
        let shared = ways.keys().filter(|it| *it != usual).map(shared).min()?;
        (hop.unpack + 1).checked_sub(shared).filter(|&it| it > 0 && it <= hop.unpack)
    }

    /// Whether some of what a step has stored is taken no further, while the rest is.
    pub(super) fn has_unread(&self, step: NodeId) -> bool {
        let (run, node) = (&self.run, &self.run[step]);
        let later = (step..run.ids().end)
            .take_while(|&it| (run[it].rank, run[it].beat) == (node.rank, node.beat));
        let taken = FxHashSet::from_iter(
            later.filter(|&it| run[it].is_move()).map(|it| run.operands(it)[0].from),
        );
        let is_in_message =
            |&it: &NodeId| (it.min(step)..it.max(step)).all(|it| run[it].site == node.site);
        self.alike(step).filter(is_in_message).any(|it| !taken.contains(&it))
    }

    /// The step that takes what another line does too, while a buffer like that one is left unread.
    /// This needs no reference, which on a torus may make the same mistake.
    pub(super) fn wrong_buffer(&self, hop: &Hop) -> Option<usize> {
        let run = &self.run;
        let line = |it: NodeId| (run[it].site, run[it].caller, run[it].kind);
        (1..=hop.unpack).find(|&at| {
            let (step, source) = (hop.steps[at], hop.steps[at - 1]);
            if run[step].kind == Kind::Received {
                return false;
            }
            let beat = || run.beat_of(step).filter(|&it| !run[it].is_passing());
            let has_rival = beat().any(|it| {
                run[it].kind == run[step].kind
                    && line(it) != line(step)
                    && run.operands(it)[0].from == source
            });
            has_rival && {
                let taken = run.beat_of(step).flat_map(|it| run.operands(it));
                let taken = taken.filter(|it| it.from != NONE).map(|it| line(it.from));
                let taken = FxHashSet::from_iter(taken);
                beat().any(|it| {
                    run[it].kind == run[source].kind
                        && !taken.contains(&line(it))
                        && (run[it].kind == Kind::Received || self.copies_face(it))
                })
            }
        })
    }

    /// Two receives that were under way at once, if `second` has the place of the other.
    pub(super) fn shared_buffer(&self, second: NodeId) -> Option<[NodeId; 2]> {
        let (run, first) = (&self.run, self.run[second].previous);
        // What is in a buffer is read when the wait ends, so one of them has not what was sent.
        let is_spoilt = |it: NodeId| run.operands(it)[0].from == NONE;
        (first != NONE
            && (first..=second).rev().all(|it| run[it].kind == Kind::Received)
            && is_spoilt(first) != is_spoilt(second))
        .then_some([first, second])
    }

    /// Whether a pack writes over its own work, which its index explains and its bounds do not.
    pub(super) fn collides(&self, pack: NodeId) -> bool {
        let run = &self.run;
        self.passes(run[pack].site, run[pack].beat)[0].iter().any(|&it| {
            let before = run[it].previous;
            before != NONE && run[before].site == run[it].site && self.is_in_burst(it, before)
        })
    }

    /// Whether nothing is computed or received between two steps.
    fn is_in_burst(&self, one: NodeId, other: NodeId) -> bool {
        let (run, kind) = (&self.run, self.run[one].kind);
        (one.min(other)..one.max(other))
            .all(|it| run[it].kind == kind || run[it].kind == Kind::Copy)
    }

    pub(super) fn role(&self, hop: &Hop, at: usize) -> Role {
        match self.run[hop.steps[at]].kind {
            Kind::Sent => Role::Sends,
            Kind::Received => Role::Receives,
            _ if at < hop.sent => Role::Packs,
            _ => Role::Unpacks,
        }
    }

    /// The step that goes on with what was stored beside `last`.
    pub(super) fn next_step(&self, last: NodeId) -> Option<NodeId> {
        let (run, node) = (&self.run, &self.run[last]);
        let takes_from_it = |&it: &NodeId| {
            let from = run.operands(it).first().map_or(NONE, |it| it.from);
            run[it].is_move()
                && from != NONE
                // One call may send and receive.
                && (run[from].site, run[from].caller, run[from].kind) == (node.site, node.caller, node.kind)
        };
        let mut later = (last..run.ids().end)
            .take_while(|&it| run[it].rank == node.rank && run[it].beat <= node.beat + 1);
        // Its loop may have been empty this time.
        later
            .clone()
            .find(|it| takes_from_it(it) && self.is_in_burst(last, run.operands(*it)[0].from))
            .or_else(|| later.find(takes_from_it))
            // Or it has not run at all, and shows only in other beats.
            .or_else(|| {
                let is_own = |from: NodeId| {
                    from != NONE
                        && (run[from].site, run[from].rank, run[from].kind)
                            == (node.site, node.rank, node.kind)
                };
                let mut others = (last..run.ids().end).chain((0..last).rev());
                others.find(|&it| run[it].kind == Kind::Copy && is_own(run.operands(it)[0].from))
            })
    }

    /// What has packed other values for the same call, in any message.
    pub(super) fn usual_pack(&self, sent: NodeId) -> Option<NodeId> {
        let (run, node) = (&self.run, &self.run[sent]);
        let others = run.ids().filter(|&it| {
            (run[it].kind, run[it].site, run[it].caller, run[it].rank)
                == (Kind::Sent, node.site, node.caller, node.rank)
        });
        let packed =
            others.filter(|&it| !self.is_unpacked(it)).min_by_key(|it| it.abs_diff(sent))?;
        let way = || run.way(&run.operands(packed)[0]).take(3);
        way().find(|&it| self.scatters(it)).or_else(|| way().find(|&it| self.copies_face(it)))
    }
}
