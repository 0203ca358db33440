//! Finds the program's loads and stores in memory that MPI may be using.
//!
//! A guarded word's record is not clean, so each load of it comes to the library. A store makes it
//! clean again, and leaves its line in the record.

use std::collections::BTreeMap;
use std::ffi::c_void;
use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use haloscope_runtime::unchecked;
use haloscope_trail::record::{CLEAN, UPPER, WIDE, place};
use haloscope_trail::service::{Message, Touch, Touched};
use haloscope_trail::table::What;

use crate::inside::alone;
use crate::memory::{self, words};
use crate::{locked, paths};

const MOST_GUARDS: usize = 256;
/// Each costs some tens of nanoseconds.
const MOST_LOADS: u64 = 1 << 22;

struct Guard {
    identity: u64,
    /// Whole words, in order, each with how many words come before it.
    ranges: Vec<(Range<u64>, usize)>,
    was_clean: Vec<bool>,
    /// By instruction.
    loads: BTreeMap<u64, Vec<Range<u64>>>,
}

static GUARDS: Mutex<Vec<Guard>> = Mutex::new(Vec::new());
static COUNT: AtomicU64 = AtomicU64::new(0);
static LOADS: AtomicU64 = AtomicU64::new(0);

impl Guard {
    /// Its part of a range, with the number of each part's first word.
    fn within(&self, wanted: Range<u64>) -> impl Iterator<Item = (Range<u64>, usize)> {
        let rest = &self.ranges[self.ranges.partition_point(|it| it.0.end <= wanted.start)..];
        rest.iter().take_while(move |it| it.0.start < wanted.end).map(move |(own, before)| {
            let start = own.start.max(wanted.start & !3);
            (start..own.end.min(wanted.end), before + (start - own.start) as usize / 4)
        })
    }

    /// Gives the words back as they were, and says which have been stored to.
    fn lift(&mut self) -> BTreeMap<u64, Vec<Range<u64>>> {
        let mut stores = BTreeMap::new();
        for (at, &was_clean) in
            self.ranges.iter().flat_map(|it| words(it.0.clone())).zip(&self.was_clean)
        {
            let record = memory::record(at);
            if !record.has(CLEAN) {
                was_clean.then(|| mark(at, true));
            } else if !record.has(UPPER) {
                let step = paths::node(record.path());
                if !matches!(step.what(), What::Received | What::Reduced | What::Unseen) {
                    extend(
                        stores.entry(step.pc).or_default(),
                        at..at + if record.has(WIDE) { 8 } else { 4 },
                    );
                }
            }
        }
        stores
    }
}

fn extend(runs: &mut Vec<Range<u64>>, next: Range<u64>) {
    match runs.last_mut() {
        Some(last) if (last.start..=last.end).contains(&next.start) => {
            last.end = last.end.max(next.end)
        }
        _ => runs.push(next),
    }
}

/// Returns whether it was clean. The second half of a wide value has no record of its own.
fn mark(at: u64, is_clean: bool) -> bool {
    let record = memory::record(at);
    if !record.has(UPPER) && record.has(CLEAN) != is_clean {
        memory::word(place(at)).store(record.0 ^ CLEAN, Relaxed);
    }
    record.has(CLEAN)
}

/// # Safety
/// The message's pieces are as many as it says.
pub unsafe extern "C" fn guard(message: &Message) {
    // SAFETY: the caller vouches for it.
    let pieces = unsafe { std::slice::from_raw_parts(message.pieces, message.count) };
    let mut wanted = Vec::from_iter(
        pieces.iter().map(|it| it.address.next_multiple_of(4)..(it.address + it.bytes) & !3),
    );
    wanted.retain(|it| !it.is_empty());
    wanted.sort_unstable_by_key(|it| it.start);
    alone(|| {
        let mut guards = locked(&GUARDS);
        if guards.len() >= MOST_GUARDS || LOADS.load(Relaxed) > MOST_LOADS {
            return unchecked!(
                "the program's loads and stores were compared with only some of MPI's buffers and windows, as there were so many."
            );
        }
        // A word has only the one mark.
        let is_taken =
            |range: &Range<u64>| guards.iter().any(|it| it.within(range.clone()).next().is_some());
        if wanted.iter().any(is_taken) || wanted.windows(2).any(|it| it[1].start < it[0].end) {
            return;
        }
        let (mut ranges, mut was_clean) = (Vec::new(), Vec::new());
        for range in wanted {
            ranges.push((range.clone(), was_clean.len()));
            was_clean.extend(words(range).map(|at| mark(at, false)));
        }
        guards.push(Guard {
            identity: message.identity,
            ranges,
            was_clean,
            loads: BTreeMap::new(),
        });
        COUNT.store(guards.len() as u64, Relaxed);
    });
}

/// # Safety
/// `tell` can be called with `context`.
pub unsafe extern "C" fn lift(identity: u64, tell: Touched, context: *mut c_void) {
    alone(|| {
        let mut guards = locked(&GUARDS);
        let Some(index) = guards.iter().position(|it| it.identity == identity) else { return };
        let mut guard = guards.swap_remove(index);
        COUNT.store(guards.len() as u64, Relaxed);
        for (by_instruction, is_store) in [(guard.lift(), true), (guard.loads, false)] {
            for (pc, runs) in by_instruction {
                for Range { start, end } in runs {
                    // SAFETY: the caller vouches for it.
                    unsafe { tell(context, &Touch { start, end, pc, is_store }) }
                }
            }
        }
    });
}

/// Notes a load by the instruction at `pc`. While `work` runs, the records are as if unguarded.
#[inline]
pub fn loading(range: Range<u64>, pc: u64, work: impl FnOnce()) {
    crate::devices::loads(&range, pc);
    let opened = if COUNT.load(Relaxed) == 0 { Vec::new() } else { open(range, pc) };
    work();
    opened.into_iter().for_each(|at| _ = mark(at, false));
}

fn open(range: Range<u64>, pc: u64) -> Vec<u64> {
    let (mut opened, mut guards) = (Vec::new(), locked(&GUARDS));
    for guard in guards.iter_mut() {
        for (part, first) in Vec::from_iter(guard.within(range.clone())) {
            for (at, &was_clean) in words(part.clone()).zip(&guard.was_clean[first..]) {
                let is_clean =
                    if was_clean { mark(at, true) } else { memory::record(at).has(CLEAN) };
                opened.extend((!is_clean).then_some(at));
            }
            extend(guard.loads.entry(pc).or_default(), part);
            LOADS.fetch_add(1, Relaxed);
        }
    }
    if LOADS.load(Relaxed) > MOST_LOADS {
        guards.drain(..).for_each(|mut it| _ = it.lift());
        COUNT.store(0, Relaxed);
        opened.clear();
    }
    opened
}
