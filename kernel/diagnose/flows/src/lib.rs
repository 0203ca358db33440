//! Compares a run with its *reference* value by value, and follows the first difference to its cause.
//!
//! It needs no layout. A line that works out a cell from the same operands gets the same bits on any
//! number of ranks, so each operation of the reference must have a twin in the run. The run may have
//! more, as it computes in its ghosts. An operation with no twin matters only if it leads, through
//! others with none, to a later step's fields or to the output.

mod cause;
mod comparison;
mod graph;
mod matching;
mod results;
mod transcript;
mod ways;

pub use cause::{Aspect, Cause, Clash, Fault, Moment, Role, Suspect};
pub use comparison::{Comparison, Judgement, Patch, Setting};
pub use graph::Graph;
pub use results::{Difference, Growth, Sampled, compare_outputs, compare_samples, reductions};
pub use transcript::{SiteId, Sites, Transcript};
