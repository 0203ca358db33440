//! Remembers compiled objects by their preprocessed source and options.
//!
//! A cache that cannot be read or written only costs time, so nothing here fails.

use std::fs::{self, File};
use std::io::Write;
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
    pub fn get(&self, key: &str) -> Option<Compiled> {
        let path = self.0.join(key);
        let mut bytes = fs::read(&path).ok()?;
        let _ = File::open(&path).and_then(|file| file.set_modified(SystemTime::now()));
        let object = bytes.split_off(bytes.iter().position(|&byte| byte == 0)? + 1);
        bytes.pop();
        Some(Compiled { object, warnings: String::from_utf8(bytes).ok()? })
    }

    pub fn put(&self, key: &str, compiled: &Compiled) {
        let _ = self.write(key, compiled).and_then(|()| self.evict());
    }

    fn write(&self, key: &str, compiled: &Compiled) -> std::io::Result<()> {
        fs::create_dir_all(&self.0)?;
        let mut file = tempfile::NamedTempFile::new_in(&self.0)?;
        let warnings = compiled.warnings.replace('\0', "");
        file.write_all(&[warnings.as_bytes(), &[0], &compiled.object].concat())?;
        file.persist(self.0.join(key))?;
        Ok(())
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
