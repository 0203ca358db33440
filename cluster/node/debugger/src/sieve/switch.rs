//! Hands a breakpoint to a sieve, and back to gdb.

use haloscope_base::Rank;
use haloscope_inspection::{Action, BreakpointId};
use haloscope_trail::dial::MOST_TALLIES;

use super::slots::Slot;
use crate::breakpoints::Number;
use crate::error::unless_refused;
use crate::tally::patch;
use crate::{Debugger, Result};

impl Debugger {
    pub(super) fn turn_sieve(&mut self, rank: Rank, at: usize, is_on: bool) -> Result<()> {
        let slot = self.sieves.ranks.get_mut(&rank).and_then(|it| it.slots[at].as_mut());
        let Some(slot) = slot.filter(|it| it.is_on != is_on) else { return Ok(()) };
        slot.is_on = is_on;
        let (tick, number) = (slot.tick, slot.number);
        let Ok(Some(clock)) = self.clock(rank) else { return Ok(()) };
        // Other threads run meanwhile. With the sieve on first, none gets past both.
        patch(&clock, tick, is_on.then_some(MOST_TALLIES + at))?;
        self.switch_spots(number)
    }

    /// Returns the slots that it has turned off.
    fn turn_off(&mut self, rank: Rank, is_wanted: impl Fn(&Slot) -> bool) -> Result<Vec<usize>> {
        let wanted =
            Vec::from_iter(self.sieves.slots(rank).filter(|it| is_wanted(it.1)).map(|it| it.0));
        wanted.iter().try_for_each(|&at| self.turn_sieve(rank, at, false))?;
        Ok(wanted)
    }

    /// Gives gdb its breakpoints back, until each is next passed on a free run.
    pub(crate) fn rest_sieves(&mut self, rank: Rank) -> Result<()> {
        self.turn_off(rank, |_| true).map(drop)
    }

    /// Before a breakpoint is planted, which may be on a checkpoint's line.
    pub(crate) fn rest_checkpoints(&mut self) -> Result<()> {
        let planted = self.breakpoints.planted.values();
        let ids =
            Vec::from_iter(planted.filter(|it| it.action == Action::Checkpoint).map(|it| it.id));
        for rank in self.live_ranks().iter() {
            self.summon(rank)?;
            self.turn_off(rank, |it| ids.contains(&it.id))?;
        }
        Ok(())
    }

    /// The rank has gone on to another program.
    pub(crate) fn forget_sieves(&mut self, rank: Rank) {
        self.drain_sieves();
        self.sieves.ranks.remove(&rank);
    }

    pub(crate) fn remove_sieves(
        &mut self,
        is_gone: impl Fn(BreakpointId, Number) -> bool,
    ) -> Result<()> {
        self.drain_sieves();
        for rank in Vec::from_iter(self.sieves.ranks.keys().copied()) {
            for at in self.turn_off(rank, |it| is_gone(it.id, it.number))? {
                self.sieves.ranks.entry(rank).and_modify(|it| it.slots[at] = None);
            }
        }
        Ok(())
    }

    /// gdb tests a condition sooner than it could be asked to at each pass.
    pub(super) fn stop_sifting(&mut self, number: Number, rank: Rank) -> Result<()> {
        let entry = self.breakpoints.entries.get_mut(&number).expect("it was hit");
        entry.sifted.remove(rank);
        let Some(whole) = entry.gdbs_condition.take() else { return Ok(()) };
        entry.condition = None;
        self.remove_sieves(|_, its| its == number)?;
        unless_refused(self.set_condition(rank, number, &whole))?;
        self.switch_spots(number)
    }
}
