//! Remembers objects by their preprocessed source and options, and precompiled headers.
//!
//! A cache that cannot be read or written only costs time, so nothing here fails.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use twox_hash::XxHash3_128;

const MOST_BYTES: u64 = 512 << 20;

/// Each part counts with its length, so that no two lists run together alike.
pub fn digest<T: AsRef<[u8]>>(parts: impl IntoIterator<Item = T>) -> String {
    let mut hasher = XxHash3_128::new();
    for part in parts {
        hasher.write(&part.as_ref().len().to_le_bytes());
        hasher.write(part.as_ref());
    }
    format!("{:032x}", hasher.finish_128())
}

/// Changes when the file is replaced.
pub fn identity(path: &Path) -> String {
    format!("{:?}", fs::metadata(path).ok().map(|file| (file.len(), file.modified().ok())))
}

/// An object file, and the warnings that compiling it gave.
pub struct Compiled {
    pub object: Vec<u8>,
    pub warnings: String,
}

pub struct Cache(pub PathBuf);

impl Cache {
    /// The entry's path, if it is there or `make` can write it at the path that it is given.
    pub fn file(&self, key: &str, make: impl FnOnce(&Path) -> bool) -> Option<PathBuf> {
        let path = self.0.join(key);
        if File::open(&path).and_then(|file| file.set_modified(SystemTime::now())).is_err() {
            fs::create_dir_all(&self.0).ok()?;
            let draft = tempfile::NamedTempFile::new_in(&self.0).ok()?.into_temp_path();
            make(&draft).then(|| draft.persist(&path))?.ok()?;
            let _ = self.evict();
        }
        Some(path)
    }

    pub fn get(&self, key: &str) -> Option<Compiled> {
        let mut bytes = fs::read(self.file(key, |_| false)?).ok()?;
        let object = bytes.split_off(bytes.iter().position(|&byte| byte == 0)? + 1);
        bytes.pop();
        Some(Compiled { object, warnings: String::from_utf8(bytes).ok()? })
    }

    pub fn put(&self, key: &str, compiled: &Compiled) {
        let warnings = compiled.warnings.replace('\0', "");
        let bytes = [warnings.as_bytes(), &[0], &compiled.object].concat();
        self.file(key, |draft| fs::write(draft, bytes).is_ok());
    }

    /// Removes the least recently used entries beyond the limit.
    fn evict(&self) -> std::io::Result<()> {
        let described = |entry: fs::DirEntry| {
            let file = entry.metadata().ok()?;
            Some((file.modified().ok()?, file.len(), entry.path()))
        };
        let mut entries: Vec<_> = fs::read_dir(&self.0)?.flatten().filter_map(described).collect();
        entries.sort_unstable_by(|one, other| other.cmp(one));
        let mut total = 0;
        for (_, bytes, path) in entries {
            total += bytes;
            if total > MOST_BYTES {
                fs::remove_file(path)?;
            }
        }
        Ok(())
    }
}
