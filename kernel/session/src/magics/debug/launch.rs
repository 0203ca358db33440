use anyhow::Result;
use haloscope_job::{LaunchOptions, Start};
use haloscope_report::Report;

use crate::magics::Magic;
use crate::session::Session;
use crate::syntax::Role;

/// Start a program as %run does, and stop it just after MPI_Init
///
/// A program without MPI stops at `main`. The job starts with no breakpoints but those that were set
/// while there was no job; %restart keeps them all.
#[derive(clap::Parser)]
#[command(name = "debug")]
pub struct Debug {
    /// Stop at `main`, before MPI_Init
    #[arg(long)]
    at_main: bool,
    #[command(flatten)]
    launch: LaunchOptions,
}

impl Magic for Debug {
    fn role(&self) -> Role {
        Role::Moves
    }

    fn run(self, session: &mut Session) -> Result<Report> {
        session
            .launch(&self.launch, Some(if self.at_main { Start::AtMain } else { Start::Stopped }))
    }
}

/// Repeat the last %run or %debug, keeping the breakpoints
///
/// It starts the executable as it is now, so a fix can be built first. After %run it runs on to the
/// first breakpoint.
#[derive(clap::Parser)]
#[command(name = "restart")]
pub struct Restart {}

impl Magic for Restart {
    fn role(&self) -> Role {
        Role::Moves
    }

    fn run(self, session: &mut Session) -> Result<Report> {
        let (jobs, mut cluster) = session.for_launching();
        jobs.restart(&mut cluster)
    }
}
