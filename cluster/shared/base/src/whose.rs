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
        && !RUNTIMES.iter().any(|runtime| name.starts_with(runtime))
}

/// Headers of the compiler, the system and the GPU runtime are compiled into the user's program too.
pub fn is_user_source(path: impl AsRef<Path>) -> bool {
    let file = path.as_ref().to_string_lossy();
    // Such as `<built-in>`.
    !file.starts_with('<')
        && !is_installed(&path)
        && !SYSTEM_SOURCES.iter().any(|part| file.contains(part))
}
