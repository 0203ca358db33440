use anyhow::Result;
use haloscope_inspection::BreakpointId;
use haloscope_report::{Report, Tone, counted};

use crate::magics::Magic;
use crate::session::Session;
use crate::syntax::Role;

/// Delete breakpoints, watchpoints and tracepoints
#[derive(clap::Parser)]
#[command(name = "delete")]
pub struct Delete {
    /// Their numbers, as %break lists them; all by default
    #[arg(value_name = "N", value_delimiter = ',')]
    numbers: Vec<BreakpointId>,
}

impl Magic for Delete {
    fn role(&self) -> Role {
        Role::Prepares
    }

    fn run(mut self, session: &mut Session) -> Result<Report> {
        if self.numbers.is_empty() {
            self.numbers.extend(session.jobs.breakpoints().iter().map(|breakpoint| breakpoint.id));
        }
        self.numbers.iter().try_for_each(|&number| session.jobs.delete_breakpoint(number))?;
        let (deleted, left) =
            (counted(self.numbers.len(), "breakpoint"), session.jobs.breakpoints().len());
        Ok(Report::titled(Tone::Plain, format!("Deleted {deleted}; {left} left."))
            .field("deleted", self.numbers))
    }
}
