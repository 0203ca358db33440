//! The headers: those in `include/`, and those made from the runtime's tables.

use std::collections::BTreeSet;
use std::fmt::Write;

use haloscope_gpu_abi::constants::{ATTRIBUTES, errors};

macro_rules! embedded {
    ($($path:literal),* $(,)?) => { [$(($path, include_str!(concat!("../include/", $path)))),*] };
}

const WRITTEN: [(&str, &str); 22] = embedded![
    "hip/hip_runtime_api.h",
    "hip/detail/overloads.h",
    "hip/detail/graphs.h",
    "hiprand/hiprand.h",
    "hiprand/hiprand_kernel.h",
    "hip/hip_fp16.h",
    "hip/hip_bf16.h",
    "hip/detail/short_floats.h",
    "hip/detail/builtins.h",
    "hip/detail/textures.h",
    "hip/hip_runtime.h",
    "hip/hip_vector_types.h",
    "hip/hip_cooperative_groups.h",
    "hip/detail/qualifiers.h",
    "hip/detail/device.h",
    "hip/detail/spellings.h",
    "hip/detail/atomics.h",
    "hip/detail/maths.h",
    "hip/detail/wavefront.h",
    "hip/detail/markers.h",
    "cuda_runtime_api.h",
    "cuda_runtime.h",
];

/// A header, and the other names that lead to it.
const ALIASES: [(&str, &str); 10] = [
    ("hip/hip_fp16.h", "cuda_fp16.h"),
    ("hip/hip_bf16.h", "hip/hip_bfloat16.h cuda_bf16.h"),
    ("hip/detail/qualifiers.h", "hip/amd_detail/host_defines.h"),
    ("hiprand/hiprand.h", "hiprand.h hiprand/hiprand.hpp"),
    ("hiprand/hiprand_kernel.h", "hiprand_kernel.h"),
    ("hip/hip_runtime.h", "hip/hip_common.h hip/device_functions.h hip/math_functions.h"),
    ("hip/hip_runtime_api.h", "hip/hip_version.h hip/driver_types.h hip/hip_profile.h"),
    ("hip/hip_cooperative_groups.h", "cooperative_groups.h"),
    (
        "cuda_runtime.h",
        "cuda.h cuda_profiler_api.h device_launch_parameters.h device_functions.h driver_types.h \
         vector_types.h vector_functions.h",
    ),
    (
        "hip/detail/markers.h",
        "roctx.h roctracer_ext.h roctracer/roctx.h roctracer/roctracer_ext.h nvToolsExt.h \
         nvtx3/nvToolsExt.h rocprofiler-sdk-roctx/roctx.h",
    ),
];

/// A library or feature that the virtual GPU lacks, and its headers.
const LACKING: [(&str, &str); 7] = [
    (
        "BLAS libraries",
        "hipblas.h hipblas/hipblas.h rocblas.h rocblas/rocblas.h cublas.h cublas_v2.h",
    ),
    ("FFT libraries", "hipfft.h hipfft/hipfft.h rocfft/rocfft.h cufft.h"),
    ("sparse libraries", "hipsparse/hipsparse.h rocsparse/rocsparse.h cusparse.h"),
    ("solver libraries", "hipsolver/hipsolver.h rocsolver/rocsolver.h cusolverDn.h"),
    ("rocRAND; hipRAND is there", "rocrand/rocrand.h rocrand/rocrand_kernel.h"),
    ("CUB; hipCUB is there", "cub/cub.cuh"),
    ("compiling at run time", "hip/hiprtc.h nvrtc.h"),
];

/// Functions that the virtual GPU lacks, so that the compiler can say so, after `hip`.
const LACKING_FUNCTIONS: [(&str, &str); 5] = [
    ("allocations in graphs", "GraphAddMemAllocNode GraphAddMemFreeNode"),
    (
        "textures",
        "DestroyTextureObject CreateTextureObject BindTexture MallocArray Malloc3DArray CreateSurfaceObject",
    ),
    ("code objects", "ModuleLoad ModuleLoadData ModuleGetFunction ModuleLaunchKernel"),
    ("cooperative launches", "LaunchCooperativeKernel"),
    ("memory shared between processes", "IpcGetMemHandle IpcOpenMemHandle"),
];

/// Every header, by its path under `include`.
pub fn all() -> Vec<(String, String)> {
    let mut files: Vec<_> = WRITTEN.map(|(path, text)| (path.to_owned(), text.to_owned())).into();
    let mut add = |paths: &str, text: String| {
        files.extend(paths.split_whitespace().map(|path| (path.to_owned(), text.clone())));
    };
    for (header, paths) in ALIASES {
        add(paths, format!("#include <{header}>\n"));
    }
    for (feature, paths) in LACKING {
        add(paths, format!("#error \"the virtual GPU does not support {feature}\"\n"));
    }
    add("hip/detail/constants.h", constants());
    add("hip/detail/cuda_names.h", cuda_names());
    add("curand.h curand_kernel.h", curand());
    files
}

