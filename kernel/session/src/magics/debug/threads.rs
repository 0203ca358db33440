use std::collections::BTreeMap;

use anyhow::Result;
use haloscope_inspection::{GpuPlace, HostThread, Lane, LaneState, Progress, group_ranks};
use haloscope_report::{Block, Entry, Report, Table, Tone, counted};
use serde_json::{Value, json};

use super::Ranks;
use crate::magics::Magic;
use crate::session::Session;
use crate::syntax::Role;

const MOST_RUNS: usize = 8;

/// Show where the threads of a GPU kernel are, or the host's threads
///
/// In a kernel: the grid, which blocks have finished, and the line that each wavefront of the running
/// block is about to run. The virtual GPU runs one block at a time, and a real one many.
#[derive(clap::Parser)]
#[command(name = "threads")]
pub struct Threads {
    #[command(flatten)]
    ranks: Ranks,
}

impl Magic for Threads {
    fn role(&self) -> Role {
        Role::Looks
    }

    fn run(self, session: &mut Session) -> Result<Report> {
        let job = session.job()?;
        let ranks = job.choose_to_look(self.ranks.wanted())?;
        let mut report = Report::default();
        let mut fields = BTreeMap::new();
        let mut views = Vec::new();
        for (rank, mut threads) in job.threads(&ranks)? {
            fields.insert(
                rank,
                json!({"host": threads.host.len(), "gpu": threads.gpu.as_ref().map(launch_json)}),
            );
            // Ranks on different devices are still at the same place.
            threads.gpu.iter_mut().for_each(|gpu| gpu.device = 0);
            views.push((rank, threads));
        }
        for (threads, ranks) in group_ranks(views) {
            let title = match &threads.gpu {
                Some(gpu) => {
                    let device = if threads.real.is_some() { "GPU" } else { "virtual GPU" };
                    format!("Kernel `{}` on {}, on the {device}", gpu.kernel, ranks.named())
                }
                None => format!("Host threads of {}", ranks.named()),
            };
            report.blocks.push(Block::Headline(Tone::Plain, title));
            report.blocks.extend(match &threads.gpu {
                Some(gpu) => kernel(gpu, &threads.lanes, threads.real.as_ref()),
                None => vec![host(&threads.host).into()],
            });
        }
        Ok(report.field("threads", fields))
    }
}

fn launch_json(gpu: &GpuPlace) -> Value {
    let mut fields = json!(gpu);
    fields["threads"] = json!(gpu.grid.count() * gpu.block_size.count());
    fields["wavefronts"] = json!(gpu.grid.count() * gpu.wavefronts_per_block());
    fields
}

fn kernel(gpu: &GpuPlace, lanes: &[Lane], real: Option<&Progress>) -> Vec<Block> {
    let blocks = gpu.grid.count();
    let totals = format!(
        "A grid of {} blocks with {} threads each: {} in all, in {} of {} lanes.",
        gpu.grid,
        gpu.block_size,
        counted((blocks * gpu.block_size.count()) as usize, "thread"),
        counted((blocks * gpu.wavefronts_per_block()) as usize, "wavefront"),
        gpu.wavefront_size
    );
    if lanes.is_empty() {
        let note = "It was caught at full speed. Set a breakpoint in it to see its threads.";
        return vec![Block::Text(totals), Block::Note(note.into())];
    }
    let mut table = Table::new(["blocks", "wavefront", "threads", "where", ""]);
    let others = |table: &mut Table, first: u64, end: u64, state: &str| match end - first {
        0 => {}
        1 => table.row([&gpu.grid.index(first).to_string(), "all", "all", state]),
        _ => table.row([
            &format!("{} to {}", gpu.grid.index(first), gpu.grid.index(end - 1)),
            "all",
            "all",
            state,
        ]),
    };
    let runs = runs_of_blocks(gpu, real);
    for &(first, end, state) in runs.iter().filter(|run| run.0 < gpu.block) {
        others(&mut table, first, end.min(gpu.block), state);
    }
    for (wavefront, lanes) in (0..).zip(lanes.chunks(gpu.wavefront_size as usize)) {
        for (lane, threads) in group_ranks((wavefront * gpu.wavefront_size..).zip(lanes)) {
            let line = lane.location.as_ref().map(ToString::to_string).unwrap_or_default();
            let state = match lane.state {
                LaneState::NotStarted => "not started".to_owned(),
                LaneState::Active if line.is_empty() => "in a library".to_owned(),
                LaneState::Active => line,
                LaneState::Masked => "waiting for its wavefront to leave a branch".to_owned(),
                LaneState::AtBarrier => format!("waiting at the barrier {line}"),
                LaneState::Finished => "finished".to_owned(),
            };
            let focus = if threads.contains(gpu.thread) {
                format!("← thread {}", gpu.block_size.index(gpu.thread.into()))
            } else {
                String::new()
            };
            table.row([
                gpu.grid.index(gpu.block).to_string(),
                wavefront.to_string(),
                threads.to_string(),
                state,
                focus,
            ]);
        }
    }
    for &(first, end, state) in runs.iter().filter(|run| run.1 > gpu.block) {
        others(&mut table, first.max(gpu.block + 1), end, state);
    }
    vec![Block::Text(totals), table.into()]
}

/// The first block, the end and the state of each run of blocks that are alike.
fn runs_of_blocks(gpu: &GpuPlace, real: Option<&Progress>) -> Vec<(u64, u64, &'static str)> {
    let blocks = gpu.grid.count();
    let Some(Progress { resident, begun }) = real else {
        return vec![(0, gpu.block, "finished"), (gpu.block + 1, blocks, "not started")];
    };
    if resident.len() > MOST_RUNS {
        return vec![(0, *begun, "running or finished"), (*begun, blocks, "not started")];
    }
    let (mut runs, mut next) = (Vec::new(), 0);
    for run in resident {
        runs.extend([(next, run.start, "finished"), (run.start, run.end, "running")]);
        next = run.end;
    }
    runs.extend([(next, *begun, "finished"), (*begun, blocks, "not started")]);
    runs
}

fn host(threads: &[HostThread]) -> Table {
    let mut table = Table::new(["threads", "where", ""]);
    for (thread, numbers) in group_ranks((0..).zip(threads)) {
        let place = thread
            .frame
            .as_ref()
            .map_or_else(|| "in a library".into(), |frame| Entry::code(frame.to_string()));
        table.row([
            numbers.to_string().into(),
            place,
            if thread.in_focus { "← focus" } else { "" }.into(),
        ]);
    }
    table
}
