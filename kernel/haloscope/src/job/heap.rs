//! `--memory`: checks the host heap with a preloaded allocator.

use anyhow::{Result, ensure};
use haloscope_analysis::Finding;
use haloscope_record::heap::{EXACT_VARIABLE, spell_ranges};
use haloscope_toolchain::{Host, unoptimised_code};

use super::{Job, Plan};

#[derive(Clone, Debug, clap::Args)]
#[group(id = "heap")]
pub struct Options {
    /// Check the host heap for double frees, use after free, overflows and leaks
    #[arg(long)]
    pub memory: bool,
}

pub fn prepare(plan: &mut Plan, host: &Host) -> Result<()> {
    // AddressSanitizer insists on being the first library, lest another takes `malloc` from it. It
    // leaves plain crashes to the freezer. Its search for leaks fails under a debugger, and in MPI
    // finds the library's own.
    let seeks_leaks = plan.linked.is_none() && !plan.is_debugged();
    let theirs = host.variable("ASAN_OPTIONS").unwrap_or_default();
    let settings = format!(
        "verify_asan_link_order=0:handle_segv=0:detect_leaks={}:{theirs}",
        u8::from(seeks_leaks)
    );
    plan.program.variables.insert("ASAN_OPTIONS".into(), settings);
    if plan.options.heap.memory {
        let symbols = plan.executable.as_ref().map(|it| &it.symbols);
        let mut names = symbols.iter().flat_map(|it| it.needed.iter().chain(&it.defined));
        ensure!(
            !names.any(|name| name == "__asan_init" || name == "__tsan_init"),
            "this program has a sanitizer, which checks its heap already. Leave out --memory."
        );
        ensure!(
            !plan.is_static(),
            "--memory cannot check a statically linked program. Link it without -static."
        );
        plan.program.preload.push(host.installed("libhaloscope_heap.so")?);
        let exact = spell_ranges(&unoptimised_code(plan.subject()));
        plan.program.variables.insert(EXACT_VARIABLE.into(), exact);
    }
    Ok(())
}

/// A run in which the checker never began must not look clean.
pub fn unwatched(job: &Job) -> Option<Finding> {
    let ranks = job.ranks_where(|rank| rank.ending.is_some() && !rank.is_heap_watched);
    let diagnosis = "It checks programs of your own that are linked dynamically, and not those that come with the system.";
    (job.plan.options.heap.memory && !ranks.is_empty()).then(|| {
        Finding::warning("heap.unchecked", "--memory has checked nothing.")
            .because(diagnosis)
            .on(ranks)
    })
}
