//! What a real GPU adds to a job: its watcher, NVIDIA's checker, and a look at the code before launch.

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};
use clap::builder::PossibleValuesParser;
use haloscope_analysis::{Finding, RankSet};
use haloscope_code_objects::{DeviceCode, Vendor};
use haloscope_toolchain::{Gpu, Host};
use haloscope_wire::Sanitizer;

use super::{Job, Plan};
use crate::report::{Block, Report};

const TOOLS: [&str; 4] = ["memcheck", "initcheck", "racecheck", "synccheck"];
const WRONG_ARCH: &str = "gpu.wrong-arch";

#[derive(Clone, Debug, clap::Args)]
#[group(id = "real_gpu")]
pub struct Options {
    /// On an NVIDIA GPU, check kernels with this tool of compute-sanitizer
    #[arg(long, value_name = "TOOL", value_parser = PossibleValuesParser::new(TOOLS), conflicts_with = "no_check")]
    sanitize: Option<String>,
}

#[derive(Default)]
pub struct State {
    /// What the program's file shows, before it has run.
    pub foreseen: Option<Finding>,
    /// What is not checked.
    note: Option<String>,
}

/// Comes last, when the plan says whether the debugger is wanted. `is_here` is false on other nodes.
pub fn prepare(
    plan: &mut Plan,
    code: Option<&DeviceCode>,
    is_here: bool,
    host: &Host,
) -> Result<State> {
    let vendor = code.map(|code| code.vendor);
    if vendor.is_some() || haloscope_toolchain::may_have_real_gpu(host) {
        plan.program.preload.push(host.installed("libhaloscope_gpu_watch.so")?);
    }
    let is_debugged = plan.is_debugged();
    let mut note = None;
    match (&plan.options.gpu.sanitize, vendor) {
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
        (None, Some(vendor)) if !is_debugged && !plan.options.checking.no_check => {
            let other =
                if vendor == Vendor::Nvidia { "run with `--sanitize memcheck`, or " } else { "" };
            note = Some(format!(
                "Kernels on a real GPU are not checked. To check them, {other}build with `--gpu virtual`."
            ));
        }
        _ => {}
    }
    let code = code.filter(|code| code.vendor == Vendor::Amd);
    let foreseen = code.and_then(|code| wrong_arch(code, &amd_device(is_here, host)?, host));
    let everyone: RankSet = (0..plan.options.ranks).collect();
    Ok(State { foreseen: foreseen.map(|finding| finding.on(everyone)), note })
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

/// A launch that has failed says more than the file did, since it has a line.
pub fn annotate(job: &mut Job, mut report: Report) -> Report {
    let foreseen = job.gpu.foreseen.take();
    if report.findings.iter().all(|finding| finding.code != WRONG_ARCH) {
        report.findings.extend(foreseen);
    }
    report.blocks.extend(job.gpu.note.take().map(Block::Note));
    report
}
