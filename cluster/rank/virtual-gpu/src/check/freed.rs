//! `gpu.use-after-free`: freed memory keeps its addresses for a long time, so a late use is known.

use haloscope_base::Severity;
use haloscope_runtime::Stack;
use haloscope_runtime::reports::Key;

use super::report::{InRegion, Touch, found};
use crate::Runtime;
use crate::memory::RegionRef;

const CODE: &str = "gpu.use-after-free";
const DIAGNOSIS: &str = "The pointer outlives its memory. Free it after its last use, and only once; \
    look for a copy of the pointer, such as in an object that was passed by value.";

pub fn in_kernel(runtime: &mut Runtime, region: RegionRef, touch: &Touch) {
    runtime.checker.report(Key::new(CODE, touch.stamp.site()), Severity::Error, |checker| {
        checker.in_region(touch, region, ", which has been freed", DIAGNOSIS)
    });
}

/// `action` is such as "hipMemcpy reads".
pub fn by_host(
    runtime: &mut Runtime,
    action: &str,
    region: RegionRef,
    offset: isize,
    trace: &Stack,
) {
    runtime.checker.report(Key::new(CODE, trace), Severity::Error, |_| {
        let symptom = format!("{action} {}, which has been freed.", region.description());
        found(symptom, DIAGNOSIS, trace).region(region, offset)
    });
}

pub fn freed_again(runtime: &mut Runtime, call: &str, region: RegionRef) {
    if runtime.is_checking() {
        by_host(runtime, &format!("{call} is given"), region, 0, &Stack::here());
    }
}
