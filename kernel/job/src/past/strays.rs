//! A second run that has left the first: where, and what may have made it.

use std::time::{Duration, Instant};

use anyhow::Result;
use haloscope_base::tape::{HOW, STRAYED};
use haloscope_base::{Finding, RankSet};
use haloscope_report::Report;

use crate::Job;

const PROGRESS_EVERY: Duration = Duration::from_millis(250);
const THREADS: [&str; 3] = ["pthread_create", "thrd_create", "_ZNSt6thread15_M_start"];

/// Of the running job.
#[derive(Default)]
pub(super) struct Strays {
    pub in_course: bool,
    pub in_values: bool,
    /// Its scripts have been cut, and it is compared no more.
    is_free: bool,
    is_departure_taken: bool,
    /// Those that the kernel has seen itself, until they are reported.
    pub findings: Vec<Finding>,
}

impl Strays {
    pub fn hear(&mut self, finding: &Finding) {
        if finding.code == STRAYED {
            *(if finding.details[HOW] == "course" {
                &mut self.in_course
            } else {
                &mut self.in_values
            }) = true;
        }
    }

    pub fn has_strayed(&self) -> bool {
        self.in_course || self.in_values
    }

    pub fn add(&mut self, how: &str, ranks: impl Into<RankSet>, symptom: String) {
        let finding = Finding::warning(STRAYED, symptom).on(ranks).with(HOW, how);
        self.hear(&finding);
        self.findings.push(finding);
    }

    /// True once.
    pub fn take_departure(&mut self) -> bool {
        self.has_strayed() && !std::mem::replace(&mut self.is_departure_taken, true)
    }
}

impl super::Past {
    pub fn hear_finding(&mut self, finding: &Finding) {
        self.strays.hear(finding);
        self.offers.note(finding);
    }

    pub(super) fn compare_output(&mut self) {
        if let Some((rank, line)) = std::mem::take(&mut self.shown.differences).into_iter().next()
            && !self.strays.has_strayed()
        {
            let symptom = format!(
                "The second run has printed `{line}`, where the first printed something else."
            );
            self.strays.add("values", rank, symptom);
        }
    }
}

impl Job {
    pub(super) fn cut_scripts(&mut self) -> Result<()> {
        if let Some(past) = &mut self.past {
            past.shown.cut();
            past.strays.is_free = true;
        }
        self.ask(haloscope_wire::Query::CutScripts).map(drop)
    }

    /// Called while a cell waits. Says whether a travel has lost its way.
    pub(crate) fn mind_past(&mut self) -> Result<bool> {
        let Some(past) = &mut self.past else { return Ok(false) };
        let (is_lost, is_travel) = (past.strays.in_course, past.travel.is_some());
        let due = past.travel.as_mut().filter(|it| it.0 <= Instant::now());
        let ends =
            due.map(|(next, ends)| (*next = Instant::now() + PROGRESS_EVERY, ends.clone()).1);
        // The others would wait for messages that no longer come.
        if is_lost && !past.strays.is_free {
            self.cut_scripts()?;
        }
        if let Some(ends) = ends {
            let now = self.ask_where(false)?;
            let shares = ends
                .iter()
                .filter_map(|(rank, &end)| (100 * now.get(rank)?.tick.lines).checked_div(end));
            match shares.min() {
                Some(percent) => self.output.progress_towards(
                    "Running again",
                    percent as f64 / 100.0,
                    self.started,
                ),
                None => self.output.progress("Running again"),
            }
        }
        Ok(is_lost && is_travel)
    }

    /// What this program has that no record holds.
    pub(super) fn unrecorded(&self) -> Vec<&'static str> {
        let launch = &self.plan.launch;
        let has_threads = launch.has_symbol(&THREADS) || launch.has_teams();
        let has_windows = launch.has_symbol(&["MPI_Win_", "mpi_win_"]);
        let causes = [
            (has_threads, "the order of its threads"),
            (self.plan.device_code.is_some(), "the order of a real GPU's threads"),
            (has_windows, "the order of its one-sided accesses"),
        ];
        causes.into_iter().filter(|it| it.0).map(|it| it.1).collect()
    }

    /// Has the last word on a halt's findings.
    pub(crate) fn add_past(&mut self, mut report: Report) -> Report {
        let mut causes = Vec::from_iter(self.unrecorded().into_iter().map(str::to_owned));
        let Some(past) = &mut self.past else { return report };
        past.compare_output();
        report.findings.append(&mut past.strays.findings);
        report.findings.iter().for_each(|it| past.offers.note(it));
        let full = past.tapes.full();
        causes.extend(
            (!full.is_empty())
                .then(|| format!("what {} did after the record was full", full.named())),
        );
        let cause = match causes.is_empty() {
            true => "Look for a value that nothing has set, an address that is used as a number, a persistent receive with a wildcard, or a source of chance such as `getpid`.".into(),
            false => format!("No record holds {}.", causes.join(", nor ")),
        };
        for finding in &mut report.findings {
            past.offers.offer(finding, &past.now);
            if finding.code == STRAYED {
                finding.diagnosis =
                    format!("{cause} From there on this is another run, with a past of its own.");
            }
        }
        past.add_remarks(report)
    }
}
