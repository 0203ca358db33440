use anyhow::{Result, ensure};
use haloscope_report::{Block, Report, Tone};

use super::{about, briefing, onward};
use crate::lab::Work;
use crate::magics::Magic;
use crate::session::{Failure, Session};

const LINES_SHOWN: usize = 40;

/// Build and run your code to see whether the stage is done, and move on if it is
///
/// Any correct fix passes, if what the earlier stages won still holds. It ends the current job; breakpoints stay.
#[derive(clap::Parser)]
#[command(name = "check")]
pub struct Check {
    /// The stage to check, so that running the cell again does not check the next [default: the current one]
    #[arg(value_parser = clap::value_parser!(u16).range(1..))]
    stage: Option<u16>,
}

impl Magic for Check {
    fn run(self, session: &mut Session) -> Result<Report> {
        let mut work = super::current(session)?;
        let (current, count) = (work.number(), work.lab.manifest.stages.len());
        let number = self.stage.map_or(current, usize::from);
        ensure!(number <= count, "this lab has no stage {number}; its last is {count}");
        let report = about(&work, Report::default()).field("stage", number);
        if number > current {
            let headline = format!(
                "Stage {current} comes first. `%check {current}` moves on once it is done."
            );
            let report = report.headed(Tone::Warning, headline).block(briefing(&work));
            return Ok(report.field("passed", false).field("complete", false));
        }
        let failure = match number == current {
            true => session.grade_so_far(&work)?,
            false => session.grade(&work, number)?,
        };
        let report = report.field("passed", failure.is_none());
        work.progress.stages[number - 1].checks += 1;
        let report = match failure {
            Some(failure) => not_done(report, failure, number, &work),
            None => {
                work.progress.passed = work.progress.passed.max(number);
                let stage = &work.lab.manifest.stages[number - 1];
                let mut report = report
                    .headed(Tone::Good, format!("Stage {number} passed: {}.", stage.title))
                    .block(Block::Markdown(stage.explanation.clone()))
                    .block(briefing(&work));
                report.blocks.extend(onward(&work, &session.host));
                report
            }
        };
        work.save()?;
        Ok(report.field("complete", work.is_complete()))
    }
}

fn not_done(report: Report, mut failure: Failure, number: usize, work: &Work) -> Report {
    let stage = &work.lab.manifest.stages[failure.stage - 1];
    let verdict = match failure.stage {
        earlier if earlier < number => {
            format!(
                "Stage {number} is not done yet: your change has undone stage {earlier}, {}.",
                stage.title
            )
        }
        _ if number <= work.progress.passed => format!("Stage {number} no longer holds."),
        _ => format!("Stage {number} is not done yet."),
    };
    // The rules are the author's, who has put them in the student's terms.
    failure.findings.retain(|it| failure.advice.is_none() || it.code != "invariant.broken");
    let headline = format!("{verdict} {}", failure.advice.unwrap_or(failure.reason));
    let mut report = report.headed(Tone::Warning, headline).findings(failure.findings);
    let lines: Vec<_> = failure.printed.lines().collect();
    let last = Block::Code(lines[lines.len().saturating_sub(LINES_SHOWN)..].join("\n"));
    report.blocks.extend((!lines.is_empty() && !failure.is_hidden).then(|| Block::Fold {
        summary: "What the check's run printed".into(),
        blocks: vec![last],
    }));
    let hint = if failure.stage == work.number() { " `%hint` gives a hint." } else { "" };
    report.block(Block::Markdown(format!("**Done when:** {}{hint}", stage.done_when.trim())))
}
