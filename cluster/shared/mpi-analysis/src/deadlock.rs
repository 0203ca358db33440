//! The verdicts on stuck ranks: deadlocked, or waiting for one that is stopped.

use std::collections::BTreeMap;
use std::time::Duration;

use haloscope_base::{Finding, Location, Rank, RankSet};
use haloscope_mpi_record::{CommId, Phase};
use rustc_hash::FxHashMap;
use serde::Serialize;

use crate::waits::{Stuck, Terms};
use crate::{Checker, Liveness};

/// Not part of the proof: ranks that are about to block get this long to join the picture.
const PATIENCE: Duration = Duration::from_millis(250);
/// After this long at rest, a rank is taken to be held up by the stopped ones in ways not modelled.
const AT_REST: Duration = Duration::from_millis(1500);
const FINALIZING: Duration = Duration::from_millis(100);
const MOST_FINDINGS: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Part {
    Root,
    Queued,
}

/// Ranks that wait in the same place for the same thing.
#[derive(Clone, Debug, Serialize)]
pub struct Link {
    pub part: Part,
    pub ranks: RankSet,
    pub call: String,
    #[serde(flatten)]
    pub location: Option<Location>,
    /// Follows "waits for".
    pub wants: String,
    pub on: RankSet,
}

pub struct Deadlock {
    pub is_proven: bool,
    pub findings: Vec<Finding>,
    pub roots: RankSet,
    pub queued: RankSet,
    /// Those who are waited for, but have finalised or exited.
    pub ended: RankSet,
    /// The roots' first.
    pub links: Vec<Link>,
}

/// A rank that cannot go on until a stopped one does.
#[derive(Clone, Debug, PartialEq)]
pub struct Waiting {
    pub call: String,
    pub location: Option<Location>,
    pub on: RankSet,
}

impl std::fmt::Display for Waiting {
    /// "in MPI_Recv for rank 2".
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "in {} for {}", self.call, self.on.named())
    }
}

impl Checker {
    pub fn deadlock(&self, liveness: &dyn Fn(Rank) -> Liveness) -> Option<Deadlock> {
        self.ranks.iter().find(|facts| facts.standing.waited >= PATIENCE && facts.is_in_call())?;
        let stuck = self.stuck(&Terms { liveness, stopped_may_act: true });
        self.is_complete(&stuck).then_some(())?;
        let has_ended = |rank: Rank| self.facts(rank).has_ended(liveness(rank));
        let strays = self.strays();
        let (mut findings, mut roots, mut odd) =
            (Vec::new(), RankSet::default(), RankSet::default());
        for knot in self.knots(&stuck) {
            let knot: Vec<&Stuck> = knot.into_iter().map(|index| &stuck[index]).collect();
            odd.extend(self.odd_ones(&knot).iter());
            findings.push(self.explain(&knot, &strays, &has_ended));
        }
        findings.iter().for_each(|finding| roots.extend(finding.ranks.iter()));
        let findings = condensed(findings);
        let queued: RankSet =
            stuck.iter().map(|s| s.rank).filter(|&rank| !roots.contains(rank)).collect();
        let part = |rank| if roots.contains(rank) { Part::Root } else { Part::Queued };
        let (odd, rest): (Vec<_>, Vec<_>) = stuck.iter().partition(|it| odd.contains(it.rank));
        let mut links = self.links(odd.into_iter(), part);
        links.extend(self.links(rest.into_iter(), part));
        links.sort_by_key(|link| link.part);
        let ended =
            links.iter().flat_map(|link| link.on.iter()).filter(|&rank| has_ended(rank)).collect();
        Some(Deadlock { is_proven: true, findings, roots, queued, ended, links })
    }

    /// Whether the ranks that are about to block have had time to join the picture.
    fn is_complete(&self, stuck: &[Stuck]) -> bool {
        let waits = || stuck.iter().map(|stuck| self.facts(stuck.rank).standing.waited);
        let (Some(shortest), Some(longest)) = (waits().min(), waits().max()) else { return false };
        let all_in = self.ranks.iter().filter(|facts| facts.is_in_call()).count() == stuck.len();
        (shortest >= PATIENCE && all_in) || shortest >= 3 * PATIENCE || longest >= 12 * PATIENCE
    }

