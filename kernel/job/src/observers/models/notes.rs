//! Settings that older guides recommend, and what optimised kernels hide.

use haloscope_base::Finding;
use haloscope_host::Host;
use haloscope_toolchain::models::Uses;

const IGNORED: &str = "ignores";
const SELECTOR: (&str, &str) = (
    "ONEAPI_DEVICE_SELECTOR",
    "with a value such as `opencl:cpu` or `level_zero:gpu`; `%run --device` sets it",
);

/// The old name, what the runtime does with it, the present name, and how that is used.
type Renamed = (&'static str, &'static str, (&'static str, &'static str));

const SYCL: [Renamed; 5] = [
    ("SYCL_DEVICE_TYPE", IGNORED, SELECTOR),
    ("SYCL_DEVICE_FILTER", IGNORED, SELECTOR),
    ("SYCL_BE", IGNORED, SELECTOR),
    (
        "SYCL_PI_TRACE",
        "rejects",
        (
            "SYCL_UR_TRACE",
            "which is 1 for the search for devices and 2 for every call; `%run --runtime-trace` shows both",
        ),
    ),
    ("ZE_DEBUG", IGNORED, ("UR_L0_DEBUG", "which traces Level Zero on Intel GPUs")),
];
const OPENMP: [Renamed; 3] = [
    (
        "LIBOMPTARGET_DEVICETYPE",
        IGNORED,
        (
            "OMP_TARGET_OFFLOAD",
            "which is `mandatory` or `disabled`, with `OMP_DEFAULT_DEVICE` for the number; `%run --device` sets them",
        ),
    ),
    (
        "LIBOMPTARGET_PLUGIN",
        IGNORED,
        ("OMP_DEFAULT_DEVICE", "the number of a device; `%run --device` sets it"),
    ),
    (
        "LIBOMPTARGET_DEBUG",
        "ignores, unless it was built for debugging,",
        ("LIBOMPTARGET_INFO", "where -1 lists every copy; `%run` shows the maps as a table"),
    ),
];

pub fn on_variables(uses: Uses, host: &Host) -> Vec<Finding> {
    let runtimes = [
        (uses.sycl, "Today's SYCL runtime", &SYCL[..]),
        (uses.offload, "LLVM's OpenMP runtime", &OPENMP[..]),
    ];
    let mut notes = Vec::new();
    for (_, runtime, names) in runtimes.into_iter().filter(|(is_used, ..)| *is_used) {
        for (old, fate, (new, usage)) in
            names.iter().filter(|(old, ..)| host.variable(old).is_some())
        {
            let symptom = format!("{runtime} {fate} `{old}`. Use `{new}`, {usage}.");
            notes.push(
                Finding::warning("env.obsolete", symptom).with("variable", *old).with("now", *new),
            );
        }
    }
    notes
}

/// clang describes two copies of such a counter as one variable, and gdb gets the idle one.
pub fn on_loop_counters(uses: Uses) -> Option<String> {
    let note = "In an OpenMP loop whose bounds are not constants, the counter always reads as its first value. `'.omp.iv'`, with its quotes, is the true iteration, counted from 0.";
    uses.offload.then(|| note.into())
}

pub fn on_optimisation(uses: Uses) -> Option<String> {
    let in_kernels = match uses {
        Uses { optimisation: false, .. } => return None,
        Uses { cuda_fortran: true, .. } => {
            "only the running GPU thread can be seen, and subscripts are not checked"
        }
        Uses { sycl: true, .. } => {
            "work-items are merged into vectors, so a breakpoint or its condition may never be met"
        }
        Uses { offload: true, .. } => {
            "iterations are merged into vectors, so a breakpoint or its condition may never be met"
        }
        _ => return None,
    };
    Some(format!(
        "This program is optimised. Many variables will read `<optimized out>`, and lines run out of order or have no code. In its kernels, {in_kernels}. Build without `--release` and `-O` to see everything."
    ))
}
