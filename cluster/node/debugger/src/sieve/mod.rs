//! Has ranks pass false conditions, skipped hits and tracepoints by themselves.
//!
//! Such a breakpoint starts as gdb's. At a pass where it does not stop, its place in gdb is switched
//! off and the line's tick is sent to a sieve. A trap from there is judged as a hit of gdb's would be.
//! Before a step, gdb gets its breakpoint back.

mod aside;
mod compile;
mod glance;
mod learn;
mod slots;
mod stay;
mod switch;
mod terms;

use std::collections::HashMap;
use std::collections::btree_map::Entry;
use std::mem::offset_of;

use haloscope_base::Rank;
use haloscope_inspection::{Action, Breakpoint};
use haloscope_trail::dial::{Count, TICK_BYTES};
use haloscope_trail::sieve::{MOST_SIEVES, Sieve};
use serde_json::{Value, json};

pub(crate) use slots::State;

use crate::breakpoints::{Hits, Number, PYTHON_STOP};
use crate::command::ThreadId;
use crate::mi::Field;
use crate::tally::aside;
use crate::{Debugger, Result};
use learn::Hit;
use slots::{OfRank, Slot};
use stay::{Door, GDBS_PASSES};

/// The trap comes within so many bytes of where a tick goes aside.
const ASIDE_BYTES: u64 = 24;

/// What becomes of a thread whose hit has been judged.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Outlook {
    RunsFreely,
    /// It is the main thread, and will once the checks are made.
    IsChecked,
    Other,
}

/// Whether most of its passes may be of no interest.
pub(crate) fn is_worth_it(breakpoint: &Breakpoint) -> bool {
    let skips = breakpoint.first_hit > 2 || breakpoint.every > 1;
    breakpoint.id < PYTHON_STOP
        && (breakpoint.condition.is_some()
            || skips
            || matches!(breakpoint.action, Action::Trace(_) | Action::Checkpoint))
}

impl Debugger {
    pub(crate) fn register_of(&mut self, thread: ThreadId, expression: &str) -> Option<u64> {
        let command = format!(
            "-data-evaluate-expression --thread {thread} --frame 0 --language c (long)({expression})"
        );
        Some(self.gdb.run(&command).ok()?["value"].number::<i64>()? as u64)
    }

    /// If a stop is a sieve's trap, takes the thread back to its line and words that as a hit of gdb's.
    pub(crate) fn hear_sieve(
        &mut self,
        rank: Rank,
        thread: ThreadId,
        event: &Value,
    ) -> Result<Option<(Hits, Value)>> {
        let pc = event["frame"]["addr"].address().unwrap_or_default();
        let has_alarm = || {
            self.inferiors
                .get(&rank)
                .and_then(|it| crate::clock::Clock::of(it.pid))
                .is_some_and(|it| it.dial.has_rung != 0)
        };
        let mut slots = self.sieves.slots(rank).filter(|_| event["signal-name"] == "SIGTRAP");
        let slot = slots.find(|(_, it)| {
            (it.aside..it.aside + ASIDE_BYTES).contains(&pc) && (it.is_on || !has_alarm())
        });
        let Some((number, back)) = slot.map(|(_, it)| (it.number, it.tick + TICK_BYTES)) else {
            return Ok(None);
        };
        drop(slots);
        self.register_of(thread, &format!("$pc={back:#x}"));
        let frame =
            self.gdb.run(&format!("-stack-info-frame --thread {thread} --frame 0"))?["frame"]
                .take();
        Ok(Some((Hits::of(number), json!({"reason": "breakpoint-hit", "frame": frame}))))
    }

