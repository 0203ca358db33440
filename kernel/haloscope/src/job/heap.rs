//! `--memory`: checks the host heap with a preloaded allocator.

use anyhow::Result;
use haloscope_record::heap::{EXACT_VARIABLE, spell_ranges};
use haloscope_toolchain::{Host, unoptimised_code};

use super::Plan;

#[derive(Clone, Debug, clap::Args)]
#[group(id = "heap")]
pub struct Options {
    /// Check the host heap for double frees, use after free, overflows and leaks
    #[arg(long)]
    pub memory: bool,
}

pub fn prepare(plan: &mut Plan, host: &Host) -> Result<()> {
    if plan.options.heap.memory {
        plan.program.preload.push(host.installed("libhaloscope_heap.so")?);
        let exact = spell_ranges(&unoptimised_code(&plan.program.path));
        plan.program.variables.insert(EXACT_VARIABLE.into(), exact);
    }
    Ok(())
}
