//! SYCL's choice of device, and the time that it spends compiling.

use std::collections::BTreeMap;
use std::time::Instant;

use haloscope_base::{Finding, Rank, RankSet};
use haloscope_host::Host;
use haloscope_report::{Block, Report};
use haloscope_toolchain::models::sycl_devices;

use super::sycl_trace;
use crate::plan::LaunchOptions;

const SELECTOR: &str = "ONEAPI_DEVICE_SELECTOR";
const CACHE: &str = "SYCL_CACHE_PERSISTENT";
pub fn variables(options: &LaunchOptions, host: &Host) -> Vec<(&'static str, String)> {
    let selector =
        |device: &String| if device.contains(':') { device.clone() } else { format!("*:{device}") };
    let mut variables = Vec::from_iter(options.device.as_ref().map(|it| (SELECTOR, selector(it))));
    if options.runtime_trace {
        variables.push((sycl_trace::VARIABLE, "3".into()));
    }
    if options.jit_cache {
        let folder = host.variable("SYCL_CACHE_DIR").map_or(host.cache.join("sycl"), Into::into);
        variables.extend([(CACHE, "1".into()), ("SYCL_CACHE_DIR", folder.display().to_string())]);
    }
    variables
}

#[derive(Default)]
pub struct State {
    preparing: BTreeMap<Rank, Instant>,
    /// By rank, the seconds spent compiling just in time, and loading what was compiled before.
    seconds: BTreeMap<Rank, [f64; 2]>,
    pub without_device: RankSet,
    pub without_esimd: RankSet,
}

impl State {
    pub fn begin(&mut self, rank: Rank) {
        self.preparing.insert(rank, Instant::now());
    }

    pub fn end(&mut self, rank: Rank, seconds: f64, just_in_time: bool) {
        self.preparing.remove(&rank);
        self.seconds.entry(rank).or_default()[usize::from(!just_in_time)] += seconds;
    }

    pub fn progress(&self) -> Option<String> {
        let seconds = self.preparing.values().min()?.elapsed().as_secs();
        Some(format!("SYCL is compiling kernels just in time ({seconds} s). This is not a hang."))
    }

    pub fn show(&self, report: Report, is_over: bool) -> Report {
        if self.seconds.is_empty() {
            return report;
        }
        let [compiling, loading] =
            [0, 1].map(|kind| self.seconds.values().map(|it| it[kind]).fold(0.0, f64::max));
        let note = match compiling > 0.0 {
            true => format!(
                "Kernels were compiled just in time, in {compiling:.2} s. `%build --aot` compiles them ahead of time, and `%run --jit-cache` keeps them for the next run."
            ),
            false => format!(
                "Kernels were compiled ahead of time or cached, and loaded in {loading:.2} s."
            ),
        };
        let mut report = report
            .field("jit", compiling > 0.0)
            .field("jit_seconds", compiling)
            .field("load_seconds", loading);
        report.blocks.extend(is_over.then_some(Block::Note(note)));
        report
    }
}

/// Why the job could not run its kernels.
pub(super) fn findings(state: &super::Models) -> Vec<Finding> {
    let (sycl, mut findings) = (&state.sycl, Vec::new());
    if state.devices.is_empty() && !sycl.without_device.is_empty() {
        let asked =
            state.host.variable(SELECTOR).map(|value| format!(" `{SELECTOR}` is `{value}`."));
        let devices = sycl_devices(&state.host).ok().filter(|listing| !listing.is_empty());
        let choice = devices.map_or(
            "`sycl-ls` lists no device here; the CPU needs `intel-opencl-rt`.".into(),
            |listing| {
                format!(
                    "Choose with `%run --device`. This machine has: {}.",
                    listing.replace('\n', "; ")
                )
            },
        );
        let symptom = format!(
            "SYCL has no device of the kind asked for.{} {choice}",
            asked.unwrap_or_default()
        );
        findings.push(Finding::error("sycl.no-device", symptom).on(sycl.without_device.clone()));
    }
    let has_no_gpu = !state.devices.is_empty() && state.devices.iter().all(|(_, is_gpu)| !is_gpu);
    if !sycl.without_esimd.is_empty() || (state.uses.esimd && has_no_gpu) {
        let symptom = "This program has ESIMD kernels, which run only on an Intel GPU. Its device is not one, so they were compiled and checked, but not run.";
        let finding = if sycl.without_esimd.is_empty() { Finding::warning } else { Finding::error };
        findings.push(finding("sycl.needs-intel-gpu", symptom).on(sycl.without_esimd.clone()));
    }
    findings
}
