//! Planting breakpoints, watchpoints and tracepoints.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use haloscope_base::Rank;
use haloscope_inspection::{Breakpoint, BreakpointId, Placement};
use haloscope_wire::debug::{Answer, Query};

use super::anchor::loop_left;
use crate::Job;

impl Job {
    /// Plants on every node or on none. One on a line with no code stays in its loop.
    pub(crate) fn plant(&mut self, breakpoint: &Breakpoint) -> Result<Vec<Placement>> {
        let placements = self.plant_as_it_is(breakpoint)?;
        let Some(site) = loop_left(&breakpoint.site, &placements) else { return Ok(placements) };
        self.ask_debugger(Query::Remove(breakpoint.id))?;
        self.plant_as_it_is(&Breakpoint { site, ..breakpoint.clone() })
    }

    fn plant_as_it_is(&mut self, breakpoint: &Breakpoint) -> Result<Vec<Placement>> {
        self.choose(breakpoint.ranks.as_ref())?;
        let answers = self.ask_debugger(Query::Plant(breakpoint.clone())).inspect_err(|_| {
            // The first error is the one to tell.
            let _ = self.ask_debugger(Query::Remove(breakpoint.id));
        })?;
        let placements = answers.into_iter().flat_map(|answer| match answer {
            Answer::Planted(placements) => placements,
            _ => Vec::new(),
        });
        Ok(BTreeSet::from_iter(placements).into_iter().collect())
    }

    /// One of the user's, which has just been planted.
    pub(crate) fn adopt(&mut self, breakpoint: Breakpoint) {
        self.past.iter_mut().for_each(|it| it.watch_hits(breakpoint.id));
        self.debug.breakpoints.push(breakpoint);
    }

    pub fn remove_breakpoint(&mut self, id: BreakpointId) -> Result<()> {
        self.debug.breakpoints.retain(|breakpoint| breakpoint.id != id);
        if !self.living().is_empty() {
            self.ask_debugger(Query::Remove(id))?;
        }
        Ok(())
    }

    /// How often each breakpoint has been hit on each rank. Empty once the job has ended.
    pub fn hits(&mut self) -> Result<BTreeMap<BreakpointId, BTreeMap<Rank, u64>>> {
        let mut counts = BTreeMap::<_, BTreeMap<_, _>>::new();
        if !self.living().is_empty() {
            for answer in self.ask_debugger(Query::Hits)? {
                let Answer::Hits(hits) = answer else { continue };
                for (id, rank, count) in hits {
                    counts.entry(id).or_default().insert(rank, count);
                }
            }
        }
        Ok(counts)
    }
}
