use anyhow::Result;
use haloscope_report::{Block, Report, Tone};

use super::{about, briefing};
use crate::magics::Magic;
use crate::session::Session;

const LINES_SHOWN: usize = 40;

/// Build and run your code to see whether the stage is done, and move on if it is
///
/// Any correct fix passes. It ends the current job; breakpoints stay.
#[derive(clap::Parser)]
#[command(name = "check")]
pub struct Check {}

impl Magic for Check {
    fn run(self, session: &mut Session) -> Result<Report> {
        let mut work = super::current(session)?;
        let failure = session.grade(&work)?;
        let (number, title) = (work.number(), work.stage().title.clone());
        let report = about(&work, Report::default()).field("passed", failure.is_none());
        work.effort().checks += 1;
        let report = match failure {
            None => {
                work.progress.passed = number;
                let headline = format!("Stage {number} passed: {title}.");
                report.headed(Tone::Good, headline).block(briefing(&work))
            }
            Some(failure) => {
                let headline = format!(
                    "Stage {number} is not done yet. {}",
                    failure.advice.unwrap_or(failure.reason)
                );
                let lines: Vec<_> = failure.printed.lines().collect();
                let last = Block::Code(lines[lines.len().saturating_sub(LINES_SHOWN)..].join("\n"));
                let mut report = report.headed(Tone::Warning, headline).findings(failure.findings);
                report.blocks.extend((!lines.is_empty()).then(|| Block::Fold {
                    summary: "What the check's run printed".into(),
                    blocks: vec![last],
                }));
                report.block(Block::Markdown(format!(
                    "**Done when:** {} `%hint` gives a hint.",
                    work.stage().done_when.trim()
                )))
            }
        };
        work.save()?;
        Ok(report.field("complete", work.is_complete()))
    }
}
