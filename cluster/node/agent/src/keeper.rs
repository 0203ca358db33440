//! Starts the lead of a job in an allocation, and clears up after it.
//!
//! A node's agent would do that, but the lead may be killed before there is one, with the launchers
//! already making their folders and starting wrappers.

use std::fs::File;
use std::process::Command;
use std::sync::Arc;

use anyhow::{Context, Result};
use signal_hook::consts::SIGTERM;

use crate::lead::LAUNCHER_PATIENCE;
use crate::process::own_program;
use crate::remains;

pub fn run() -> Result<()> {
    remains::adopt_orphans()?;
    // A scheduler ends a job by sending this to every process, and so to the lead too.
    signal_hook::flag::register(SIGTERM, Arc::default())?;
    let folder = remains::new_folder_name();
    let lead = Command::new(own_program()).arg("lead").arg(&folder).spawn();
    let mut lead = lead.context("cannot start the job's lead agent")?;
    // The kernel learns of the lead's death when the connection closes.
    nix::unistd::dup2_stdin(File::open("/dev/null")?)?;
    lead.wait()?;
    // At once too, since the scheduler's SIGKILL may be close behind.
    remains::remove_folder(&folder);
    // The launchers have had SIGTERM, and are ending what they started on other nodes.
    remains::await_descendants(LAUNCHER_PATIENCE);
    remains::end_descendants();
    remains::remove_folder(&folder);
    Ok(())
}
