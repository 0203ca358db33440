//! Judges a stage by building and running the student's code, with the magics that they use too.

use anyhow::Result;
use haloscope_base::Finding;
use haloscope_host::process::Interrupted;
use haloscope_host::sweeper;
use haloscope_report::{JSON_TYPE, Publication};
use serde_json::Value;

use super::Session;
use crate::export::Journal;
use crate::lab::{Check, Work, pattern};

/// Names the folder of the lab's own files for checking.
const FILES_VARIABLE: &str = "CHECK";

pub struct Failure {
    /// The stage whose check it is.
    pub stage: usize,
    /// The expectation that was not met.
    pub reason: String,
    /// What the lab's author says about it.
    pub advice: Option<String>,
    pub findings: Vec<Finding>,
    pub printed: String,
    /// Whether its numbers are those of a problem that the student has not seen.
    pub is_hidden: bool,
}

impl Session {
    /// Runs a stage's checks, up to the first that fails. This ends the job.
    pub fn grade(&mut self, work: &Work, stage: usize) -> Result<Option<Failure>> {
        // In a session of their own, which the student's breakpoints and grid stay out of.
        let mut own =
            Session::new(self.host.in_folder(&work.folder), self.output.clone(), self.dispatch);
        own.host
            .environment
            .insert(FILES_VARIABLE.into(), work.check_files()?.display().to_string());
        self.jobs.kill();
        let lend = |own: &mut Session, students: &mut Session| {
            std::mem::swap(&mut own.nodes, &mut students.nodes);
            std::mem::swap(&mut own.journal, &mut students.journal);
            std::mem::swap(&mut own.builds, &mut students.builds);
        };
        lend(&mut own, self);
        let checks = work.lab.manifest.stages[stage - 1].checks.iter();
        let mut checks = checks.filter(|check| !check.once || stage == work.number());
        let failure = checks.find_map(|check| own.run_check(check, stage).transpose());
        lend(&mut own, self);
        failure.transpose()
    }

    /// Grades the current stage, and then all that the earlier ones have won.
    pub fn grade_so_far(&mut self, work: &Work) -> Result<Option<Failure>> {
        if let Some(failure) = self.grade(work, work.number())? {
            return Ok(Some(failure));
        }
        for stage in 1..work.number() {
            if let Some(failure) = self.grade(work, stage)?
                && !self.is_outgrown(work, stage)?
            {
                return Ok(Some(failure));
            }
        }
        Ok(None)
    }

    /// Whether the lab's own solutions fail an earlier stage's checks too, as they may where those
    /// expect the next bug's symptom.
    fn is_outgrown(&mut self, work: &Work, stage: usize) -> Result<bool> {
        if work.lab.is_built_in {
            return Ok(false);
        }
        let folder = sweeper::folder_in(&work.folder)?;
        // An export is to carry nothing of that copy.
        let apart = Journal::new(&self.host);
        let journal = std::mem::replace(&mut self.journal, apart);
        let failure = work.solved_in(folder.path()).and_then(|solved| self.grade(&solved, stage));
        self.journal = journal;
        Ok(failure?.is_some())
    }

    fn run_check(&mut self, check: &Check, stage: usize) -> Result<Option<Failure>> {
        let is_hidden = check.is_hidden();
        let mut findings = Vec::new();
        let (outcome, publications) = self.output.clone().capture(|| {
            self.run_code(&check.cell, |report| findings.extend(report.findings.clone()))
        });
        // A paused job is no verdict on the code.
        self.output.check_interrupt()?;
        let mut printed = String::new();
        let mut reports = Vec::new();
        for publication in publications {
            match publication {
                Publication::Text(_, text) => printed += &text,
                Publication::Display(mut bundle) | Publication::Result(mut bundle) => {
                    reports.extend(bundle.remove(JSON_TYPE))
                }
                Publication::Progress(_) => {}
            }
        }
        let reason = match outcome {
            Err(error) if error.is::<Interrupted>() => return Err(error),
            Err(error) => {
                let findings =
                    self.last_findings().map(|report| report.findings.clone()).unwrap_or_default();
                return Ok(Some(Failure {
                    reason: format!("A step failed: {error:#}"),
                    advice: None,
                    findings,
                    printed,
                    stage,
                    is_hidden,
                }));
            }
            Ok(()) => unmet(check, &findings, &reports, &printed)?,
        };
        findings.retain(|finding| finding.is_error() || check.forbid.contains(&finding.code));
        Ok(reason.map(|reason| Failure {
            reason,
            advice: check.otherwise.clone(),
            findings,
            printed,
            stage,
            is_hidden,
        }))
    }
}

fn unmet(
    check: &Check,
    findings: &[Finding],
    reports: &[Value],
    printed: &str,
) -> Result<Option<String>> {
    let counts = |finding: &&Finding| {
        check.forbid.contains(&finding.code) || (finding.is_error() && !check.may_fail)
    };
    if let Some(finding) = findings.iter().find(counts) {
        return Ok(Some(format!("There is still a finding: {}.", finding.code)));
    }
    let mut codes = reports
        .iter()
        .filter_map(|report| report["exit_codes"].as_object())
        .flat_map(|codes| codes.iter());
    if let Some((rank, code)) = codes.find(|(_, code)| **code != 0 && !check.may_fail) {
        return Ok(Some(format!("Rank {rank} exited with code {code}.")));
    }
    for (patterns, wanted, reason) in [
        (&check.output, true, "The output is not right yet."),
        (&check.not_output, false, "The output still shows the fault."),
    ] {
        for text in patterns {
            if pattern(text)?.is_match(printed) != wanted {
                return Ok(Some(reason.into()));
            }
        }
    }
    let last = reports.last().unwrap_or(&Value::Null);
    let wrong = check.report.iter().find(|(field, wanted)| !holds(&last[field], wanted));
    Ok(wrong
        .map(|(field, wanted)| format!("The report's `{field}` is {}, not {wanted}.", last[field])))
}

/// A table asks only for the fields that it names.
fn holds(found: &Value, wanted: &Value) -> bool {
    match wanted {
        Value::Object(fields) => fields.iter().all(|(name, wanted)| holds(&found[name], wanted)),
        _ => found == wanted,
    }
}
