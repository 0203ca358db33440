use anyhow::Result;
use haloscope_job::LaunchOptions;
use haloscope_report::Report;

use super::Magic;
use crate::session::Session;

/// Run a program on some ranks, and report what goes wrong
///
/// Output appears as it is written, behind the number of its rank; a line that several ranks print appears
/// once. Options go before the program: what follows it are its own arguments, and `< FILE` is rank 0's
/// input.
#[derive(clap::Parser)]
#[command(name = "run")]
pub struct Run {
    #[command(flatten)]
    pub launch: LaunchOptions,
}

impl Magic for Run {
    fn run(self, session: &mut Session) -> Result<Report> {
        session.launch(&self.launch, None)
    }
}
