//! The report of a job that has halted.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use haloscope_analysis::{Finding, RankSet, merge_across_ranks};
use haloscope_record::Device;
use haloscope_wire::Ending;
use nix::sys::signal::Signal;

use super::wait::Halt;
use super::{Job, mpi};
use crate::report::{Block, Report, Table, Tone, counted};

pub fn report(job: &mut Job, halt: Halt) -> Result<Report> {
    job.catch_up()?;
    job.await_launchers_word()?;
    let deaths = job.take_deaths();
    let was_signalled = job.ranks.iter().any(|it| matches!(it.ending, Some(Ending::Signalled(_))));
    let seconds = job.started.elapsed().as_secs_f64();
    let mut findings = Vec::from_iter(wrong_world(job));
    findings.extend(mpi::findings(job)?);
    findings.extend(super::heap::unwatched(job));
    findings.extend(super::sharing::shared_devices(&job.ranks));
    let (state, report) = match halt {
        Halt::Open { state: "stopped", report } if was_signalled => ("crashed", report),
        Halt::Open { state, report } => (state, report),
        Halt::TimedOut(limit, stacks) => {
            let limit = humantime::format_duration(limit);
            let symptom =
                format!("The timeout of {limit} passed while the program was still running.");
            findings.push(Finding::error("run.timeout", symptom).on(job.living()));
            job.end();
            let headline =
                Some((Tone::Bad, format!("Timed out after {limit}; the job was ended.")));
            ("stopped", Report { headline, ..stacks }.field("timed_out", true))
        }
        Halt::Ended => {
            job.end();
            (if was_signalled { "crashed" } else { "exited" }, ended(job, seconds))
        }
    };
    let mut report = deaths.add_to(report).findings(findings).findings(job.take_findings());
    report = mpi::annotate(job, report);
    report = with_unchecked(job, report);
    report = super::gpu::annotate(job, report);
    report.findings = merge_across_ranks(report.findings);
    if let Some((tone @ Tone::Good, _)) = &mut report.headline
        && report.findings.iter().any(Finding::is_error)
    {
        *tone = Tone::Plain;
    }
    let codes: BTreeMap<_, _> = (0u32..)
        .zip(&job.ranks)
        .filter_map(|(rank, state)| Some((rank, state.ending?.code())))
        .collect();
    let devices: BTreeSet<_> = job
        .ranks
        .iter()
        .flat_map(|rank| &rank.devices)
        .map(|device| format!("{} ({})", device_name(device), device.arch))
        .collect();
    let device = Vec::from_iter(devices).join(", ");
    report.blocks.extend((!device.is_empty()).then(|| Block::Note(format!("Device: {device}"))));
    Ok(report
        .field("state", state)
        .field("exit_codes", codes)
        .field("device", Some(device).filter(|device| !device.is_empty())))
}

/// A check of a part must not pass for a check of all.
fn with_unchecked(job: &Job, mut report: Report) -> Report {
    if job.plan.options.checking.no_check {
        return report;
    }
    let mut gaps = mpi::gaps(job);
    gaps.extend(super::models::gaps(job));
    gaps.extend(job.unchecked.iter().map(|(what, ranks)| format!("On {}, {what}", ranks.named())));
    gaps.extend(job.plan.is_static().then(|| {
        "The program is statically linked, so its MPI calls are not checked and a crash is not frozen.".into()
    }));
    report.blocks.extend(gaps.iter().cloned().map(Block::Note));
    if gaps.is_empty() { report } else { report.field("unchecked", gaps) }
}

/// A simulated device is never passed off as a real one.
pub fn device_name(device: &Device) -> String {
    let unsaid = device.is_virtual && !device.name.contains("virtual");
    format!("{}{}", device.name, if unsaid { ", virtual" } else { "" })
}

fn ended(job: &Job, seconds: f64) -> Report {
    let mut endings: BTreeMap<Ending, RankSet> = BTreeMap::new();
    for (rank, ending) in
        (0..).zip(&job.ranks).filter_map(|(rank, state)| Some((rank, state.ending?)))
    {
        endings.entry(ending).or_default().insert(rank);
    }
    let ranks = counted(job.ranks.len(), "rank");
    if endings.keys().eq([&Ending::Exited(0)]) {
        let headline = format!("{ranks} exited with code 0 after {seconds:.1} s.");
        return Report::titled(Tone::Good, headline);
    }
    let mut report = match endings.first_key_value() {
        Some((&ending, _)) if endings.len() == 1 => {
            Report::titled(Tone::Bad, format!("{ranks} {} after {seconds:.1} s.", describe(ending)))
        }
        _ => {
            let mut table = Table::new(["ranks", "ending"]);
            endings
                .iter()
                .for_each(|(&ending, ranks)| table.row([ranks.to_string(), describe(ending)]));
            Report::titled(Tone::Bad, format!("The job failed after {seconds:.1} s.")).block(table)
        }
    };
    if let Some((_, said)) = job.launcher_end.as_ref().filter(|(_, said)| !said.trim().is_empty()) {
        report = report.block(Block::Fold {
            summary: "What the launcher said".into(),
            blocks: vec![Block::Code(said.clone())],
        });
    }
    report
}

fn describe(ending: Ending) -> String {
    match ending {
        Ending::Exited(code) => format!("exited with code {code}"),
        Ending::Signalled(signal) => format!("died of {}", signal_name(signal)),
        Ending::Terminated => "had to be ended".into(),
    }
}

pub fn signal_name(number: i32) -> String {
    Signal::try_from(number)
        .map_or_else(|_| format!("signal {number}"), |signal| signal.to_string())
}

/// A launcher of the wrong MPI starts each rank as a world of its own, and all seems well.
fn wrong_world(job: &Job) -> Option<Finding> {
    let asked = job.ranks.len() as u32;
    let seen = job.ranks.iter().filter_map(|rank| rank.world).find(|&size| size != asked)?;
    let symptom =
        format!("{asked} ranks were started, but each sees an MPI_COMM_WORLD of size {seen}.");
    let diagnosis = format!(
        "The program was built with another MPI than the one that launched it, {}, so its ranks never meet. Choose the launcher with `--mpi`, or build the program again.",
        job.plan.mpi.as_ref()?.flavour
    );
    let ranks = job.ranks_where(|rank| rank.world == Some(seen));
    Some(
        Finding::error("mpi.world-size", symptom)
            .because(diagnosis)
            .on(ranks)
            .with("asked", asked)
            .with("seen", seen),
    )
}
