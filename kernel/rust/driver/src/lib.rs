//! Rust cells, which evcxr evaluates in a process of its own.

mod cell;
mod diagnostics;
mod kit;
mod worker;
mod workplace;

pub use cell::{Cells, Setting};
pub use workplace::check_toolchain;
