//! How compiled device code describes itself to the runtime, and what it calls there.

use std::ffi::{c_char, c_void};

use crate::debug::MAX_THREADS;

/// Changes with any layout in this file.
pub const VERSION: u64 = 2;

/// The shared memory of a block, static and dynamic together.
pub const SHARED_BYTES: usize = 64 << 10;
/// The unused bytes after each variable of a checked module.
pub const RED_ZONE: usize = 1024;

/// The device code of one source file. Every field is a word, as in the tables that it points to.
#[repr(C)]
pub struct Module {
    pub version: u64,
    /// The same text stands in for the code object in the host code.
    pub id: *const c_char,
    /// Separated by commas.
    pub targets: *const c_char,
    pub wavefront: u64,
    pub checked: u64,
    /// 1 if it was built by `nvcc`.
    pub cuda: u64,
    pub kernels: *const Kernel,
    pub kernel_count: usize,
    pub variables: *const Variable,
    pub variable_count: usize,
    /// The variables of [`INDICES`].
    pub indices: [*mut [u32; 3]; 4],
    /// Null unless checked, like the bounds of the two sections of code.
    pub dynamic_shared: *mut u8,
    pub kernel_code: [usize; 2],
    pub function_code: [usize; 2],
}

pub const INDICES: [&str; 4] = ["threadIdx", "blockIdx", "blockDim", "gridDim"];

#[repr(C)]
pub struct Kernel {
    /// Mangled.
    pub name: *const c_char,
    pub style: Style,
    /// Of the type that the style gives.
    pub run: *const c_void,
    /// The kernel's own first instruction, if checked.
    pub entry: usize,
    pub shared_bytes: usize,
    pub max_threads: u64,
    /// For [`Style::Regions`], the memory that a block's threads keep between regions.
    pub frame_bytes: usize,
    /// A bit for each parameter that is a 32-bit integer.
    pub int_parameters: u64,
    /// A bit for each parameter that is a 64-bit integer.
    pub long_parameters: u64,
    pub parameter_bytes: *const usize,
    pub parameter_count: usize,
}

#[repr(u64)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Style {
    /// A [`RunThread`] that never waits for another thread.
    Threads,
    /// A [`RunThread`] that needs a stack of its own.
    Fibers,
    /// A [`RunRow`]: the threads of a row are a loop.
    Rows,
    /// The same, and a row may span blocks: the kernel uses only the global index along x.
    LongRows,
    /// A [`RunRow`] that takes the threads at [`Row::position`] to their next meeting.
    Regions,
    /// `Regions` that serve only to move a loop, which is not worth it in a small block. Given no
    /// lanes, it is `Rows`.
    RowsOrRegions,
    LongRowsOrRegions,
}

pub type Arguments = *const *const c_void;
pub type RunThread = unsafe extern "C" fn(Arguments);
pub type RunRow = unsafe extern "C" fn(Arguments, *const Row, *mut Lanes, frame: *mut u8);

/// Threads that differ only in x.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct Row {
    /// In the order of [`INDICES`], with the first thread's `threadIdx`.
    pub indices: [[u32; 3]; 4],
    /// One more than the last thread's x.
    pub end: u32,
    /// The linear index of the row's thread with x = 0.
    pub base: u32,
    pub position: u32,
}

/// Where the threads of a block wait, and what they exchange there.
#[repr(C, align(64))]
pub struct Lanes {
    /// See [`position`].
    pub positions: [i16; MAX_THREADS],
    /// What each thread brings to a meeting, and then what it takes away.
    pub values: [u64; MAX_THREADS],
    /// The lane whose value it wants, or [`BALLOT`].
    pub sources: [u8; MAX_THREADS],
}

/// As a source lane, asks for a mask of the lanes whose value is not 0.
pub const BALLOT: u8 = 64;

/// Places where threads meet, numbered in source order. The lanes at the lowest run first, which
/// lets a wavefront that has diverged come together again.
pub mod position {
    pub const START: i16 = 0;
    /// Set where values are exchanged.
    pub const EXCHANGE: i16 = 1;
    /// Set at a barrier.
    pub const BARRIER: i16 = 0x4000;
    pub const FINISHED: i16 = i16::MAX;
    /// The bits of a position on fibers that count within a function. The rest name the function.
    pub const LOCAL_BITS: u32 = 16;
    /// Set in a function that is not the user's.
    pub const IN_LIBRARY: u32 = 1 << 31;
}

/// What the checkers make of an access to CUDA Fortran's shared memory.
#[repr(C)]
pub enum SharedVerdict {
    Fine,
    Unwritten,
    /// With the earlier access of the two.
    Race {
        thread: [u32; 3],
        wrote: bool,
        caller: usize,
    },
}

#[repr(C)]
pub struct Variable {
    /// Mangled.
    pub name: *const c_char,
    pub address: *mut u8,
    pub bytes: usize,
    pub space: Space,
}

#[repr(u64)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Space {
    Global,
    Shared,
    /// Strings, tables of virtual functions and the like.
    Literal,
}

/// A load or store in checked code.
#[repr(C)]
pub struct Site {
    /// For the runtime, and 0 at first.
    pub cache: [usize; 2],
    pub bytes: usize,
    pub access: Access,
    /// The variable that the address was computed from, if the compiler can tell.
    pub variable: usize,
    pub position: u64,
}

#[repr(u64)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    Read,
    Write,
    VolatileRead,
    VolatileWrite,
    /// The source of a structure's copy, padding included.
    BulkRead,
    /// A store whose value the runtime is not told.
    BulkWrite,
    AtomicRead,
    AtomicWrite,
    AtomicUpdate,
    /// Compare-and-swap, minimum and maximum, which are commonly preceded by a plain look.
    AtomicRetry,
    /// A load whose value is only stored again.
    CopiedRead,
}
