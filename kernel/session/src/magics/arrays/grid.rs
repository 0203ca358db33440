use anyhow::Result;
use haloscope_arrays::declaration::Declaration;
use haloscope_report::{Report, Tone};

use crate::magics::Magic;
use crate::session::Session;
use crate::syntax::Role;

/// Declare how arrays are split among the ranks, and draw it
///
/// Each value is an expression that every rank evaluates, such as `%grid --cells nx,ny --origin
/// left,bottom --ghost 2`. Axes go x first, where x varies fastest in memory, in C and Fortran alike. What is
/// left out is taken from an array's bounds and from the Cartesian communicator. The declaration
/// outlasts the job; with no options, `%grid` evaluates it again. A program with history needs no
/// declaration: `%grid u` draws the grid that the exchanges of `u` show.
#[derive(clap::Parser)]
#[command(name = "grid")]
pub struct Grid {
    #[command(flatten)]
    declaration: Declaration,
    /// Evaluate nothing until the grid is needed, as its names are not set or not in scope yet
    #[arg(long)]
    later: bool,
    /// Forget the declaration
    #[arg(long, exclusive = true)]
    clear: bool,
    /// An array to take bounds from and to check the grid against
    array: Option<String>,
}

impl Magic for Grid {
    const TAKES_EXPRESSION: bool = true;

    fn role(&self) -> Role {
        Role::Looks
    }

    fn completions(session: &mut Session) -> Vec<String> {
        crate::magics::debug::variable_names(session)
    }

    fn run(self, session: &mut Session) -> Result<Report> {
        let declaration =
            (self.clear || self.declaration != Declaration::default()).then_some(self.declaration);
        let jobs = Some(&mut session.jobs).filter(|_| !self.later && !self.clear);
        let report = session.arrays.declare(declaration, self.array, jobs)?;
        let headline = match self.clear {
            true => "No grid is declared now.",
            false => "The grid is declared, and will be worked out when an array is looked at.",
        };
        Ok(report.unwrap_or_else(|| Report::titled(Tone::Plain, headline)))
    }
}
