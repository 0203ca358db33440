use anyhow::Result;
use haloscope_arrays::checks::{Check, When};
use haloscope_arrays::field::cellwise;
use haloscope_arrays::halo::{self, HaloCheck};
use haloscope_report::Report;

use super::lines::{self, Shared};
use crate::magics::{CellMagic, Magic};
use crate::session::Session;
use crate::syntax::Role;

/// Compare each ghost cell with the cell that it mirrors
///
/// Faces, edges and corners are compared, across periodic boundaries too. Where values are wrong, the report
/// says what they are if it can tell: shifted, the opposite side's, transposed, stale or never written.
/// Stop the job just after an exchange, or name that line with `--at`. Halos that are no grid's, such as lists of
/// indices, are checked by which cells the ranks send each other.
#[derive(Clone, clap::Parser)]
#[command(name = "halo", args_override_self = true)]
pub struct Halo {
    #[command(flatten)]
    options: halo::Halo,
    #[command(flatten)]
    when: When,
    /// The array [default: all that the ranks exchange]
    array: Option<String>,
}

/// Check the halos of several arrays, one a line
///
/// Each line takes the options of `%halo`, and those after `%%halo` apply to every line.
#[derive(clap::Parser)]
#[command(name = "halo")]
pub struct Halos {
    #[command(flatten)]
    shared: Shared,
}

impl Magic for Halo {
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

impl CellMagic for Halos {
    fn role(self, body: &str, host: &haloscope_host::Host) -> Role {
        self.shared.role::<Halo>(body, host)
    }

    fn run(self, body: &str, session: &mut Session) -> Result<Report> {
        run(session, self.shared.each_line(body, &session.host)?)
    }
}

fn run(session: &mut Session, halos: Vec<Halo>) -> Result<Report> {
    let (mut now, mut later) = (Vec::new(), Vec::new());
    for Halo { options, when, array } in halos {
        if when.clear {
            return session.arrays.clear(&mut session.jobs, "halo");
        }
        let check = HaloCheck::new(array.as_deref().map(cellwise).transpose()?, options);
        match when.at {
            Some(_) => later.push((when, Box::new(check) as Box<dyn Check>)),
            None => now.push(check),
        }
    }
    let once = |check: HaloCheck| session.arrays.read(&mut session.jobs, |nodes| check.once(nodes));
    let mut reports = now.into_iter().map(once).collect::<Result<Vec<_>>>()?;
    reports.extend(session.arrays.arm(&mut session.jobs, later, &session.host)?);
    Ok(lines::joined(reports))
}
