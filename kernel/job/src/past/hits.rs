//! When the user's breakpoints were hit.

use std::collections::BTreeMap;

use haloscope_base::Rank;
use haloscope_base::moment::{Moment, Rest};
use haloscope_inspection::{BreakpointId, Hit, Reason};

use super::Standing;

#[derive(Default)]
pub(crate) struct Hits {
    /// Each rank's are in order.
    log: Vec<Hit>,
    /// The ranks whose hits are known only from some point on, with that point if it has a moment.
    since: BTreeMap<BreakpointId, BTreeMap<Rank, Option<Moment>>>,
}

fn is_at(hit: &Hit, standing: &Standing) -> bool {
    standing.reason == Some(Reason::Breakpoint { id: hit.id, hit: hit.number })
}

impl Hits {
    /// With no `now`, from the start.
    pub(super) fn watch(&mut self, id: BreakpointId, now: Option<&[Standing]>) {
        self.log.retain(|it| it.id != id);
        self.since.insert(
            id,
            (0..)
                .zip(now.unwrap_or_default())
                .map(|(rank, it)| (rank, it.moment.clone()))
                .collect(),
        );
    }

    pub(super) fn forget(&mut self, id: BreakpointId) {
        self.log.retain(|it| it.id != id);
        self.since.remove(&id);
    }

    pub(super) fn extend(&mut self, hits: Vec<Hit>) {
        self.log.extend(hits.into_iter().filter(|it| self.since.contains_key(&it.id)));
    }

    /// For a breakpoint that the ranks have counted by themselves, which leaves gaps in its log.
    pub(super) fn keep_latest(&mut self, id: BreakpointId) {
        let mut last = BTreeMap::<Rank, &Hit>::new();
        for hit in self.log.iter().filter(|it| it.id == id) {
            if last.insert(hit.rank, hit).map_or(0, |it| it.number) + 1 < hit.number {
                self.since.entry(id).or_default().insert(hit.rank, hit.moment.clone());
            }
        }
        if self.log.iter().all(|it| it.moment.is_some()) {
            self.log.sort_by(|a, b| a.moment.cmp(&b.moment));
        }
    }

    /// A rank may stop a little after its hit, as in a Fortran procedure.
    pub(super) fn pin(&mut self, now: &[Standing]) {
        for hit in self.log.iter_mut().rev().take(2 * now.len()) {
            if let Some(standing) = now.get(hit.rank as usize).filter(|it| is_at(hit, it)) {
                hit.moment.clone_from(&standing.moment);
            }
        }
    }

    /// The job has gone back to `now`, without counting this breakpoint.
    pub(super) fn forget_after(&mut self, id: BreakpointId, now: &[Standing]) {
        let moment = |rank: Rank| &now[rank as usize].moment;
        self.log.retain(|it| it.id != id || it.moment.is_some() && it.moment <= *moment(it.rank));
        let never = || (0..).zip(now).map(|(rank, it)| (rank, it.moment.clone())).collect();
        for (&rank, since) in self.since.entry(id).or_insert_with(never) {
            *since = since.clone().min(moment(rank).clone());
        }
    }

    /// Whether its hits are numbered as a run with it from the start would number them.
    pub(super) fn is_from_start(&self, id: BreakpointId, rank: Rank) -> bool {
        self.since.get(&id).is_some_and(|it| !it.contains_key(&rank))
    }

    /// Whether no hit of these can have been missed since `hit`, or since the start.
    pub(super) fn is_whole(&self, ids: &[BreakpointId], rank: Rank, hit: Option<&Hit>) -> bool {
        let moment = hit.and_then(|it| it.moment.as_ref());
        ids.iter().all(|id| match self.since.get(id).map(|it| it.get(&rank)) {
            Some(None) => true,
            Some(Some(Some(since))) => moment.is_some_and(|it| since <= it),
            _ => false,
        })
    }

    pub(super) fn previous(
        &self,
        ids: &[BreakpointId],
        rank: Rank,
        now: &Standing,
    ) -> Option<&Hit> {
        let is_exact = now.moment.as_ref().is_some_and(|it| it.rest != Rest::Somewhere);
        let mut own = self.log.iter().rev().filter(|it| it.rank == rank && ids.contains(&it.id));
        own.find(|it| !(is_at(it, now) || is_exact && it.moment == now.moment))
    }

    /// Each breakpoint's last number, on each rank.
    pub(super) fn counts(&self) -> BTreeMap<(BreakpointId, Rank), u64> {
        self.log.iter().map(|it| ((it.id, it.rank), it.number)).collect()
    }
}
