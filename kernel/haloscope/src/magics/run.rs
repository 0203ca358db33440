use anyhow::Result;

use super::Magic;
use crate::job::{self, LaunchOptions, debug};
use crate::report::Report;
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
        if !session.gutter.is_empty() {
            session.job = None;
            debug::gutter::plant(session);
            return debug::launch(session, &self.launch, debug::Start::Running);
        }
        job::start(session, &self.launch, |_| Ok(()))?;
        job::run_on(session)
    }
}
