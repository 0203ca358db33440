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

use haloscope_base::{Location, Severity, Site};
use haloscope_runtime::reports::{self, Finding, Key};

use directive::Item;

/// Once for each code and map, unless a graver one follows.
fn report(code: &'static str, severity: Severity, item: &Item, describe: impl FnOnce() -> Finding) {
    reports::report(Key::new(code, &item.map), severity, || {
        // clang gives some launches no line of debug information.
        let directive = Location { file: item.map.file.clone(), line: item.map.line };
        let site = Site { otherwise: Some(directive), ..item.callers.site() };
        describe().at(site).with("variable", &*item.map.variable)
    });
}
