use anyhow::Result;
use haloscope_report::Report;

use super::Magic;
use crate::session::Session;

/// Run the site's `module` command, and keep what it does to the environment
///
/// Works with Lmod and with Environment Modules, also when the kernel was not started from a login shell.
#[derive(clap::Parser)]
#[command(name = "module")]
pub struct Module {
    /// As for `module`, such as `load rocm`
    #[arg(required = true, allow_hyphen_values = true, trailing_var_arg = true)]
    arguments: Vec<String>,
}

impl Magic for Module {
    fn run(self, session: &mut Session) -> Result<Report> {
        session.cluster().module(&self.arguments)?;
        Ok(Report::default())
    }

    fn completions(_: &mut Session) -> Vec<String> {
        ["avail", "list", "load", "purge", "show", "swap", "unload", "use"].map(String::from).into()
    }
}
