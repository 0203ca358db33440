//! What runs on the nodes.
//!
//! ```text
//! kernel -- lead --+-- node ---- rank wrapper -- program
//!                  `-- launcher ----'
//! ```
//!
//! Each process ends what it started as soon as its connection upwards closes.

mod arrays;
mod debug;
mod lead;
mod mpi;
mod node;
mod process;
mod rank;
mod symbols;
mod wrapper;

use std::path::PathBuf;

use clap::Parser;

/// Started by the Haloscope kernel and by launchers, not by hand.
#[derive(Parser)]
#[command(version)]
enum Role {
    /// Runs one job for the kernel at the other end of standard input.
    Lead,
    /// Looks after this machine's ranks for the lead at the other end of standard input.
    Node { folder: PathBuf },
    /// Starts one rank.
    Rank { folder: PathBuf },
}

fn main() -> anyhow::Result<()> {
    match Role::parse() {
        Role::Lead => lead::run(process::standard_input_socket()?),
        Role::Node { folder } => node::run(process::standard_input_socket()?, &folder),
        Role::Rank { folder } => std::process::exit(wrapper::run(&folder)?),
    }
}
