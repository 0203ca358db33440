use anyhow::Result;
use haloscope_job::debug::stacks;
use haloscope_report::{Block, Report};

use super::Ranks;
use crate::magics::Magic;
use crate::session::Session;
use crate::syntax::Role;

/// Show the call stacks of all ranks as one tree
///
/// It reads from `main` downwards, and branches where ranks differ. Of a library, only the function
/// that your code called is shown.
#[derive(clap::Parser)]
#[command(name = "stacks")]
pub struct Stacks {
    #[command(flatten)]
    ranks: Ranks,
    /// Show the frames inside libraries too
    #[arg(long)]
    all: bool,
}

impl Magic for Stacks {
    fn role(&self) -> Role {
        Role::Looks
    }

    fn run(self, session: &mut Session) -> Result<Report> {
        let job = session.job()?;
        let ranks = job.choose(self.ranks.wanted())?;
        let places = job.places(&ranks)?;
        let ended = job.ranks_where(|rank| rank.ending.is_some());
        let (tree, groups) = stacks::merged(&places, !self.all, &session.host);
        let mut report = Report::default().block(tree).field("groups", groups);
        report
            .blocks
            .extend((!ended.is_empty()).then(|| Block::Note(format!("Ended: {}.", ended.named()))));
        Ok(report)
    }
}
