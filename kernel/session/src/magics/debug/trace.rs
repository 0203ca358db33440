use anyhow::{Result, anyhow, ensure};
use haloscope_inspection::{Action, split_condition, split_expressions, split_place};
use haloscope_report::{Report, Tone};

use super::r#break::When;
use crate::magics::Magic;
use crate::session::Session;
use crate::syntax::Role;

/// Log expressions at a line without stopping, or show the log
///
/// `%trace solver.c:42 step, dt, u[0] if step > 10`. The values are those before the line runs. Each
/// halt shows the new rows as a table, with ranks that agree in one row.
#[derive(clap::Parser)]
#[command(name = "trace")]
pub struct Trace {
    #[command(flatten)]
    when: When,
    /// FILE:LINE or FUNCTION, expressions with commas between them, and perhaps `if CONDITION`
    #[arg(value_name = "PLACE", value_hint = clap::ValueHint::FilePath)]
    text: Option<String>,
}

impl Magic for Trace {
    const TAKES_EXPRESSION: bool = true;

    fn role(&self) -> Role {
        Role::Prepares
    }

    fn run(self, session: &mut Session) -> Result<Report> {
        let Some(text) = &self.text else {
            let mut report = session.job()?.add_trace(Report::default(), 0);
            report.headline =
                report.is_empty().then(|| (Tone::Plain, "Nothing has been logged.".into()));
            return Ok(report);
        };
        let (text, condition) = split_condition(text).map_err(|cause| anyhow!(cause))?;
        let (place, expressions) = split_place(text);
        let expressions = split_expressions(expressions);
        ensure!(!expressions.is_empty(), "say what to log, as in `%trace {place} i, total`");
        let site = session.jobs.site(place, &session.host)?;
        self.when.set(session, site, Action::Trace(expressions), condition)
    }

    fn completions(session: &mut Session) -> Vec<String> {
        super::variable_names(session)
    }
}
