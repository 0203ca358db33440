use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use haloscope_host::files;
use include_dir::{Dir, include_dir};

use crate::cli::terminal::say;

static SCAFFOLD: Dir = include_dir!("$CARGO_MANIFEST_DIR/scaffold");

/// Write a small working lab to start your own from
#[derive(clap::Args)]
pub struct New {
    /// The new lab's folder, which gives it its name
    #[arg(value_name = "DIR")]
    folder: PathBuf,
}

impl New {
    pub fn run(self) -> Result<()> {
        let shown = self.folder.display();
        let name = self
            .folder
            .file_name()
            .with_context(|| format!("{shown} gives the lab no name"))?
            .to_string_lossy();
        ensure!(
            name.chars().all(|c| c.is_alphanumeric() || "-_.".contains(c)),
            "students type a lab's name, so keep it to letters, digits, - and _"
        );
        ensure!(
            !self.folder.read_dir().is_ok_and(|mut entries| entries.next().is_some()),
            "{shown} is not empty"
        );
        for file in SCAFFOLD.files().chain(SCAFFOLD.dirs().flat_map(Dir::files)) {
            let named = |text: &str| text.replace("LAB_NAME", &name);
            files::write(
                &self.folder.join(named(&file.path().to_string_lossy())),
                named(&files::text(file.contents())),
            )?;
        }
        say(&format!(
            "Wrote the lab {name}. Edit its lab.toml, then run: haloscope lab test {shown}"
        ));
        Ok(())
    }
}
