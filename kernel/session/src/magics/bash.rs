use anyhow::Result;
use haloscope_report::{Report, shell};

use super::CellMagic;
use crate::session::Session;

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
        shell(
            body,
            &self.arguments,
            &haloscope_toolchain::for_shell(&session.host),
            &session.output,
        )?;
        Ok(Report::default())
    }
}
