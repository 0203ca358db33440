//! `--memory`: checks the host heap with a preloaded allocator.

use anyhow::Result;
use haloscope_toolchain::Host;

use super::Plan;

#[derive(Clone, Debug, clap::Args)]
#[group(id = "heap")]
pub struct Options {}

pub fn prepare(_plan: &mut Plan, _host: &Host) -> Result<()> {
    Ok(())
}
