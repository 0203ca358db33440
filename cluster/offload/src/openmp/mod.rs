//! OpenMP offload with LLVM's runtime.
//!
//! The compiler's calls into the runtime name each variable and line ([`directive`]). The tools
//! interface then says what was really allocated and copied ([`tool`]). Together they give the table
//! of maps ([`ledger`]), and the data that the device changed and the host never got ([`stale`]).

mod copies;
mod directive;
mod host;
mod ledger;
mod stale;
mod tool;

use haloscope_record::{Address, Event, Observation, Severity, Site};

/// The innermost return addresses, which are cheap to take and are looked up only for a finding.
#[derive(Clone, Copy)]
struct Callers([usize; 8]);

impl Callers {
    fn here() -> Callers {
        let mut frames = [0; 8];
        // SAFETY: the length is the buffer's, and its words hold pointers.
        unsafe { libc::backtrace(frames.as_mut_ptr().cast(), frames.len() as i32) };
        Callers(frames)
    }

    fn site(self, label: &str) -> Site {
        Site {
            label: label.into(),
            stack: self.0.into_iter().filter_map(Address::of_call).collect(),
        }
    }
}

/// A later one about the same code and map replaces it.
fn report(
    code: &str,
    severity: Severity,
    map: &haloscope_record::offload::Map,
    (symptom, diagnosis): (String, String),
    sites: Vec<Site>,
) {
    haloscope_record::emit(&Event::Observation(Observation {
        key: format!("{code} {map:?}"),
        code: code.into(),
        severity,
        symptom,
        diagnosis,
        sites,
        details: serde_json::Map::from_iter([
            ("variable".into(), map.variable.clone().into()),
            ("directive".into(), serde_json::json!({ "file": map.file, "line": map.line })),
        ]),
    }));
}

/// False under `%run --no-check`.
fn checking() -> bool {
    static CHECKING: std::sync::LazyLock<bool> = std::sync::LazyLock::new(|| {
        std::env::var_os("HALOSCOPE_GPU_CHECK").is_none_or(|it| it != "0")
    });
    *CHECKING
}
