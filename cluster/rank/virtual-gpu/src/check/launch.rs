//! `gpu.wrong-arch` and `gpu.launch-failed`: a kernel that never ran. `gpu.other-device`: one that may not.
//!
//! A failure is reported at once, since the program may crash or hang because of it, and is taken
//! back if the program then asks for the error. These are reported even with checks off.

use haloscope_base::Severity;
use haloscope_gpu_abi::code::SHARED_BYTES;
use haloscope_gpu_abi::debug::MAX_THREADS;
use haloscope_runtime::Stack;
use haloscope_runtime::reports::Key;

use super::report::found;
use crate::Runtime;
use crate::error::Code;
use crate::grid::Shape;
use crate::modules::{Kernel, text};

const CUDAS_GRID: [u32; 3] = [i32::MAX as u32, 65535, 65535];
const CHECK_ERRORS: &str =
    "A launch returns no error itself: call hipGetLastError() right after it.";

pub struct Failure {
    pub code: Code,
    /// Completes "... did not run: ".
    reason: String,
    /// The architectures that it was built for, and the device's.
    mismatch: Option<(String, String)>,
    /// A program may launch no blocks because it has nothing to do.
    is_empty: bool,
}

impl Failure {
    pub fn new(code: Code, reason: impl Into<String>) -> Failure {
        Failure { code, reason: reason.into(), mismatch: None, is_empty: false }
    }
}

pub fn validate(
    runtime: &mut Runtime,
    kernel: &Kernel,
    shape: Shape,
    shared: usize,
) -> Result<(), Failure> {
    let (module, node) = (kernel.module, runtime.node());
    let is_rocm_6 = module.cuda == 0 && node.rocm == 6;
    let (targets, cuda) = (text(module.targets), module.cuda == 1);
    // CUDA has no AMD targets to name, so it runs on any virtual AMD device.
    let is_judged = !cuda || node.arch.starts_with("sm_");
    let mismatch = if is_judged
        && !targets
            .split(',')
            .any(|target| haloscope_gpu_abi::runs_on(target, &node.arch, node.xnack))
    {
        Some((targets.replace(',', ", "), node.arch.clone()))
    } else {
        let wide = |width| format!("{} with {width}-wide wavefronts", node.arch);
        let differs = !cuda && module.wavefront != u64::from(node.wavefront);
        differs.then(|| (wide(module.wavefront), wide(node.wavefront.into())))
    };
    if let Some((built, device)) = &mismatch {
        let code = if cuda { Code::NO_KERNEL_IMAGE } else { Code::INVALID_DEVICE_FUNCTION };
        let failure =
            Failure::new(code, format!("it was built for {built}, and the device is {device}"));
        return Err(Failure { mismatch, ..failure });
    }

    let invalid = |reason: String| Failure::new(Code::INVALID_CONFIGURATION, reason);
    let (Shape { grid, block }, bound) = (shape, kernel.code.max_threads);
    let threads = block.iter().map(|&extent| u128::from(extent)).product::<u128>();
    let shared = shared.saturating_add(kernel.code.shared_bytes);
    Err(if threads == 0 || threads > MAX_THREADS as u128 {
        let code = if is_rocm_6 && threads > 0 {
            Code::INVALID_VALUE
        } else {
            Code::INVALID_CONFIGURATION
        };
        Failure::new(
            code,
            format!("its blocks have {threads} threads, and must have 1 to {MAX_THREADS}"),
        )
    } else if grid.contains(&0) {
        Failure { is_empty: true, ..invalid(format!("its grid, {grid:?}, has no blocks")) }
    } else if cuda && grid.iter().zip(CUDAS_GRID).any(|(&extent, most)| extent > most) {
        invalid(format!("its grid is {grid:?}, and the largest is {CUDAS_GRID:?}"))
    } else if !cuda
        && grid.iter().zip(block).any(|(blocks, each)| blocks.checked_mul(each).is_none())
    {
        invalid(format!(
            "its grid is {grid:?} blocks of {block:?}, and an axis must have under 2³² threads"
        ))
    } else if threads > bound.into() {
        let code = if cuda { Code::INVALID_VALUE } else { Code::LAUNCH_FAILURE };
        Failure::new(
            code,
            format!("its blocks have {threads} threads, and its launch bounds allow {bound}"),
        )
    } else if shared > SHARED_BYTES {
        let reason =
            format!("it needs {shared} bytes of shared memory, and a block has {SHARED_BYTES}");
        Failure::new(Code::INVALID_VALUE, reason)
    } else {
        return Ok(());
    })
}

/// Early releases of ROCm 6 take a launch on another device's stream, and run it there.
pub fn validate_stream(
    runtime: &mut Runtime,
    kernel: &'static Kernel,
    current: usize,
    owner: usize,
    trace: &Stack,
) -> Result<(), Failure> {
    if owner == current {
        return Ok(());
    }
    let reason =
        format!("its stream belongs to device {owner}, and the current device is {current}");
    if !runtime.is_rocm_6() {
        return Err(Failure::new(Code::INVALID_HANDLE, reason));
    }
    runtime.checker.report(Key::new("gpu.other-device", trace), Severity::Warning, |_| {
        let symptom = format!("{} was launched although {reason}.", kernel.called());
        found(symptom, "ROCm 6.2 runs it on the stream's device. Later releases and CUDA refuse it with an invalid resource handle. Call hipSetDevice first.", trace)
    });
    Ok(())
}

/// Returns the key of a finding that stands only until the program asks for the error.
pub fn report(
    runtime: &mut Runtime,
    name: &str,
    failure: &Failure,
    trace: &Stack,
    returned: bool,
) -> Option<Key> {
    // What the kernel should have written would only repeat this finding.
    runtime.checker.sees_every_write &= failure.is_empty;
    let error = failure.code.name(runtime.modules.only_cuda()).to_string_lossy();
    // In a lab only the symptom shows, so it says no more than the error's name does.
    let draft = |diagnosis: String| {
        let symptom = format!("{name} did not run: its launch failed with {error}.");
        found(symptom, diagnosis, trace).with("kernel", name).with("error", &*error)
    };
    if let Some((built, device)) = &failure.mismatch {
        runtime.checker.report(Key::new("gpu.wrong-arch", built), Severity::Error, |_| {
            let diagnosis = format!(
                "It was built for {built}, and the device is {device}. Look for --offload-arch or \
                 -arch in the build. {CHECK_ERRORS}"
            );
            draft(diagnosis).with("built_for", &**built).with("device_arch", &**device)
        });
        return None;
    }
    // With no agent, what has been printed cannot be taken back.
    haloscope_runtime::rank_dir()?;
    let key = Key::new("gpu.launch-failed", (trace, failure.code));
    let severity = if failure.is_empty || returned { Severity::Warning } else { Severity::Error };
    runtime.checker.report(key, severity, |_| {
        draft(format!("The launch was refused because {}. {CHECK_ERRORS}", failure.reason))
    });
    Some(key)
}
