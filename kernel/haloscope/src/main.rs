//! Haloscope: a Jupyter kernel for finding bugs in MPI and GPU programs.
//!
//! `docs/architecture.md` shows the way from a cell to a rank and back.

mod arrays;
mod assist;
mod cli;
mod cluster;
mod export;
mod files;
mod job;
mod jupyter;
mod lab;
mod magics;
mod notebook;
mod output;
mod patch;
mod report;
mod rust;
mod secrets;
mod session;
mod shell;
mod syntax;
#[cfg(test)]
mod testing;

fn main() -> std::process::ExitCode {
    cli::main()
}
