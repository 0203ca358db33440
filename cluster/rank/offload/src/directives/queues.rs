//! `gpu.missing-sync` for `async` and `nowait`.
//!
//! Work runs at once. What it has read and written stays *pending* until something waits for it, and a
//! use of that memory by the host, by MPI or by another queue is a finding.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::sync::Arc;

use haloscope_base::{Severity, Site};
use haloscope_runtime::reports::{Key, draft, report};
use haloscope_runtime::{Stack, is_checking};
use haloscope_trail::record::CLEAN;
use haloscope_trail::service::Use;

use super::directive::{Directive, Place};
use super::mapping::Side;
use super::records::{self, HISTORY, bytes, differences, is_watching, overlap};

/// Older work that nobody waits for is taken to have finished.
const MOST_PENDING: usize = 256;

pub type Queue = i64;

/// For each queue, its last work that is known to have finished.
type Clock = BTreeMap<Queue, u64>;

#[derive(Clone, Default)]
pub struct Order {
    /// With none, the host waits for it.
    pub queue: Option<Queue>,
    pub after: Wait,
}

#[derive(Clone, Default)]
pub enum Wait {
    #[default]
    Nothing,
    For(Vec<Queue>),
    All,
}

pub struct Work {
    place: Arc<Place>,
    queue: Option<Queue>,
    ticket: u64,
    after: Clock,
}

struct Pending {
    work: Arc<Work>,
    /// In order.
    runs: Vec<Range<usize>>,
    writes: bool,
    name: String,
    /// For the host's memory, its values from the first run's start to the last one's end.
    values: Option<Vec<u8>>,
}

#[derive(Default)]
pub struct Queues {
    clocks: BTreeMap<Queue, Clock>,
    host: Clock,
    tickets: u64,
    current: Option<Arc<Work>>,
    pending: VecDeque<Pending>,
}

fn join(clock: &mut Clock, other: &Clock) {
    for (&queue, &ticket) in other {
        clock.entry(queue).and_modify(|it| *it = ticket.max(*it)).or_insert(ticket);
    }
}

fn at(pc: u64) -> Site {
    Stack::of_return(pc as usize + 1).site()
}

impl Pending {
    fn is_behind(&self, clock: &Clock) -> bool {
        self.work.queue.and_then(|it| clock.get(&it)).is_some_and(|&it| it >= self.work.ticket)
    }

    fn part_of(&self, range: &Range<usize>) -> Option<Range<usize>> {
        overlap(self.runs.get(self.runs.partition_point(|it| it.end <= range.start))?, range)
    }

    /// `action` is such as "MPI writes".
    fn report(&self, action: &str, site: Site) {
        let key = Key::new(
            "gpu.missing-sync",
            (&self.work.place.callers.0.first(), &self.work.place.location, &self.name),
        );
        report(key, Severity::Error, || {
            let doing = if self.writes { "writing" } else { "reading" };
            let symptom =
                format!("{action} {}, which asynchronous work may still be {doing}.", self.name);
            let diagnosis = "Nothing makes the one wait for the other. Put a `wait` or a `taskwait` between them, or give both the same `async` queue or a `depend`.";
            draft(symptom, diagnosis).at(site).see("that work starts here", self.work.place.site())
        });
    }
}

impl Queues {
    fn reached(&self, wait: &Wait) -> Clock {
        let is_meant = |queue: &Queue| match wait {
            Wait::Nothing => false,
            Wait::For(queues) => queues.contains(queue),
            Wait::All => true,
        };
        let mut clock = self.host.clone();
        self.clocks.iter().filter(|it| is_meant(it.0)).for_each(|it| join(&mut clock, it.1));
        clock
    }

    /// With no queue it is the host that waits.
    pub fn wait(&mut self, Order { queue, after }: &Order) {
        self.check_sources();
        let reached = self.reached(after);
        join(queue.map_or(&mut self.host, |it| self.clocks.entry(it).or_default()), &reached);
        self.pending.retain(|it| !it.is_behind(&self.host));
        self.clocks.retain(|_, clock| {
            clock.iter().any(|(queue, ticket)| self.host.get(queue) < Some(ticket))
        });
        if self.clocks.is_empty() {
            self.host.clear();
        }
    }

    pub fn begin(&mut self, Directive { order, place, .. }: &Directive) {
        self.wait(order);
        self.tickets += 1;
        let mut after = self.host.clone();
        if let Some(queue) = order.queue {
            let clock = self.clocks.entry(queue).or_default();
            clock.insert(queue, self.tickets);
            join(&mut after, clock);
        }
        self.current = Some(Arc::new(Work {
            place: place.clone(),
            queue: order.queue,
            ticket: self.tickets,
            after,
        }));
    }

    pub fn current(&self) -> Arc<Work> {
        self.current.clone().expect("work has begun")
    }

