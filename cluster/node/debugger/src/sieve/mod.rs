//! Has ranks pass false conditions, skipped hits and tracepoints by themselves.
//!
//! Such a breakpoint starts as gdb's. At a pass where it does not stop, its place in gdb is switched
//! off and the line's tick is sent to a sieve. A trap from there is judged as a hit of gdb's would be.
//! Before a step, gdb gets its breakpoint back.

mod aside;
mod compile;
mod glance;
mod learn;
mod stay;
mod terms;

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::mem::offset_of;
use std::os::unix::fs::FileExt;

use bytemuck::{Pod, Zeroable, bytes_of};
use haloscope_base::Rank;
use haloscope_binary::places;
use haloscope_inspection::{Action, Breakpoint, BreakpointId, Reading, TraceRow};
use haloscope_trail::dial::{Count, MOST_TALLIES, TICK_BYTES};
use haloscope_trail::sieve::{Counts, FILE, LOG_ROWS, MOST_SIEVES, Row, Sieve, Sieves};
use serde_json::{Value, json};

use crate::breakpoints::{Hits, Number, PYTHON_STOP};
use crate::command::ThreadId;
use crate::error::unless_refused;
use crate::mi::Field;
use crate::tally::{aside, patch};
use crate::{Debugger, Error, Result};
use glance::{Glance, Wanted};
use learn::{Hit, written};
use stay::{Door, GDBS_PASSES, Stay};

/// The trap comes within so many bytes of where a tick goes aside.
const ASIDE_BYTES: u64 = 24;

#[derive(Default)]
pub(crate) struct State {
    ranks: BTreeMap<Rank, OfRank>,
}

struct OfRank {
    file: File,
    /// A slot is used again only once all have been, since a thread may still be on its way through one.
    slots: Vec<Option<Slot>>,
    /// What has been taken from the file.
    seen: Counts,
    /// Once it has a checkpoint's sieve.
    door: Option<Door>,
    stay: Option<Stay>,
    /// For each thread that has been brought in line, the assignment that undoes it.
    moved: HashMap<ThreadId, String>,
}

/// One location of one breakpoint.
struct Slot {
    id: BreakpointId,
    number: Number,
    tick: u64,
    aside: u64,
    logged: Vec<places::Number>,
    /// Hits can be counted in advance only at a breakpoint's one location.
    is_alone: bool,
    is_on: bool,
    /// At a checkpoint: how often the rank has stayed, and how often gdb was needed all the same.
    stays: u64,
    summonses: u64,
    glances: HashMap<(Wanted, String), Option<Glance>>,
}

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

/// How many hits after number `hit` need nobody.
fn idle_hits(breakpoint: &Breakpoint, hit: u64) -> u64 {
    let every = breakpoint.every.max(1);
    let from = match breakpoint.action {
        Action::Note => 0,
        // Going back needs the moment of the one before the first that stops.
        Action::Stop => breakpoint.first_hit.saturating_sub(every),
        _ => breakpoint.first_hit,
    };
    let next = from.max(hit + 1);
    next + (breakpoint.first_hit % every + every - next % every) % every - hit - 1
}

fn unusable(error: std::io::Error) -> Error {
    Error::Refused(format!("the rank's breakpoints cannot be set: {error}"))
}

impl OfRank {
    fn write<T: Pod>(&self, offset: usize, value: &T) -> Result<()> {
        self.file.write_all_at(bytes_of(value), offset as u64).map_err(unusable)
    }

    fn sieve(slot: usize) -> usize {
        offset_of!(Sieves, all) + slot * size_of::<Sieve>()
    }

    /// Tells a sieve how many hits after number `hit` may go by.
    fn allow(&self, at: usize, breakpoint: &Breakpoint, hit: u64) -> Result<()> {
        let is_alone = self.slots[at].as_ref().is_some_and(|it| it.is_alone);
        let allowed = self.seen.hits[at] + if is_alone { idle_hits(breakpoint, hit) } else { 0 };
        self.write(OfRank::sieve(at) + offset_of!(Sieve, allowed), &allowed)
    }

    /// The rows and the counts that are new, if they can be read.
    fn take(&mut self) -> Option<(Vec<Row>, [u64; MOST_SIEVES])> {
        let mut now = Counts::zeroed();
        self.file.read_exact_at(bytemuck::bytes_of_mut(&mut now), 0).ok()?;
        let mut rows =
            vec![Row::zeroed(); (now.rows.checked_sub(self.seen.rows)? as usize).min(LOG_ROWS)];
        let first = self.seen.rows as usize % LOG_ROWS;
        let turn = rows.len().min(LOG_ROWS - first);
        let (to_end, from_start) = rows.split_at_mut(turn);
        for (part, row) in
            [(to_end, first), (from_start, 0)].into_iter().filter(|it| !it.0.is_empty())
        {
            let offset = offset_of!(Sieves, log) + row * size_of::<Row>();
            self.file.read_exact_at(bytemuck::cast_slice_mut(part), offset as u64).ok()?;
        }
        if !rows.is_empty() {
            self.write(offset_of!(Sieves, taken), &now.rows).ok()?;
        }
        let before = std::mem::replace(&mut self.seen, now);
        Some((rows, std::array::from_fn(|slot| now.hits[slot].saturating_sub(before.hits[slot]))))
    }
}

impl State {
    fn slots(&self, rank: Rank) -> impl Iterator<Item = (usize, &Slot)> {
        let all = self.ranks.get(&rank).into_iter().flat_map(|it| it.slots.iter().enumerate());
        all.filter_map(|(at, slot)| Some((at, slot.as_ref()?)))
    }

