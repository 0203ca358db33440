//! Whose code a file is: the user's, or the machine's, a compiler's, a library's or our own.

use std::path::Path;

/// In the name of the file in which nvcc writes the code that launches kernels.
pub const NVCC_STUBS: &str = ".cudafe1.stub.";

const SYSTEM_FOLDERS: &[&str] = &[
    "/bin/",
    "/sbin/",
    "/usr/bin/",
    "/usr/sbin/",
    "/usr/lib",
    "/lib/",
    "/lib64/",
    "/usr/include",
    "/usr/local/cuda",
    "/opt/rocm",
    "/opt/cray",
    "/rustc/",
];
const SYSTEM_SOURCES: &[&str] = &[
    "/include/c++/",
    "/include/hip/",
    "/lib/gcc/",
    "/lib/clang/",
    "/haloscope/sdk",
    "/include/sycl/",
    // With rust-src installed, the standard library has this in place of /rustc/.
    "/lib/rustlib/",
    "/registry/src/",
    "/git/checkouts/",
    NVCC_STUBS,
    "-linux/include/",
    // Of the C library and of sanitizers, where those have debug information.
    "/sysdeps/",
    "/csu/",
    "/libsanitizer/",
    "/compiler-rt/",
];
/// Libraries of templates, whose sources may lie anywhere: by their folders, and their files' names.
const LIBRARY_FOLDERS: &[&str] = &[
    "include/RAJA/",
    "include/camp/",
    "include/desul/",
    "include/rocprim/",
    "include/hipcub/",
    "include/thrust/",
    "include/mdspan/",
    "/__p0009_bits/",
    "/__p2630_bits/",
    "/__p2642_bits/",
    "RAJA/src/",
    "/desul/src/",
    "/camp/src/",
    "/site-packages/",
];
const LIBRARY_FILES: &[&str] = &["Kokkos_", "KokkosExp_", "AMReX_", "AMReX."];
const PYTHONS_FOLDERS: &[&str] = &["/site-packages/", "/dist-packages/", "/lib-dynload/"];
const RUNTIMES: &[&str] = &[
    "libamdhip64",
    "libhsa",
    "libcuda",
    "libmpi",
    "libopen-",
    "libpmi",
    "mca_",
    "libuc",
    "libfabric",
    "libsycl",
    "libur_",
    "libintelocl",
    "libtbb",
    "libOpenCL",
    "libcommon_clang",
    "libLLVM",
    "libgfortran",
    "libgomp",
    "libomp",
    "libstdc++",
    "libgcc",
    "libc.so",
    "libm.so",
];

/// Whether a file came with the machine, as shells, tools and their libraries do.
pub fn is_installed(path: impl AsRef<Path>) -> bool {
    let path = path.as_ref().to_string_lossy();
    SYSTEM_FOLDERS.iter().any(|folder| path.starts_with(folder))
}

/// Whether an executable or a shared library is not the system's, MPI's, a compiler's or ours.
pub fn is_user_module(path: impl AsRef<Path>) -> bool {
    let name = path.as_ref().file_name().unwrap_or_default().to_string_lossy();
    !is_installed(&path)
        && !name.contains("libhaloscope")
        && !crate::python::is_interpreter(&path)
        && !PYTHONS_FOLDERS.iter().any(|it| path.as_ref().to_string_lossy().contains(it))
        && !RUNTIMES.iter().any(|runtime| name.starts_with(runtime))
}

/// Headers of the compiler, the system and the GPU runtime are compiled into the user's program too.
pub fn is_user_source(path: impl AsRef<Path>) -> bool {
    let file = path.as_ref().to_string_lossy();
    // Such as `<built-in>`.
    !file.starts_with('<')
        && !is_installed(&path)
        && !SYSTEM_SOURCES.iter().any(|part| file.contains(part))
        && !is_library_source(&file)
}

/// Whether a file is of a library that runs the user's code for it, as Kokkos does.
pub fn is_library_source(file: &str) -> bool {
    let name = file.rsplit('/').next().unwrap_or_default();
    LIBRARY_FOLDERS.iter().any(|part| file.contains(part))
        || LIBRARY_FILES.iter().any(|start| name.starts_with(start))
}
