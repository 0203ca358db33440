use anyhow::{Result, anyhow};
use haloscope_inspection::{Action, Site, split_condition};
use haloscope_report::Report;

use super::r#break::When;
use crate::magics::Magic;
use crate::session::Session;
use crate::syntax::Role;

/// Stop when a variable or an array element changes
///
/// `%watch density[17]`, `%watch dt if dt < 1e-9`. It watches the memory that the expression names
/// now, whoever writes it; one on a local variable ends with its function. The processor can watch
/// four numbers on each rank, at no cost in speed.
#[derive(clap::Parser)]
#[command(name = "watch")]
pub struct Watch {
    #[command(flatten)]
    when: When,
    /// What to watch, and then perhaps `if CONDITION`
    expression: String,
}

impl Magic for Watch {
    const TAKES_EXPRESSION: bool = true;

    fn role(&self) -> Role {
        Role::Prepares
    }

    fn run(self, session: &mut Session) -> Result<Report> {
        let (expression, condition) =
            split_condition(&self.expression).map_err(|cause| anyhow!(cause))?;
        session.job()?.choose(None)?;
        self.when.set(session, Site::Change(expression.to_owned()), Action::Stop, condition)
    }

    fn completions(session: &mut Session) -> Vec<String> {
        super::variable_names(session)
    }
}
