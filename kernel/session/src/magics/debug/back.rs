use anyhow::Result;
use haloscope_job::Back as Wish;
use haloscope_report::Report;

use super::Ranks;
use crate::magics::Magic;
use crate::session::Session;
use crate::syntax::Role;

/// Go back to the previous hit of a breakpoint, or to the start
///
/// It works from a stop, a crash, a deadlock or the end. The job runs again, with the same messages,
/// times, seeds and files, and prints nothing twice. Ranks that are not named go as far as the others
/// let them. If the second run turns out otherwise than the first, the report says where.
#[derive(clap::Parser)]
#[command(name = "back")]
pub struct Back {
    #[command(flatten)]
    ranks: Ranks,
    /// To the previous line, which may be in a function that has returned
    #[arg(long, conflicts_with_all = ["stop", "at", "finding"])]
    step: bool,
    /// To where the job stood before it was last set going
    #[arg(long, conflicts_with_all = ["at", "finding", "ranks"])]
    stop: bool,
    /// To the last pass of this line or function
    #[arg(long, value_name = "FILE:LINE", value_hint = clap::ValueHint::FilePath)]
    at: Option<String>,
    /// To this pass of it instead, counted from 1 on each rank
    #[arg(long, value_name = "N", requires = "at", conflicts_with = "finding", value_parser = clap::value_parser!(u64).range(1..))]
    hit: Option<u64>,
    /// To where a finding with this code first happened
    #[arg(long, value_name = "CODE")]
    finding: Option<String>,
}

impl Magic for Back {
    fn role(&self) -> Role {
        Role::Moves
    }

    fn run(self, session: &mut Session) -> Result<Report> {
        let site = self.at.map(|text| session.jobs.site(&text, &session.host)).transpose()?;
        let wish = match (self.finding, site) {
            (Some(code), site) => Wish::Finding(code, site),
            (None, Some(site)) => Wish::Pass(site, self.hit),
            _ if self.step => Wish::Line,
            _ if self.stop => Wish::Stop,
            _ => Wish::Hit,
        };
        let (jobs, mut cluster) = session.for_launching();
        jobs.back(&wish, self.ranks.wanted(), &mut cluster)
    }

    fn completions(session: &mut Session) -> Vec<String> {
        session.jobs.findings_with_moments()
    }
}
