//! Starts a node's agent for a lead on another machine.

use std::path::Path;

use anyhow::{Context, Result};
use haloscope_tunnel::Access;
use haloscope_wire::frame;
use signal_hook::consts::{SIGHUP, SIGTERM};
use signal_hook::iterator::Signals;

pub fn run(folder: &Path, lead: &str, key: &Path) -> Result<()> {
    let host = nix::unistd::gethostname()?.to_string_lossy().into_owned();
    let mut signals = Signals::new([SIGTERM, SIGHUP])?;
    let access = Access::read(key)?;
    let dialled = access.dial(lead);
    let mut stream = dialled.with_context(|| format!("{host} cannot reach {lead}"))?.stream;
    let unmade = || format!("cannot make {} on {host}", folder.display());
    if !crate::node::claim(folder).with_context(unmade)? {
        // The scheduler counted this machine twice, and one agent serves it.
        return Ok(());
    }
    // Told to end, it takes the way out that clears up.
    let ours = stream.try_clone()?;
    std::thread::spawn(move || {
        signals.forever().next().map(|_| ours.shutdown(std::net::Shutdown::Read))
    });
    // If the lead has gone, the node's agent finds that out.
    let _ = frame::send(&mut stream, &host);
    crate::node::run(stream, folder)
}
