//! What a debugger reads and writes in a rank to look inside kernels.
//!
//! Kernels of a checked build are unoptimised, and run on the host thread that launched them.
//! `threadIdx`, `blockIdx`, `blockDim`, `gridDim` and `__shared__` variables are plain globals.
//!
//! A block that may reach a breakpoint is *stepped*: each thread has a fiber and parks before every
//! source line, and the wavefronts take turns to run one line. So when a thread stops, all others
//! of its block have a frame, at or near the same line. None ends before all have.
//!
//! The order of threads can change results. So a second run steps the blocks that the first did, and
//! keeps to the usual order in another until it has come to the moment that is wanted there.

/// The runtime's exported [`State`].
pub const STATE_SYMBOL: &str = "haloscope_gpu_state";
/// An empty function, called once every thread of [`Control::target_block`] is at its first line.
pub const REACHED_SYMBOL: &str = "haloscope_gpu_reached";
/// The ELF section of checked kernels.
pub const KERNEL_SECTION: &str = "haloscope_kernels";
/// The ELF section of the device functions that they call.
pub const FUNCTION_SECTION: &str = "haloscope_functions";

pub const MAX_THREADS: usize = 1024;
pub const MAX_BREAKPOINTS: usize = 64;

#[repr(C)]
pub struct State {
    pub control: Control,
    pub launch: Launch,
    /// By linear index in the block, x fastest. Valid while [`Launch::stepped`] is 1.
    pub threads: [Thread; MAX_THREADS],
}

/// Written by the debugger at any time. The runtime looks at it before each block.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct Control {
    /// Set it to 1 at a stop. The runtime clears it when the wavefront has finished the line, so a
    /// breakpoint with the condition `*(int *) &haloscope_gpu_state == 0` stops once per wavefront.
    pub quiet: u32,
    /// 1 steps every block, whatever the breakpoints, as a watchpoint on device memory needs.
    pub step_all: u32,
    /// One more than the linear index of a later block to run on to, or 0. Blocks before it are not
    /// stepped. The runtime clears it on arrival, and at the end of the launch.
    pub target_block: u64,
    /// The addresses of breakpoints, ended by 0 unless full. Those in host code are ignored.
    pub breakpoints: [u64; MAX_BREAKPOINTS],
}

#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct Launch {
    /// Counts launches from 1.
    pub serial: u64,
    /// The address of the running kernel's demangled name, a C string; 0 between launches.
    pub name: u64,
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub wavefront: u32,
    /// Counted over the node.
    pub device: u32,
    /// The linear index of the running block, x fastest. Blocks run in rising order.
    pub current_block: u64,
    /// The linear index of the running thread in its block.
    pub current_thread: u32,
    /// 1 if the running block is stepped.
    pub stepped: u32,
    /// Counts the turns of wavefronts: two stops with the same value are of one wavefront and line.
    pub turn: u64,
    /// The address of the `threadIdx` that the kernel reads. Restore it after changing it.
    pub thread_index: u64,
    /// The address of the block's dynamic shared memory.
    pub dynamic_shared: u64,
    pub dynamic_shared_bytes: u64,
}

/// With `pc`, `sp` and `fp` in its registers, a debugger unwinds a parked thread: through frames of
/// the runtime, the user's device functions, the kernel, and on to the host code that launched it.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct Thread {
    /// One of the constants below.
    pub status: u64,
    pub pc: u64,
    pub sp: u64,
    pub fp: u64,
    /// Where the user's code goes on. Parked before a line, this is that line's first instruction.
    pub resume: u64,
    /// How many lines it has begun, where they are counted.
    pub lines: u64,
}

impl Thread {
    pub const NOT_STARTED: u64 = 0;
    /// Its registers are the host thread's.
    pub const RUNNING: u64 = 1;
    pub const PARKED: u64 = 2;
    pub const AT_BARRIER: u64 = 3;
    /// At the kernel's closing brace, with its frame intact.
    pub const LEAVING: u64 = 4;
    pub const FINISHED: u64 = 5;
}
