//! The memory that calls read and write: is it there, and is it left alone while in flight?

use std::collections::BTreeMap;
use std::ops::Range;
use std::rc::Rc;
use std::sync::LazyLock;

use haloscope_base::Severity;
use haloscope_mpi_record::{Amount, FREED_HERE, Fault, IN_USE, SiteId, shared_bytes};
use haloscope_runtime::marks::mixed;
use haloscope_trail::service::Touch;
use twox_hash::XxHash3_64;

use crate::call::Call;
use crate::datatypes::{Datatype, merge};
use crate::library::{Word, symbol_in};
use crate::spec::Direction;
use crate::{Tracer, device, fault, frees};

/// No program has memory below this address.
const NULL_PAGE: i64 = 4096;
const MOST_BLOCKS: u64 = 1 << 18;
/// How many neighbours in memory a new buffer is compared with.
const MOST_NEIGHBOURS: usize = 64;

const MOST_TOUCHES: usize = 4;

// Watching a buffer costs about its bytes, and more for each gap. Cheap ones are always watched,
// and so is all that a site sends until it has used its allowance. After that, one call in several.
const BLOCK_COST: u64 = 64;
const CHEAP: u64 = 2048;
const ALLOWANCE: u64 = 32 << 20;
const SAMPLE_EVERY: u32 = 17;

#[derive(Clone)]
pub struct Region {
    pub base: Word,
    pub count: u64,
    pub datatype: Rc<Datatype>,
    pub direction: Direction,
}

impl Region {
    #[inline]
    pub fn amount(&self) -> Amount {
        self.datatype.amount(self.count)
    }

    #[inline]
    pub fn bytes(&self) -> u64 {
        self.count.saturating_mul(self.datatype.size)
    }

    /// From the first byte to the last, if there are any and their places are known.
    #[inline]
    pub fn span(&self) -> Option<Range<i64>> {
        let (first, last) = (self.datatype.blocks.first()?, self.datatype.blocks.last()?);
        let spread = (self.count.checked_sub(1)? as i64).checked_mul(self.datatype.extent)?;
        let base = self.base as i64;
        let start = base.checked_add(first.start)?.checked_add(spread.min(0))?;
        Some(start..base.checked_add(last.end)?.checked_add(spread.max(0))?)
    }

    /// The first byte, and how many follow it with no gap: all, or else 0.
    pub fn extent(&self) -> (Word, u64) {
        let start = self.span().map_or(self.base, |span| span.start as Word);
        (start, if self.datatype.is_dense() { self.bytes() } else { 0 })
    }

    fn block_count(&self) -> u64 {
        let each = self.datatype.blocks.len() as u64;
        if self.datatype.is_dense() { 1 } else { self.count.saturating_mul(each) }
    }

    /// The bytes covered, in order of address.
    pub fn blocks(&self) -> Option<Vec<Range<i64>>> {
        let span = self.span().filter(|_| self.block_count() <= MOST_BLOCKS)?;
        if self.datatype.is_dense() {
            return Some(vec![span]);
        }
        let starts = (0..self.count as i64).map(|n| self.base as i64 + n * self.datatype.extent);
        let blocks = starts
            .flat_map(|at| self.datatype.blocks.iter().map(move |b| at + b.start..at + b.end));
        Some(merge(blocks.collect()).0)
    }

    pub fn overlaps(&self, other: &Region) -> bool {
        let meet = |a: &Range<i64>, b: &Range<i64>| a.start < b.end && b.start < a.end;
        if !self.span().zip(other.span()).is_some_and(|(a, b)| meet(&a, &b)) {
            return false;
        }
        self.blocks()
            .zip(other.blocks())
            .is_some_and(|(ours, theirs)| shared_bytes(&ours, &theirs).is_some())
    }

    /// Only for the host's memory.
    pub fn digest(&self) -> Option<u64> {
        self.span().filter(|it| is_mapped(it.clone()))?;
        let add = |digest, Range { start, end }: Range<i64>| {
            // SAFETY: the whole span is mapped.
            let bytes = unsafe { std::slice::from_raw_parts(start as _, (end - start) as usize) };
            mixed(digest, XxHash3_64::oneshot(bytes))
        };
        Some(self.blocks()?.into_iter().fold(0, add))
    }
}

/// ThreadSanitizer cannot see what the library does to a buffer.
#[inline]
fn tell_sanitizer((start, bytes): (Word, u64), writes: bool) {
    static RANGES: LazyLock<[Option<usize>; 2]> = LazyLock::new(|| {
        ["__tsan_read_range", "__tsan_write_range"].map(|it| symbol_in(libc::RTLD_DEFAULT, it))
    });
    if let Some(tell) = RANGES[usize::from(writes)].filter(|_| start as i64 >= NULL_PAGE) {
        // SAFETY: both have this type, and take any range.
        unsafe { std::mem::transmute::<usize, extern "C" fn(Word, u64)>(tell)(start, bytes) }
    }
}

