//! The findings that have a moment, and the cells that go there.

use std::collections::BTreeMap;

use anyhow::{Result, bail};
use haloscope_base::moment::Tick;
use haloscope_base::tape::STRAYED;
use haloscope_base::{BACK, Finding, Location, Rank, RankSet};
use haloscope_inspection::Site;

use super::Standing;

/// The job stands at these already, so the offer is the line before.
const HALTING: [&str; 3] = ["crash.signal", "mpi.deadlock", "heap.double-free"];

#[derive(Default)]
pub(super) struct Offers(BTreeMap<(String, Option<Location>), BTreeMap<Rank, Tick>>);

impl Offers {
    pub fn note(&mut self, finding: &Finding) {
        if let Some((rank, tick)) = finding.moment.filter(|_| finding.code != STRAYED) {
            self.0
                .entry((finding.code.clone(), finding.location.clone()))
                .or_default()
                .insert(rank, tick);
        }
    }

    pub fn offer(&self, finding: &mut Finding, now: &[Standing]) {
        let is_known = self.0.contains_key(&(finding.code.clone(), finding.location.clone()));
        let is_only = self.0.keys().filter(|it| it.0 == finding.code).count() == 1;
        let has_lines = finding
            .ranks
            .first()
            .and_then(|it| now.get(it as usize))
            .is_some_and(|it| it.moment.is_some());
        let cell = match &finding.location {
            Some(line) if is_known && !is_only => {
                format!("%back --finding {} --at {line}", finding.code)
            }
            _ if is_known => format!("%back --finding {}", finding.code),
            _ if has_lines && HALTING.contains(&&*finding.code) => "%back --step".into(),
            _ => return,
        };
        finding.details.insert(BACK.into(), cell.into());
    }

    pub fn codes(&self) -> Vec<String> {
        let mut codes = Vec::from_iter(self.0.keys().map(|it| it.0.clone()));
        codes.dedup();
        codes
    }

    /// The first time that it happened.
    pub fn find(
        &self,
        code: &str,
        at: Option<&Site>,
        ranks: Option<&RankSet>,
    ) -> Result<(Rank, Tick, Option<Location>)> {
        let is_there = |place: &Option<Location>| {
            at.is_none_or(|at| place.as_ref().is_some_and(|it| at.is_line(it)))
        };
        let named = self.0.iter().filter(|((its, place), _)| its == code && is_there(place));
        let all = named.flat_map(|((_, place), ticks)| {
            ticks.iter().map(move |(&rank, &tick)| (rank, tick, place.clone()))
        });
        match (all.filter(|it| ranks.is_none_or(|ranks| ranks.contains(it.0))).min(), self.codes())
        {
            (Some(first), _) => Ok(first),
            (None, codes) if codes.is_empty() => {
                bail!("no finding of this run has a moment to go back to")
            }
            (None, codes) if codes.iter().any(|it| it == code) => {
                bail!("this run has had no {code} there")
            }
            (None, codes) => {
                bail!("this run has no {code} to go back to. It has {}.", codes.join(", "))
            }
        }
    }

    pub fn forget_after(&mut self, now: &[Standing]) {
        let is_past = |&rank: &Rank, tick: &mut Tick| {
            now[rank as usize].moment.as_ref().is_some_and(|it| *tick <= it.tick)
        };
        self.0.values_mut().for_each(|ticks| ticks.retain(is_past));
        self.0.retain(|_, ticks| !ticks.is_empty());
    }
}
