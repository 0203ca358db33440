//! Writes the rank's transcript, in a run that `%diagnose` has started.

mod beats;
mod reductions;
mod sample;
mod threads;
mod writer;

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{LazyLock, Mutex};

use haloscope_gpu_abi::guarded;
use haloscope_trail::site::{
    FLOAT, JUDGED, KEPT, Kind as SiteKind, PRIVATE, RESULT, Site, passing_slot,
};
use haloscope_trail::transcript::{Event, Kind, PASSING, REACH_SHIFT, SHARES, WIDE};

use crate::memory::value;
use crate::{frames, lines, locked};
use writer::Writer;

const LARGEST_FRAME: u64 = 1024;
const DEEPEST_STACK: u64 = 64 << 10;

static WRITER: LazyLock<Option<Mutex<Writer>>> = LazyLock::new(|| Writer::open().map(Mutex::new));
/// Whether every operation is transcribed, and whether results are sampled.
static IS_WHOLE: AtomicBool = AtomicBool::new(false);
static IS_SAMPLING: AtomicBool = AtomicBool::new(false);

#[inline]
fn with<T>(work: impl FnOnce(&mut Writer) -> T) -> Option<T> {
    WRITER.as_ref().map(|it| work(&mut locked(it)))
}

pub fn is_kept() -> bool {
    WRITER.is_some()
}

#[inline]
pub fn is_whole() -> bool {
    IS_WHOLE.load(Relaxed)
}

fn flags(size: u64, is_passing: bool) -> u8 {
    (if size == 8 { WIDE } else { 0 }) | if is_passing { PASSING } else { 0 }
}

/// For a module that has just come.
pub fn learn(sites: &'static [Site]) {
    with(|writer| {
        // The tag of a use says whether some store may take it as an operand.
        for (index, site) in sites.iter().enumerate() {
            if matches!(site.kind, SiteKind::Computed | SiteKind::Assigned) {
                let feeding = &sites[index - site.number as usize..index];
                feeding
                    .iter()
                    .filter(|it| it.kind == SiteKind::Use)
                    .for_each(|it| it.tag.store(1, Relaxed));
            }
        }
        writer.learn(sites);
    });
}

/// Whether a copy must come to the library each time.
pub fn wants_copies(site: &Site) -> bool {
    is_whole() && (site.has(FLOAT) || site.size == 8 && !site.has(PRIVATE))
}

/// Whether a copy is of integers that no comparison needs, and that come in great numbers: a thread's
/// of a kernel's structures into its own frame, and a library's of its sizes and pointers.
pub fn is_bookkeeping(pc: u64, to: u64, bits: u64, frame: u64) -> bool {
    !f64::from_bits(bits).is_normal()
        && (to.abs_diff(frame) < LARGEST_FRAME && lines::tick().region != 0
            || is_librarys_local(pc, to))
}

pub fn is_librarys_local(pc: u64, address: u64) -> bool {
    address.wrapping_sub(&raw const pc as u64) < DEEPEST_STACK
        && frames::function_at(pc).is_some_and(|it| !it[0].has(JUDGED))
}

/// `result` is where a call leaves its own.
#[inline]
pub fn used(site: &Site, address: u64, result: u64) {
    if !is_whole() || !site.has(FLOAT) || !matches!(site.size, 4 | 8) {
        return;
    }
    threads::give_way(site, address);
    let size = u64::from(site.size);
    // SAFETY: it has no preconditions. On x86-64 the result is the thread's control block.
    let is_result = address == unsafe { libc::pthread_self() } + passing_slot(RESULT);
    let bits = if is_result { result & u64::MAX >> (64 - 8 * size) } else { value(address, size) };
    let kind = if site.tag.load(Relaxed) == 0 { Kind::Test } else { Kind::Use };
    with(|it| {
        let lines = it.follow_thread();
        it.transcribe(Event::new(
            kind,
            flags(size, site.has(PRIVATE)),
            site.pc(),
            [guarded(address), bits, lines],
        ));
    });
}

