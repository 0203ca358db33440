//! How ranks get onto processors.

mod launcher;

pub use launcher::{Invocation, Launcher, rank_from_environment};
