//! Keeps the history of a program that was built with it, and joins a NaN in one rank's output with
//! the operation on another that made it.

use std::collections::BTreeSet;

use anyhow::Result;
use haloscope_base::{ARRIVED, Fact, Finding, Rank, Severity};
use haloscope_report::{Output, Report};
use haloscope_trail::site::ATTACH;

use super::Observer;
use crate::Job;
use crate::plan::Plan;

#[derive(Default)]
struct History {
    /// What made a value that is not finite, which then left its rank.
    origins: Vec<Finding>,
    /// Where one from another rank was written out.
    arrivals: Vec<Finding>,
    is_told: bool,
}

pub(super) fn prepare(plan: &mut Plan, _: &Output) -> Result<Option<Box<dyn Observer>>> {
    let own = plan.linkage.libraries.iter().filter(|it| haloscope_base::whose::is_user_module(it));
    let mut symbols = own.filter_map(|it| haloscope_binary::Symbols::of(it));
    // A script that does not show its program may start one that has history.
    let (has_history, has_sanitizer) =
        plan.launch.executable.as_ref().map_or((true, false), |it| {
            let has_sanitizer =
                ["__asan_", "__tsan_", "__msan_"].iter().any(|name| it.symbols.has(name));
            (it.symbols.has(ATTACH) || symbols.any(|it| it.has(ATTACH)), has_sanitizer)
        });
    if !has_history || has_sanitizer || plan.launch.options.no_check {
        return Ok(None);
    }
    plan.preload(haloscope_trail::LIBRARY)?;
    if plan.launch.start.is_some() {
        plan.set(haloscope_base::settings::FOLLOW_GHOSTS, 1);
    }
    Ok(Some(Box::new(History::default())))
}

impl Observer for History {
    fn hear(&mut self, rank: Rank, fact: &Fact) {
        if let Fact::Suspect(finding) = fact
            && finding.code == "value.nan"
        {
            let is_arrival = finding.details.contains_key(ARRIVED);
            if is_arrival { &mut self.arrivals } else { &mut self.origins }
                .push(finding.clone().on(rank));
        }
    }

    /// Causes go first: an overflow before its bad index, and a kernel that never ran alone.
    fn annotate(&mut self, _: &mut Job, mut report: Report) -> Result<Report> {
        if report
            .findings
            .iter()
            .any(|it| ["gpu.wrong-arch", "gpu.launch-failed"].contains(&&*it.code))
        {
            report.findings.retain(|it| it.code != "value.nan");
        }
        let places = Vec::from_iter(report.findings.iter().map(|it| it.location.clone()));
        let is_shared =
            |it: &Finding| places.iter().filter(|&place| *place == it.location).count() > 1;
        report.findings.sort_by_key(|it| !(it.code == "value.overflow" && is_shared(it)));
        Ok(report)
    }

    fn findings(&mut self, job: &mut Job) -> Result<Vec<Finding>> {
        self.origins.sort_by_key(|it| {
            (it.details.get("pass").and_then(|it| it.as_u64()), it.ranks.first())
        });
        let arrival = self.arrivals.iter().min_by_key(|it| (it.severity, it.ranks.first()));
        let Some((origin, arrival)) = self.origins.first().zip(arrival) else {
            return Ok(Vec::new());
        };
        if std::mem::replace(&mut self.is_told, true) && !job.living().is_empty() {
            return Ok(Vec::new());
        }
        let mut lines =
            BTreeSet::from_iter(self.origins.iter().filter_map(|it| it.location.clone()));
        lines.retain(|it| Some(it) != origin.location.as_ref());
        let mut finding = origin.clone().see("written out here", arrival.location.clone());
        (finding.severity, finding.symptom) = match lines.is_empty() {
            true => (
                arrival.severity,
                format!(
                    "{} It went through MPI, and reached the output of {}.",
                    origin.symptom,
                    arrival.ranks.named()
                ),
            ),
            false => (
                Severity::Warning,
                format!(
                    "{} It is the first of those that went through MPI, one of which reached the output of {}.",
                    origin.symptom,
                    arrival.ranks.named()
                ),
            ),
        };
        Ok(vec![
            lines
                .into_iter()
                .fold(finding, |finding, line| finding.see("another was made here", line)),
        ])
    }
}
