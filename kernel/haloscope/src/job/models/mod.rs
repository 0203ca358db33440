//! What SYCL, OpenMP offload and CUDA Fortran add to a job.

mod maps;
mod notes;
mod races;
mod sycl;
mod sycl_trace;

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, bail, ensure};
use haloscope_analysis::{Finding, Rank, merge_across_ranks};
use haloscope_record::offload::{self, Fact};
use haloscope_toolchain::Host;
use haloscope_toolchain::models::{Uses, offload_compiler};

use super::{Job, Plan};
use crate::output::Stream;
use crate::report::{Block, Report, Tone};

const LONGEST_LINE: usize = 64 << 10;

#[derive(Clone, Debug, Default, clap::Args)]
#[group(id = "models")]
pub struct Options {
    /// The device for SYCL (`cpu`, `gpu` or a selector such as `opencl:0`) or OpenMP offload (a number, or `host`)
    #[arg(long, value_name = "DEVICE")]
    device: Option<String>,
    /// Show the calls that the SYCL runtime makes, as a table
    #[arg(long)]
    runtime_trace: bool,
    /// Keep SYCL kernels that were compiled just in time, for the next run
    #[arg(long)]
    jit_cache: bool,
}

pub struct State {
    uses: Uses,
    /// With the variables that the ranks have.
    host: Host,
    /// Those that no report has shown yet.
    notes: Vec<Finding>,
    has_said_limits: bool,
    /// Each with whether it is a GPU.
    devices: BTreeSet<(String, bool)>,
    sycl: sycl::State,
    trace: Option<sycl_trace::Trace>,
    maps: maps::Maps,
    races: Option<races::Races>,
    /// Output that waits for its line's end.
    unfinished: BTreeMap<(Rank, bool), Vec<u8>>,
}

pub fn prepare(plan: &mut Plan, host: &Host) -> Result<State> {
    let (uses, options) = (Uses::of(plan.subject()), &plan.options.models);
    let mut host = host.clone();
    let mut variables: Vec<(&str, String)> = Vec::new();
    ensure!(uses.sycl || !options.jit_cache, "--jit-cache is for SYCL programs, and this is none");
    ensure!(
        uses.sycl || uses.offload || !(options.runtime_trace || options.device.is_some()),
        "--device and --runtime-trace are for SYCL and OpenMP offload, and this program uses neither"
    );
    if uses.sycl {
        variables.extend(sycl::variables(options, &host));
    } else if let Some(device) = &options.device {
        variables.push(match device.parse::<u32>() {
            Ok(_) => ("OMP_DEFAULT_DEVICE", device.clone()),
            Err(_) if device == "host" => ("OMP_TARGET_OFFLOAD", "disabled".into()),
            Err(_) => {
                bail!("an OpenMP device is a number from 0, or `host`; `{device}` is neither")
            }
        });
    }
    if let Some((_, libraries)) = uses.offload.then(|| offload_compiler(&host).ok()).flatten() {
        // The offload runtime reaches its tools through a `libomp.so` that Debian keeps off the path.
        let before =
            host.variable("LD_LIBRARY_PATH").map(|path| format!("{path}:")).unwrap_or_default();
        variables.push(("LD_LIBRARY_PATH", format!("{before}{}", libraries.display())));
    }
    if uses.thread_sanitizer {
        variables.extend(races::variables(&host));
    }
    if uses.sycl || uses.offload {
        plan.program.preload.push(host.installed(offload::LIBRARY)?);
    }
    for (name, value) in variables {
        plan.program.variables.insert(name.into(), value.clone());
        host.environment.insert(name.into(), value);
    }
    let is_traced = uses.sycl && host.variable(sycl_trace::VARIABLE).is_some_and(|it| it != "0");
    Ok(State {
        uses,
        notes: notes::on_variables(uses, &host),
        host,
        has_said_limits: false,
        devices: BTreeSet::new(),
        sycl: sycl::State::default(),
        trace: is_traced.then(Default::default),
        maps: maps::Maps::default(),
        races: uses.thread_sanitizer.then(Default::default),
        unfinished: BTreeMap::new(),
    })
}

