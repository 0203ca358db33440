use anyhow::Result;

use super::CellMagic;
use crate::report::Report;
use crate::session::Session;
use crate::shell;

/// Run the cell as a Bash script, where the kernel runs
///
/// The cell fails if the script does. Its `cd` and `export` end with it: use `%cd` and `%env`.
#[derive(clap::Parser)]
#[command(name = "bash")]
pub struct Bash {
    /// The script's `$1`, `$2` and so on
    arguments: Vec<String>,
}

impl CellMagic for Bash {
    fn run(self, body: &str, session: &mut Session) -> Result<Report> {
        shell::run_with(session, body, &self.arguments)?;
        Ok(Report::default())
    }
}
