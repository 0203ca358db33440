//! How ranks get onto processors: what to say to schedulers and launchers, and how to read their
//! replies. Nothing here runs a command by itself.

mod batch;
pub mod binding;
mod launcher;
mod pbs;
mod slurm;
mod status;
pub mod variables;

pub use batch::Scheduler;
pub use launcher::{Invocation, Launcher, Layout, Purpose};
pub use status::{Commands, End, Reply, State, Status};

pub type Environment = std::collections::BTreeMap<String, String>;
