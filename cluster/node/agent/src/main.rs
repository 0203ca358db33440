//! What runs on the nodes.
//!
//! ```text
//! kernel -- [holder -- keeper] -- lead --+-- node ---- rank wrapper -- program
//!                                        `-- launcher ----'
//! ```
//!
//! The holder is an allocation's batch job; on one machine the kernel starts the lead itself.
//! Each process ends what it started as soon as its connection upwards closes.

mod arrays;
mod debug;
mod growth;
mod history;
mod holder;
mod keeper;
mod lead;
mod logs;
mod mpi;
mod node;
mod process;
mod rank;
mod remains;
mod remote;
mod sanitizer;
mod wrapper;

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use clap::Parser;
use haloscope_wire::lead::Folder;

/// Started by the Haloscope kernel and by launchers, not by hand.
#[derive(Parser)]
#[command(version)]
enum Role {
    /// Keeps an allocation, and starts a lead for each kernel that connects.
    Hold {
        folder: PathBuf,
        /// Give the allocation back after this many seconds without use.
        #[arg(long)]
        idle: u64,
        /// Dial the kernels, where they cannot dial the nodes.
        #[arg(long)]
        call_back: bool,
    },
    /// Starts a lead in an allocation, and clears up after it.
    Keep,
    /// Runs one job for the kernel at the other end of standard input.
    Lead { folder: Option<PathBuf> },
    /// Looks after this machine's ranks for the lead at the other end of standard input.
    Node { folder: PathBuf },
    /// The same, for a lead on another machine.
    RemoteNode { folder: PathBuf, lead: String, key: PathBuf },
    /// Starts one rank.
    Rank {
        folder: PathBuf,
        /// Wait for the node's agent, which is starting at the same time.
        #[arg(long)]
        wait: bool,
    },
    /// Becomes a rank's program, under compute-sanitizer.
    Sanitized { folder: PathBuf, preload: String, command: Vec<OsString> },
}

fn main() -> anyhow::Result<()> {
    match Role::parse() {
        Role::Hold { folder, idle, call_back } => {
            holder::run(&Folder(folder), Duration::from_secs(idle), call_back)
        }
        Role::RemoteNode { folder, lead, key } => remote::run(&folder, &lead, &key),
        Role::Sanitized { folder, preload, command } => {
            sanitizer::become_program(&folder, &preload, &command)
        }
        Role::Keep => keeper::run(),
        Role::Lead { folder } => lead::run(
            process::standard_input_socket()?,
            folder.unwrap_or_else(remains::new_folder_name),
        ),
        Role::Node { folder } => {
            node::claim(&folder)?;
            node::run(process::standard_input_socket()?, &folder)
        }
        Role::Rank { folder, wait } => std::process::exit(wrapper::run(&folder, wait)?),
    }
}
