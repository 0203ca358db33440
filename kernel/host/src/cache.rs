//! The user's cache. Each entry is a folder that is named after what went into it, and that appears
//! whole or not at all, so any number of kernels can share the cache without a lock.

use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

pub fn of_user() -> Result<PathBuf> {
    let chosen = std::env::var_os("XDG_CACHE_HOME").map(PathBuf::from);
    let all = chosen
        .filter(|path| path.is_absolute())
        .or_else(|| Some(std::env::home_dir()?.join(".cache")))
        .context("there is no home folder for the cache; set XDG_CACHE_HOME")?;
    Ok(all.join("haloscope"))
}

pub fn digest(content: impl Hash) -> String {
    let mut hasher = DefaultHasher::new();
    content.hash(&mut hasher);
    format!("{:016x}", hasher.finish())
}

/// Where the entry for this content is, or will be.
pub fn place(cache: &Path, kind: &str, content: impl Hash) -> PathBuf {
    cache.join(format!("{kind}-{}", digest(content)))
}

/// The entry for this content. The first time, `fill` makes it in the folder that it is given.
pub fn folder(
    cache: &Path,
    kind: &str,
    content: impl Hash,
    fill: impl FnOnce(&Path) -> Result<()>,
) -> Result<PathBuf> {
    let folder = place(cache, kind, content);
    if !folder.is_dir() {
        let unwritable =
            || format!("cannot write in {}; XDG_CACHE_HOME names another cache", cache.display());
        let draft = fs::create_dir_all(cache)
            .and_then(|()| tempfile::TempDir::with_prefix_in(format!("{kind}-"), cache))
            .with_context(unwritable)?;
        fill(draft.path())?;
        // Another process may have got there first, with the same content.
        fs::rename(draft.path(), &folder)
            .or_else(|error| if folder.is_dir() { Ok(()) } else { Err(error) })
            .with_context(unwritable)?;
    }
    Ok(folder)
}

/// A folder of executable files, each given by its name and its text.
pub fn scripts<Name: AsRef<Path> + Hash>(
    cache: &Path,
    kind: &str,
    scripts: &[(Name, String)],
) -> Result<PathBuf> {
    folder(cache, kind, scripts, |draft| {
        scripts.iter().try_for_each(|(name, text)| write_script(&draft.join(name), text))
    })
}

pub fn write_script(path: &Path, text: impl AsRef<[u8]>) -> Result<()> {
    fs::write(path, text)
        .and_then(|()| fs::set_permissions(path, PermissionsExt::from_mode(0o755)))
        .with_context(|| format!("cannot write {}", path.display()))
}

#[cfg(test)]
mod tests {
    use std::sync::Barrier;

    use super::*;

    #[test]
    fn makers_that_race_all_get_one_whole_folder() {
        let cache = tempfile::tempdir().unwrap();
        let all_filling = Barrier::new(8);
        let make = || {
            let made = folder(cache.path(), "pair", 1, |draft| {
                fs::write(draft.join("first"), "")?;
                all_filling.wait();
                Ok(fs::write(draft.join("second"), "")?)
            });
            assert_eq!(fs::read_dir(made.unwrap()).unwrap().count(), 2);
        };
        std::thread::scope(|scope| (0..8).for_each(|_| drop(scope.spawn(make))));
        assert_eq!(fs::read_dir(cache.path()).unwrap().count(), 1);
    }

    #[test]
    fn a_failed_entry_leaves_nothing_behind() {
        let cache = tempfile::tempdir().unwrap();
        assert!(folder(cache.path(), "bad", 1, |_| anyhow::bail!("no compiler")).is_err());
        assert_eq!(fs::read_dir(cache.path()).unwrap().count(), 0);
    }
}