    /// Whether the tick is sent to a sieve, of this breakpoint of gdb's or with `None` of any.
    pub fn has(&self, rank: Rank, tick: u64, number: Option<Number>) -> bool {
        self.slots(rank)
            .any(|(_, it)| it.is_on && it.tick == tick && number.is_none_or(|own| own == it.number))
    }
}

impl Debugger {
    pub(crate) fn register_of(&mut self, thread: ThreadId, expression: &str) -> Option<u64> {
        let command = format!(
            "-data-evaluate-expression --thread {thread} --frame 0 --language c (long)({expression})"
        );
        Some(self.gdb.run(&command).ok()?["value"].number::<i64>()? as u64)
    }

    /// Counts and logs the hits that the ranks have let by.
    pub(crate) fn drain_sieves(&mut self) {
        let table = &mut self.breakpoints;
        for (&rank, own) in &mut self.sieves.ranks {
            let Some((rows, hits)) = own.take() else { continue };
            for (slot, count) in own.slots.iter().zip(hits).filter(|it| it.1 > 0) {
                slot.iter().for_each(|it| *table.hits.entry((it.id, rank)).or_default() += count);
            }
            for Row { sieve, values } in rows {
                let Some(Some(Slot { id, logged, .. })) = own.slots.get(sieve as usize) else {
                    continue;
                };
                let hit = *table.hits.entry((*id, rank)).and_modify(|it| *it += 1).or_insert(1);
                let values = logged
                    .iter()
                    .zip(values)
                    .map(|(&number, bits)| Reading::Value(written(bits, number)));
                table.log.push(TraceRow { id: *id, rank, hit, values: values.collect() });
            }
        }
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
        let ranks = &mut self.sieves.ranks;
        if let Entry::Vacant(vacant) = ranks.entry(rank) {
            let file = File::options()
                .read(true)
                .write(true)
                .create(true)
                .truncate(true)
                .open(folder.join(FILE));
            // Written out, since a rank would die of a hole that a full disk cannot fill.
            let zeros = vec![0; size_of::<Sieves>()];
            let Ok(file) = file.and_then(|file| file.write_all_at(&zeros, 0).map(|()| file)) else {
                return Ok(None);
            };
            vacant.insert(OfRank {
                file,
                slots: Vec::new(),
                seen: Counts::zeroed(),
                door: None,
                stay: None,
                moved: HashMap::new(),
            });
        }
        let own = ranks.get_mut(&rank).expect("it is there");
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

    fn turn_sieve(&mut self, rank: Rank, at: usize, is_on: bool) -> Result<()> {
        let slot = self.sieves.ranks.get_mut(&rank).and_then(|it| it.slots[at].as_mut());
        let Some(slot) = slot.filter(|it| it.is_on != is_on) else { return Ok(()) };
        slot.is_on = is_on;
        let (tick, number) = (slot.tick, slot.number);
        let Ok(Some(clock)) = self.clock(rank) else { return Ok(()) };
        // Other threads run meanwhile. With the sieve on first, none gets past both.
        patch(&clock, tick, is_on.then_some(MOST_TALLIES + at))?;
        self.switch_spots(number)
    }

    /// Gives gdb its breakpoints back, until each is next passed on a free run.
    pub(crate) fn rest_sieves(&mut self, rank: Rank) -> Result<()> {
        let all = Vec::from_iter(self.sieves.slots(rank).map(|it| it.0));
        all.into_iter().try_for_each(|at| self.turn_sieve(rank, at, false))
    }

    /// Before a breakpoint is planted, which may be on a checkpoint's line.
    pub(crate) fn rest_checkpoints(&mut self) -> Result<()> {
        for rank in self.live_ranks().iter() {
            self.summon(rank)?;
            let planted = &self.breakpoints.planted;
            let is_one = |id| planted.get(&id).is_some_and(|it| it.action == Action::Checkpoint);
            let slots = self.sieves.slots(rank).filter(|(_, it)| is_one(it.id));
            for at in Vec::from_iter(slots.map(|it| it.0)) {
                self.turn_sieve(rank, at, false)?;
            }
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
            let slots = self.sieves.slots(rank).filter(|(_, it)| is_gone(it.id, it.number));
            for at in Vec::from_iter(slots.map(|it| it.0)) {
                self.turn_sieve(rank, at, false)?;
                self.sieves.ranks.entry(rank).and_modify(|it| it.slots[at] = None);
            }
        }
        Ok(())
    }

    /// gdb tests a condition sooner than it could be asked to at each pass.
    fn stop_sifting(&mut self, number: Number, rank: Rank) -> Result<()> {
        let entry = self.breakpoints.entries.get_mut(&number).expect("it was hit");
        entry.sifted.remove(rank);
        let Some(whole) = entry.gdbs_condition.take() else { return Ok(()) };
        entry.condition = None;
        self.remove_sieves(|_, its| its == number)?;
        unless_refused(self.set_condition(rank, number, &whole))?;
        self.switch_spots(number)
    }
}

#[cfg(test)]
mod tests {
    use haloscope_inspection::Site;

    use super::*;

    #[test]
    fn no_hit_that_acts_goes_by() {
        for (first_hit, every) in [(1, 1), (9, 1), (3, 3), (10, 4), (2, 7)] {
            let site = Site::Function(String::new());
            let breakpoint =
                Breakpoint { first_hit, every, ..Breakpoint::new(1, site, Action::Checkpoint) };
            for hit in 0..30 {
                let next = (hit + 1..).find(|&it| breakpoint.acts_at(it)).unwrap();
                assert_eq!(hit + idle_hits(&breakpoint, hit) + 1, next);
            }
        }
    }
}
