use anyhow::Result;
use haloscope_report::{Report, Tone};

use super::Magic;
use crate::session::Session;

/// End the job
#[derive(clap::Parser)]
#[command(name = "kill")]
pub struct Kill {}

impl Magic for Kill {
    fn run(self, session: &mut Session) -> Result<Report> {
        let ended = session.jobs.kill();
        let headline = if ended.is_empty() {
            "No rank was left to end.".into()
        } else {
            format!("Ended {}.", ended.named())
        };
        Ok(Report::titled(Tone::Plain, headline).field("ranks", ended))
    }
}
