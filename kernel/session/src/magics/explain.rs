use anyhow::Result;
use haloscope_report::{Report, Tone};

use super::Magic;
use crate::session::Session;
use crate::syntax::Role;

/// Show the last findings with their diagnoses
///
/// Inside a lab a finding shows only its symptom, so that you can look for the cause yourself first.
#[derive(clap::Parser)]
#[command(name = "explain")]
pub struct Explain {}

impl Magic for Explain {
    fn role(&self) -> Role {
        Role::Looks
    }

    fn run(self, session: &mut Session) -> Result<Report> {
        Ok(match session.last_findings().cloned() {
            Some(mut report) => {
                report.unfolded = true;
                report
            }
            None => Report::titled(Tone::Plain, "Nothing has been found since the last launch."),
        })
    }
}
