use anyhow::Result;
use haloscope_arrays::diverge;
use haloscope_report::Report;

use crate::magics::Magic;
use crate::session::Session;

/// Run a program two ways, and find where its arrays first differ
///
/// The reference runs first, by default on one rank: `%diverge --at heat.c:80 --arrays u -n 4 ./heat`. Then
/// the program runs as given, until a pass of the line at which an array differs, and stays stopped there.
/// Each run has the grid that its exchanges show, or that `%grid` has declared.
#[derive(clap::Parser)]
#[command(name = "diverge")]
pub struct Diverge {
    #[command(flatten)]
    options: diverge::Diverge,
}

impl Magic for Diverge {
    fn run(self, session: &mut Session) -> Result<Report> {
        let arrays = session.arrays.clone();
        let (jobs, mut cluster) = session.for_launching();
        self.options.run(&arrays, jobs, &mut cluster)
    }
}
