//! The virtual GPU's compiler: `hipcc` and `nvcc` for a machine with no GPU.
//!
//! [`Sdk`] lays out a tree like ROCm's, whose compilers call [`driver::run`]. That runs clang's HIP
//! front end twice for each source, turns the device code into code for the host, and joins the two.

mod cache;
mod clang;
mod command_line;
mod compile;
mod device;
mod diagnostics;
pub mod driver;
mod fortran;
mod headers;
mod libraries;
mod llvm;
mod nvidia;
mod openmp;
mod sdk;
mod tools;

pub use clang::Clang;
pub use libraries::{LIBRARIES, Library};
pub use sdk::Sdk;

/// The release of ROCm whose behaviour the virtual GPU follows.
fn hip_version(variable: impl Fn(&str) -> Option<String>) -> String {
    format!("{}.0.0", haloscope_gpu_abi::Node::from_environment(variable).map_or(6, |it| it.rocm))
}

fn own_hip_version() -> String {
    hip_version(|name| std::env::var(name).ok())
}
