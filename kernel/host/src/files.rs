//! Reading and writing the user's files.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use tempfile::TempPath;

use crate::sweeper;

/// Text for showing or parsing, without a byte-order mark.
pub fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).trim_start_matches('\u{feff}').to_owned()
}

/// For what is run or handed on, where a character must not be lost.
pub fn exact_text(bytes: &[u8]) -> Result<String> {
    crate::text::refuse_utf16(bytes)?;
    std::str::from_utf8(bytes).map(|_| text(bytes)).map_err(|error| {
        let line = bytes[..error.valid_up_to()].split(|&byte| byte == b'\n').count();
        anyhow::anyhow!("line {line} has a character that is not UTF-8. Save the file as UTF-8.")
    })
}

pub fn read_text(path: &Path) -> Result<String> {
    Ok(text(&crate::text::read(path, path)?))
}

pub fn read_if_there(path: &Path) -> Result<Option<Vec<u8>>> {
    match std::fs::read(path) {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(None),
        read => read.map(Some).with_context(|| format!("cannot read {}", path.display())),
    }
}

/// Refuses a path that leads out of `folder`, by `..`, by being absolute, or through a link.
pub fn require_inside(folder: &Path, path: &Path) -> Result<()> {
    let whole = folder.join(path);
    let real = whole.ancestors().find_map(|existing| {
        let rest = whole.strip_prefix(existing).ok()?;
        Some((existing.canonicalize().ok()?, rest.iter().any(|name| name == "..")))
    });
    let inside = real
        .zip(folder.canonicalize().ok())
        .is_some_and(|((real, climbs), folder)| !climbs && real.starts_with(folder));
    anyhow::ensure!(inside, "{} leads out of {}", path.display(), folder.display());
    Ok(())
}

/// Replaces a file's content wholly or not at all, so that a full disk damages nothing.
pub fn write(path: &Path, content: impl AsRef<[u8]>) -> Result<()> {
    write_with(path, |file| Ok(file.write_all(content.as_ref())?))
}

/// As [`write`], for content that comes bit by bit.
pub fn write_with(path: &Path, fill: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
    let mut batch = Batch::default();
    batch.write_with(path, fill)?;
    batch.commit()
}

/// For a file of our own that is read at once, and need not reach the disk.
pub fn write_scratch(path: &Path, content: impl AsRef<[u8]>) -> Result<()> {
    std::fs::write(path, content).with_context(|| format!("cannot write {}", path.display()))
}

/// Changes to several files. None shows until all have found room on the disk.
#[derive(Default)]
pub struct Batch {
    /// Each file with its draft, or with none if it is to go.
    steps: Vec<(PathBuf, Option<TempPath>)>,
    /// The folders made for them, outermost first.
    folders: Vec<PathBuf>,
}

impl Batch {
    pub fn write(&mut self, path: &Path, content: impl AsRef<[u8]>) -> Result<()> {
        self.write_with(path, |file| Ok(file.write_all(content.as_ref())?))
    }

    pub fn delete(&mut self, path: &Path) {
        self.steps.push((path.to_owned(), None));
    }

    fn write_with(
        &mut self,
        path: &Path,
        fill: impl FnOnce(&mut dyn Write) -> Result<()>,
    ) -> Result<()> {
        let attempt = || -> Result<()> {
            // Through a link, so that it stays one.
            let path = path.canonicalize().or_else(|_| std::path::absolute(path))?;
            let folder = path.parent().unwrap_or(&path);
            let missing: Vec<_> = folder.ancestors().take_while(|it| !it.exists()).collect();
            self.folders.extend(missing.into_iter().rev().map(Path::to_owned));
            std::fs::create_dir_all(folder)?;
            let mut draft = sweeper::file_in(folder)?;
            if path.exists() {
                // Renaming alone would replace a file that the user may not write.
                let old = File::options().append(true).open(&path)?;
                draft.as_file().set_permissions(old.metadata()?.permissions())?;
            }
            fill(draft.as_file_mut())?;
            // A network file system may not tell of a full disk or quota before this.
            draft.as_file().sync_data()?;
            self.steps.push((path, Some(draft.into_temp_path())));
            Ok(())
        };
        attempt().with_context(|| format!("cannot write {}", path.display()))
    }

    /// In the order given.
    pub fn commit(mut self) -> Result<()> {
        for (path, draft) in std::mem::take(&mut self.steps) {
            let (verb, outcome) = match draft {
                Some(draft) => ("write", draft.persist(&path).map_err(|failure| failure.error)),
                None => ("delete", std::fs::remove_file(&path)),
            };
            outcome.with_context(|| format!("cannot {verb} {}", path.display()))?;
        }
        self.folders.clear();
        Ok(())
    }
}

impl Drop for Batch {
    fn drop(&mut self) {
        self.steps.clear();
        for folder in self.folders.iter().rev() {
            // Only an empty one goes.
            let _ = std::fs::remove_dir(folder);
        }
    }
}
