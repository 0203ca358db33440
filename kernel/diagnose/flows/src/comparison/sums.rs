//! Sums and extremes, whose parts differ between the runs by design.

use haloscope_trail::transcript::Kind;

use super::Comparison;
use super::roots::is_gross;
use crate::cause::{Cause, Clash, Fault, Role};
use crate::graph::{NONE, NodeId, Operand};
use crate::ways::Ways;

impl Comparison {
    /// Whether the operand is what the same line has built up so far.
    pub(super) fn is_running(&self, wanted: NodeId, right: &Operand, wrong: &Operand) -> bool {
        let (graph, node) = (&self.reference, &self.reference[wanted]);
        // Instructions are numbered as they first run, so an earlier one is only a part of the expression.
        let is_own = |it: NodeId| {
            graph[it].site == node.site
                || graph[it].site > node.site && graph.accumulates(it) && graph.accumulates(wanted)
        };
        let is_scalar = !graph.reads_field(right)
            && graph.way(right).all(|it| !graph.reads_field(&graph.operands(it)[0]));
        let is_so_far = |it: NodeId| {
            is_own(it)
                && (is_scalar || right.address == node.address && graph[it].beat == node.beat)
        };
        let has_more = is_scalar
            && self.run.origin(wrong.from).is_some_and(|it| self.run[it].site == node.site);
        (has_more || graph.origin(right.from).is_some_and(is_so_far))
            && self.run.arrival(wrong).is_none()
    }

    /// Whether it is one number for each rank, made from a field in a loop that keeps nothing in memory.
    pub(super) fn is_intrinsic(&self, wanted: NodeId, found: NodeId) -> bool {
        let (graph, node) = (&self.reference, &self.reference[wanted]);
        let [done, due] = self.counts(node.site, node.beat);
        let reads_field =
            |graph: &crate::Graph, id| graph.operands(id).iter().any(|it| graph.reads_field(it));
        node.kind == Kind::Store
            && !graph.is_in_field(wanted)
            && done * graph.ranks == due * self.run.ranks
            && (reads_field(graph, wanted) || reads_field(&self.run, found))
    }

    /// Whether it adds up a scalar, or a block's scratch.
    pub(crate) fn is_funnel(&self, wanted: NodeId) -> bool {
        let graph = &self.reference;
        let is_scratch = |it: &Operand| it.from != NONE && graph.share_region(wanted, it.from);
        let goes_on = graph.sources(wanted).any(|it| {
            graph[it].site >= graph[wanted].site && graph[it].address == graph[wanted].address
        });
        graph.accumulates(wanted)
            && if graph.is_in_field(wanted) {
                graph.operands(wanted).iter().all(is_scratch)
            } else {
                goes_on
            }
    }

    /// A rank's part of a sum differs by design. What counts is what becomes of it.
    pub(super) fn follow_sum(&self, first: NodeId, ways: &Ways) -> Cause {
        let (graph, mut sum) = (&self.reference, first);
        let harmless = || self.cause(Fault::Harmless, first, None);
        let goes_on = |sum: NodeId, it: NodeId| {
            graph[it].site == graph[sum].site
                || graph.accumulates(it)
                    && (self.is_funnel(it) || graph[it].address == graph[sum].address)
        };
        while let Some(next) = ways.next(sum).filter(|&it| goes_on(sum, it)) {
            sum = next;
        }
        let Some(user) = ways.next(sum) else { return harmless() };
        // It may be scaled on its way to the reduction.
        let onward = std::iter::successors(Some(user), |&it| ways.next(it))
            .take(8)
            .take_while(|&it| !graph.is_in_field(it));
        if let Some(reduced) = onward.into_iter().find(|&it| graph[it].kind == Kind::Reduced) {
            return self.reduction(reduced, Some(first));
        }
        let (right, found) = (graph.operands(user), self.partner(user).map(|it| it.node));
        let is_it = |it: &[usize; 2]| graph.origin(right[it[0]].from) == Some(sum);
        let Some((found, [place, slot])) =
            found.and_then(|it| Some((it, self.unequal(user, it)?.into_iter().find(is_it)?)))
        else {
            return harmless();
        };
        self.used_as_whole(sum, (user, &right[place]), (found, slot))
    }

    /// `user` takes the finished `sum`, and `found` something else in its place.
    pub(super) fn used_as_whole(
        &self,
        sum: NodeId,
        (user, right): (NodeId, &Operand),
        (found, slot): (NodeId, usize),
    ) -> Cause {
        let (graph, wrong) = (&self.reference, &self.run.operands(found)[slot]);
        let clash = Some(Clash {
            right: right.value(),
            wrong: wrong.value(),
            bits: wrong.bits,
            slot: Some(slot),
        });
        let cause = Cause { clash, ..self.cause(Fault::Rounding, user, found) };
        let part = self.run.origin(wrong.from);
        match part {
            _ if !is_gross(right.value(), wrong.value(), right.flags)
                || self.are_close(right, wrong) =>
            {
                cause
            }
            Some(part) if self.class(self.run[part].site) == self.class(graph[sum].site) => {
                let copies = self.run.way(wrong).filter(|&it| {
                    self.run[it].kind == Kind::Copy && self.run[it].caller == self.run[found].caller
                });
                let cause = copies.take(2).fold(cause.being(Fault::Running), |cause, it| {
                    cause.suspect(&self.run, it, Role::Stores, 0.9)
                });
                cause.suspect(&self.run, part, Role::Computes, 1.0).suspect(
                    &self.run,
                    found,
                    Role::Uses,
                    0.5,
                )
            }
            Some(part) => {
                match self.run.operands(part).iter().find(|it| self.run.arrival(it).is_some()) {
                    Some(term) if self.run.is_in_field(part) => self
                        .blame_way(cause.being(Fault::WrongCell), term, 0.95)
                        .suspect(&self.run, part, Role::Unpacks, 0.9),
                    _ => cause.being(Fault::Reduction).suspect(&self.run, part, Role::Reduces, 1.0),
                }
            }
            None => cause.being(Fault::Unseen),
        }
    }

    pub(super) fn reduction(&self, reduced: NodeId, sum: Option<NodeId>) -> Cause {
        let node = &self.reference[reduced];
        let results = self.passes(node.site, node.beat)[0]
            .iter()
            .copied()
            .filter(|&it| self.run[it].kind == Kind::Reduced);
        let found = results.min_by_key(|&it| {
            (!self.is_extra(it), (self.run[it].value() - node.value()).abs().to_bits())
        });
        let cause = self.cause(Fault::Reduction, reduced, found);
        let counts =
            sum.map(|it| &self.reference[it]).map_or([0; 2], |it| self.counts(it.site, it.beat));
        match sum.filter(|_| counts[0] != counts[1] && !self.setting.is_other_build) {
            Some(sum) => {
                let last = self.passes(self.reference[sum].site, self.reference[sum].beat)[0]
                    .last()
                    .copied();
                let cause = self.cause(
                    if counts[0] > counts[1] { Fault::Surplus } else { Fault::Skipped },
                    sum,
                    last,
                );
                Cause { clash: None, ..cause }.suspect(&self.reference, sum, Role::Computes, 1.0)
            }
            None => cause.suspect(&self.reference, reduced, Role::Reduces, 1.0).suspect(
                &self.reference,
                sum,
                Role::Computes,
                0.6,
            ),
        }
    }
}
