//! Has ranks count a breakpoint's hits by themselves, in nanoseconds where gdb takes a third of a
//! millisecond.

use std::mem::offset_of;

use haloscope_base::Rank;
use haloscope_inspection::{Action, BreakpointId, Hit, Reason};
use haloscope_trail::dial::{
    DECREMENT, DIAL, Dial, JUMPS, MOST_TALLIES, TALLY_OPERAND, TICK_BYTES, Tally,
};

use crate::clock::Clock;
use crate::{Debugger, Result};

/// One breakpoint in one rank.
pub(crate) struct Counted {
    id: BreakpointId,
    rank: Rank,
    slot: usize,
    ticks: Vec<u64>,
}

fn offset(slot: usize) -> u64 {
    (offset_of!(Dial, tallies) + slot * size_of::<Tally>()) as u64
}

/// Where a tick goes aside to.
pub(crate) fn aside(clock: &Clock, tick: u64) -> u64 {
    let distance = clock.read::<i32>(tick + TICK_BYTES - 4).unwrap_or_default();
    (tick + TICK_BYTES).wrapping_add_signed(distance.into())
}

/// With no `slot`, the tick is as it was built.
pub(crate) fn patch(clock: &Clock, tick: u64, slot: Option<usize>) -> Result<()> {
    let (jump, aside) = (tick + DECREMENT.len() as u64, aside(clock, tick));
    clock.write(aside + TALLY_OPERAND, slot.map_or(0, offset) as u32)?;
    clock.write(jump, JUMPS[usize::from(slot.is_some())])
}

impl Debugger {
    /// For a breakpoint that has just been planted. One that stops does so at its first hit alone.
    /// Returns whether it could be done, in all ranks.
    pub fn hasten(&mut self, id: BreakpointId) -> Result<bool> {
        let Some(breakpoint) = self.breakpoints.planted.get(&id).cloned() else { return Ok(true) };
        let mut entries = self.breakpoints.entries.iter().filter(|(_, it)| it.id == id);
        let Some((&number, entry)) = entries.next().filter(|_| entries.next().is_none()) else {
            return Ok(false);
        };
        let (stops, ranks) = (breakpoint.action == Action::Stop, entry.ranks.clone());
        let is_plain = breakpoint.condition.is_none()
            && (stops || breakpoint.every == 1)
            && entry.on_device.is_empty();
        if !is_plain
            || self.engine.vendor.is_some()
            || matches!(breakpoint.site, haloscope_inspection::Site::Change(_))
        {
            return Ok(false);
        }
        let (spots, mut all) = (self.spots(number)?, Vec::new());
        for rank in ranks.iter() {
            let own = spots.iter().filter(|it| it.rank == Some(rank) && !it.is_twin);
            let ticks = Vec::from_iter(own.map(|it| it.address));
            let others =
                Vec::from_iter(self.breakpoints.counted.iter().filter(|it| it.rank == rank));
            let slot = (0..MOST_TALLIES).find(|&slot| others.iter().all(|it| it.slot != slot));
            let is_shared = ticks
                .iter()
                .any(|&it| self.is_counted(rank, it) || self.sieves.has(rank, it, None));
            match (slot, self.clock(rank)?) {
                (Some(slot), Some(clock))
                    if !is_shared && ticks.iter().all(|&it| clock.is_tick(it)) =>
                {
                    all.push((clock, Counted { id, rank, slot, ticks }))
                }
                _ => return Ok(false),
            }
        }
        self.gdb.run(&format!("-break-delete {number}"))?;
        self.breakpoints.entries.remove(&number);
        let limit = if stops { breakpoint.first_hit } else { 0 };
        for (clock, counted) in all {
            let tally = Tally { limit, quick_below: limit.wrapping_sub(1), ..Tally::default() };
            clock.write(DIAL + offset(counted.slot), tally)?;
            counted.ticks.iter().try_for_each(|&tick| patch(&clock, tick, Some(counted.slot)))?;
            self.breakpoints.counted.push(counted);
        }
        Ok(true)
    }

    pub(crate) fn is_counted(&self, rank: Rank, tick: u64) -> bool {
        self.breakpoints.counted.iter().any(|it| it.rank == rank && it.ticks.contains(&tick))
    }

    pub(crate) fn stop_counting(&mut self, id: BreakpointId) -> Result<()> {
        for Counted { rank, ticks, .. } in
            Vec::from_iter(self.breakpoints.counted.extract_if(.., |it| it.id == id))
        {
            if let Ok(Some(clock)) = self.clock(rank) {
                ticks.into_iter().try_for_each(|tick| patch(&clock, tick, None))?;
            }
        }
        Ok(())
    }

    /// Each limit is told once.
    pub(crate) fn reached_limit(&mut self, rank: Rank, clock: &Clock) -> Option<Reason> {
        let mut own = self.breakpoints.counted.iter().filter(|it| it.rank == rank);
        own.find_map(|&Counted { id, slot, .. }| {
            let Tally { passes, limit, .. } = clock.dial.tallies[slot];
            (limit != 0 && passes >= limit).then_some(())?;
            clock.write(DIAL + offset(slot) + offset_of!(Tally, limit) as u64, 0u64).ok()?;
            Some(Reason::Breakpoint { id, hit: limit })
        })
    }

    /// The hits since the last call. Of those that a rank has counted, it knows the last two.
    pub fn take_hits(&mut self) -> Vec<Hit> {
        let table = &mut self.breakpoints;
        for &Counted { id, rank, slot, .. } in &table.counted {
            let Some(clock) = self.inferiors.get(&rank).and_then(|it| Clock::of(it.pid)) else {
                continue;
            };
            let Tally { passes, latest, .. } = clock.dial.tallies[slot];
            let told = table.hits.insert((id, rank), passes).unwrap_or(0);
            for (number, tick) in [(passes.saturating_sub(1), latest[1]), (passes, latest[0])] {
                let moment = (tick.lines != 0).then(|| tick.into());
                table.noted.extend((number > told).then_some(Hit { id, rank, number, moment }));
            }
        }
        std::mem::take(&mut table.noted)
    }

    /// For a breakpoint that has been planted in a second run, after so many hits.
    pub fn recount(&mut self, id: BreakpointId, rank: Rank, hits: u64) {
        if self.inferiors.contains_key(&rank) {
            self.breakpoints.hits.insert((id, rank), hits);
        }
    }
}
