use anyhow::Result;
use haloscope_report::{Block, Report};

use super::about;
use crate::magics::Magic;
use crate::session::Session;
use crate::syntax::Role;

/// Show one more hint for the current stage
#[derive(clap::Parser)]
#[command(name = "hint")]
pub struct Hint {}

impl Magic for Hint {
    fn role(&self) -> Role {
        Role::Looks
    }

    fn run(self, session: &mut Session) -> Result<Report> {
        let mut work = super::current(session)?;
        let count = work.stage().hints.len();
        let shown = (work.effort().hints + 1).min(count);
        work.effort().hints = shown;
        work.save()?;
        let hints = &work.stage().hints[..shown];
        let numbered = (1..).zip(hints).map(|(number, hint)| {
            Block::Markdown(format!("**Hint {number} of {count}.** {}", hint.trim()))
        });
        let mut report = numbered.fold(Report::default(), Report::block);
        if shown == count {
            report = report
                .block(Block::Note("There are no more hints. `%solution` shows the fix.".into()));
        }
        Ok(about(&work, report).field("hint", shown).field("hints", hints))
    }
}
