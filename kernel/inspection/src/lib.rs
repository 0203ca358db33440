//! Plain data about stopped ranks, and how it is merged across them. Nothing here does I/O.

mod control;
mod frame;
mod stacks;
mod threads;
mod values;

pub use control::{
    Action, Breakpoint, BreakpointId, Motion, Placement, Reason, Site, Stop, TraceRow,
};
pub use frame::{Frame, Language, Origin, fold_libraries};
pub use stacks::{Branch, StackGroup, group_stacks, stack_tree};
pub use threads::{Extent, Focusing, GpuPlace, HostThread, Index, Lane, LaneState, Threads};
pub use values::{Comparison, Reading, ValueGroup, Variable, compare, shorten_floats};