    /// After a hit has been judged.
    pub(crate) fn sift(
        &mut self,
        number: Number,
        (rank, thread): (Rank, ThreadId),
        frame: &Value,
        outlook: Outlook,
    ) -> Result<()> {
        let Some(entry) =
            self.breakpoints.entries.get(&number).filter(|it| it.sifted.contains(rank))
        else {
            return Ok(());
        };
        let Some((breakpoint, clock)) =
            self.breakpoints.planted.get(&entry.id).cloned().zip(self.clock(rank)?)
        else {
            return self.stop_sifting(number, rank);
        };
        let pc = frame["addr"].address().unwrap_or_default();
        let is_here =
            |it: &Slot| it.number == number && [it.tick, it.tick + TICK_BYTES].contains(&pc);
        let mut slot = self.sieves.slots(rank).find(|it| is_here(it.1)).map(|it| it.0);
        let hit = self.breakpoints.hits.get(&(breakpoint.id, rank)).copied().unwrap_or(0);
        let is_checkpoint = breakpoint.action == Action::Checkpoint;
        let may_stay = is_checkpoint && hit >= GDBS_PASSES && clock.dial.inside.region == 0;
        let goes_on = outlook == Outlook::RunsFreely || outlook == Outlook::IsChecked && may_stay;
        // The checks of a pass are made before another breakpoint of that line stops the job.
        if is_checkpoint && goes_on && self.has_company(number, rank, pc)? {
            return self.stop_sifting(number, rank);
        }
        let is_taken = self.sieves.has(rank, pc, None) || self.is_counted(rank, pc);
        if slot.is_none() && goes_on {
            let hit = Hit { rank, thread, frame, clock: &clock };
            slot = (clock.is_tick(pc) && !is_taken)
                .then(|| self.make_sieve(number, &breakpoint, &hit))
                .transpose()?
                .flatten();
            if slot.is_none() {
                return self.stop_sifting(number, rank);
            }
        }
        let Some(at) = slot else { return Ok(()) };
        let own = self.sieves.ranks.get_mut(&rank).expect("it has the slot");
        let slot = own.slots[at].as_ref().expect("it was just found");
        let (tick, was_on) = (slot.tick, slot.is_on);
        let logs = breakpoint.every == 1 && hit + 1 >= breakpoint.first_hit;
        let logged = if logs { slot.logged.len() as u64 } else { 0 };
        own.allow(at, &breakpoint, hit)?;
        own.write(OfRank::sieve(at) + offset_of!(Sieve, logged), &logged)?;
        if pc != tick || !(was_on || goes_on && !is_taken) {
            return Ok(());
        }
        // This pass has been judged, and so the thread must not come to the sieve with it.
        let count = self.count_of(rank, thread, &clock)?;
        let Some(before) = clock.read::<Count>(count).filter(|it| it.counter != 1) else {
            return Ok(());
        };
        clock.write(count, Count { counter: before.counter.wrapping_sub(1), ..before })?;
        self.register_of(thread, &format!("$pc={:#x}", tick + TICK_BYTES));
        self.turn_sieve(rank, at, true)
    }

    fn has_company(&mut self, number: Number, rank: Rank, address: u64) -> Result<bool> {
        let entries = self.breakpoints.entries.iter().filter(|(it, _)| **it != number);
        let others = entries.filter(|(_, it)| it.id < PYTHON_STOP && it.ranks.contains(rank));
        for other in Vec::from_iter(others.map(|(&it, _)| it)) {
            if self.spots(other)?.iter().any(|it| it.rank == Some(rank) && it.address == address) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn make_sieve(
        &mut self,
        number: Number,
        breakpoint: &Breakpoint,
        hit: &Hit,
    ) -> Result<Option<usize>> {
        let (rank, tick) = (hit.rank, hit.frame["addr"].address().unwrap_or_default());
        let learned = self.with_witness(hit, |it, language| it.sieve(breakpoint, language));
        let learned = learned.zip(self.inferior(rank)?.folder.clone());
        let Some(((mut sieve, logged), folder)) = learned else { return Ok(None) };
        let entry = &self.breakpoints.entries[&number];
        if entry.on_device.contains_key(&rank)
            && matches!(breakpoint.action, Action::Stop | Action::Note)
        {
            sieve.quiet = self.runtime(rank)?.map_or(0, |it| it.quiet());
        }
        let is_alone =
            self.spots(number)?.iter().filter(|it| it.rank == Some(rank) && !it.is_twin).count()
                == 1;
        let own = match self.sieves.ranks.entry(rank) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(vacant) => match OfRank::new(&folder) {
                Ok(new) => vacant.insert(new),
                Err(_) => return Ok(None),
            },
        };
        own.slots.extend((own.slots.len() < MOST_SIEVES).then_some(None));
        let Some(at) = own.slots.iter().rposition(Option::is_none) else { return Ok(None) };
        if breakpoint.action == Action::Checkpoint {
            own.door = own.door.take().or_else(|| Door::new(&folder, self.wake.clone()).ok());
            sieve.rings = own.door.is_some().into();
        }
        own.write(OfRank::sieve(at), &*sieve)?;
        let aside = aside(hit.clock, tick);
        own.slots[at] = Some(Slot {
            id: breakpoint.id,
            number,
            tick,
            aside,
            logged,
            is_alone,
            is_on: false,
            stays: 0,
            summonses: 0,
            glances: HashMap::new(),
        });
        Ok(Some(at))
    }
}
