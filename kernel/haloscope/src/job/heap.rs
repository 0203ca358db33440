//! `--memory`: checks the host heap with a preloaded allocator.

use anyhow::Result;
use haloscope_record::heap::EXACT_VARIABLE;
use haloscope_toolchain::Host;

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
        if std::fs::read(&plan.program.path).is_ok_and(|program| takes_any_alignment(&program)) {
            plan.program.variables.insert(EXACT_VARIABLE.into(), "1".into());
        }
    }
    Ok(())
}

/// Optimising, GCC counts on `malloc` aligning to 16 bytes. Its flags are in the debug information.
fn takes_any_alignment(program: &[u8]) -> bool {
    let strings = || program.split(|&byte| byte == 0);
    let optimised = |producer: &[u8]| {
        let mut flags = producer.split(|&byte| byte == b' ');
        flags.rfind(|flag| flag.starts_with(b"-O")).is_some_and(|level| level != b"-O0")
    };
    let by_gcc = |text: &&[u8]| text.starts_with(b"GNU C") || text.starts_with(b"GNU Fortran");
    strings().any(|name| name == b".debug_str") && !strings().filter(by_gcc).any(optimised)
}
