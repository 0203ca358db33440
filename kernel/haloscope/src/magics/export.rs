use std::path::PathBuf;

use anyhow::{Result, ensure};

use super::Magic;
use crate::report::{Block, Report, Tone, counted};
use crate::session::Session;
use crate::{export, files, notebook};

/// Write the work so far as a notebook or a page that stands alone
///
/// It holds the cells and outputs since the kernel started, in the order run; the sources and inputs that
/// they used; each edit made outside the notebook, as a patch; and the versions of the tools. Secrets and
/// your home folder's path are taken out. `haloscope verify` replays an exported notebook.
#[derive(clap::Parser)]
#[command(name = "export")]
pub struct Export {
    /// Ends in `.ipynb` or `.html`
    file: PathBuf,
    /// Replace the file even if it is not an earlier export
    #[arg(long)]
    force: bool,
}

impl Magic for Export {
    fn run(self, session: &mut Session) -> Result<Report> {
        let (path, shown) = (session.writable(&self.file)?, self.file.display());
        notebook::is_page(&path)?;
        let replaceable = files::read_if_there(&path)?
            .is_none_or(|old| files::text(&old).contains("Exported from Haloscope."));
        ensure!(
            replaceable || self.force,
            "{shown} exists and is not an export. Choose another name, or add --force."
        );
        let export =
            export::assemble(session, &path.file_stem().unwrap_or_default().to_string_lossy())?;
        export.notebook.write(&path)?;
        let headline = format!(
            "Exported {} and {} to `{shown}`.",
            counted(export.cells, "cell"),
            counted(export.files.len(), "file")
        );
        let mut report = Report::titled(Tone::Good, headline)
            .field("file", shown.to_string())
            .field("files", &export.files);
        report.blocks.extend(
            (!export.files.is_empty())
                .then(|| Block::Note(format!("Files: {}", export.files.join(", ")))),
        );
        report.blocks.extend(export.gaps.into_iter().map(Block::Text));
        Ok(report)
    }
}
