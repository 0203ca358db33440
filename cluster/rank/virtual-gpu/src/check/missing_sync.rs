//! `gpu.missing-sync`: memory is used while work on some stream may still be using it.
//!
//! The cells say which work last touched each byte, and the clocks whether anything waited for it.

use std::ops::Range;

use haloscope_base::Severity;
use haloscope_runtime::Stack;
use haloscope_runtime::reports::{Finding, Key};

use super::report::{InRegion, Touch, found, verb};
use super::{Checker, Span};
use crate::Runtime;
use crate::memory::RegionRef;
use crate::memory::shadow::Stamp;
use crate::streams::Clock;

const CODE: &str = "gpu.missing-sync";
const BETWEEN_STREAMS: &str = "The two are in different streams, which run in any order. Put them \
    in one stream, or record an event after the first and call hipStreamWaitEvent before the second.";
const BY_HOST: &str = "Launches and asynchronous copies return before they finish. Call \
    hipStreamSynchronize, hipEventSynchronize or hipDeviceSynchronize first.";

/// Work that nothing has waited for, and where it touches a region.
struct Unfinished {
    stamp: Stamp,
    writes: bool,
    offset: usize,
}

impl Checker {
    fn is_unfinished(&self, stamp: Stamp, clock: &Clock) -> bool {
        self.work_of(stamp).is_some_and(|work| !clock.covers(work.stream, work.ticket.0))
    }

    /// Work from `settled` on that conflicts with a use of these offsets.
    fn unfinished(
        &self,
        region: RegionRef,
        range: Range<usize>,
        writes: bool,
        settled: Stamp,
        clock: &Clock,
    ) -> Option<Unfinished> {
        let mut finished = Stamp::NEVER;
        let offsets = range.clone().step_by(region.shadow.cell_bytes());
        region.shadow.cells(&range).iter().zip(offsets).find_map(|(cell, offset)| {
            let uses = [
                (cell.write.get(), true),
                (if writes { cell.read.get() } else { Stamp::NEVER }, false),
            ];
            let is_running = |&(stamp, _): &(Stamp, bool)| {
                let is_new = stamp >= settled
                    && std::mem::replace(&mut finished, stamp).epoch() != stamp.epoch();
                is_new && self.is_unfinished(stamp, clock)
            };
            let (stamp, writes) = uses.into_iter().find(is_running)?;
            Some(Unfinished { stamp, writes, offset })
        })
    }

    /// Such as " while hipMemcpyAsync may still be writing it".
    fn meanwhile(&self, other: &Unfinished) -> String {
        let name = self.work_of(other.stamp).map_or("", |work| work.name);
        format!(
            " while {name} may still be {} it",
            if other.writes { "writing" } else { "reading" }
        )
    }

    fn with_other(&self, draft: Finding, other: &Unfinished) -> Finding {
        let work = self.work_of(other.stamp).expect("it was found to be unfinished");
        let access = &self.sites[other.stamp.site()].trace;
        draft
            .see("still pending", work.trace.site())
            .see("the other access", access.site())
            .with("pending", work.name)
    }

    fn report_use(
        &mut self,
        actor: &str,
        writes: bool,
        region: RegionRef,
        other: &Unfinished,
        trace: &Stack,
        diagnosis: &str,
    ) {
        self.report(Key::new(CODE, trace), Severity::Error, |checker| {
            let (verb, offset, what) =
                (verb(writes), region.shown(other.offset), region.description());
            let symptom =
                format!("{actor} {verb} offset {offset} of {what}{}.", checker.meanwhile(other));
            checker.with_other(found(symptom, diagnosis, trace), other).region(region, offset)
        });
    }
}

/// Judges an access by earlier work, and returns whether that may still be running.
pub fn in_kernel(runtime: &mut Runtime, region: RegionRef, touch: &Touch, earlier: Stamp) -> bool {
    use super::report::{is_atomic, writes};
    let checker = &mut runtime.checker;
    let access = checker.sites[earlier.site()].access;
    if (is_atomic(access) && is_atomic(touch.access))
        || !checker.is_unfinished(earlier, &checker.clock)
    {
        return false;
    }
    let offset = touch.address - region.base;
    let was_write = match earlier.site() {
        0 => region
            .shadow
            .cells(&(offset..offset + touch.bytes))
            .iter()
            .any(|c| c.write.get() == earlier),
        _ => writes(access),
    };
    let other = Unfinished { stamp: earlier, writes: was_write, offset };
    checker.report(Key::new(CODE, &checker.work().trace), Severity::Error, |checker| {
        let draft = checker.in_region(touch, region, &checker.meanwhile(&other), BETWEEN_STREAMS);
        checker.with_other(draft, &other)
    });
    true
}

pub fn in_transfer(runtime: &mut Runtime, span: &Span, writes: bool, settled: Stamp) {
    let checker = &mut runtime.checker;
    let conflict = |row| checker.unfinished(span.region, row, writes, settled, &checker.clock);
    if let Some(other) = span.rows().find_map(conflict) {
        let (name, trace) = (checker.work().name, checker.work().trace.clone());
        checker.report_use(name, writes, span.region, &other, &trace, BETWEEN_STREAMS);
    }
}

/// Checks a use of these offsets by the host, or by a library. Returns whether it was too early.
pub fn by_host(
    runtime: &mut Runtime,
    actor: &str,
    region: RegionRef,
    range: Range<usize>,
    writes: bool,
    trace: impl FnOnce() -> Stack,
) -> bool {
    let (host, checker) = (&runtime.streams.host, &mut runtime.checker);
    let settled = runtime.streams.earliest_unordered(host).map(Stamp);
    let other =
        settled.and_then(|settled| checker.unfinished(region, range, writes, settled, host));
    other
        .inspect(|other| checker.report_use(actor, writes, region, other, &trace(), BY_HOST))
        .is_some()
}
