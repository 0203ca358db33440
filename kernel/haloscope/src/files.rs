//! Reading and writing the user's files.

use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use anyhow::{Context, Result};

/// Text for showing or parsing, without a byte-order mark.
pub fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).trim_start_matches('\u{feff}').to_owned()
}

/// For what is run or handed on, where a character must not be lost.
pub fn exact_text(bytes: &[u8]) -> Result<String> {
    haloscope_toolchain::text::refuse_utf16(bytes)?;
    std::str::from_utf8(bytes).map(|_| text(bytes)).map_err(|error| {
        let line = bytes[..error.valid_up_to()].split(|&byte| byte == b'\n').count();
        anyhow::anyhow!("line {line} has a character that is not UTF-8. Save the file as UTF-8.")
    })
}

pub fn read_text(path: &Path) -> Result<String> {
    Ok(text(&haloscope_toolchain::text::read(path, path)?))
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
    let attempt = || -> Result<()> {
        // Through a link, so that it stays one.
        let path = path.canonicalize().or_else(|_| std::path::absolute(path))?;
        let folder = path.parent().unwrap_or(&path);
        std::fs::create_dir_all(folder)?;
        let mut draft = tempfile::Builder::new()
            .permissions(PermissionsExt::from_mode(0o666))
            .tempfile_in(folder)?;
        if path.exists() {
            // Renaming alone would replace a file that the user may not write.
            let old = std::fs::OpenOptions::new().append(true).open(&path)?;
            draft.as_file().set_permissions(old.metadata()?.permissions())?;
        }
        fill(&mut draft)?;
        draft.persist(&path).map(drop).map_err(|failure| failure.error.into())
    };
    attempt().with_context(|| format!("cannot write {}", path.display()))
}
