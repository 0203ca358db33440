//! Decides whether the iterations of a loop may run at once, and how its variables must be shared.
//!
//! One iteration is executed with symbols for values (`iteration`), which gives every access that
//! it may make. Pairs of accesses are then tested for meeting in two iterations (`dependence`), and
//! variables that do meet for being scratch space or accumulators (`classify`).
//!
//! Whatever is not understood is a doubt or an obstacle, never a pass. Nothing here does I/O.

mod alias;
mod classify;
mod cover;
mod dependence;
mod iteration;
mod liveness;
mod polynomial;
pub mod program;
mod scope;
mod solver;
mod usage;
mod visit;

pub use classify::scope;
pub use scope::{Class, Conflict, Obstacle, Scope, Scoped, Touch};
pub use visit::{Node, loops, walk};
