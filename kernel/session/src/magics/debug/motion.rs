//! The magics that move ranks or halt them, which differ in little but their help.

use anyhow::Result;
use haloscope_inspection::Motion;
use haloscope_report::Report;

use super::Ranks;
use crate::magics::Magic;
use crate::session::Session;
use crate::syntax::Role;

/// Run on to the next breakpoint
///
/// The cell ends when every rank has exited, stopped or crashed, or waits for one that has. So ranks
/// that share a breakpoint are all at the same pass of it.
#[derive(clap::Parser)]
#[command(name = "continue")]
pub struct Continue {
    #[command(flatten)]
    ranks: Ranks,
}

impl Magic for Continue {
    fn role(&self) -> Role {
        Role::Moves
    }

    fn run(self, session: &mut Session) -> Result<Report> {
        session.job()?.resume(self.ranks.wanted(), Motion::Continue)
    }
}

/// Run to the next line, over calls
///
/// If the line waits for a rank that is stopped, the cell says so and ends. The step is completed
/// when that rank has moved far enough.
#[derive(clap::Parser)]
#[command(name = "next")]
pub struct Next {
    #[command(flatten)]
    ranks: Ranks,
}

impl Magic for Next {
    fn role(&self) -> Role {
        Role::Moves
    }

    fn run(self, session: &mut Session) -> Result<Report> {
        session.job()?.resume(self.ranks.wanted(), Motion::Next)
    }
}

/// Run to the next line, into calls of your own functions
///
/// Libraries and system headers are stepped over. To enter a GPU kernel, set a breakpoint in it.
#[derive(clap::Parser)]
#[command(name = "step")]
pub struct Step {
    #[command(flatten)]
    ranks: Ranks,
}

impl Magic for Step {
    fn role(&self) -> Role {
        Role::Moves
    }

    fn run(self, session: &mut Session) -> Result<Report> {
        session.job()?.resume(self.ranks.wanted(), Motion::Step)
    }
}

/// Run until the selected function returns, and show what it returned
///
/// A rank that was paused inside a library comes back to your code.
#[derive(clap::Parser)]
#[command(name = "finish")]
pub struct Finish {
    #[command(flatten)]
    ranks: Ranks,
}

impl Magic for Finish {
    fn role(&self) -> Role {
        Role::Moves
    }

    fn run(self, session: &mut Session) -> Result<Report> {
        session.job()?.resume(self.ranks.wanted(), Motion::Finish)
    }
}

/// Stop ranks where they are
///
/// A rank that waits for a stopped one goes on as soon as it can, unless it is paused. To pause a
/// cell that is running, interrupt the kernel.
#[derive(clap::Parser)]
#[command(name = "pause")]
pub struct Pause {
    #[command(flatten)]
    ranks: Ranks,
}

impl Magic for Pause {
    fn run(self, session: &mut Session) -> Result<Report> {
        session.job()?.pause(self.ranks.wanted())
    }
}
