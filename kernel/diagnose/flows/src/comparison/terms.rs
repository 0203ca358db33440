//! A sum whose terms from a neighbour have lines of their own, which never run on one rank.

use std::iter::successors;

use super::Comparison;
use crate::cause::{Cause, Clash, Fault};
use crate::graph::{Graph, NONE, NodeId};
use crate::ways::Ways;

const MOST_TERMS: usize = 32;

/// The operations that have added to one variable, the last first.
fn additions(graph: &Graph, last: NodeId) -> Vec<NodeId> {
    let is_term = |&it: &NodeId| {
        it != NONE
            && graph[it].beat == graph[last].beat
            && !graph[it].is_move()
            && !graph.operands(it).is_empty()
    };
    // An earlier cell's sum has used the same place.
    let before = |&id: &NodeId| {
        Some(graph[id].previous).filter(is_term).filter(|&it| graph[it].site != graph[last].site)
    };
    let own = successors(Some(last).filter(|&it| graph[it].is_passing()), before);
    own.take(MOST_TERMS).collect()
}

/// The cells that the lines which `other` lacks have read, each as an operation and a slot.
fn cells(graph: &Graph, own: &[NodeId], other: (&Graph, &[NodeId])) -> Vec<(NodeId, usize, u64)> {
    let is_alone = |&&id: &&NodeId| other.1.iter().all(|&it| other.0[it].site != graph[id].site);
    let read = |&id: &NodeId| {
        let all = graph.operands(id).iter().enumerate();
        let cells =
            all.filter(move |(_, it)| it.address != graph[id].address && graph.reads_field(it));
        cells.map(move |(slot, it)| (id, slot, it.bits))
    };
    own.iter().filter(is_alone).flat_map(read).collect()
}

impl Comparison {
    /// The same, for a term that the run has not added at the reference's line.
    pub(super) fn by_lacking_term(&self, wanted: NodeId, ways: &Ways) -> Option<Cause> {
        let first = ways.next(wanted).filter(|_| self.reference[wanted].is_passing());
        successors(first, |&it| ways.next(it)).take(MOST_TERMS).find_map(|user| {
            let found = self.partner(user)?.node;
            let (right, wrong) = (self.reference.operands(user), self.run.operands(found));
            self.unequal(user, found)?.into_iter().find_map(|[a, b]| {
                self.by_terms(
                    self.reference.origin(right[a].from)?,
                    self.run.origin(wrong[b].from)?,
                )
            })
        })
    }

    /// Why the term that stands for a neighbour's cell is another value. Each sum is given by its last step.
    pub(super) fn by_terms(&self, wanted: NodeId, found: NodeId) -> Option<Cause> {
        let (run, reference) = (&self.run, &self.reference);
        let (ours, theirs) = (additions(run, found), additions(reference, wanted));
        let mut due = cells(reference, &theirs, (run, &ours));
        let mut ghosts = cells(run, &ours, (reference, &theirs));
        ghosts.retain(|ghost| {
            let twin = due.iter().position(|it| it.2 == ghost.2).map(|it| due.remove(it));
            twin.is_none() && self.counts(run[ghost.0].site, run[ghost.0].beat)[1] == 0
        });
        let (&(found, slot, bits), &(wanted, place, _)) = ghosts.first().zip(due.first())?;
        let (right, wrong) = (&reference.operands(wanted)[place], &run.operands(found)[slot]);
        let clash =
            Some(Clash { right: right.value(), wrong: wrong.value(), bits, slot: Some(slot) });
        let cause = Cause { clash, ..self.cause(Fault::Unseen, wanted, found) };
        Some(self.route(cause, wanted, right, found, wrong)).filter(|it| it.fault.is_in_halo())
    }
}
