//! `gpu.host-access`: the host touches device memory. Also the host's other uses of guarded memory.

use std::ffi::{CStr, c_char, c_void};

use haloscope_base::Severity;
use haloscope_runtime::Stack;
use haloscope_runtime::reports::Key;

use super::report::{InRegion, found, verb};
use super::{Span, bounds, freed, missing_sync, prepare_shadow};
use crate::Runtime;
use crate::lock::Lock;
use crate::memory::Kind;
use crate::memory::shadow::Stamp;

fn is_in_mpi(trace: &Stack) -> bool {
    let is_mpi = |name: &std::ffi::OsStr| name.as_encoded_bytes().starts_with(b"libmpi");
    trace.site().stack.iter().any(|frame| frame.module.file_name().is_some_and(is_mpi))
}

/// The host has touched closed memory. The caller opens that page, so the access then succeeds.
pub fn fault(runtime: &mut Runtime, address: usize, pc: usize, writes: bool) {
    let Some(region) = runtime.memory.around(address) else { return };
    let (offset, trace) = (address.wrapping_sub(region.base), Stack::of_fault(pc));
    let action = format!("The host {}", verb(writes));
    if region.is_freed() {
        return freed::by_host(runtime, &action, region, region.shown(offset), &trace);
    }
    if region.kind != Kind::Device || runtime.memory.unified {
        if !region.holds(address, 1) {
            let span = Span { region, offset, pitch: 1, width: 1, height: 1 };
            bounds::at(runtime, "The host", &span, writes, &trace);
        } else if missing_sync::by_host(
            runtime,
            "The host",
            region,
            offset..offset + 1,
            writes,
            || trace,
        ) {
            runtime.memory.open(region);
        }
        return;
    }
    region.shadow.lose_track();
    runtime.memory.open(region);
    if is_in_mpi(&trace) {
        return region.lent.set(true);
    }
    // AMD's Instinct devices map all their memory for the host, and some programs count on it.
    let is_mapped = runtime.node().arch.starts_with("gfx9") && !runtime.modules.only_cuda();
    let (severity, outcome) = match is_mapped {
        true => (
            Severity::Warning,
            "An AMD Instinct allows this, slowly; on most other GPUs it crashes.",
        ),
        false => (
            Severity::Error,
            "This device's memory is not the host's, and the access would crash there.",
        ),
    };
    runtime.checker.report(Key::new("gpu.host-access", &trace), severity, |_| {
        let symptom =
            format!("{action} offset {} of {}.", region.shown(offset), region.description());
        let diagnosis = format!(
            "{outcome} Copy with hipMemcpy, or allocate with hipMallocManaged or hipHostMalloc."
        );
        found(symptom, diagnosis, &trace).region(region, region.shown(offset))
    });
}

/// See `haloscope_gpu_abi::HostUse`.
#[unsafe(no_mangle)]
unsafe extern "C" fn haloscope_gpu_host_use(
    buffer: *const c_void,
    bytes: usize,
    writes: bool,
    call: *const c_char,
) -> bool {
    let Some(mut lock) = Lock::unless_held() else { return false };
    let (mut runtime, address) = (lock.runtime(), buffer as usize);
    let Some(region) = runtime.memory.around(address).filter(|region| region.kind != Kind::Literal)
    else {
        return false;
    };
    if !region.lent.replace(true) {
        runtime.memory.open(region);
    }
    if runtime.is_checking() {
        // SAFETY: the caller passes a C string.
        let call = unsafe { CStr::from_ptr(call) }.to_string_lossy();
        let offset = address.wrapping_sub(region.base);
        let span = Span { region, offset, pitch: bytes, width: bytes, height: 1 };
        if region.holds(address, bytes) {
            announce(&mut runtime, &call, &span, writes);
        } else if bytes != 0 {
            bounds::in_call(&mut runtime, &call, &span, writes);
        }
    }
    region.kind == Kind::Device
}

fn announce(runtime: &mut Runtime, call: &str, span: &Span, writes: bool) {
    let (region, range) = (span.region, span.offset..span.offset + span.width);
    missing_sync::by_host(runtime, call, region, range.clone(), writes, Stack::here);
    if writes && range.is_empty() {
        region.shadow.lose_track();
    } else if writes && prepare_shadow(runtime, region, &range) {
        region.shadow.cells(&range).iter().for_each(|cell| cell.write.set(Stamp::LONG_AGO));
    }
}
