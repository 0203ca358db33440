//! What SYCL, OpenMP offload and CUDA Fortran add to a job.

mod maps;
mod notes;
mod sycl;
mod sycl_trace;

use std::collections::BTreeSet;

use anyhow::{Result, bail, ensure};
use haloscope_base::offload::{self, Fact};
use haloscope_base::{Finding, Rank};
use haloscope_host::Host;
use haloscope_report::{Block, Output, Report};
use haloscope_toolchain::models::{Uses, offload_compiler};
use haloscope_wire::Logs;

use super::Observer;
use crate::Job;
use crate::plan::Plan;

struct Models {
    uses: Uses,
    /// With the variables that the ranks have.
    host: Host,
    /// Those that no report has shown yet.
    notes: Vec<Finding>,
    has_said_limits: bool,
    /// Each with whether it is a GPU.
    devices: BTreeSet<(String, bool)>,
    sycl: sycl::State,
    trace: Option<sycl_trace::Trace>,
    maps: maps::Maps,
}

pub(super) fn prepare(plan: &mut Plan, _: &Output) -> Result<Option<Box<dyn Observer>>> {
    let (uses, options) = (Uses::of(plan.launch.subject()), &plan.launch.options);
    let mut host = plan.host.clone();
    let mut variables: Vec<(&str, String)> = Vec::new();
    ensure!(uses.sycl || !options.jit_cache, "--jit-cache is for SYCL programs, and this is none");
    ensure!(
        uses.sycl
            || uses.offload
            || uses.gcc_offload
            || !(options.runtime_trace || options.device.is_some()),
        "--device and --runtime-trace are for SYCL and for OpenMP offload or OpenACC, and this program uses neither"
    );
    if uses.sycl {
        variables.extend(sycl::variables(options, &host));
    } else if let Some(device) = &options.device {
        let [openmp, openacc] = match device.parse::<u32>() {
            Ok(_) => [("OMP_DEFAULT_DEVICE", &**device), ("ACC_DEVICE_NUM", device)],
            Err(_) if device == "host" => {
                [("OMP_TARGET_OFFLOAD", "disabled"), ("ACC_DEVICE_TYPE", "host")]
            }
            Err(_) => bail!("a device is a number from 0, or `host`; `{device}` is neither"),
        };
        variables.extend([openmp, openacc].map(|(name, value)| (name, value.to_owned())));
    }
    if let Some((_, libraries)) =
        (uses.offload && !uses.has_own_device).then(|| offload_compiler(&host).ok()).flatten()
    {
        // The offload runtime reaches its tools through a `libomp.so` that Debian keeps off the path.
        let before =
            host.variable("LD_LIBRARY_PATH").map(|path| format!("{path}:")).unwrap_or_default();
        variables.push(("LD_LIBRARY_PATH", format!("{before}{}", libraries.display())));
    }
    let has_tool = ["KOKKOS_TOOLS_LIBS", "KOKKOS_PROFILE_LIBRARY"].map(|it| host.variable(it));
    if uses.kokkos && plan.device_code.is_none() && has_tool == [None; 2] {
        variables.push(("KOKKOS_TOOLS_LIBS", "libamdhip64.so".into()));
    }
    if uses.thread_sanitizer {
        variables.extend(for_thread_sanitizer(&host));
    }
    if (uses.sycl || uses.offload || uses.gcc_offload) && !uses.has_own_device {
        plan.preload(offload::LIBRARY)?;
    }
    for (name, value) in variables {
        plan.program.variables.insert(name.into(), value.clone());
        host.environment.insert(name.into(), value);
    }
    let is_traced = uses.sycl && host.variable(sycl_trace::VARIABLE).is_some_and(|it| it != "0");
    plan.program.logs =
        Logs { races: uses.thread_sanitizer, sycl: uses.sycl, sycl_trace: is_traced };
    Ok(Some(Box::new(Models {
        uses,
        notes: notes::on_variables(uses, &host),
        host,
        has_said_limits: false,
        devices: BTreeSet::new(),
        sycl: sycl::State::default(),
        trace: is_traced.then(Default::default),
        maps: maps::Maps::default(),
    })))
}

