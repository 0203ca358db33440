use anyhow::{Result, bail};
use haloscope_base::Stream;
use haloscope_host::process::Interrupted;
use haloscope_report::Report;

use super::CellMagic;
use crate::session::Session;

/// Run a cell that is meant to fail, so that Run All carries on
///
/// The error is shown as text. It is an error if the cell succeeds.
#[derive(clap::Parser)]
#[command(name = "fails")]
pub struct Fails {}

impl CellMagic for Fails {
    fn run(self, body: &str, session: &mut Session) -> Result<Report> {
        match session.run_code(body, |_| {}) {
            Ok(()) => bail!("the cell was meant to fail, but succeeded"),
            Err(error) if error.is::<Interrupted>() => return Err(error),
            Err(error) => session.output.write(Stream::Stderr, &format!("Error: {error:#}\n")),
        }
        Ok(Report::default())
    }
}
