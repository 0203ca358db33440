//! Plain data about stopped ranks, and how it is merged across them. Nothing here does I/O.

mod control;
mod frame;
mod groups;
mod loops;
mod operand;
mod place;
mod stacks;
mod threads;
mod typed;
mod values;

pub use control::{
    Action, Aim, Breakpoint, BreakpointId, Change, Hit, Motion, Placement, Reason, Site, Stop,
    TraceRow,
};
pub use frame::{Frame, LAUNCH_STUB, Origin};
pub use groups::group_ranks;
pub use loops::loop_around;
pub use operand::start_of_operand;
pub use place::{Place, mpi_name};
pub use stacks::{Branch, StackGroup, group_stacks, stack_tree};
pub use threads::{
    Extent, Focusing, GpuPlace, HostThread, Index, Lane, LaneState, Progress, Threads,
};
pub use typed::{split_condition, split_expressions, split_place};
pub use values::{Comparison, Reading, ValueGroup, Variable, compare, shorten_floats};
