//! What compilers make, told by its content and never by its name alone.

use std::fs::File;
use std::io::Read;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Result, ensure};
use haloscope_host::Host;

/// Older than any source. Make takes a time of zero for an error.
const LONG_AGO: Duration = Duration::from_secs(400 * 24 * 3600);

/// An object, a library or a program.
pub fn is_compiled(path: &Path) -> bool {
    starts_with(path, &[b"\x7fELF", b"!<ar", b"!<th", b"BC\xc0\xde"])
}

pub fn is_module(path: &Path) -> bool {
    path.extension().is_some_and(|ending| ending == "mod" || ending == "smod")
        // gfortran's, flang's and nvfortran's.
        && starts_with(path, &[b"\x1f\x8b", "\u{feff}!".as_bytes(), b"!mod", b"V3"])
}

pub fn is_program(path: &Path) -> bool {
    let is_library = path.file_name().is_some_and(|name| name.to_string_lossy().contains(".so"));
    let may_run = path.metadata().is_ok_and(|file| file.permissions().mode() & 0o100 != 0);
    may_run && !is_library && starts_with(path, &[b"\x7fELF"])
}

fn starts_with(path: &Path, marks: &[&[u8]]) -> bool {
    let mut start = [0; 4];
    // Opening a pipe would wait.
    path.is_file()
        && File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok()
        && marks.iter().any(|mark| start.starts_with(mark))
}

/// Refuses to let a new program take the place of anything but an old one.
pub(crate) fn check_replaceable(output: &Path, host: &Host) -> Result<()> {
    let shown = host.shorten(output).display();
    ensure!(
        !output.is_dir(),
        "the program would be called {shown}, which is a folder; name another with -o"
    );
    let is_linked = starts_with(output, &[b"\x7fELF"]) && output.extension() != Some("o".as_ref());
    ensure!(
        is_linked || !output.metadata().is_ok_and(|file| file.len() > 0),
        "the program would overwrite {shown}, which is not a program; name another with -o"
    );
    Ok(())
}

/// Products that a build system is to take for out of date. Those that it does not make again are
/// as before once this is dropped.
#[derive(Default)]
pub(crate) struct Outdated {
    backdated: Vec<(PathBuf, SystemTime)>,
    hidden: Vec<PathBuf>,
}

impl Outdated {
    /// A file of somebody else's keeps its date.
    pub fn backdate(&mut self, product: &Path) {
        let old = product.metadata().and_then(|file| file.modified());
        if let (Ok(old), Ok(())) = (old, set_date(product, SystemTime::UNIX_EPOCH + LONG_AGO)) {
            self.backdated.push((product.to_owned(), old));
        }
    }

    /// For one whose rule names nothing that it could be older than.
    pub fn hide(&mut self, product: &Path) {
        if std::fs::rename(product, hiding_place(product)).is_ok() {
            self.hidden.push(product.to_owned());
        }
    }
}

impl Drop for Outdated {
    fn drop(&mut self) {
        // What cannot be put back is built again the next time.
        for product in &self.hidden {
            let _ = match product.exists() {
                true => std::fs::remove_file(hiding_place(product)),
                false => std::fs::rename(hiding_place(product), product),
            };
        }
        for (product, old) in &self.backdated {
            let date = product.metadata().and_then(|file| file.modified()).ok();
            if date == Some(SystemTime::UNIX_EPOCH + LONG_AGO) {
                let _ = set_date(product, *old);
            }
        }
    }
}

fn set_date(path: &Path, date: SystemTime) -> std::io::Result<()> {
    File::open(path)?.set_modified(date)
}

fn hiding_place(product: &Path) -> PathBuf {
    product.with_file_name(format!(".{}.old", product.file_name().unwrap_or_default().display()))
}
