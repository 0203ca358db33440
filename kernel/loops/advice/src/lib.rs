//! From a hot loop to a checked OpenMP directive.

mod insert;
mod profile;
mod ranking;
mod runs;
mod scaling;
mod scope;
mod sources;
mod target;
mod trace;
mod verdict;
mod workbench;

pub use profile::Profile;
pub use scope::Question;
pub use workbench::{Memory, Workbench};
