use std::path::PathBuf;

use anyhow::Result;
use haloscope_host::files;
use haloscope_report::{Report, Tone, counted};

use super::CellMagic;
use crate::session::Session;

/// Save the rest of the cell as a file
#[derive(clap::Parser)]
#[command(name = "writefile")]
pub struct Writefile {
    /// Add to the end of the file
    #[arg(long, short)]
    append: bool,
    /// The file; its folder is made if need be
    file: PathBuf,
}

impl CellMagic for Writefile {
    fn run(self, body: &str, session: &mut Session) -> Result<Report> {
        let path = session.host.writable(&self.file)?;
        let shown = self.file.display();
        if self.append {
            session.journal.reads(&path, &session.host);
        }
        let mut content =
            if self.append { files::read_if_there(&path)?.unwrap_or_default() } else { Vec::new() };
        content.extend(body.bytes());
        content.extend((!body.is_empty() && !body.ends_with('\n')).then_some(b'\n'));
        files::write(&path, content)?;
        session.journal.wrote(&path);
        let verb = if self.append { "Added" } else { "Wrote" };
        let headline = format!("{verb} {} to `{shown}`.", counted(body.lines().count(), "line"));
        Ok(Report::titled(Tone::Plain, headline).field("file", shown.to_string()))
    }
}
