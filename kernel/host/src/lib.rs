//! The machine beside the notebook: its environment, files, child processes and cache.

pub mod cache;
pub mod files;
mod host;
pub mod patch;
pub mod process;
pub mod secrets;
pub mod sweeper;
pub mod text;
mod witness;

pub use host::{Environment, Host};
pub use witness::{Witness, file_in_memory};

pub fn hostname() -> anyhow::Result<String> {
    Ok(nix::unistd::gethostname()?.to_string_lossy().into_owned())
}
