//! The environment variables that steer the libraries inside a rank.

/// The rank's private folder. It is unset when a program runs outside Haloscope.
pub const RANK_DIR: &str = "HALOSCOPE_RANK_DIR";
/// The node's agent, which may trace the rank.
pub const AGENT_PID: &str = "HALOSCOPE_AGENT_PID";
/// The inode of the executable that the kernel takes for the program, if it has found one.
pub const PROGRAM: &str = "HALOSCOPE_PROGRAM";
/// Set where the program is a Python script.
pub const PYTHON: &str = "HALOSCOPE_PYTHON";
/// Where the program waits for a debugger, if it is to.
pub const HOLD: &str = "HALOSCOPE_HOLD";
/// Set to follow calls and launches without judging them.
pub const NO_CHECK: &str = "HALOSCOPE_NO_CHECK";
/// Set to note where ghosts land, and what is computed from them.
pub const FOLLOW_GHOSTS: &str = "HALOSCOPE_FOLLOW_GHOSTS";
/// Set to make standard sends synchronous and collectives synchronising.
pub const STRICT: &str = "HALOSCOPE_MPI_STRICT";
/// The path of the tracer's C layer. Without it the tracer only reports the world and holds the rank.
pub const LAYER: &str = "HALOSCOPE_MPI_LAYER";
/// The libraries that the layer links, separated by colons. It fits no other MPI.
pub const LAYER_NEEDS: &str = "HALOSCOPE_MPI_LAYER_NEEDS";
/// Set to have the calls at which MPI has a choice named. The one with this key makes another than
/// before. A seed may follow.
pub const OTHER_MATCH: &str = "HALOSCOPE_OTHER_MATCH";
/// The ranks that leave this remainder by [`LATE_CLASSES`] are late to post receives from any source.
pub const LATE_CLASS: &str = "HALOSCOPE_LATE_CLASS";
pub const LATE_CLASSES: u32 = 3;
/// Set to run the virtual GPU's blocks and threads backwards, and to look beyond each grid.
pub const OTHER_GPU_ORDER: &str = "HALOSCOPE_OTHER_GPU_ORDER";