/// cuRAND's names for hipRAND's.
fn curand() -> String {
    let names = words(&WRITTEN[3..5]).filter_map(|word| {
        let lower = word.strip_prefix("hiprand").map(|rest| format!("curand{rest}"));
        Some((
            lower.or_else(|| Some(format!("CURAND{}", word.strip_prefix("HIPRAND")?)))?,
            word.into(),
        ))
    });
    format!("#include <hiprand/hiprand.h>\n{}", definitions(BTreeSet::from_iter(names).into_iter()))
}

fn words(headers: &[(&str, &'static str)]) -> impl Iterator<Item = &'static str> {
    headers.iter().flat_map(|(_, text)| text.split(|c: char| !c.is_alphanumeric() && c != '_'))
}

fn lines(items: impl IntoIterator<Item = String>) -> String {
    items.into_iter().fold(String::new(), |mut text, item| {
        writeln!(text, "{item}").expect("a string takes any text");
        text
    })
}

fn lacking_functions() -> impl Iterator<Item = (&'static str, &'static str)> {
    let each = |(feature, names): (_, &'static str)| names.split(' ').map(move |n| (feature, n));
    LACKING_FUNCTIONS.into_iter().flat_map(each)
}

fn constants() -> String {
    let errors = lines(errors().map(|error| {
        let name = error.hip.unwrap_or_else(|| format!("__cuda_error_{}", error.number));
        format!("  {name} = {},", error.number)
    }));
    let names =
        lines(ATTRIBUTES.iter().map(|a| format!("  hipDeviceAttribute{} = {},", a.hip, a.number)));
    let fields = lines(
        ATTRIBUTES.iter().map(|a| format!("  X({}, hipDeviceAttribute{}) \\", a.field, a.hip)),
    );
    let lacking = lines(lacking_functions().map(|(feature, name)| {
        format!("  X(hip{name}, \"the virtual GPU does not support {feature}\") \\")
    }));
    format!(
        "#pragma once\ntypedef enum hipError_t {{\n{errors}}} hipError_t;\n\
         typedef enum hipDeviceAttribute_t {{\n{names}}} hipDeviceAttribute_t;\n\
         #define __HALOSCOPE_PROPERTIES(X) \\\n{fields}\n\
         #define __HALOSCOPE_LACKING(X) \\\n{lacking}\n"
    )
}

/// The headers that map HIP onto a real CUDA.
pub fn for_nvidia() -> Vec<(String, String)> {
    let codes = errors().filter_map(|error| Some((error.hip?, error.cuda?)));
    let names = definitions(codes.chain(shared_names().map(|(cuda, hip)| (hip, cuda))));
    let mapping = include_str!("../nvidia/hip_runtime.h").to_owned() + &names;
    let aliases = ["hip_runtime_api", "hip_common", "hip_vector_types"]
        .map(|name| (name, "hip/hip_runtime.h"));
    let aliases = aliases.into_iter().chain([("hip_cooperative_groups", "cooperative_groups.h")]);
    let aliases =
        aliases.map(|(name, real)| (format!("hip/{name}.h"), format!("#include <{real}>\n")));
    let shared = embedded!["hip/detail/spellings.h"].map(|(path, text)| (path.into(), text.into()));
    aliases.chain(shared).chain([("hip/hip_runtime.h".into(), mapping)]).collect()
}

/// CUDA's and HIP's names for each function, type and constant, by the usual rule.
fn shared_names() -> impl Iterator<Item = (String, String)> {
    let stems = words(&WRITTEN[..3]).filter_map(|word| word.strip_prefix("hip"));
    let stems = stems.filter(|stem| stem.starts_with(char::is_uppercase));
    let stems: BTreeSet<_> = stems.chain(lacking_functions().map(|(_, name)| name)).collect();
    let attributes = ATTRIBUTES
        .iter()
        .map(|a| (format!("cudaDevAttr{}", a.cuda), format!("hipDeviceAttribute{}", a.hip)));
    attributes.chain(stems.into_iter().map(|stem| (format!("cuda{stem}"), format!("hip{stem}"))))
}

/// Macros for the names that the written header, or an earlier pair, has not dealt with.
fn definitions(pairs: impl Iterator<Item = (String, String)>) -> String {
    lines(pairs.map(|(name, meaning)| format!("#ifndef {name}\n#define {name} {meaning}\n#endif")))
}

fn cuda_names() -> String {
    let codes = errors().filter_map(|e| Some((e.cuda?, format!("((hipError_t){})", e.number))));
    definitions(codes.chain(shared_names()))
}
