//! What a real GPU adds to a job: its watcher, NVIDIA's checker, and a look at the code before launch.

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};
use haloscope_base::{Finding, RankSet, Stream};
use haloscope_binary::{DeviceCode, Vendor};
use haloscope_host::Host;
use haloscope_report::{Block, Output, Report};
use haloscope_toolchain::Gpu;
use haloscope_wire::Sanitizer;

use super::Observer;
use crate::Job;
use crate::plan::Plan;

const WRONG_ARCH: &str = "gpu.wrong-arch";

struct RealGpu {
    /// What the program's file shows, before it has run.
    foreseen: Option<Finding>,
    /// What is not checked.
    note: Option<String>,
}

pub(super) fn prepare(plan: &mut Plan, output: &Output) -> Result<Option<Box<dyn Observer>>> {
    let (code, host) = (plan.device_code.as_ref(), &plan.launch.host);
    let vendor = code.map(|code| code.vendor);
    if vendor.is_some() || haloscope_toolchain::may_have_real_gpu(host) {
        plan.program.preload.push(host.installed("libhaloscope_gpu_watch.so")?);
    }
    let is_debugged = plan.launch.start.is_some();
    let mut note = None;
    match (&plan.launch.options.sanitize, vendor) {
        (Some(_), Some(Vendor::Amd)) => {
            note = Some("--sanitize had no effect: compute-sanitizer is for NVIDIA's GPUs. To check kernels, build with `--gpu virtual`.".into());
        }
        // A script or a library may hold the kernels.
        (Some(tool), _) if vendor.is_some() || Gpu::usual(host)? == Gpu::Nvidia => {
            ensure!(
                !is_debugged,
                "compute-sanitizer and the debugger cannot share a GPU. Leave out --sanitize, or use %run with no breakpoints."
            );
            let path = Gpu::Nvidia
                .tool("compute-sanitizer", host)
                .context("`compute-sanitizer` is not on PATH. It comes with the CUDA toolkit.")?;
            plan.program.sanitizer = Some(Sanitizer { path, tool: tool.clone() });
            note = Some(format!(
                "Kernels ran under compute-sanitizer's {tool}, which makes one kind of check."
            ));
        }
        (None, Some(vendor)) if !is_debugged && !plan.launch.options.no_check => {
            let other =
                if vendor == Vendor::Nvidia { "run with `--sanitize memcheck`, or " } else { "" };
            note = Some(format!(
                "Kernels on a real GPU are not checked. To check them, {other}build with `--gpu virtual`."
            ));
        }
        _ => {}
    }
    let code = code.filter(|code| code.vendor == Vendor::Amd);
    let foreseen = code.and_then(|code| {
        wrong_arch(code, &amd_device(plan.launch.allocation.is_none(), host)?, host)
    });
    let foreseen = foreseen.map(|finding| finding.on(RankSet::all(plan.launch.options.ranks)));
    if let Some(finding) = &foreseen {
        output.write(Stream::Stderr, &format!("Warning: {}\n", finding.symptom));
    }
    Ok(Some(Box::new(RealGpu { foreseen, note })))
}

/// The architecture that ROCm will look for, where that is known from here.
fn amd_device(is_here: bool, host: &Host) -> Option<String> {
    let found = || Some(Gpu::Amd.real_devices(host).into_iter().next()?.arch);
    let named = host.variable("HALOSCOPE_GPU_ARCH").map(str::to_owned);
    let arch = is_here.then(found).flatten().or(named);
    arch.filter(|arch| {
        arch.starts_with("gfx") && host.variable("HSA_OVERRIDE_GFX_VERSION").is_none()
    })
}

fn wrong_arch(code: &DeviceCode, device: &str, host: &Host) -> Option<Finding> {
    let xnack = host.variable("HSA_XNACK").map(|setting| setting == "1");
    let runs = |target: &String| haloscope_gpu_abi::runs_on(target, device, xnack);
    let unfit: Vec<_> = code.units.iter().filter(|targets| !targets.iter().any(runs)).collect();
    let built =
        Vec::from_iter(BTreeSet::from_iter(unfit.iter().copied().flatten().cloned())).join(", ");
    let finding = match (unfit.len(), code.units.len()) {
        (0, _) => return None,
        (some, all) if some == all => {
            Finding::error(WRONG_ARCH, "The device can run none of this program's kernels.")
        }
        // Those files may have no kernel that is launched.
        (some, all) => Finding::warning(
            WRONG_ARCH,
            format!(
                "The device cannot run the kernels of {some} of this program's {all} GPU sources."
            ),
        ),
    };
    let mode = host.variable("HSA_XNACK").filter(|_| built.contains("xnack"));
    let mode = mode.map(|setting| format!(" with HSA_XNACK={setting}")).unwrap_or_default();
    let diagnosis = format!(
        "They were built for {built}, and the device is {device}{mode}. Build them for {device}: look for --offload-arch."
    );
    Some(finding.because(diagnosis).with("built_for", built).with("device_arch", device))
}

impl Observer for RealGpu {
    /// A launch that has failed says more than the file did, since it has a line.
    fn annotate(&mut self, _: &mut Job, mut report: Report) -> Result<Report> {
        let is_new = report.findings.iter().all(|finding| finding.code != WRONG_ARCH);
        report.findings.extend(self.foreseen.take().filter(|_| is_new));
        report.blocks.extend(self.note.take().map(Block::Note));
        Ok(report)
    }
}
