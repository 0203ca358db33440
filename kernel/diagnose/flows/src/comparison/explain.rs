//! From an operation that has no twin to the reason why.

use haloscope_trail::transcript::{Kind, are_close};

use super::partner::Ghostliness;
use super::{Comparison, Level};
use crate::cause::{Cause, Clash, Fault, Moment, Role};
use crate::graph::{NONE, NodeId, Operand};
use crate::matching::Likeness;
use crate::ways::Ways;

pub(super) const DEEPEST: usize = 24;
/// Of a partner that is taken for the same cell's.
const SURE: f64 = 2.0;

impl Comparison {
    pub(super) fn cause(
        &self,
        fault: Fault,
        wanted: NodeId,
        found: impl Into<Option<NodeId>>,
    ) -> Cause {
        let (node, moment) =
            (&self.reference[wanted], found.into().map(|it| Moment::of(&self.run, it)));
        let (site, counts) =
            (moment.map_or(node.site, |it| it.site), self.counts(node.site, node.beat));
        let clash = moment.map(|it| &self.run[it.node]).map(|it| Clash {
            right: node.value(),
            wrong: it.value(),
            bits: it.bits,
            slot: None,
        });
        Cause {
            fault,
            site,
            beat: node.beat,
            clock: self.run.clock,
            moment,
            clash,
            owner: None,
            arrival: None,
            counts,
            suspects: Vec::new(),
            lasts: false,
            is_pinned: false,
            has_one_owner: false,
            hops: 0,
            is_inferred: false,
        }
    }

    pub(crate) fn explain(&self, wanted: NodeId, ways: &Ways, depth: usize) -> Cause {
        let node = &self.reference[wanted];
        if node.kind == Kind::Reduced {
            return self.reduction(wanted, None);
        }
        let [done, due] = self.counts(node.site, node.beat);
        // A rank with fewer cells may need a stage less for its sum.
        let stage = ways.next(wanted).filter(|_| done == 0);
        let sum = std::iter::once(wanted).chain(stage).find(|&it| self.is_funnel(it));
        if let Some(sum) = sum.filter(|_| done != due && !self.setting.is_other_build) {
            return self.follow_sum(sum, ways);
        }
        let is_short = done < due && !self.setting.is_other_build;
        let cause = self
            .partner(wanted)
            .filter(|it| it.is_live || it.has_close_operands)
            .map(|it| (it, self.differ(wanted, it.node, ways, depth).pinned(it.is_novel)));
        match cause {
            // It has run as often, but for other cells.
            Some((it, cause)) if cause.fault == Fault::Misread && it.similarity < SURE => {
                self.absent(wanted, ways, depth)
            }
            Some((_, cause)) if !is_short || cause.fault == Fault::Rounding => cause,
            Some((it, cause)) if cause.fault.is_in_halo() && it.similarity >= SURE => cause,
            _ => self.absent(wanted, ways, depth),
        }
    }

    /// The run seems not to have made this operation at all.
    fn absent(&self, wanted: NodeId, ways: &Ways, depth: usize) -> Cause {
        let ghost = self.by_lacking_term(wanted, ways);
        if let Some(cause) = ghost.or_else(|| self.turned_condition(wanted, ways, depth)) {
            return cause;
        }
        let instead = self.stand_in(wanted, ways);
        if let Some(found) = instead
            .filter(|&it| self.run[it].beat == self.reference[wanted].beat && self.is_extra(it))
        {
            let partner = self.compare(wanted, found);
            if self.run[found].site != self.reference[wanted].site
                && partner.similarity >= SURE
                && !self.run.operands(found).is_empty()
            {
                return self.differ(wanted, found, ways, depth);
            }
        }
        // Work may be repeated for the sake of its cost. Something must have gone without the result.
        let mut users = std::iter::successors(ways.next(wanted), |&it| ways.next(it))
            .take(16)
            .filter_map(|it| self.partner(it));
        let is_unmissed = users.next().is_some_and(|it| it.has_close_operands);
        let is_inexact =
            self.reference.sources(wanted).any(|it| self.likeness(it) == Likeness::Close);
        let cause = self.cause(
            if is_unmissed || is_inexact && self.has_tests_before(wanted) {
                Fault::Rounding
            } else {
                Fault::Skipped
            },
            wanted,
            None,
        );
        let other = instead
            .filter(|&it| self.run[it].beat == cause.beat && self.run[it].site != cause.site);
        let same = self.passes(cause.site, cause.beat)[0]
            .last()
            .copied()
            .filter(|_| !self.setting.is_other_build);
        let cause =
            match same {
                Some(found) => Cause { moment: Some(Moment::of(&self.run, found)), ..cause }
                    .suspect(&self.run, found, Role::Computes, 1.0),
                None => cause.suspect(&self.reference, wanted, Role::Computes, 1.0),
            };
        cause.suspect(&self.run, other, Role::Stores, 0.45)
    }

