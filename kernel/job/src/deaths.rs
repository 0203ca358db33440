//! Telling of ranks that were killed. That can happen at any moment, also between cells.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use anyhow::{Error, Result, anyhow};
use haloscope_base::{Finding, Growth, RankSet, sized};
use haloscope_host::process::Interrupted;
use haloscope_report::{Block, Failed, Report, Tone};
use haloscope_wire::Ending;

use super::summary::signal_name;
use super::{Job, RankState, TICK};

/// A launcher that has lost its ranks leaves at once, unless the machine is very busy.
const LAUNCHER_PATIENCE: Duration = Duration::from_secs(3);

#[derive(Default)]
pub(super) struct Deaths {
    findings: Vec<Finding>,
    /// Where no rank has failed by itself, nothing else tells why ranks are gone.
    from_outside: Option<String>,
}

impl Deaths {
    pub fn add_to(self, mut report: Report) -> Report {
        report.blocks.extend(self.from_outside.map(|text| Block::Headline(Tone::Warning, text)));
        report.findings(self.findings)
    }
}

fn with_memory(finding: Finding, Growth { readings, of_node }: &Growth) -> Finding {
    let Some(&(age, peak)) = readings.last() else { return finding };
    let at = |quarter: u32| readings.iter().rfind(|it| it.0 <= age * quarter / 4).copied();
    let mut marks = Vec::from_iter((1..4).filter_map(at));
    marks.dedup();
    let marks = marks
        .iter()
        .map(|(age, bytes)| format!("{} after {:.1} s, ", sized(*bytes), age.as_secs_f64()));
    let is_growing = at(2).is_some_and(|half| 4 * peak > 5 * half.1);
    let diagnosis = format!(
        "Its memory was {}{} at its peak, of the node's {}. {}The system kills a rank in this way when the node, or the job's share of it, is full.",
        String::from_iter(marks),
        sized(peak),
        sized(*of_node),
        if is_growing {
            "It was still growing, as with a leak: `--memory` on a shorter run shows what is not freed. "
        } else {
            ""
        }
    );
    finding.because(diagnosis).with("memory", peak)
}

impl Job {
    /// Changes whenever a magic turns to the job.
    pub fn questions_asked(&self) -> (Instant, u64) {
        (self.started, self.next_request)
    }

    /// Adds them to what came of a magic. Its error may be no more than their consequence.
    pub fn add_deaths(&mut self, outcome: Result<Report>) -> Result<Report> {
        self.check_unbroken()?;
        let outcome = match outcome {
            Ok(report) => self.await_launchers_word().map(|()| {
                let mut report = self.take_deaths().add_to(report);
                if let Some(past) = &mut self.past {
                    report = past.add_remarks(report);
                }
                self.sources.annotate(report, &self.output)
            }),
            Err(error) if error.is::<Interrupted>() => return Err(error),
            Err(error) => Err(self.with_deaths(error)),
        };
        self.check_unbroken().and(outcome)
    }

    /// Must come before the job is ended, which hides who ended its ranks.
    pub(super) fn with_deaths(&mut self, error: Error) -> Error {
        // The error itself says more than a failure of these would, short of a breakage.
        let _ = self.catch_up().and_then(|()| self.await_launchers_word());
        if self.breakage.is_some() {
            return error;
        }
        let Deaths { findings, from_outside } = self.take_deaths();
        let findings =
            findings.iter().map(|it| format!("On {}: {}", it.ranks.named(), it.message()));
        match Vec::from_iter(findings.chain(from_outside)).as_slice() {
            [] => error,
            causes => {
                let message = format!("{error:#}\n{}", causes.join("\n"));
                error.downcast::<Failed>().map(|it| it.report).unwrap_or_default().fail(message)
            }
        }
    }

    fn check_unbroken(&mut self) -> Result<()> {
        self.breakage.take().map_or(Ok(()), |cause| Err(anyhow!(cause)))
    }

    /// Those that no cell has told of yet.
    pub(super) fn take_deaths(&mut self) -> Deaths {
        let mut killed: BTreeMap<Ending, RankSet> = BTreeMap::new();
        for (rank, state) in (0..).zip(&mut self.ranks) {
            if let Some(ending) = state.ending
                && !std::mem::replace(&mut state.is_ending_told, true)
            {
                killed.entry(ending).or_default().insert(rank);
            }
        }
        let mut deaths = Deaths::default();
        for (ending, ranks) in killed {
            match ending {
                Ending::Signalled(signal) => {
                    let name = signal_name(signal);
                    let finding =
                        Finding::error("crash.signal", format!("The program died of {name}."));
                    let growths =
                        ranks.iter().filter_map(|it| self.ranks[it as usize].growth.as_ref());
                    let finding = growths
                        .max_by_key(|it| it.readings.last().map(|it| it.1))
                        .into_iter()
                        .fold(finding, with_memory);
                    deaths.findings.push(finding.on(ranks).with("signal", name));
                }
                Ending::Terminated if self.was_ended_from_outside() => {
                    deaths.from_outside = Some(format!(
                        "The job was ended from outside, at {}: by the launcher, by the system for lack of memory, or by someone's `kill`.",
                        ranks.named()
                    ));
                }
                _ => {}
            }
        }
        deaths
    }

    /// Ranks that go down with their launcher are heard of before it is.
    pub(super) fn await_launchers_word(&mut self) -> Result<()> {
        let started = Instant::now();
        let is_news = |rank: &RankState| rank.ending.is_some() && !rank.is_ending_told;
        while self.ranks.iter().any(is_news)
            && self.was_ended_from_outside()
            && self.launcher_end.is_none()
            && started.elapsed() < LAUNCHER_PATIENCE
        {
            self.listen(TICK)?;
        }
        Ok(())
    }

    fn was_ended_from_outside(&self) -> bool {
        let endings = || self.ranks.iter().filter_map(|rank| rank.ending);
        self.link.is_some()
            && !self.debug.has_crashed()
            && endings().any(|ending| ending == Ending::Terminated)
            && endings().all(|ending| matches!(ending, Ending::Terminated | Ending::Exited(0)))
    }
}
