//! What the user has changed by hand, which a second run changes again at the same moment.

use anyhow::Result;
use haloscope_base::{Rank, RankSet};
use haloscope_inspection::{Change, Place};
use haloscope_wire::debug::Look;

use super::Standing;
use crate::Job;

#[derive(Clone)]
pub(super) struct Edit {
    pub rank: Rank,
    pub at: Standing,
    pub change: Change,
    look: Look,
    callers: usize,
}

/// How many of the user's frames lie beyond the selected one. A library's come and go.
pub(super) fn callers(place: &Place) -> usize {
    place.stack.iter().skip(place.level + 1).filter(|it| it.is_user()).count()
}

impl Job {
    /// Called after each look, with the ranks that it has changed.
    pub(crate) fn note_changes(&mut self, look: Look) -> Result<()> {
        let changes = std::mem::take(&mut self.debug.changes);
        self.debug.moves += changes.len() as u64;
        if changes.is_empty() || self.past.as_ref().is_none_or(|it| it.travel.is_some()) {
            return Ok(());
        }
        let (places, now) = (self.places(&changes.keys().copied().collect())?, self.stand(true)?);
        let assigned: RankSet =
            changes.iter().filter(|it| *it.1 == Change::Assigned).map(|it| *it.0).collect();
        if !assigned.is_empty() {
            self.cut_scripts()?;
        }
        let Some(past) = &mut self.past else { return Ok(()) };
        past.edits.extend(changes.into_iter().map(|(rank, change)| {
            let (at, callers) = (now[rank as usize].clone(), places.get(&rank).map_or(0, callers));
            Edit { rank, at, change, look: look.clone(), callers }
        }));
        if !assigned.is_empty() {
            past.branch();
            let remark = "starts a new past: `%back` makes it again on the way, unless it goes to before it.";
            past.remarks.push(format!("This change on {} {remark}", assigned.named()));
        }
        Ok(())
    }

    pub(super) fn select_by_callers(&mut self, rank: Rank, callers: usize) -> Result<()> {
        let stack = self.places(&rank.into())?.remove(&rank).map(|it| it.stack).unwrap_or_default();
        let level = (0..stack.len()).rev().filter(|&level| stack[level].is_user()).nth(callers);
        self.select_frames(level.map(|level| (rank, level)).into_iter().collect())
    }

    pub(super) fn edit_again(&mut self, edit: &Edit) -> Result<()> {
        self.select_by_callers(edit.rank, edit.callers)?;
        self.look(&edit.rank.into(), edit.look.clone(), Some).map(drop)
    }
}
