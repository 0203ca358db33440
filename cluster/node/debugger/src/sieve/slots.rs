//! Each rank's sieves, and the file through which it gets them and tells what they have let by.

use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::mem::offset_of;
use std::os::unix::fs::FileExt;
use std::path::Path;

use bytemuck::{Pod, Zeroable, bytes_of};
use haloscope_base::Rank;
use haloscope_binary::places;
use haloscope_inspection::{Action, Breakpoint, BreakpointId, Reading, TraceRow};
use haloscope_trail::sieve::{Counts, FILE, LOG_ROWS, MOST_SIEVES, Row, Sieve, Sieves};

use super::glance::{Glance, Wanted};
use super::learn::written;
use super::stay::{Door, Stay};
use crate::breakpoints::Number;
use crate::command::ThreadId;
use crate::{Debugger, Error, Result};

#[derive(Default)]
pub(crate) struct State {
    pub(super) ranks: BTreeMap<Rank, OfRank>,
}

pub(super) struct OfRank {
    file: File,
    /// A slot is used again only once all have been, since a thread may still be on its way through one.
    pub(super) slots: Vec<Option<Slot>>,
    /// What has been taken from the file.
    seen: Counts,
    /// Once it has a checkpoint's sieve.
    pub(super) door: Option<Door>,
    pub(super) stay: Option<Stay>,
    /// For each thread that has been brought in line, the assignment that undoes it.
    pub(super) moved: HashMap<ThreadId, String>,
}

/// One location of one breakpoint.
pub(super) struct Slot {
    pub(super) id: BreakpointId,
    pub(super) number: Number,
    pub(super) tick: u64,
    pub(super) aside: u64,
    pub(super) logged: Vec<places::Number>,
    /// Hits can be counted in advance only at a breakpoint's one location.
    pub(super) is_alone: bool,
    pub(super) is_on: bool,
    /// At a checkpoint: how often the rank has stayed, and how often gdb was needed all the same.
    pub(super) stays: u64,
    pub(super) summonses: u64,
    pub(super) glances: HashMap<(Wanted, String), Option<Glance>>,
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

pub fn unusable(error: std::io::Error) -> Error {
    Error::Refused(format!("the rank's breakpoints cannot be set: {error}"))
}

impl OfRank {
    pub fn new(folder: &Path) -> std::io::Result<OfRank> {
        let path = folder.join(FILE);
        let file = File::options().read(true).write(true).create(true).truncate(true).open(path)?;
        // Written out, since a rank would die of a hole that a full disk cannot fill.
        file.write_all_at(&vec![0; size_of::<Sieves>()], 0)?;
        let (slots, door, stay, moved) = Default::default();
        Ok(OfRank { file, slots, seen: Counts::zeroed(), door, stay, moved })
    }

    pub fn write<T: Pod>(&self, offset: usize, value: &T) -> Result<()> {
        self.file.write_all_at(bytes_of(value), offset as u64).map_err(unusable)
    }

    pub fn sieve(slot: usize) -> usize {
        offset_of!(Sieves, all) + slot * size_of::<Sieve>()
    }

    /// Tells a sieve how many hits after number `hit` may go by.
    pub fn allow(&self, at: usize, breakpoint: &Breakpoint, hit: u64) -> Result<()> {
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
    pub(super) fn slots(&self, rank: Rank) -> impl Iterator<Item = (usize, &Slot)> {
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
    /// Counts and logs the hits that the ranks have let by.
    pub(crate) fn drain_sieves(&mut self) {
        let table = &mut self.breakpoints;
        for (&rank, own) in &mut self.sieves.ranks {
            let lets_none_by = |slot: &Slot| {
                let planted = table.planted.get(&slot.id);
                planted.is_some_and(|it| it.action == Action::Checkpoint && it.every <= 1)
            };
            // A vacant slot may still get hits, which must not be left for its next breakpoint.
            if own.slots.iter().all(|it| it.as_ref().is_some_and(lets_none_by)) {
                continue;
            }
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
