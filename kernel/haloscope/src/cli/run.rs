use std::path::PathBuf;

use anyhow::Result;
use haloscope_session::notebook::{self, Notebook};

use super::terminal;

/// Run a notebook without Jupyter, in the notebook's folder
#[derive(clap::Args)]
pub struct Run {
    notebook: PathBuf,
    /// Save it with its outputs, as .ipynb or .html, even if a cell fails
    #[arg(short, long, value_name = "OUT")]
    output: Option<PathBuf>,
    /// Go on after a cell that fails
    #[arg(long)]
    allow_errors: bool,
}

impl Run {
    pub fn run(self) -> Result<()> {
        let mut notebook = Notebook::read(&self.notebook)?;
        // Refused now, not after a long run.
        self.output.as_deref().map(notebook::is_page).transpose()?;

        let mut session = super::session(Box::new(terminal::show))?;
        if let Some(folder) = session.host.path(&self.notebook).parent() {
            session.enter(folder)?;
        }
        let outcome = session.run_notebook(&mut notebook, self.allow_errors);
        self.output.map(|path| notebook.write(&path)).transpose()?;
        outcome
    }
}
