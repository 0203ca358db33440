use anyhow::Result;

use super::Magic;
use crate::report::{Report, Tone};
use crate::session::Session;

/// End the job
#[derive(clap::Parser)]
#[command(name = "kill")]
pub struct Kill {}

impl Magic for Kill {
    fn run(self, session: &mut Session) -> Result<Report> {
        let ended = session.job.take().map(|job| job.living()).unwrap_or_default();
        let headline = if ended.is_empty() {
            "No rank was left to end.".into()
        } else {
            format!("Ended {}.", ended.named())
        };
        Ok(Report::titled(Tone::Plain, headline).field("ranks", ended))
    }
}
