//! Rust cells, which evcxr evaluates in a process of its own.

pub mod cell;
mod diagnostics;
pub mod kit;
mod worker;
mod workplace;

pub use cell::{complete, run_cell};
pub use workplace::check_toolchain;

/// What the session keeps from cell to cell.
#[derive(Default)]
pub struct Memory {
    /// Started by the first Rust cell.
    worker: Option<worker::Worker>,
}
