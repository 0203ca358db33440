//! CUDA Fortran on the virtual GPU.
//!
//! A source is parsed ([`syntax`]), its names are resolved ([`scopes`]), and it is written out as
//! plain Fortran under its own file name and lines ([`translate`]). gfortran turns that into
//! assembly, in which [`assembly`] puts a launch stub before each kernel. [`driver`] does all this
//! behind nvfortran's command line.

mod assembly;
pub mod driver;
mod scopes;
pub mod sdk;
mod symbols;
mod syntax;
mod translate;

/// The driver, which lies beside the other executables.
pub const EXECUTABLE: &str = "haloscope-nvfortran";