#[inline]
pub fn stored(site: &Site, address: u64, bits: u64, frame: u64) {
    let (pc, flags) = (site.pc(), flags(site.size.into(), site.has(PRIVATE)));
    // A running sum is no field. The site's cache is otherwise unused.
    if IS_SAMPLING.load(Relaxed) && !site.has(PRIVATE) && site.cache.load(Relaxed) != address {
        site.cache.store(address, Relaxed);
        sample::offer(pc, flags, bits);
    }
    if is_whole() {
        threads::note_store(site, address);
        // SAFETY: it counts back within the function's own sites.
        let first = unsafe { &*std::ptr::from_ref(site).sub(site.number as usize) };
        let reach = if site.number == 0 {
            0
        } else {
            (pc.saturating_sub(first.pc()) + 1).min(u16::MAX.into())
        };
        with(|it| {
            let more = it.follow_thread() | reach << REACH_SHIFT;
            it.follow_caller(caller(frame));
            let flags = flags | if site.has(KEPT) { SHARES } else { 0 };
            it.transcribe(Event::new(Kind::Store, flags, pc, [guarded(address), bits, more]));
        });
    }
}

/// `frame` is 0 for a copy that a library has made.
#[inline]
pub fn copied([pc, frame]: [u64; 2], [to, from]: [u64; 2], bits: u64, size: u64, how: u8) {
    if is_whole() {
        with(|it| {
            if how & PASSING == 0 {
                it.follow_thread();
                it.follow_caller(caller(frame));
            }
            it.transcribe(Event::new(
                Kind::Copy,
                flags(size, false) | how,
                pc,
                [guarded(to), bits, guarded(from)],
            ));
        });
    }
}

fn caller(frame: u64) -> u64 {
    if frame == 0 { 0 } else { value(frame + 8, 8) - 1 }
}

/// Each value has its address, its size and its ticket. All zeros stand for a message of nothing.
pub fn message(kind: Kind, pc: u64, values: impl Iterator<Item = [u64; 3]>) {
    // A receive is completed where it was begun, or else its caller is not known.
    let function = |pc| frames::function_at(pc).map(<[Site]>::as_ptr);
    let frame = is_whole()
        .then(frames::caller)
        .filter(|it| function(it.0) == function(pc))
        .map_or(0, |it| it.1);
    with(|it| {
        it.note_communication();
        it.follow_caller(caller(frame));
        for [at, size, ticket] in values.take_while(|_| is_whole()) {
            it.transcribe(Event::new(
                kind,
                flags(size, false),
                pc,
                [at, if at == 0 { 0 } else { value(at, size) }, ticket],
            ));
        }
    });
}

/// Each value has its address and its size.
pub fn given(pc: u64, values: impl Iterator<Item = (u64, u64)>) {
    with(|it| {
        it.note_communication();
        it.beat(pc, false);
        values.for_each(|(at, size)| {
            it.result(Kind::Given, flags(size, false), pc, [at, value(at, size)])
        });
    });
}

/// It may change the last bits of each.
pub fn reduced(pc: u64, values: impl Iterator<Item = (u64, u64)>) {
    with(|it| {
        for (at, size) in values {
            let flags = flags(size, false);
            it.reductions.adopt(pc, at, flags);
            it.result(Kind::Reduced, flags, pc, [at, value(at, size)]);
        }
    });
}

pub fn output(pc: u64, address: u64, bits: u64, size: u64) {
    let record = crate::memory::exactly(address, bits, size).filter(|_| is_kept());
    let origin = record.map_or(0, |it| crate::paths::root(it.record.path()).pc);
    with(|it| it.output(flags(size, false), [pc, origin], [address, bits]));
}

/// A pass of an outermost loop begins, or the loop is left.
pub fn pass(pc: u64, is_left: bool) {
    with(|it| it.pass(pc, is_left));
}

/// The kernel that is about to run was launched at `pc`.
pub fn launched(pc: u64) {
    with(|it| it.launch = pc);
}

pub fn finish() {
    with(Writer::finish);
}

/// In a kernel, the launch stands for the caller.
fn own_caller(pc: u64, launch: u64) -> u64 {
    if pc == 0 || frames::function_at(pc).is_some_and(|it| it[0].has(JUDGED)) { pc } else { launch }
}
