//! What a rank tells of SYCL's runtime and of OpenMP's.

use serde::{Deserialize, Serialize};

/// The library that tells it, preloaded into programs that use either.
pub const LIBRARY: &str = "libhaloscope_offload.so";
/// In the rank's folder: the pid, and the address of a table of three words for each mapped
/// variable. They are its address, its length, and the address of its copy.
pub const COPIES_FILE: &str = "device-copies";
/// A program that has this section requires unified shared memory.
pub const UNIFIED_SECTION: &str = "haloscope_unified";
pub const MOST_COPIES: usize = 2048;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Fact {
    /// Work is going to this device.
    Device {
        name: String,
        is_gpu: bool,
    },
    /// The runtime has begun to prepare kernels, and the program waits.
    Preparing,
    /// `just_in_time` is false for code that was compiled ahead of time or found in the cache.
    Prepared {
        seconds: f64,
        just_in_time: bool,
    },
    /// Replaces the earlier totals of this map.
    Mapped(Map, Totals),
    /// A line of SYCL's trace.
    Called(Call),
    /// SYCL has refused to run, for want of the device that was asked for.
    NoDevice,
    NoEsimd,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Call {
    pub call: String,
    pub detail: String,
    /// `None` for success.
    pub failure: Option<String>,
}

/// One variable in one directive.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Map {
    /// As the compiler was given it.
    pub file: String,
    pub line: u32,
    /// As the clause has it, such as `a[0:n]`.
    pub variable: String,
    /// Such as `tofrom`.
    pub kind: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Totals {
    /// The largest that it has been.
    pub bytes: u64,
    /// How often the directive ran.
    pub passes: u64,
    pub allocations: u64,
    pub copies_to: u64,
    pub copies_from: u64,
    pub bytes_copied: u64,
}