impl State {
    pub fn note(&mut self, rank: Rank, fact: Fact) {
        match fact {
            Fact::Device { name, is_gpu } => drop(self.devices.insert((name, is_gpu))),
            Fact::Preparing => self.sycl.begin(rank),
            Fact::Prepared { seconds, just_in_time } => self.sycl.end(rank, seconds, just_in_time),
            Fact::Mapped(map, totals) => self.maps.note(rank, map, totals),
        }
    }

    /// Takes out of a rank's output what a runtime wrote there and a report shows better.
    pub fn sift<'a>(&mut self, rank: Rank, stream: Stream, bytes: &'a [u8]) -> Cow<'a, [u8]> {
        if self.uses.sycl {
            self.sycl.overhear(rank, &String::from_utf8_lossy(bytes));
        }
        let is_error = stream == Stream::Stderr;
        if self.trace.is_none() && !(is_error && self.races.is_some()) {
            return bytes.into();
        }
        let waiting = self.unfinished.entry((rank, is_error)).or_default();
        waiting.extend(bytes);
        let whole = waiting.iter().rposition(|&byte| byte == b'\n').map_or(0, |last| last + 1);
        let whole = if waiting.len() > LONGEST_LINE { waiting.len() } else { whole };
        let mut kept = String::new();
        for line in String::from_utf8_lossy(waiting.drain(..whole).as_slice()).split_inclusive('\n')
        {
            let line = self.trace.as_mut().map_or(line, |trace| trace.take(rank, line));
            if !(is_error && self.races.as_mut().is_some_and(|races| races.take(rank, line))) {
                kept += line;
            }
        }
        kept.into_bytes().into()
    }
}

/// What could not be checked, as sentences.
pub fn gaps(job: &Job) -> Option<String> {
    let gap = "Maps were not checked: with no GPU, GCC runs offloaded regions in the host's own memory, where a wrong map does no harm.";
    job.models.uses.gcc_offload.then(|| gap.into())
}

/// Called every few milliseconds while a cell waits.
pub fn watch(job: &mut Job) {
    if let Some(line) = job.models.sycl.progress() {
        job.output.progress(&line);
    }
}

/// Adds to the report of each halt.
pub fn annotate(job: &mut Job, mut report: Report) -> Result<Report> {
    for ((rank, is_error), rest) in std::mem::take(&mut job.models.unfinished) {
        let stream = if is_error { Stream::Stderr } else { Stream::Stdout };
        job.merger.push(rank, stream, &rest, &job.output);
        job.merger.show_all(&job.output);
    }
    let is_over = job.living().is_empty() || job.debug.has_crashed();
    let state = &mut job.models;
    let mut findings = std::mem::take(&mut state.notes);
    findings.extend(state.races.iter().flat_map(races::Races::findings));
    if is_over {
        findings.extend(sycl::findings(state));
    } else if !std::mem::replace(&mut state.has_said_limits, true) {
        report.blocks.extend(notes::on_optimisation(state.uses).map(Block::Note));
        report.blocks.extend(notes::on_loop_counters(state.uses).map(Block::Note));
    }
    if let Some((tone @ Tone::Good, _)) = &mut report.headline
        && findings.iter().any(Finding::is_error)
    {
        *tone = Tone::Plain;
    }
    report.findings.iter_mut().for_each(|finding| maps::place(finding, &state.host));
    // These explain the crash or the exit code that they come with.
    findings.append(&mut report.findings);
    report.findings = merge_across_ranks(findings);

    report = state.maps.show(report, is_over);
    if state.uses.offload
        && state.devices.is_empty()
        && report.fields.contains_key("maps")
        && is_over
    {
        let note = "This OpenMP runtime told nothing of its devices, so allocations and copies were neither counted nor checked.";
        report = report.block(Block::Note(note.into()));
    }
    if let Some(trace) = &state.trace {
        report = trace.show(report, is_over);
    }
    report = state.sycl.show(report, is_over);
    let devices = Vec::from_iter(state.devices.iter().map(|(name, _)| name.as_str())).join(", ");
    if !devices.is_empty() {
        report = report.block(Block::Note(format!("Device: {devices}"))).field("device", devices);
    }
    Ok(report)
}

/// Open when the job is over, and out of the way at a stop.
fn folded_unless(is_open: bool, summary: &str, blocks: Vec<Block>) -> Vec<Block> {
    match is_open {
        true => [Block::Text(format!("{summary}:"))].into_iter().chain(blocks).collect(),
        false => vec![Block::Fold { summary: format!("{summary} so far"), blocks }],
    }
}
