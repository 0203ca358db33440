use anyhow::Result;
use haloscope_report::Report;

use crate::magics::Magic;
use crate::session::Session;

/// Find the rank, step and line at which a program's answer goes wrong
///
/// `%diagnose -n 4 ./app input` makes experiments, the cheapest first: every check, the same run on one
/// rank compared value by value, and other orders of messages and threads. It names one cause and leaves
/// the job standing there, or says why it cannot tell. Your files end up as one run leaves them.
#[derive(clap::Parser)]
#[command(name = "diagnose")]
pub struct Diagnose {
    #[command(flatten)]
    options: haloscope_diagnose::Diagnose,
}

impl Magic for Diagnose {
    fn run(self, session: &mut Session) -> Result<Report> {
        session.diagnose(self.options).map(|it| it.1)
    }
}