/// The user's own settings come last, and win.
fn for_thread_sanitizer(host: &Host) -> Vec<(&'static str, String)> {
    let theirs = host.variable("TSAN_OPTIONS").unwrap_or_default();
    // The OpenMP runtime is not instrumented, and would seem full of races.
    let mut variables =
        vec![("TSAN_OPTIONS", format!("ignore_noninstrumented_modules=1 exitcode=0 {theirs}"))];
    // A rank that is bound to one core would get one thread, which races with nobody.
    let several = [("OMP_NUM_THREADS", "4".to_owned())].into_iter();
    variables.extend(several.filter(|(name, _)| host.variable(name).is_none()));
    variables
}

impl Observer for Models {
    fn hear(&mut self, rank: Rank, fact: &haloscope_base::Fact) {
        let haloscope_base::Fact::Offload(fact) = fact else { return };
        match fact.clone() {
            Fact::Device { name, is_gpu } => drop(self.devices.insert((name, is_gpu))),
            Fact::Preparing => self.sycl.begin(rank),
            Fact::Prepared { seconds, just_in_time } => self.sycl.end(rank, seconds, just_in_time),
            Fact::Mapped(map, totals) => self.maps.note(rank, map, totals),
            Fact::Called(call) => self.trace.get_or_insert_default().note(rank, call),
            Fact::NoDevice => self.sycl.without_device.extend([rank]),
            Fact::NoEsimd => self.sycl.without_esimd.extend([rank]),
        }
    }

    fn watch(&mut self, job: &mut Job) -> Result<Option<Report>> {
        self.sycl.progress().inspect(|line| job.output.progress(line));
        Ok(None)
    }

    fn gaps(&self, job: &Job) -> Vec<String> {
        let has_history = || {
            haloscope_binary::Symbols::of(job.plan.launch.subject())
                .is_some_and(|it| it.has(haloscope_trail::site::ATTACH))
        };
        let is_blind = (self.uses.has_own_device || self.uses.gcc_offload) && !has_history();
        let gap = "Reads of stale or unwritten copies were not looked for, since the program has no history.";
        Vec::from_iter(is_blind.then(|| gap.into()))
    }

    fn annotate(&mut self, job: &mut Job, mut report: Report) -> Result<Report> {
        let is_over = job.living().is_empty() || job.debug.has_crashed();
        let mut findings = std::mem::take(&mut self.notes);
        if is_over {
            findings.extend(sycl::findings(self));
        } else if !std::mem::replace(&mut self.has_said_limits, true) {
            report.blocks.extend(notes::on_optimisation(self.uses).map(Block::Note));
            report.blocks.extend(notes::on_loop_counters(self.uses).map(Block::Note));
        }
        // These explain the crash or the exit code that they come with.
        report.findings.splice(..0, findings);
        report = self.maps.show(report, is_over);
        if self.uses.offload && self.devices.is_empty() && !self.maps.0.is_empty() && is_over {
            let note = "This OpenMP runtime told nothing of its devices, so allocations and copies were neither counted nor checked.";
            report = report.block(Block::Note(note.into()));
        }
        if let Some(trace) = &self.trace {
            report = trace.show(report, is_over);
        }
        report = self.sycl.show(report, is_over);
        let devices = Vec::from_iter(self.devices.iter().map(|(name, _)| name.as_str())).join(", ");
        if !devices.is_empty() {
            report =
                report.block(Block::Note(format!("Device: {devices}"))).field("device", devices);
        }
        Ok(report)
    }
}

/// Open when the job is over, and out of the way at a stop.
fn folded_unless(is_open: bool, summary: &str, blocks: Vec<Block>) -> Vec<Block> {
    match is_open {
        true => [Block::Text(format!("{summary}:"))].into_iter().chain(blocks).collect(),
        false => vec![Block::Fold { summary: format!("{summary} so far"), blocks }],
    }
}
