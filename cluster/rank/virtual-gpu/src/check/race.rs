//! `gpu.race`: two threads of a kernel use the same bytes, one writes, and nothing orders them.
//!
//! Lanes of one wavefront are ordered by lockstep, which is only a warning, unless they write in the
//! same instruction. No race is reported between atomics, where a thread stores the value that is
//! there already, or where a fence and an atomic hand data from one thread to another.

use haloscope_base::Severity;
use haloscope_gpu_abi::code::Access;
use haloscope_runtime::reports::Key;
use serde_json::json;

use super::now::Now;
use super::report::{Touch, is_atomic, is_volatile, writes};
use crate::Runtime;
use crate::memory::shadow::{History, Stamp};
use crate::memory::{Kind, RegionRef};

/// An earlier access by the running kernel to the same cell.
pub struct Clash<'a> {
    pub earlier: Stamp,
    pub cell: &'a History,
    /// The new access stores the value that the cell has.
    pub keeps_value: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Relation {
    Wavefront,
    Block,
    Grid,
}

fn relation(runtime: &Runtime, now: &Now, earlier: Stamp) -> Option<Relation> {
    let checker = &runtime.checker;
    let wavefront = |stamp: Stamp| stamp.thread() / checker.wavefront;
    if earlier < now.behind_barrier.get().start {
        Some(Relation::Grid)
    } else if earlier < now.behind_barrier.get().end || earlier.thread() == now.me.get().thread() {
        None
    } else if wavefront(earlier) != wavefront(now.me.get()) {
        Some(Relation::Block)
    } else {
        (earlier >= checker.block.met[wavefront(earlier)]).then_some(Relation::Wavefront)
    }
}

/// Whether the cell should go on remembering a plain write, which each later atomic may race with.
pub fn outranks(runtime: &Runtime, write: Stamp, recent: Stamp, touch: &Touch) -> bool {
    is_atomic(touch.access)
        && write >= recent
        && !is_atomic(runtime.checker.sites[write.site()].access)
}

/// How the two threads are related, if it is a race.
pub fn find(
    runtime: &Runtime,
    now: &Now,
    is_shared: bool,
    touch: &Touch,
    clash: &Clash,
) -> Option<Relation> {
    let (earlier, checker) = (clash.earlier, &runtime.checker);
    let other = checker.sites[earlier.site()].access;
    let may_poll = !(is_shared || writes(other) && touch.writes());
    let is_flag = |access| is_atomic(access) || (is_volatile(access) && may_poll);
    let peeks = |one, retry| !writes(one) && retry == Access::AtomicRetry;
    if (is_flag(other) && is_flag(touch.access))
        || peeks(other, touch.access)
        || peeks(touch.access, other)
    {
        return None;
    }
    let relation = relation(runtime, now, earlier)?;
    let is_handed_over = checker.block.has_synchronised
        && earlier < checker.blocks[checker.block_of(earlier)].fenced;
    // Lanes that all add 1 store the same value too, but each has read the cell first.
    let read = clash.cell.read.get();
    let was_read =
        read >= now.behind_barrier.get().end && self::relation(runtime, now, read).is_some();
    let is_harmless = is_handed_over || (clash.keeps_value && !(writes(other) && was_read));
    // Libraries count on lockstep, and use their shared memory again while its old values are dropped.
    let is_by_library = touch.is_librarys && checker.sites[earlier.site()].is_librarys;
    let is_lockstep = relation == Relation::Wavefront;
    // Kokkos hands its shared memory to the user's `join`, between steps that it orders itself.
    let is_meant = is_by_library && (is_shared || is_lockstep)
        || is_shared && is_lockstep && crate::modules::LABEL.get().is_some();
    (!is_harmless && !is_meant).then_some(relation)
}

/// Returns whether it was a race.
pub fn judge(runtime: &Runtime, now: &Now, region: RegionRef, touch: &Touch, clash: Clash) -> bool {
    // So Kokkos labels the parts of its own containers, whose races it has reasoned about.
    let is_part = |label: &String| {
        label.contains(" - ") || label.starts_with("Kokkos::") || label == "Bitset"
    };
    if touch.is_librarys
        && runtime.checker.sites[clash.earlier.site()].is_librarys
        && region.label.get().is_some_and(is_part)
    {
        return false;
    }
    let Some(relation) = find(runtime, now, region.kind == Kind::Shared, touch, &clash) else {
        return false;
    };
    let (earlier, checker) = (clash.earlier, &runtime.checker);
    let other = checker.sites[earlier.site()].access;
    let at_once = earlier.site() == touch.stamp.site() && earlier.epoch() == touch.stamp.epoch();
    let in_lockstep = relation == Relation::Wavefront && !at_once;
    let severity = if in_lockstep { Severity::Warning } else { Severity::Error };

    let key = Key::new("gpu.race", (checker.work().name.as_ptr(), &region.allocated, &region.name));
    runtime.checker.report(key, severity, |checker| {
        let did = if writes(other) { "wrote" } else { "read" };
        let order =
            if in_lockstep { "only lockstep orders the two" } else { "nothing orders the two" };
        let sequel = format!(", which {} {did}; {order}", checker.who(earlier));
        let (block, thread) = checker.place(earlier);
        let diagnosis =
            diagnosis(relation, at_once, region.kind == Kind::Shared || is_volatile(other));
        (checker.in_region(touch, region, &sequel, diagnosis))
            .see("the other access", checker.sites[earlier.site()].trace.site())
            .with("other_block", json!(block))
            .with("other_thread", json!(thread))
    });
    true
}

fn diagnosis(relation: Relation, at_once: bool, keeps_lockstep: bool) -> &'static str {
    match relation {
        Relation::Grid => {
            "Blocks run in any order, and no barrier joins them. Use an atomic, write to another \
             array than the one that is read, or split the kernel in two."
        }
        _ if at_once => {
            "Only one of the writes survives. Use an atomic, or give each thread its own element."
        }
        Relation::Block => "Put a __syncthreads() between the two accesses, or use an atomic.",
        Relation::Wavefront if keeps_lockstep => {
            "This is right while both threads are in one wavefront, and it runs in lockstep. It is \
             not portable: add __syncwarp() or __syncthreads(), or use shuffles."
        }
        Relation::Wavefront => {
            "The virtual GPU keeps lockstep only in shared and volatile memory, so its result may \
             differ from a device's. Add __syncwarp() or __syncthreads(), or use shuffles."
        }
    }
}