    /// The running ranks that cannot go on as long as the stopped ones stay so.
    pub fn waiting(&self, liveness: &dyn Fn(Rank) -> Liveness) -> BTreeMap<Rank, Waiting> {
        let stuck = self.stuck(&Terms { liveness, stopped_may_act: false });
        let mut waiting: BTreeMap<Rank, Waiting> = BTreeMap::new();
        for Link { ranks, call, location, on, .. } in self.links(stuck.iter(), |_| Part::Queued) {
            for rank in ranks.iter() {
                let fresh = || Waiting {
                    call: call.clone(),
                    location: location.clone(),
                    on: RankSet::default(),
                };
                waiting
                    .entry(rank)
                    .or_insert_with(fresh)
                    .on
                    .extend(on.iter().filter(|&peer| peer != rank));
            }
        }

        // A stopped rank also holds up `MPI_Finalize`, a long message that it has matched, a
        // polling loop, and calls that are not modelled.
        let stopped: RankSet = self
            .all_ranks()
            .map(|(rank, _)| rank)
            .filter(|&r| liveness(r) == Liveness::Stopped)
            .collect();
        let others = self.all_ranks().filter(|&(rank, _)| {
            liveness(rank) == Liveness::Running && !waiting.contains_key(&rank)
        });
        let resting = others.map(|(rank, facts)| {
            let standing = &facts.standing;
            let patience = if standing.phase == Phase::Finalized { FINALIZING } else { AT_REST };
            let site = facts.lasting_calls().next().filter(|_| standing.waited >= patience)?.site;
            Some((
                rank,
                Waiting {
                    call: facts.call(site).to_owned(),
                    location: facts.place(site),
                    on: stopped.clone(),
                },
            ))
        });
        let resting: Option<Vec<_>> = resting.collect();
        waiting.extend(resting.filter(|_| !stopped.is_empty()).into_iter().flatten());
        waiting
    }

    pub(crate) fn links<'a>(
        &self,
        stuck: impl Iterator<Item = &'a Stuck<'a>> + Clone,
        part: impl Fn(Rank) -> Part,
    ) -> Vec<Link> {
        // A communicator is named only where it tells waits apart.
        let shared = sole_comm(stuck.clone());
        let on = |comm| if shared.is_some() { String::new() } else { self.comms[&comm].on() };
        let mut links: Vec<Link> = Vec::new();
        let mut places = FxHashMap::default();
        for Stuck { rank, blockers, .. } in stuck {
            let facts = self.facts(*rank);
            for blocker in blockers {
                let (op, location) = (blocker.op, facts.place(blocker.site));
                let key = (
                    part(*rank) as u8,
                    facts.call(blocker.site),
                    location.clone(),
                    blocker.peers,
                    op.kind as u8,
                    (op.comm, op.tag),
                );
                let place = *places.entry(key).or_insert_with(|| {
                    links.push(Link {
                        part: part(*rank),
                        ranks: RankSet::default(),
                        call: facts.call(blocker.site).to_owned(),
                        location,
                        wants: self.want(op, blocker.peers) + &on(op.comm),
                        on: self.expand(blocker.peers).into_iter().collect(),
                    });
                    links.len() - 1
                });
                links[place].ranks.insert(*rank);
            }
        }
        links.sort_by_key(|link| link.part);
        links
    }
}

/// The communicator on which all of these wait, if there is one.
pub fn sole_comm<'a>(stuck: impl Iterator<Item = &'a Stuck<'a>>) -> Option<CommId> {
    let mut comms = stuck.flat_map(|stuck| &stuck.blockers).map(|blocker| blocker.op.comm);
    comms.next().filter(|&first| comms.all(|comm| comm == first))
}

/// Joins the findings of knots that are alike but for their ranks, as when every pair deadlocks.
fn condensed(findings: Vec<Finding>) -> Vec<Finding> {
    let mut kept: Vec<Finding> = Vec::new();
    for finding in findings {
        let alike = kept.iter().position(|other| other.location == finding.location);
        match alike {
            Some(place) => kept[place].ranks.extend(finding.ranks.iter()),
            None if kept.len() < MOST_FINDINGS => kept.push(finding),
            None => {
                kept.resize(MOST_FINDINGS + 1, Finding::too_many(MOST_FINDINGS, "deadlocks"));
                kept[MOST_FINDINGS].stand_for(&finding);
            }
        }
    }
    kept
}
