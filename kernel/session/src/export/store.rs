//! Where the record of the cells is kept: on disk, so that the kernel's memory stays flat through
//! a long day, and so that the record outlasts a restart.

use std::fs::{DirBuilder, File};
use std::hash::Hash;
use std::io::{self, BufReader, Read, Seek, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use haloscope_host::Host;
use haloscope_host::cache::digest;
use haloscope_wire::frame;

use super::journal::Entry;

/// A record that no kernel has added to for this long is deleted.
const KEPT_FOR: Duration = Duration::from_secs(90 * 24 * 3600);

#[derive(Default)]
pub struct Store {
    /// Locked, and open for appending.
    file: Option<File>,
    /// Unless it goes with this kernel.
    path: Option<PathBuf>,
    /// The later part of the record, for which the disk has had no room yet.
    unwritten: Vec<u8>,
}

fn shelf(host: &Host) -> PathBuf {
    host.cache.join("records")
}

fn place(kind: &str, key: impl Hash, host: &Host) -> PathBuf {
    shelf(host).join(format!("{kind}-{}", digest(key)))
}

impl Store {
    /// That of the kernel's notebook. Where the server names none, a restart keeps the connection.
    pub fn of_notebook(connection_file: &Path, host: &Host) -> Store {
        let notebook = host.variable("JPY_SESSION_NAME").map(|name| host.path(name));
        // By the file and not its name, which a new notebook may take over from a deleted one.
        let path = match notebook.and_then(|path| path.metadata().ok()) {
            Some(file) => place("notebook", (file.ino(), file.created().ok()), host),
            None => place("kernel", connection_file, host),
        };
        let is_old = |file: &PathBuf| {
            let age = file.metadata().and_then(|it| it.modified()).map(|it| it.elapsed());
            // A lab's link may lead nowhere.
            age.map_or(true, |age| age.is_ok_and(|age| age > KEPT_FOR))
        };
        let all = shelf(host).read_dir().into_iter().flatten().flatten().map(|it| it.path());
        all.filter(is_old).for_each(|file| drop(std::fs::remove_file(file)));
        // Without it, an export says that it starts in the middle of a lab.
        Store::open(path).unwrap_or_default()
    }

    /// That of the last kernel to work on a lab, unless it still does.
    pub fn of_lab(folder: &Path, host: &Host) -> Option<Store> {
        Store::open(place("lab", folder, host).canonicalize().ok()?).ok()
    }

    pub fn claim_lab(&self, folder: &Path, host: &Host) {
        let link = place("lab", folder, host);
        if let Some(path) = &self.path {
            let _ = std::fs::remove_file(&link);
            let _ = std::os::unix::fs::symlink(path, link);
        }
    }

    fn open(path: PathBuf) -> io::Result<Store> {
        DirBuilder::new().recursive(true).mode(0o700).create(path.parent().unwrap_or(&path))?;
        let file = File::options().read(true).append(true).create(true).mode(0o600).open(&path)?;
        // Some cluster file systems have no locks.
        if let Err(std::fs::TryLockError::WouldBlock) = file.try_lock() {
            return Err(io::ErrorKind::WouldBlock.into());
        }
        // A kernel that was killed may have left part of a cell.
        let (mut reader, mut whole) = (BufReader::new(&file), 0);
        while let Ok(Some(_)) = frame::receive::<Entry>(&mut reader) {
            whole = reader.stream_position()?;
        }
        file.set_len(whole)?;
        Ok(Store { file: Some(file), path: Some(path), unwritten: Vec::new() })
    }

    pub fn add(&mut self, entry: &Entry) -> io::Result<()> {
        frame::send(&mut self.unwritten, entry)?;
        let temporary = || tempfile::Builder::new().append(true).tempfile().ok();
        self.file = self.file.take().or_else(|| Some(temporary()?.into_file()));
        if let Some(Ok(written)) = self.file.as_mut().map(|file| file.write(&self.unwritten)) {
            self.unwritten = self.unwritten.split_off(written);
        }
        Ok(())
    }

    pub fn entries(&self) -> io::Result<Vec<Entry>> {
        let Some(mut file) = self.file.as_ref() else {
            return Ok(frame::incoming(&*self.unwritten).collect());
        };
        file.rewind()?;
        Ok(frame::incoming(file.chain(&*self.unwritten)).collect())
    }

    pub fn replace(&mut self, entries: &[Entry]) -> io::Result<()> {
        self.unwritten.clear();
        self.file.iter().try_for_each(|file| file.set_len(0))?;
        entries.iter().try_for_each(|entry| self.add(entry))
    }
}
