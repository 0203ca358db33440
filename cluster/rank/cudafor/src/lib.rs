//! The run-time library of CUDA Fortran on the virtual GPU.
//!
//! Only code that `haloscope-cuda-fortran` wrote calls these functions; its `sdk/` folder declares
//! them. Kernels run on the host thread that launches them, one launch at a time.

mod bounds;
mod call;
mod copies;
mod gpu;
mod launch;
mod report;
mod shared;
mod thread;
