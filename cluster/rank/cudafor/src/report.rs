//! The words and fields that findings share.

use std::hash::Hash;

use haloscope_base::Severity;
use haloscope_runtime::reports::{self, Finding, Key};
use haloscope_runtime::{Stack, is_checking};

use crate::thread::{Thread, running_kernel};

/// # Safety
/// `start` must point to `length` bytes.
pub unsafe fn text(start: *const u8, length: u32) -> String {
    // SAFETY: the caller vouches for it.
    String::from_utf8_lossy(unsafe { std::slice::from_raw_parts(start, length as usize) })
        .into_owned()
}

/// Who is at work, to begin a sentence with.
pub fn culprit() -> String {
    match running_kernel() {
        Some(kernel) => format!("In the kernel `{kernel}`, {}", Thread::current().describe()),
        None => "Device code".into(),
    }
}

/// About the user's line that is running. Those with one code and identity are told once.
pub fn report(
    code: &'static str,
    identity: impl Hash,
    severity: Severity,
    describe: impl FnOnce() -> Finding,
) {
    if is_checking() {
        reports::report(Key::new(code, identity), severity, || {
            let finding = describe().at(Stack::here().site());
            running_kernel().into_iter().fold(finding, |it, name| it.with("kernel", name))
        });
    }
}

pub fn error(code: &'static str, symptom: &str, advice: &str) {
    report(code, symptom, Severity::Error, || reports::draft(symptom, advice));
}
