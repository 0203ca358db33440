//! From a hot loop to a checked OpenMP directive.

use anyhow::Result;
use haloscope_loop_advice::{Profile, Question};
use haloscope_report::Report;

use super::{Definition, Magic};
use crate::session::Session;

pub fn definitions() -> Vec<Definition> {
    vec![Definition::line::<Loops>(), Definition::line::<Scope>()]
}

/// Run a program, and rank its loop nests by time
///
/// The program is timed as it was built, by sampling, which needs no privilege. It is then built with
/// counters and run again, for calls and trip counts. Beside each loop's source is what the compiler made
/// of it. Build with `%build --release`, or there is nothing to say about vectorising.
#[derive(clap::Parser)]
#[command(name = "loops")]
pub struct Loops {
    #[command(flatten)]
    options: Profile,
}

impl Magic for Loops {
    fn run(self, session: &mut Session) -> Result<Report> {
        self.options.run(&mut session.workbench())
    }
}

/// Tell whether a loop can run on threads, and with which OpenMP directive
///
/// Each variable is classed as shared, private, firstprivate, lastprivate or a reduction, with the reason.
/// What the source cannot settle, such as whether two pointers overlap, is settled by a traced run of the
/// command that follows the place, or else of the last `%loops` or `%run`; that holds for its input only.
///
/// `--insert` tries the directive on a copy: it checks for races, compares the results with the unthreaded
/// program's, and times it on some ranks and threads. Only then is the source changed and built again. The
/// original is kept as `FILE.orig`.
#[derive(clap::Parser)]
#[command(name = "scope")]
pub struct Scope {
    #[command(flatten)]
    options: Question,
}

impl Magic for Scope {
    fn run(self, session: &mut Session) -> Result<Report> {
        self.options.run(&mut session.workbench())
    }
}
