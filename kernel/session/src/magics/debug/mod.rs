//! The debugger's magics.

mod back;
mod r#break;
mod delete;
mod focus;
mod frame;
mod gdb;
mod launch;
mod locals;
mod motion;
mod print;
mod stacks;
mod threads;
mod trace;
mod watch;
mod why;

use haloscope_base::RankSet;

use super::Definition;
use crate::session::Session;

pub fn definitions() -> Vec<Definition> {
    use Definition as D;
    vec![
        D::line::<launch::Debug>(),
        D::line::<launch::Restart>(),
        D::line::<r#break::Break>(),
        D::line::<watch::Watch>(),
        D::line::<trace::Trace>(),
        D::line::<delete::Delete>(),
        D::line::<motion::Continue>(),
        D::line::<motion::Pause>(),
        D::line::<motion::Next>(),
        D::line::<motion::Step>(),
        D::line::<motion::Finish>(),
        D::line::<back::Back>(),
        D::line::<stacks::Stacks>(),
        D::line::<frame::Frame>(),
        D::line::<locals::Locals>(),
        D::line::<print::Print>(),
        D::line::<why::Why>(),
        D::line::<focus::Focus>(),
        D::line::<threads::Threads>(),
        D::line::<gdb::Gdb>(),
    ]
}

#[derive(clap::Args)]
struct Ranks {
    /// Only these ranks, such as `0,2-3`
    #[arg(long, value_name = "R")]
    ranks: Option<RankSet>,
}

impl Ranks {
    fn wanted(&self) -> Option<&RankSet> {
        self.ranks.as_ref()
    }
}

/// The variables in scope, and the program's globals, for Tab.
pub fn variable_names(session: &mut Session) -> Vec<String> {
    let mut names = session.job().and_then(|job| job.local_names()).unwrap_or_default();
    let globals = session.jobs.last().into_iter().flat_map(|job| &job.names().globals);
    names.extend(globals.map(|(_, name)| name.clone()));
    names
}