    /// What the next operation on the way has been given in its place.
    fn stand_in(&self, wanted: NodeId, ways: &Ways) -> Option<NodeId> {
        let next = ways.next(wanted)?;
        let (found, right) = (self.partner(next)?.node, self.reference.operands(next));
        let [_, slot] = self
            .unequal(next, found)?
            .into_iter()
            .find(|it| self.reference.origin(right[it[0]].from) == Some(wanted))?;
        self.run.origin(self.run.operands(found)[slot].from)
    }

    pub(crate) fn differ(&self, wanted: NodeId, found: NodeId, ways: &Ways, depth: usize) -> Cause {
        let (right, wrong) = (self.reference.operands(wanted), self.run.operands(found));
        let Some(unequal) = self.unequal(wanted, found) else {
            return self.follow_sum(wanted, ways);
        };
        let counts = |&&[a, b]: &&[usize; 2]| {
            self.level == Level::Exact || !self.are_close(&right[a], &wrong[b])
        };
        let key = |&&[a, b]: &&[usize; 2]| {
            let (one, other) = (right[a].value(), wrong[b].value());
            // An operand that is wrong in itself goes before one that has only passed a wrong value on.
            let is_derived = self.run.origin(wrong[b].from).is_some_and(|it| self.is_extra(it));
            (
                self.ghostliness(&right[a], found, &wrong[b]),
                wrong[b].address != self.run[found].address,
                !is_derived,
                ((one - other).abs() / (one.abs() + other.abs())).to_bits(),
            )
        };
        let Some(&[place, slot]) = unequal.iter().filter(counts).max_by_key(key) else {
            return self.same_operands(wanted, found, !unequal.is_empty(), ways, depth);
        };
        let (right, wrong) = (&right[place], &wrong[slot]);
        let clash = Some(Clash {
            right: right.value(),
            wrong: wrong.value(),
            bits: wrong.bits,
            slot: Some(slot),
        });
        let cause = Cause { clash, ..self.cause(Fault::Unseen, wanted, found) };
        let (source, stand_in) = (self.reference.origin(right.from), self.run.origin(wrong.from));

        if self.is_raced(found, wrong) {
            return cause
                .being(Fault::Race)
                .suspect(&self.run, wrong.from, Role::Stores, 1.0)
                .suspect(&self.run, found, Role::Uses, 0.6);
        }
        if let Some(ghost) = source.zip(stand_in).and_then(|(a, b)| self.by_terms(a, b)) {
            return ghost;
        }
        // The cells that it might be taken for have other values, but the same history.
        let is_beside_ghost = self.ghostliness(right, found, wrong) == Ghostliness::ComputedFromOne
            && depth < DEEPEST;
        let upstream = source
            .zip(stand_in)
            .filter(|&(a, b)| is_beside_ghost && self.unequal(a, b).is_some_and(|it| it.len() == 1))
            .map(|(source, other)| self.differ(source, other, ways, depth + 1));
        if let Some(earlier) = upstream.as_ref().filter(|it| it.fault.is_in_halo()) {
            return Cause { is_inferred: true, ..earlier.clone() }.suspect(
                &self.run,
                found,
                Role::Uses,
                0.35,
            );
        }
        if self.is_running(wanted, right, wrong) {
            return self.follow_sum(wanted, ways);
        }
        let is_sum = |&(sum, part): &(NodeId, NodeId)| {
            self.is_same_step(sum, part)
                && !self.reference.is_in_field(sum)
                && (self.is_funnel(sum) || self.is_intrinsic(sum, part))
        };
        if let Some((sum, _)) =
            source.zip(stand_in).filter(is_sum).filter(|_| !self.is_funnel(wanted))
        {
            return self.used_as_whole(sum, (wanted, right), (found, slot));
        }
        let onward = match (source, stand_in) {
            _ if depth >= DEEPEST => None,
            (Some(source), Some(other))
                if self.is_same_step(source, other)
                    && self.is_extra(other)
                    && (self.is_off(source) || !self.is_in_reference(other)) =>
            {
                upstream.or_else(|| Some(self.differ(source, other, ways, depth + 1)))
            }
            (Some(source), _) if self.is_off(source) => Some(self.explain(source, ways, depth + 1)),
            _ => None,
        };
        if let Some(earlier) = onward {
            return earlier.suspect(&self.run, found, Role::Uses, 0.35 + 0.01 * depth as f64);
        }
        if self.are_close(right, wrong) && stand_in.is_some_and(|it| self.is_extra(it)) {
            return cause.being(Fault::Rounding);
        }
        if let Some(extra) = stand_in.filter(|&it| {
            self.run.way(wrong).all(|it| !self.run.is_in_field(it))
                && self.is_uncalled_for(it, source)
        }) {
            let counts = self.counts(self.run[extra].site, self.run[extra].beat);
            let cause = Cause { counts, site: self.run[extra].site, ..cause.being(Fault::Surplus) };
            let turned = self.other_branch(wanted, found, ways).filter(|_| depth < DEEPEST);
            return turned.or_else(|| self.turned_condition(wanted, ways, depth)).unwrap_or(
                cause.suspect(&self.run, extra, Role::Computes, 1.0).suspect(
                    &self.run,
                    found,
                    Role::Uses,
                    0.3,
                ),
            );
        }
        let cause = self.route(cause, wanted, right, found, wrong);
        match cause.fault {
            Fault::Misread | Fault::Leftover
                if self.is_funnel(wanted) || self.is_intrinsic(wanted, found) =>
            {
                self.follow_sum(wanted, ways)
            }
            Fault::Misread | Fault::Leftover if depth < DEEPEST => self
                .other_branch(wanted, found, ways)
                .or_else(|| self.turned_condition(wanted, ways, depth))
                .unwrap_or(cause),
            _ => cause,
        }
    }

