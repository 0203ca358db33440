//! Conditions that have gone another way in the run.

use super::Comparison;
use super::explain::DEEPEST;
use crate::cause::{Cause, Fault};
use crate::graph::{CONDITIONS_WITHIN, NodeId};
use crate::matching::Likeness;
use crate::ways::Ways;

impl Comparison {
    /// The ghost that has sent one cell down another branch, as it may in a limiter.
    pub(super) fn other_branch(&self, wanted: NodeId, found: NodeId, ways: &Ways) -> Option<Cause> {
        let (reference, run) = (&self.reference, &self.run);
        let theirs = Vec::from_iter(run.tests_before(found));
        let pairs = Vec::from_iter(reference.tests_before(wanted).filter_map(|one| {
            let other = *theirs.iter().find(|&&it| self.is_same_step(one, it))?;
            (!self.are_close(&reference.operands(one)[0], &run.operands(other)[0]))
                .then_some((one, other))
        }));
        let through_local = |&(one, other): &(NodeId, NodeId)| {
            let [place, slot] = *self.unequal(one, other)?.first()?;
            let one = reference.origin(reference.operands(one)[place].from)?;
            let other = run.origin(run.operands(other)[slot].from)?;
            (self.is_same_step(one, other) && run[other].is_passing()).then_some((one, other))
        };
        let firsts = pairs.into_iter().rev().filter_map(|pair| {
            std::iter::successors(Some(pair), through_local).take(CONDITIONS_WITHIN).last()
        });
        let mut causes = firsts.take(4).map(|(one, other)| self.differ(one, other, ways, DEEPEST));
        causes.find(|it| it.fault.is_in_halo())
    }

    pub(super) fn has_tests_before(&self, wanted: NodeId) -> bool {
        self.reference.tests_before(wanted).next().is_some()
    }

    pub(super) fn turned_condition(
        &self,
        wanted: NodeId,
        ways: &Ways,
        depth: usize,
    ) -> Option<Cause> {
        let tests = Vec::from_iter(
            self.reference.tests_before(wanted).filter(|&it| self.likeness(it) > Likeness::Equal),
        );
        let has_right_operand = |&&it: &&NodeId| {
            self.is_off(it) && !self.reference.sources(it).any(|it| self.is_off(it))
        };
        let explained = tests.iter().rev().filter(has_right_operand).take(4).filter_map(|&it| {
            Some(self.differ(it, self.partner(it)?.node, ways, DEEPEST.max(depth)))
        });
        let wrong_sources = tests
            .iter()
            .rev()
            .flat_map(|&it| self.reference.sources(it))
            .filter(|&it| self.is_off(it) && depth < DEEPEST);
        let mut earlier = wrong_sources.take(2).map(|it| self.explain(it, ways, depth + 1));
        let is_rounded = || {
            tests
                .iter()
                .any(|&it| self.likeness(it) == Likeness::Close && self.reference[it].beat > 0)
        };
        explained
            .into_iter()
            .find(|it| it.fault.is_in_halo())
            .or_else(|| earlier.find(|it| it.fault.is_one() && it.fault != Fault::Running))
            .or_else(|| is_rounded().then(|| self.cause(Fault::Rounding, wanted, None)))
    }
}
