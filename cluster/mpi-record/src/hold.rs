//! The hold after `MPI_Init`: the rank waits for as long as a file in its folder exists.

use std::path::Path;
use std::time::Duration;
use std::{fs, io};

const FILE: &str = "held";
const NAP: Duration = Duration::from_millis(2);

/// Called by the rank. Returns when the agent releases it.
pub fn wait(rank_dir: &Path) -> io::Result<()> {
    let (draft, file) = (rank_dir.join("holding"), rank_dir.join(FILE));
    fs::write(&draft, std::process::id().to_string())?;
    fs::rename(draft, &file)?;
    while file.exists() {
        std::thread::sleep(NAP);
    }
    Ok(())
}

/// The process that is held. It is not the rank's first one if a script started the program.
pub fn held(rank_dir: &Path) -> Option<u32> {
    fs::read_to_string(rank_dir.join(FILE)).ok()?.parse().ok()
}

pub fn release(rank_dir: &Path) -> io::Result<()> {
    fs::remove_file(rank_dir.join(FILE))
}
