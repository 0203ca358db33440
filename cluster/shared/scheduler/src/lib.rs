//! How ranks get onto processors: what to say to schedulers and launchers, and how to read their
//! replies. Nothing here runs a command by itself.

mod batch;
pub mod binding;
mod launcher;
mod pbs;
mod slurm;
pub mod variables;

pub use batch::{Commands, End, Reply, Scheduler, State, Status};
pub use launcher::{Invocation, Launcher, Layout, Purpose};

pub type Environment = std::collections::BTreeMap<String, String>;
