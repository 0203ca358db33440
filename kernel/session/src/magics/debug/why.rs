use anyhow::Result;
use haloscope_inspection::Site;
use haloscope_report::Report;

use super::Ranks;
use crate::magics::Magic;
use crate::session::Session;
use crate::syntax::Role;

/// Show where a value came from
///
/// `%why u(0,17)` lists the lines that copied, sent and received it, back to the one that computed it,
/// with the pass of each. It takes a variable or an element, in the program's own indices, and needs no
/// second run. With `--go` the job goes back to the store that computed it, on that rank and GPU thread,
/// where `%why` on the line's operands walks on towards the cause.
#[derive(clap::Parser)]
#[command(name = "why")]
pub struct Why {
    #[command(flatten)]
    ranks: Ranks,
    /// Go back to just before the store that computed it
    #[arg(long)]
    go: bool,
    /// Go to the step on this line instead, such as the one that packed it
    #[arg(long, value_name = "FILE:LINE", requires = "go")]
    at: Option<Site>,
    /// A variable or an element
    expression: String,
}

impl Magic for Why {
    const TAKES_EXPRESSION: bool = true;

    fn role(&self) -> Role {
        if self.go { Role::Moves } else { Role::Looks }
    }

    fn run(self, session: &mut Session) -> Result<Report> {
        let job = session.job()?;
        let ranks = job.choose_to_look(self.ranks.wanted())?;
        if !self.go {
            return haloscope_arrays::why(job, &ranks, self.expression.trim());
        }
        let (jobs, mut cluster) = session.for_launching();
        haloscope_arrays::go_to_store(
            jobs,
            &mut cluster,
            &ranks,
            self.expression.trim(),
            self.at.as_ref(),
        )
    }

    fn completions(session: &mut Session) -> Vec<String> {
        super::variable_names(session)
    }
}