pub fn is_mapped(bytes: Range<i64>) -> bool {
    // SAFETY: neither call changes anything; `msync` only fails if part of the range is missing.
    unsafe {
        let start = bytes.start & !(libc::sysconf(libc::_SC_PAGESIZE) - 1);
        libc::msync(start as _, (bytes.end - start) as usize, libc::MS_ASYNC) == 0
    }
}

/// The buffers of operations that have not completed, by first address and operation.
#[derive(Default)]
pub struct InFlight {
    /// For sends and for receives.
    watched: [BTreeMap<Key, Watched>; 2],
    longest: i64,
}

impl InFlight {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.longest == 0
    }

    fn starting_at(&mut self, start: i64) -> impl Iterator<Item = &mut Watched> {
        let all =
            self.watched.iter_mut().flat_map(move |it| it.range_mut((start, 0)..(start + 1, 0)));
        all.map(|(_, watched)| watched)
    }
}

type Key = (i64, usize);

/// Finds a watched buffer again.
#[derive(Clone, Copy)]
pub struct Watch(Direction, Key);

struct Watched {
    region: Region,
    site: SiteId,
    digest: Option<u64>,
    /// For a receive, in a program that has history.
    guard: Option<u64>,
    /// The program has freed it, and the tracer has put that off.
    is_freed: bool,
}

impl Tracer {
    /// Checks a buffer that the call is about to use.
    #[inline]
    pub fn use_buffer(&mut self, call: &Call, region: &Region) {
        let writes = region.direction == Direction::Receive;
        let (start, bytes) = region.extent();
        if region.bytes() > 0 {
            device::announce(call, start, bytes, writes);
        }
        tell_sanitizer((start, bytes), writes);
        if !writes && start as i64 >= NULL_PAGE {
            self.sample((start, bytes));
        }
        let Some(span) = region.span().filter(|_| self.judging) else { return };
        if (0..NULL_PAGE).contains(&span.start) {
            let name = region.direction.buffer_name(call);
            if (0..NULL_PAGE).contains(&(region.base as i64)) {
                self.refuse(call, format!("a null {name}"), "Allocate it before the call.");
            } else {
                let what = format!("a datatype that leads from the {name} to a null address");
                self.refuse(call, what, "Check the datatype's displacements.");
            }
            return;
        }
        if writes && region.datatype.overlaps_itself {
            let remedy = "Check the datatype's strides and displacements.";
            self.refuse(call, "a datatype to receive into whose parts overlap".into(), remedy);
        }
        self.locate_buffer(call, region, &span);
        if !self.in_flight.is_empty() {
            self.check_overlap(call, region, span);
        }
    }

    fn check_overlap(&mut self, call: &Call, region: &Region, span: Range<i64>) {
        // Any number of sends may read the same memory.
        let [sends, receives] = &self.in_flight.watched;
        let rivals = [Some(receives), (region.direction == Direction::Receive).then_some(sends)];
        let near = (span.start - self.in_flight.longest, 0)..(span.end, 0);
        let neighbours = |map| BTreeMap::range(map, near.clone()).rev().take(MOST_NEIGHBOURS);
        let overlapping = |(_, rival): &(_, &Watched)| rival.region.overlaps(region);
        let rival = rivals.into_iter().flatten().flat_map(neighbours).find(overlapping);
        let Some((_, rival)) = rival else { return };
        let (earlier, site) = (self.sites.name(rival.site), rival.site);
        let verb = if rival.region.direction == Direction::Send { "read" } else { "write" };
        let symptom = format!(
            "The {} of {} overlaps memory that an unfinished {earlier} may still {verb}.",
            region.direction.buffer_name(call),
            call.spec.name
        );
        let remedy = "Wait for the earlier request first, or give each call a buffer of its own.";
        let (label, other) = (format!("{earlier} began here"), site);
        // Programs that do not care for the data use one scratch buffer for all of it. If they do
        // change what a send is reading, that is an error when the send completes.
        let is_scratch = rival.region.span() == Some(span)
            && (rival.region.direction == region.direction || rival.digest.is_some());
        let (kind, severity) =
            if is_scratch { ("scratch", Severity::Warning) } else { ("overlap", Severity::Error) };
        self.report(
            kind,
            Fault { severity, ..fault(IN_USE, call.site, symptom, remedy).see(label, other) },
        );
    }

    /// Checks that one call does not receive into what it sends.
    pub fn check_apart(&mut self, call: &Call, sent: &Region, received: &Region, remedy: &str) {
        let cost = sent.block_count().saturating_mul(BLOCK_COST);
        if self.judging && self.affords(call.site, cost) && sent.overlaps(received) {
            let symptom = format!("The send and receive buffers of {} overlap.", call.spec.name);
            self.report("aliased", fault(IN_USE, call.site, symptom, remedy));
        }
    }