    /// Whether a line has run for a cell that it leaves alone in the reference, and after `source`.
    fn is_uncalled_for(&self, found: NodeId, source: Option<NodeId>) -> bool {
        let (node, source) = (&self.run[found], source.map(|it| &self.reference[it]));
        let [done, due] = self.counts(node.site, node.beat);
        let is_later = source
            .is_none_or(|it| it.site != node.site && (it.beat, it.site) < (node.beat, node.site));
        node.kind == Kind::Store
            && self.is_extra(found)
            && is_later
            && (done != due || !self.is_in_reference(found))
            && !self.setting.is_other_build
    }

    pub(crate) fn is_same_step(&self, wanted: NodeId, found: NodeId) -> bool {
        let (one, other) = (&self.reference[wanted], &self.run[found]);
        (self.class(one.site), one.beat, one.kind)
            == (self.class(other.site), other.beat, other.kind)
    }

    /// Whether some cell of the reference gets this very value from the same line.
    fn is_in_reference(&self, found: NodeId) -> bool {
        let node = &self.run[found];
        self.passes(node.site, node.beat)[1].iter().any(|&it| self.reference[it].bits == node.bits)
    }

    fn same_operands(
        &self,
        wanted: NodeId,
        found: NodeId,
        is_inexact: bool,
        ways: &Ways,
        depth: usize,
    ) -> Cause {
        let (one, other) = (&self.reference[wanted], &self.run[found]);
        let scale = self.matching.scales[&one.site];
        if is_inexact || are_close(one.value(), other.value(), one.flags, scale) {
            return self.cause(Fault::Rounding, wanted, found);
        }
        if let Some(cause) =
            (depth < DEEPEST).then(|| self.turned_condition(wanted, ways, depth)).flatten()
        {
            return cause;
        }
        let is_near =
            |&it: &NodeId| are_close(self.reference[it].value(), other.value(), one.flags, scale);
        let is_repeated =
            self.classes.is_none() && self.passes(one.site, one.beat)[1].iter().any(is_near);
        let cause = self
            .cause(if is_repeated { Fault::Repeated } else { Fault::Hidden }, wanted, found)
            .suspect(&self.run, found, Role::Computes, 1.0);
        // An offset that is the same on all ranks is an operand that agrees.
        let scalars = self.run.operands(found).iter().filter(|it| !self.run.is_from_field(it));
        let setters = scalars.filter_map(|it| {
            self.run
                .way(it)
                .chain(self.run.origin(it.from))
                .find(|&it| !self.run[it].is_passing() || !self.run[it].is_move())
        });
        setters.fold(cause, |cause, it| cause.suspect(&self.run, it, Role::Stores, 0.62))
    }

    fn is_raced(&self, found: NodeId, wrong: &Operand) -> bool {
        self.setting.has_fewer_threads
            && wrong.from != NONE
            && self.run.share_region(found, wrong.from)
            && self.run.tick(found).thread != self.run.tick(wrong.from).thread
    }
}
