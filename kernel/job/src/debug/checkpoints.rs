//! Lines where the ranks are held at each pass, for checks that the user's list does not show.

use std::time::Instant;

use anyhow::Result;
use haloscope_base::RankSet;
use haloscope_inspection::{Action, Breakpoint, BreakpointId, Motion, Placement, Reason, Site};

use crate::Job;
use crate::wait::Lull;

/// Far above the numbers of the user's breakpoints.
const FIRST_ID: BreakpointId = 1 << 30;

pub struct Checkpoint {
    pub id: BreakpointId,
    pub placements: Vec<Placement>,
    /// Every rank stands at it now, which counts as its first pass.
    pub already_there: bool,
}

impl Job {
    /// The ranks will be held at the first pass, and at each `every`th after it.
    pub fn add_checkpoint(&mut self, site: Site, every: u64) -> Result<Checkpoint> {
        let id = FIRST_ID + self.debug.checkpoints_added;
        self.debug.checkpoints_added += 1;
        let mut breakpoint = Breakpoint { every, ..Breakpoint::new(id, site, Action::Checkpoint) };
        let placements = self.plant(&breakpoint)?;
        let already_there = self.stands_at(&breakpoint.site, &placements)?;
        if already_there && every > 1 {
            self.remove_breakpoint(id)?;
            breakpoint.first_hit = every;
            self.plant(&breakpoint)?;
        }
        Ok(Checkpoint { id, placements, already_there })
    }

    pub fn stands_at(&mut self, site: &Site, placements: &[Placement]) -> Result<bool> {
        // The end of a loop's pass has the line of its start.
        let mut lines = placements.iter().filter_map(|it| Some(it.location.as_ref()?.line));
        if matches!(site, Site::Line { line, .. } if lines.any(|actual| actual < *line)) {
            return Ok(false);
        }
        Ok(self.places(&self.living())?.values().all(|place| {
            let here = place.stack.first().and_then(|frame| frame.location.as_ref());
            here.is_some() && placements.iter().any(|it| it.location.as_ref() == here)
        }))
    }

    /// Makes the checks at each pass and lets the ranks go on, until they halt for another reason.
    pub(super) fn pass_through(&mut self, mut lull: Lull, since: Instant) -> Result<Lull> {
        while matches!(lull, Lull::Stopped) {
            match self.make_checks()? {
                Some(held) if !held.is_empty() => lull = self.go(held, Motion::Onward, since)?,
                _ => break,
            }
        }
        Ok(lull)
    }

    /// The ranks at a pass whose checks are yet to be made, as after an interrupt.
    pub(super) fn due(&self) -> RankSet {
        let living = self.living();
        let due = self.debug.stops.iter().filter(|(_, stop)| !stop.checkpoints.is_empty());
        due.map(|(&rank, _)| rank).filter(|&rank| living.contains(rank)).collect()
    }

    /// Returns the ranks that were held only for them, unless the job must stop here.
    pub(super) fn make_checks(&mut self) -> Result<Option<RankSet>> {
        let (due, living) = (self.due(), self.living());
        let stops = self.debug.stops.iter_mut().filter(|(rank, _)| due.contains(**rank));
        let arrivals = Vec::from_iter(stops.map(|(_, stop)| std::mem::take(&mut stop.checkpoints)));
        let Some(first) = arrivals.first().filter(|_| !self.debug.has_crashed()) else {
            return Ok(Some(RankSet::default()));
        };
        let has_all = |id: &BreakpointId| {
            arrivals.iter().filter(|ids| ids.contains(id)).count() == living.len()
        };
        let complete: Vec<_> = first.iter().copied().filter(has_all).collect();
        let is_held = |rank: &u32| self.debug.reason(*rank) == Some(&Reason::Checkpoint);
        let held = due.iter().filter(is_held).collect();
        self.debug.unchecked_passes += usize::from(complete.is_empty());
        let must_stop = !complete.is_empty()
            && self
                .consult(false, |it, job, stop| Ok(it.at_checkpoints(job, &complete) || stop))?;
        Ok((!must_stop).then_some(held))
    }
}
