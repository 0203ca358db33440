use std::path::PathBuf;

use anyhow::Result;

use super::terminal;
use crate::notebook::{self, Notebook, Recorder};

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
        let recorder = Recorder::default();
        let mut session = super::session(recorder.frontend(terminal::show))?;
        if let Some(folder) = session.host.path(&self.notebook).parent() {
            crate::magics::cd::enter(&mut session, folder)?;
        }
        let outcome = notebook.run(&mut session, &recorder, self.allow_errors);
        self.output.map(|path| notebook.write(&path)).transpose()?;
        outcome
    }
}
