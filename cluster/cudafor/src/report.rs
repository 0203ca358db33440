//! Findings, each told once however many threads run into it.

use std::collections::BTreeSet;
use std::sync::{LazyLock, Mutex};

use haloscope_record::{Address, Event, Observation, Severity, Site};
use serde_json::{Map, Value};

use crate::launch::{Thread, running_kernel};

static TOLD: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());

/// False under `%run --no-check`.
pub fn checking() -> bool {
    static CHECKING: LazyLock<bool> =
        LazyLock::new(|| std::env::var_os("HALOSCOPE_GPU_CHECK").is_none_or(|value| value != "0"));
    *CHECKING
}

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

/// True the first time for each key.
pub fn is_new(key: &str) -> bool {
    checking() && TOLD.lock().expect("holders do not panic").insert(key.to_owned())
}

pub struct Report(Observation);

impl Report {
    /// About the user's line that is running.
    pub fn new(code: &str, severity: Severity, symptom: &str, diagnosis: &str) -> Report {
        let details = Map::from_iter(running_kernel().map(|name| ("kernel".into(), name.into())));
        Report(Observation {
            key: String::new(),
            code: code.into(),
            severity,
            symptom: symptom.into(),
            diagnosis: diagnosis.into(),
            sites: vec![Site { label: String::new(), stack: Address::stack() }],
            details,
        })
    }

    pub fn with(mut self, field: &str, value: impl Into<Value>) -> Report {
        self.0.details.insert(field.into(), value.into());
        self
    }

    pub fn see(mut self, label: &str, return_address: usize) -> Report {
        self.0.sites.push(Site {
            label: label.into(),
            stack: Vec::from_iter(Address::of_call(return_address)),
        });
        self
    }

    pub fn emit(self, key: &str) {
        haloscope_record::emit(&Event::Observation(Observation {
            key: format!("cudafor {key}"),
            ..self.0
        }));
    }

    /// For where there is no need to hurry.
    pub fn emit_once(self, key: &str) {
        if is_new(key) {
            self.emit(key);
        }
    }
}
