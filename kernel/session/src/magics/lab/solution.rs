use anyhow::Result;
use haloscope_host::patch::Change;
use haloscope_report::{Block, Report, Tone};

use super::{about, backup_note};
use crate::magics::Magic;
use crate::session::Session;

/// Show the current stage's fix, and why it is one
#[derive(clap::Parser)]
#[command(name = "solution")]
pub struct Solution {
    /// Replace the files that it touches with solved ones, keeping a copy of yours
    #[arg(long)]
    apply: bool,
}

impl Magic for Solution {
    fn run(self, session: &mut Session) -> Result<Report> {
        let mut work = super::current(session)?;
        let number = work.number();
        let explanation = Block::Markdown(work.stage().explanation.clone());
        work.effort().solution_seen = true;
        work.effort().solution_applied |= self.apply;
        let report = if self.apply {
            let replacement = work.apply_solution()?;
            let diff: String = replacement.changes.iter().map(Change::diff).collect();
            let verb = if diff.is_empty() { "was in place already" } else { "is applied" };
            let mut report = Report::titled(
                Tone::Plain,
                format!("The solution of stage {number} {verb}. `%check` moves on."),
            )
            .block(explanation);
            report.blocks.extend((!diff.is_empty()).then_some(Block::Diff(diff)));
            backup_note(report, replacement.backup)
        } else {
            work.save()?;
            Report::titled(
                Tone::Plain,
                format!(
                    "The solution of stage {number}. `%solution --apply` makes this change for you."
                ),
            )
            .block(explanation)
            .block(Block::Diff(work.lab.solution(number, &work.progress.values)))
        };
        Ok(about(&work, report).field("applied", self.apply))
    }
}
