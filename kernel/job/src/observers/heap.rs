//! `--memory`: checks the host heap with a preloaded allocator.

use anyhow::{Result, ensure};
use haloscope_base::heap::{EXACT_VARIABLE, spell_ranges};
use haloscope_base::{Fact, Finding, Rank, RankSet};
use haloscope_binary::unoptimised_code;
use haloscope_report::Output;

use super::Observer;
use crate::Job;
use crate::plan::Plan;

/// The ranks in which the checker has begun.
#[derive(Default)]
struct Heap(RankSet);

pub(super) fn prepare(plan: &mut Plan, _: &Output) -> Result<Option<Box<dyn Observer>>> {
    // AddressSanitizer insists on being the first library, lest another takes `malloc` from it. It
    // leaves plain crashes to the freezer. Its search for leaks fails under a debugger, and in MPI
    // finds the library's own.
    let seeks_leaks = plan.linked.is_none() && plan.launch.start.is_none();
    let theirs = plan.host.variable("ASAN_OPTIONS").unwrap_or_default();
    let settings = format!(
        "verify_asan_link_order=0:handle_segv=0:detect_leaks={}:{theirs}",
        u8::from(seeks_leaks)
    );
    plan.set("ASAN_OPTIONS", settings);
    if !plan.launch.options.memory {
        return Ok(None);
    }
    let has = |name| plan.launch.executable.as_ref().is_some_and(|it| it.symbols.has(name));
    ensure!(
        !has("__asan_init") && !has("__tsan_init"),
        "this program has a sanitizer, which checks its heap already. Leave out --memory."
    );
    ensure!(
        !plan.launch.is_static(),
        "--memory cannot check a statically linked program. Link it without -static."
    );
    plan.preload("libhaloscope_heap.so")?;
    plan.set(EXACT_VARIABLE, spell_ranges(&unoptimised_code(plan.launch.subject())));
    Ok(Some(Box::new(Heap::default())))
}

impl Observer for Heap {
    fn hear(&mut self, rank: Rank, fact: &Fact) {
        self.0.extend((*fact == Fact::HeapWatched).then_some(rank));
    }

    /// A run in which the checker never began must not look clean.
    fn findings(&mut self, job: &mut Job) -> Result<Vec<Finding>> {
        let ended = job.ranks_where(|rank| rank.ending.is_some());
        let ranks: RankSet = ended.iter().filter(|&rank| !self.0.contains(rank)).collect();
        let diagnosis = "It checks programs of your own that are linked dynamically, and not those that come with the system.";
        let finding =
            Finding::warning("heap.unchecked", "--memory has checked nothing.").because(diagnosis);
        Ok(Vec::from_iter((!ranks.is_empty()).then(|| finding.on(ranks))))
    }
}
