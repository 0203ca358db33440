//! `gpu.out-of-bounds`: an access outside the allocation or variable that it was meant for.
//!
//! A kernel's bad read gives 0 and its bad write goes nowhere. A bad copy fails, as on hardware.

use haloscope_base::{Severity, counted};
use haloscope_runtime::Stack;
use haloscope_runtime::reports::Key;

use super::report::{InRegion, Touch, found, verb};
use super::{Span, freed};
use crate::Runtime;
use crate::memory::{Kind, RegionRef};

const CODE: &str = "gpu.out-of-bounds";

/// Such as ", 4 bytes past its end".
fn overshoot(region: RegionRef, offset: isize, bytes: usize) -> String {
    match usize::try_from(offset) {
        Ok(offset) => {
            let excess = offset.saturating_add(bytes) - region.shown(region.bytes.get()) as usize;
            format!(", reaching {} past its end", counted(excess, "byte"))
        }
        Err(_) => format!(", {} before its start", counted(offset.unsigned_abs(), "byte")),
    }
}

pub fn in_kernel(runtime: &mut Runtime, region: RegionRef, touch: &Touch) {
    runtime.checker.report(Key::new(CODE, touch.stamp.site()), Severity::Error, |checker| {
        let diagnosis = match region.kind {
            Kind::Shared if region.name.is_empty() => {
                "Dynamic shared memory has the size, in bytes, that the launch gives as its third \
                 parameter. Compare that with the index."
            }
            Kind::Shared => "Compare the array's length with the block's size, and with the index.",
            _ if region.label.get().is_some() => "Compare each index with the View's extent, and with the policy's range.",
            _ => {
                "A grid usually has more threads than there are elements. Check the test that keeps \
                 the index in range, and that the allocation's size is in bytes."
            }
        };
        let overshoot = overshoot(region, touch.offset(region), touch.bytes);
        checker.in_region(touch, region, &overshoot, diagnosis)
    });
}

pub fn outside_device_memory(runtime: &mut Runtime, touch: &Touch) {
    const NULL_PAGES: usize = 1 << 20;
    runtime.checker.report(Key::new(CODE, touch.stamp.site()), Severity::Error, |checker| {
        let (verb, bytes, address) = (verb(touch.writes()), counted(touch.bytes, "byte"), touch.address);
        let action = format!("{verb} {bytes} at {address:#x}, which is not memory of the device");
        let diagnosis = if address < NULL_PAGES {
            "The pointer is null. Check that it was allocated, and that the allocation succeeded."
        } else {
            "This is a host pointer, or an index that is far off. A kernel can use only memory from \
             hipMalloc, hipHostMalloc or hipMallocManaged, also where a structure points to it."
        };
        checker.in_kernel(touch, &action, diagnosis).see("launched here", checker.work().trace.site())
    });
}

/// A copy, a fill or a library's call, whose span the region does not hold.
pub fn in_call(runtime: &mut Runtime, call: &str, span: &Span, writes: bool) {
    if runtime.is_checking() {
        at(runtime, call, span, writes, &Stack::here());
    }
}

pub fn at(runtime: &mut Runtime, call: &str, span: &Span, writes: bool, trace: &Stack) {
    let (region, offset, extent) = (span.region, span.region.shown(span.offset), span.extent());
    if region.is_freed() {
        return freed::by_host(runtime, &format!("{call} {}", verb(writes)), region, offset, trace);
    }
    runtime.checker.report(Key::new(CODE, (trace, writes)), Severity::Error, |_| {
        let symptom = format!(
            "{call} {} {} at offset {offset} of {}{}.",
            verb(writes),
            counted(extent, "byte"),
            region.description(),
            overshoot(region, offset, extent)
        );
        let diagnosis = "Compare the size here with the allocation's. Both are in bytes, while \
            arithmetic on a pointer counts elements.";
        found(symptom, diagnosis, trace).region(region, offset).with("bytes", extent)
    });
}
