use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use haloscope_host::files;
use haloscope_report::{Block, Report, Tone, counted};

use super::Magic;
use crate::session::Session;
use crate::{export, notebook};

/// Write the work so far as a notebook or a page that stands alone
///
/// It holds the cells and outputs in the order run, through restarts of the kernel; the sources and inputs
/// that were really read; each edit made outside the notebook, as a patch; and the versions of the tools.
/// Inherited variables, secrets and your home folder's path are taken out. `haloscope verify` replays it.
#[derive(clap::Parser)]
#[command(name = "export")]
pub struct Export {
    /// Ends in `.ipynb` or `.html`
    #[arg(required_unless_present = "clear")]
    file: Option<PathBuf>,
    /// Replace the file even if it is not an earlier export
    #[arg(long)]
    force: bool,
    /// Forget the cells so far, so that the next export starts here
    #[arg(long, conflicts_with_all = ["file", "force"])]
    clear: bool,
}

impl Magic for Export {
    fn run(self, session: &mut Session) -> Result<Report> {
        let Some(file) = &self.file else {
            session.journal.clear()?;
            return Ok(Report::titled(Tone::Plain, "The next export starts here."));
        };
        let (path, shown) = (session.host.writable(file)?, file.display());
        notebook::is_page(&path)?;
        let old = files::read_if_there(&path)?;
        let is_export = |old: &Vec<u8>| files::text(old).contains("Exported from Haloscope.");
        ensure!(
            self.force || old.iter().all(is_export),
            "{shown} exists and is not an export. Choose another name, or add --force."
        );
        let (hosts, title) =
            (session.hosts()?, path.file_stem().unwrap_or_default().to_string_lossy());
        let export = export::assemble(
            &session.journal,
            session.output.recorded(),
            hosts,
            &title,
            &session.host,
        )?;
        let text = export.notebook.render(&path)?;
        let old =
            old.filter(|old| !is_export(old) || !notebook::holds_all(&text, &files::text(old)));
        let backup = old.as_ref().map(|_| backup_name(&path));
        let mut batch = files::Batch::default();
        backup.iter().zip(&old).try_for_each(|(backup, old)| batch.write(backup, old))?;
        batch.write(&path, text)?;
        batch.commit()?;

        let headline = format!(
            "Exported {} and {} to `{shown}`.",
            counted(export.cells, "cell"),
            counted(export.files.len(), "file")
        );
        let backup = backup.map(|path| session.host.shorten(&path).display().to_string());
        let notes = [
            (!export.files.is_empty()).then(|| format!("Files: {}", export.files.join(", "))),
            (export.before_restart > 0).then(|| {
                let cells = counted(export.before_restart, "cell");
                format!("That includes {cells} from before the kernel's restart; `%export --clear` starts afresh.")
            }),
            backup.as_ref().map(|name| format!("The old file had cells that this one lacks, and is kept as `{name}`.")),
        ];
        let tone = if export.gaps.is_empty() { Tone::Good } else { Tone::Warning };
        let mut report = Report::titled(tone, headline)
            .field("file", shown.to_string())
            .field("files", &export.files)
            .field("gaps", &export.gaps)
            .field("backup", backup);
        report.blocks.extend(notes.into_iter().flatten().map(Block::Note));
        report.blocks.extend(export.gaps.into_iter().map(Block::Text));
        Ok(report)
    }
}

/// `report.1.ipynb`, or the next number that is free.
fn backup_name(path: &Path) -> PathBuf {
    let ending = path.extension().unwrap_or_default().display();
    let mut names = (1..).map(|number| path.with_extension(format!("{number}.{ending}")));
    names.find(|name| !name.exists()).expect("they never end")
}
