//! Which files the notebook's commands have used, as the preloaded witness logs them.

use std::fs::File;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard};

use anyhow::Result;
use haloscope_base::files::{self, Access, Deed, Stamp};
use nix::fcntl::{FallocateFlags, fallocate};
use nix::sys::memfd::{MFdFlags, memfd_create};

/// Its clones share one record.
#[derive(Clone, Debug, Default)]
pub struct Witness(Arc<Mutex<Record>>);

#[derive(Debug, Default)]
struct Record {
    /// With how much of it has been read.
    log: Option<(File, u64)>,
    accesses: Vec<Access>,
}

/// A file that takes no room on a disk, with the path at which child processes find it.
pub fn file_in_memory() -> Result<(File, PathBuf)> {
    let file = File::from(memfd_create("haloscope", MFdFlags::MFD_CLOEXEC)?);
    let path = path_of(&file)?;
    Ok((file, path))
}

fn path_of(file: &File) -> Result<PathBuf> {
    Ok(Path::new("/proc/self").canonicalize()?.join(format!("fd/{}", file.as_raw_fd())))
}

impl Witness {
    fn record(&self) -> MutexGuard<'_, Record> {
        let mut record = self.0.lock().expect("holders do not panic");
        record.catch_up();
        record
    }

    /// The log, as the preloaded library is told of it.
    pub(crate) fn place(&self) -> Result<String> {
        let mut record = self.record();
        let (log, _) = match &mut record.log {
            Some(log) => log,
            none => none.insert((file_in_memory()?.0, 0)),
        };
        Ok(format!("{}:{}", log.metadata()?.ino(), path_of(log)?.display()))
    }

    /// For what this process does itself.
    pub fn note(&self, deed: Deed, path: &Path) {
        let (path, stamp) = (files::tidy(path), Stamp::of(path).unwrap_or_default());
        self.extend([Access { deed, path, stamp, pid: 0, parent: 0, by: String::new() }]);
    }

    /// For what was seen on other machines.
    pub fn extend(&self, accesses: impl IntoIterator<Item = Access>) {
        self.record().accesses.extend(accesses);
    }

    /// What `work` gives, and the accesses while it ran.
    pub fn during<T>(&self, work: impl FnOnce() -> T) -> (T, Vec<Access>) {
        let before = self.record().accesses.len();
        let result = work();
        (result, self.record().accesses.iter().skip(before).cloned().collect())
    }

    /// All since the last call, in order.
    pub fn take(&self) -> Vec<Access> {
        std::mem::take(&mut self.record().accesses)
    }
}

impl Record {
    fn catch_up(&mut self) -> Option<()> {
        let (log, read) = self.log.as_mut()?;
        let mut bytes = vec![0; log.metadata().ok()?.len().checked_sub(*read)? as usize];
        log.read_exact_at(&mut bytes, *read).ok()?;
        bytes.truncate(bytes.iter().rposition(|&byte| byte == 0)? + 1);
        *read += bytes.len() as u64;
        self.accesses.extend(files::parse(&bytes));
        // Gives the memory back. Something in the background may still be appending.
        let hole = FallocateFlags::FALLOC_FL_PUNCH_HOLE | FallocateFlags::FALLOC_FL_KEEP_SIZE;
        fallocate(&*log, hole, 0, *read as i64).ok()
    }
}
