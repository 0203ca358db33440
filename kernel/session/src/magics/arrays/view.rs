use anyhow::Result;
use haloscope_arrays::checks::When;
use haloscope_arrays::field::cellwise;
use haloscope_arrays::{Animation, view};
use haloscope_report::Report;

use super::lines::{self, Shared};
use crate::magics::{CellMagic, Magic};
use crate::session::Session;
use crate::syntax::Role;

/// Show an array, stitched across the ranks
///
/// The picture is a heat map or a line plot of the owned cells, or of one rank's block with its ghosts. It
/// can show an expression, such as `%view host_u - device_u`. A `--window` also lists its numbers. With
/// `--at`, each pass of that line adds a frame to an animation.
#[derive(Clone, clap::Parser)]
#[command(name = "view", args_override_self = true)]
pub struct View {
    #[command(flatten)]
    options: view::View,
    #[command(flatten)]
    when: When,
    /// An array, or arithmetic on arrays
    #[arg(required_unless_present = "clear")]
    array: Option<String>,
}

/// Show several arrays, one a line
///
/// Each line takes the options of `%view`, and those after `%%view` apply to every line.
#[derive(clap::Parser)]
#[command(name = "view")]
pub struct Views {
    #[command(flatten)]
    shared: Shared,
}

impl Magic for View {
    const TAKES_EXPRESSION: bool = true;

    fn role(&self) -> Role {
        lines::role(&self.when)
    }

    fn completions(session: &mut Session) -> Vec<String> {
        crate::magics::debug::variable_names(session)
    }

    fn run(self, session: &mut Session) -> Result<Report> {
        run(session, vec![self])
    }
}

impl CellMagic for Views {
    fn role(self, body: &str, host: &haloscope_host::Host) -> Role {
        self.shared.role::<View>(body, host)
    }

    fn run(self, body: &str, session: &mut Session) -> Result<Report> {
        run(session, self.shared.each_line(body, &session.host)?)
    }
}

fn run(session: &mut Session, views: Vec<View>) -> Result<Report> {
    let (mut now, mut later) = (Vec::new(), Vec::new());
    for View { mut options, when, array } in views {
        if when.clear {
            return session.arrays.clear(&mut session.jobs, "view");
        }
        options.save = options.save.map(|path| session.host.writable(&path)).transpose()?;
        options.check(when.at.is_some())?;
        let expr = cellwise(&array.unwrap_or_default())?;
        match when.at {
            Some(_) => {
                later.push((when, Animation::new(options, expr, session.scenes.clone()).boxed()))
            }
            None => now.push((options, expr)),
        }
    }
    let mut reports = Vec::new();
    for (view, expr) in now {
        reports.push(
            session
                .arrays
                .read(&mut session.jobs, |nodes| view.show(nodes, expr, &session.scenes))?,
        );
    }
    reports.extend(session.arrays.arm(&mut session.jobs, later, &session.host)?);
    Ok(lines::joined(reports))
}
