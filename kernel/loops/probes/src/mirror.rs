//! Copies of the user's folders, in which sources can be changed and built.

use std::os::unix::fs::symlink;
use std::path::Path;

use anyhow::{Result, ensure};
use haloscope_toolchain::product::is_compiled;

/// What is larger is data, which a build only reads.
const LARGEST_COPY: u64 = 2 << 20;
const MOST_FILES: usize = 50_000;
const PRODUCTS: [&str; 4] = ["o", "mod", "smod", "ipynb"];

/// A link to each entry of `from`, so that what a source includes is still beside it.
pub fn link_entries(from: &Path, to: &Path) -> Result<()> {
    std::fs::create_dir_all(to)?;
    for entry in std::fs::read_dir(from)? {
        let entry = entry?;
        symlink(entry.path(), to.join(entry.file_name()))?;
    }
    Ok(())
}

/// All that a build needs, and nothing through which it could write to the original.
pub fn copy_tree(from: &Path, to: &Path, copied: &mut usize) -> Result<()> {
    std::fs::create_dir_all(to)?;
    for entry in std::fs::read_dir(from)? {
        let (path, name) = entry.map(|entry| (entry.path(), entry.file_name()))?;
        let Ok(about) = path.metadata() else { continue };
        let is_product =
            path.extension().is_some_and(|ending| PRODUCTS.iter().any(|known| ending == *known));
        let is_hidden = name.as_encoded_bytes().starts_with(b".") && about.is_dir();
        let is_built = ["CMakeCache.txt", "CACHEDIR.TAG", "pyvenv.cfg"]
            .iter()
            .any(|mark| path.join(mark).exists());
        *copied += 1;
        ensure!(
            *copied <= MOST_FILES,
            "{} has too many files to build a copy of it",
            from.display()
        );
        if is_product || is_hidden || is_built || name == "CMakeCache.txt" {
            continue;
        } else if about.is_dir() {
            copy_tree(&path, &to.join(name), copied)?;
        } else if about.is_file() && (about.len() <= LARGEST_COPY || is_compiled(&path)) {
            std::fs::copy(&path, to.join(name))?;
        } else {
            symlink(&path, to.join(name))?;
        }
    }
    Ok(())
}