    fn affords(&mut self, site: SiteId, cost: u64) -> bool {
        let usage = self.sites.usage(site);
        if cost <= CHEAP || usage.cost < ALLOWANCE {
            usage.cost = usage.cost.saturating_add(cost);
            return true;
        }
        haloscope_runtime::unchecked!(
            "after {} MiB at one line, only one call in {SAMPLE_EVERY} had its buffers watched.",
            ALLOWANCE >> 20
        );
        usage.skipped = (usage.skipped + 1) % SAMPLE_EVERY;
        usage.skipped == 0
    }

    /// Starts to watch the buffer of a non-blocking operation.
    pub fn watch(&mut self, site: SiteId, region: &Region, op: usize) -> Option<Watch> {
        let span = region.span().filter(|span| self.judging && span.start >= NULL_PAGE)?;
        let read = region.direction == Direction::Send && device::is_host(span.start as Word);
        let is_guarded = region.direction == Direction::Receive && self.history.is_some();
        let gaps = region.block_count().saturating_mul(BLOCK_COST);
        self.affords(
            site,
            gaps.saturating_add(if read || is_guarded { region.bytes() } else { 0 }),
        )
        .then_some(())?;

        let digest = read.then(|| region.digest()).flatten();
        let guard = is_guarded.then(|| self.guard(region)).flatten();
        let watch = Watch(region.direction, (span.start, op));
        let watched = Watched { region: region.clone(), site, digest, guard, is_freed: false };
        frees::watch(span.start as Word);
        // Several parts of a collective's send buffer may be the same.
        self.in_flight.watched[watch.0 as usize].entry(watch.1).or_insert(watched);
        self.in_flight.longest = self.in_flight.longest.max(span.end - span.start);
        Some(watch)
    }

    /// Reports a `free` of a buffer in flight. False if the block is none, and may go.
    pub fn keep_freed(&mut self, block: Word) -> bool {
        let Some(watched) = self.in_flight.starting_at(block as i64).next() else {
            return self.keep_window(block);
        };
        watched.is_freed = true;
        let (site, direction) = (watched.site, watched.region.direction);
        let role = if direction == Direction::Send { "send" } else { "receive" };
        let symptom = format!(
            "The {role} buffer of {} was freed before the call was completed.",
            self.sites.name(site)
        );
        let remedy = "MPI may use the buffer at any time until then. Complete the request first.";
        let (label, other) = (FREED_HERE.to_owned(), self.sites.of_free(&mut self.record));
        self.report("freed", fault(IN_USE, site, symptom, remedy).see(label, other));
        true
    }

    fn report_touch(&mut self, touch: &Touch, began: SiteId, completing: &Call) {
        let site = self.sites.of_access(touch.pc, touch.is_store, &mut self.record);
        let (verb, name, ended) = (
            if touch.is_store { "written" } else { "read" },
            self.sites.name(began),
            completing.spec.name,
        );
        let symptom =
            format!("The receive buffer of {name} was {verb} before {ended} completed it.");
        let remedy =
            "Until then it may hold the old data, the new, or a mixture. Complete the call first.";
        let early = fault(IN_USE, site, symptom, remedy).see(format!("{name} began here"), began);
        self.report("touched", early.see(format!("{ended} completed it here"), completing.site));
    }

    /// Stops watching. If `completing` is the call that ends the operation, the data must be intact.
    pub fn unwatch(&mut self, watch: Watch, completing: Option<&Call>) {
        let watched = self.in_flight.watched[watch.0 as usize].remove(&watch.1);
        if self.in_flight.watched.iter().all(BTreeMap::is_empty) {
            self.in_flight.longest = 0;
        }
        let touches = watched.as_ref().and_then(|it| it.guard).map(|it| self.lift_guard(it));
        let Watch(_, (start, _)) = watch;
        let others = self.in_flight.starting_at(start).next();
        match (others, watched.as_ref().is_some_and(|it| it.is_freed)) {
            (Some(other), is_freed) => other.is_freed |= is_freed,
            (None, false) => frees::unwatch(start as Word),
            (None, true) => {
                frees::unwatch(start as Word);
                // SAFETY: the program has freed it, and MPI is done with it.
                return unsafe { frees::release(start as Word) };
            }
        }
        if let Some(((call, watched), touches)) = completing.zip(watched.as_ref()).zip(touches) {
            touches
                .iter()
                .take(MOST_TOUCHES)
                .for_each(|it| self.report_touch(it, watched.site, call));
        }
        let (Some(call), Some(Watched { region, site, digest: Some(digest), .. })) =
            (completing, watched)
        else {
            return;
        };
        let what = match region.digest() {
            Some(now) if now == digest => return,
            Some(_) => "changed",
            None => "freed",
        };
        let (began, ended) = (self.sites.name(site), call.spec.name);
        let symptom = format!("The send buffer of {began} was {what} before {ended} completed it.");
        let remedy = "MPI may read the buffer at any time until then, so the receiver can get the \
                      old data, the new, or a mixture. Complete the call first.";
        let (label, other) = (format!("{ended} completed it here"), call.site);
        self.report("changed", fault(IN_USE, site, symptom, remedy).see(label, other));
    }
}
