use std::path::PathBuf;

use anyhow::{Context, Result};
use haloscope_report::counted;
use haloscope_session::export::Tolerance;
use haloscope_session::notebook::Notebook;

use super::terminal::say;

/// Replay an exported notebook in an empty folder; exits with 1 where a result differs
///
/// The notebook's cells run as you, so verify only what you would run.
#[derive(clap::Args)]
pub struct Verify {
    notebook: PathBuf,
    #[command(flatten)]
    tolerance: Tolerance,
    /// Also run its %alloc and %module cells, in a folder made inside this one
    #[arg(long)]
    site: bool,
}

impl Verify {
    pub fn run(self) -> Result<bool> {
        let notebook = Notebook::read(&self.notebook)?;
        let mut session = super::session(Box::new(drop))?;
        let parent = if self.site { session.host.directory.clone() } else { std::env::temp_dir() };
        let folder = haloscope_host::sweeper::folder_in(parent)?;
        session.enter(folder.path())?;
        let verdict = session
            .verify(&notebook, &self.tolerance, self.site)
            .with_context(|| format!("cannot verify {}", self.notebook.display()))?;

        let list =
            |title: &str, lines: &[String]| say(&format!("{title}:\n  {}", lines.join("\n  ")));
        if !verdict.environment.is_empty() {
            list("The environment differs", &verdict.environment);
        }
        if !verdict.ignored.is_empty() {
            list("Ignored as times, addresses, hosts or hidden values", &verdict.ignored);
        }
        verdict.results.iter().for_each(|(cell, differences)| {
            list(&format!("Results differ in {cell}"), differences)
        });
        let skipped = if verdict.skipped > 0 {
            format!(" ({} skipped)", verdict.skipped)
        } else {
            String::new()
        };
        let outcome = if verdict.results.is_empty() {
            "all results agree".into()
        } else {
            format!("{} gave other results", verdict.results.len())
        };
        say(&format!("Replayed {}{skipped}: {outcome}.", counted(verdict.compared, "cell")));
        Ok(verdict.results.is_empty())
    }
}
