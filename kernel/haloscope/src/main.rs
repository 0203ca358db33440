//! Haloscope: a Jupyter kernel for finding bugs in MPI and GPU programs.
//!
//! `docs/architecture.md` shows the way from a cell to a rank and back.

mod cli;
mod jupyter;

fn main() -> std::process::ExitCode {
    cli::main()
}
