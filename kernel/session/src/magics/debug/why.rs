use anyhow::Result;
use haloscope_report::Report;

use super::Ranks;
use crate::magics::Magic;
use crate::session::Session;

/// Show where a value came from
///
/// `%why u(0,17)` lists the lines that copied, sent and received it, back to the one that computed it,
/// with the pass of each. It takes a variable or an element, in the program's own indices, and needs no
/// second run.
#[derive(clap::Parser)]
#[command(name = "why")]
pub struct Why {
    #[command(flatten)]
    ranks: Ranks,
    /// A variable or an element
    expression: String,
}

impl Magic for Why {
    const TAKES_EXPRESSION: bool = true;

    fn run(self, session: &mut Session) -> Result<Report> {
        let job = session.job()?;
        let ranks = job.choose_to_look(self.ranks.wanted())?;
        haloscope_arrays::why(job, &ranks, self.expression.trim())
    }

    fn completions(session: &mut Session) -> Vec<String> {
        super::variable_names(session)
    }
}
