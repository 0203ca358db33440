//! The report of a job that has halted.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use anyhow::Result;
use haloscope_base::{Finding, RankSet, merge_across_ranks};
use haloscope_report::{Block, Halt, Report, State, Table, Tone, counted};
use haloscope_wire::Ending;
use nix::sys::signal::Signal;

use crate::Job;

/// What the summary is to say.
pub(crate) enum Outcome {
    Ended,
    /// With where the ranks were.
    TimedOut(Duration, Report),
    /// The job is paused, and open to inspection.
    Open(State, Report),
}

impl Job {
    pub(crate) fn summarise(&mut self, outcome: Outcome) -> Result<Report> {
        self.catch_up()?;
        self.await_launchers_word()?;
        let deaths = self.take_deaths();
        let was_signalled =
            self.ranks.iter().any(|it| matches!(it.ending, Some(Ending::Signalled(_))));
        let seconds = self.started.elapsed().as_secs_f64();
        let mut findings =
            self.consult(Vec::new(), |it, job, found| Ok([found, it.findings(job)?].concat()))?;
        let timed_out = matches!(outcome, Outcome::TimedOut(..));
        self.note_halt(match &outcome {
            Outcome::Open(state, _) => Some(*state),
            Outcome::Ended => Some(State::Exited),
            Outcome::TimedOut(..) => None,
        })?;
        let (state, report) = match outcome {
            Outcome::Open(State::Stopped, report) if was_signalled => (State::Crashed, report),
            Outcome::Open(state, report) => (state, report),
            Outcome::TimedOut(limit, stacks) => {
                let limit = humantime::format_duration(limit);
                let symptom =
                    format!("The timeout of {limit} passed while the program was still running.");
                findings.push(Finding::error("run.timeout", symptom).on(self.living()));
                self.end();
                let headline = format!("Timed out after {limit}; the job was ended.");
                (State::Stopped, stacks.headed(Tone::Bad, headline))
            }
            Outcome::Ended => {
                self.end();
                (if was_signalled { State::Crashed } else { State::Exited }, ended(self, seconds))
            }
        };
        let mut report = deaths.add_to(report).findings(findings).findings(self.take_findings());
        report.findings = merge_across_ranks(report.findings);
        let codes = (0..).zip(&self.ranks).filter_map(|(rank, it)| Some((rank, it.ending?.code())));
        report.halt = Some(Halt { state, exit_codes: codes.collect(), timed_out });
        report = self.add_gaps(report)?;
        report = self.add_devices(report);
        report = self.add_debuggers_news(report);
        report = self.consult(report, |it, job, report| it.annotate(job, report))?;
        report = self.add_past(report);
        if let Some((tone @ Tone::Good, _)) = &mut report.headline
            && report.findings.iter().any(Finding::is_error)
        {
            *tone = Tone::Plain;
        }
        Ok(report)
    }

    /// A check of a part must not pass for a check of all.
    fn add_gaps(&mut self, report: Report) -> Result<Report> {
        let gaps = self.consult(Vec::new(), |it, job, gaps| Ok([gaps, it.gaps(job)].concat()))?;
        Ok(match gaps.is_empty() || self.plan.launch.options.no_check {
            true => report,
            false => gaps.iter().fold(report, Report::note).field("unchecked", gaps),
        })
    }

    fn add_devices(&self, report: Report) -> Report {
        let devices = self.ranks.iter().flat_map(|rank| &rank.devices);
        let names = BTreeSet::from_iter(devices.map(|it| format!("{} ({})", it.title(), it.arch)));
        let all = Some(Vec::from_iter(names).join(", ")).filter(|all| !all.is_empty());
        all.iter()
            .map(|all| format!("Device: {all}"))
            .fold(report, Report::note)
            .field("device", all)
    }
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