    pub fn resume(&mut self, work: &Arc<Work>) {
        self.current = Some(work.clone());
    }

    fn keep(&mut self, runs: Vec<Range<usize>>, writes: bool, side: Side, name: &str) {
        let (work, Some((first, last))) = (self.current(), runs.first().zip(runs.last())) else {
            return;
        };
        if work.queue.is_some() && is_checking() {
            // SAFETY: a copy has just used them.
            let values =
                (side == Side::Host).then(|| unsafe { bytes(&(first.start..last.end)) }.to_vec());
            let marked = runs.iter().filter(|_| writes && side == Side::Host && is_watching());
            marked.flat_map(|it| it.clone().step_by(4)).for_each(|it| _ = records::mark(it));
            self.pending
                .retain(|it| it.work.queue != work.queue || it.runs != runs || it.writes != writes);
            self.pending.push_back(Pending { work, runs, writes, name: name.into(), values });
            self.pending.drain(..self.pending.len().saturating_sub(MOST_PENDING));
        }
    }

    /// A region has changed these offsets of the device's memory.
    pub fn wrote(&mut self, start: usize, offsets: Vec<Range<usize>>, name: &str) {
        let runs = offsets.into_iter().map(|it| start + it.start..start + it.end).collect();
        self.keep(runs, true, Side::Device, name);
    }

    /// `is_lasting` unless it is mapped for one region, as GCC's temporaries are.
    pub fn copy(
        &mut self,
        target: Range<usize>,
        source: Range<usize>,
        to: Side,
        is_lasting: bool,
        name: &str,
    ) {
        let work = self.current();
        // SAFETY: both are mapped.
        let changed = work.queue.map(|_| unsafe { differences(bytes(&target), bytes(&source)) });
        let unordered = self.pending.iter().filter(|it| !it.is_behind(&work.after));
        for other in unordered.filter(|it| it.writes && it.part_of(&source).is_some()).take(1) {
            other.report("A copy reads", work.place.site());
        }
        // SAFETY: as above.
        unsafe { records::copy(target.start, source.start, target.len(), work.place.pc()) };
        self.forget(&target);
        let runs =
            changed.into_iter().flatten().map(|it| target.start + it.start..target.start + it.end);
        self.keep(runs.collect(), true, to, name);
        if to == Side::Device && is_lasting {
            self.keep(vec![source], false, Side::Host, name);
        }
    }

    /// That memory is other than it was.
    pub fn forget(&mut self, range: &Range<usize>) {
        self.pending.retain(|it| it.part_of(range).is_none());
    }

    /// Before a region, so that its loads of what another queue writes are seen.
    pub fn mark_unordered(&self) {
        let after = &self.current().after;
        let unordered = self
            .pending
            .iter()
            .filter(|it| it.writes && it.values.is_none() && !it.is_behind(after));
        let words = unordered
            .filter(|_| is_watching())
            .flat_map(|it| &it.runs)
            .flat_map(|it| it.clone().step_by(4));
        words.for_each(|it| _ = records::mark(it));
    }

    /// Looks for the host's stores to what a copy has yet to read.
    fn check_sources(&mut self) {
        self.pending.retain(|it| {
            let Some(values) = it.values.as_ref().filter(|_| !it.writes) else { return true };
            let changed = differences(&super::mapping::snapshot(&it.runs[0]), values);
            let Some(first) = changed.first() else { return true };
            let pc = HISTORY
                .map_or(0, |history| (history.writer)((it.runs[0].start + first.start) as u64));
            it.report("The host writes", if pc == 0 { it.work.place.site() } else { at(pc) });
            false
        });
    }

    /// Returns whether the use was too early.
    pub fn check_use(&mut self, range: &Range<usize>, pc: u64, how: Use) -> bool {
        let in_region =
            super::RUNNING.load(std::sync::atomic::Ordering::Relaxed) >= 0 && how == Use::Loaded;
        let after = self.current.as_ref().filter(|_| in_region).map_or(&self.host, |it| &it.after);
        let is_early = |it: &Pending| {
            let Some(part) = it.part_of(range).filter(|_| !it.is_behind(after)) else {
                return false;
            };
            let offset = part.start - it.runs[0].start;
            // SAFETY: the program is using them.
            let is_intact =
                |values: &Vec<u8>| values[offset..][..part.len()] == *unsafe { bytes(&part) };
            how == Use::Received
                || it.writes
                    && it
                        .values
                        .as_ref()
                        .is_none_or(|it| is_intact(it) && !records::of(part.start).has(CLEAN))
        };
        let Some(early) =
            self.pending.iter().position(is_early).and_then(|it| self.pending.remove(it))
        else {
            return false;
        };
        let action = match how {
            Use::Loaded if in_region => "A region reads",
            Use::Loaded => "The host reads",
            Use::Sent => "MPI reads",
            Use::Received => "MPI writes",
        };
        early.report(action, at(pc));
        true
    }
}
