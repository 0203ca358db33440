//! Starts a node's agent for a lead on another machine.

use std::fs::DirBuilder;
use std::io::ErrorKind;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::Path;

use anyhow::{Context, Result, ensure};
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
    match DirBuilder::new().mode(0o700).create(folder) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => {
            let is_ours = folder.symlink_metadata()?.uid() == nix::unistd::geteuid().as_raw();
            ensure!(is_ours, "{} on {host} belongs to another user", folder.display());
            // The scheduler counted this machine twice, and one agent serves it.
            return Ok(());
        }
        made => made.with_context(|| format!("cannot make {} on {host}", folder.display()))?,
    }
    // Told to end, it takes the way out that clears up.
    let ours = stream.try_clone()?;
    std::thread::spawn(move || {
        signals.forever().next().map(|_| ours.shutdown(std::net::Shutdown::Read))
    });
    let served = frame::send(&mut stream, &host)
        .map_err(anyhow::Error::from)
        .and_then(|()| crate::node::run(stream, folder));
    let _ = std::fs::remove_dir_all(folder);
    served
}
