//! Judges a stage by building and running the student's code, with the magics that they use too.

use anyhow::Result;
use haloscope_analysis::Finding;
use haloscope_toolchain::process::Interrupted;
use serde_json::Value;

use super::Work;
use super::definition::{Check, pattern};
use crate::output::Publication;
use crate::report::JSON_TYPE;
use crate::session::Session;

/// Names the folder of the lab's own files for checking.
const FILES_VARIABLE: &str = "CHECK";

pub struct Failure {
    /// The expectation that was not met.
    pub reason: String,
    /// What the lab's author says about it.
    pub advice: Option<String>,
    pub findings: Vec<Finding>,
    pub printed: String,
}

/// Runs the current stage's checks, up to the first that fails. This ends the session's job.
pub fn run(work: &Work, session: &mut Session) -> Result<Option<Failure>> {
    let files = work.check_files()?;
    let gutter = std::mem::take(&mut session.gutter);
    // The student's breakpoints and grid stay out of the check, and are back afterwards.
    let saved = (
        session.host.clone(),
        std::mem::take(&mut session.debug),
        std::mem::take(&mut session.arrays),
    );
    session.host.directory.clone_from(&work.folder);
    session.host.environment.insert(FILES_VARIABLE.into(), files.display().to_string());
    let failure = work
        .stage()
        .checks
        .iter()
        .find_map(|check| run_one(check, session).transpose())
        .transpose();
    (session.job, session.gutter) = (None, gutter);
    (session.host, session.debug, session.arrays) = saved;
    failure
}

fn run_one(check: &Check, session: &mut Session) -> Result<Option<Failure>> {
    let mut findings = Vec::new();
    let (outcome, publications) = session.output.clone().capture(|| {
        session.run_code(&check.cell, |report| findings.extend(report.findings.clone()))
    });
    // A paused job is no verdict on the code.
    session.output.check_interrupt()?;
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
                session.last_findings.take().map(|report| report.findings).unwrap_or_default();
            return Ok(Some(Failure {
                reason: format!("A step failed: {error:#}"),
                advice: None,
                findings,
                printed,
            }));
        }
        Ok(()) => unmet(check, &findings, &reports, &printed)?,
    };
    findings.retain(|finding| finding.is_error() || check.forbid.contains(&finding.code));
    Ok(reason.map(|reason| Failure { reason, advice: check.otherwise.clone(), findings, printed }))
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
