//! The toolchain and the folders that evcxr works with.

use std::fs::{self, File, TryLockError};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use haloscope_host::{Host, sweeper};
use tempfile::TempDir;

pub const WORKER: &str = "haloscope-rust-cells";
const LIBRARY: &str = "lib/rustlib/src/rust/library";
pub const WITHOUT_SOURCES: &str = "The source of Rust's standard library is missing, so most variables need \
    an explicit type. Get it with `rustup component add rust-src`, or set RUST_SRC_PATH; then restart the kernel.";

pub struct Workplace {
    /// evcxr's crate. In the cache, a space in its path or a Cargo workspace around it would break it.
    folder: TempDir,
    /// Keeps compiled crates from one kernel to the next.
    pub slot: PathBuf,
    _lock: File,
    pub has_sources: bool,
    /// The folder with the standard library that cells are linked to. evcxr counts on a relative run path, which
    /// is one level off where the cache and the toolchain are both in the home folder.
    pub libraries: PathBuf,
}

impl Workplace {
    pub fn new(host: &Host) -> Result<Workplace> {
        let Toolchain { sources, libraries, .. } = toolchain(host)?;
        let folder = sweeper::folder().context("cannot make a temporary folder")?;
        ensure!(
            !folder.path().to_string_lossy().contains(' '),
            "evcxr cannot work in {}, which has a space in it. Start the kernel with another TMPDIR.",
            folder.path().display()
        );
        let cache = host.cache.join("rust-cells");
        let (slot, _lock) =
            free_slot(&cache).with_context(|| format!("cannot write in {}", cache.display()))?;
        symlink(slot.join("target"), folder.path().join("target"))?;
        let workplace =
            Workplace { folder, slot, _lock, has_sources: sources.is_some(), libraries };
        fs::create_dir(workplace.exchange())?;
        link_sources(sources.as_deref(), &workplace.library())?;
        Ok(workplace)
    }

    /// Where the kernel and cells leave files for each other.
    pub fn exchange(&self) -> PathBuf {
        self.folder.path().join("exchange")
    }

    pub fn variables(&self) -> [(&str, PathBuf); 3] {
        [
            ("EVCXR_TMPDIR", self.folder.path().to_owned()),
            ("HALOSCOPE_EXCHANGE", self.exchange()),
            ("RUST_SRC_PATH", self.library()),
        ]
    }

    fn library(&self) -> PathBuf {
        self.slot.join("library")
    }
}

/// For `haloscope doctor`.
pub fn check_toolchain(host: &Host) -> Result<String> {
    host.installed(WORKER)?;
    let Toolchain { version, sources, .. } = toolchain(host)?;
    sources.context(WITHOUT_SOURCES)?;
    Ok(format!("Rust {version}"))
}

struct Toolchain {
    version: String,
    /// Of the standard library.
    sources: Option<PathBuf>,
    libraries: PathBuf,
}

fn toolchain(host: &Host) -> Result<Toolchain> {
    const REMEDY: &str = "Install one with rustup (https://rustup.rs) and `rustup component add rust-src`, \
                          or load its module. Magics work without it; %help lists them.";
    let rustc = host.find("cargo").and(host.find("rustc")).with_context(|| {
        format!("this cell is Rust, which needs a Rust toolchain: cargo and rustc are not on PATH. {REMEDY}")
    })?;
    let ask = |question: &str| -> Result<String> {
        let answer = host.command(&rustc).arg(question).output()?;
        let complaint = String::from_utf8_lossy(&answer.stderr);
        ensure!(
            answer.status.success(),
            "the Rust toolchain does not work: {}. {REMEDY}",
            complaint.trim()
        );
        Ok(String::from_utf8_lossy(&answer.stdout).trim().to_owned())
    };
    let version = ask("--version")?.split(' ').nth(1).unwrap_or_default().to_owned();
    let data = host.variable("HOME").map(|home| format!("{home}/.local/share/haloscope"));
    let places = [
        host.variable("RUST_SRC_PATH").map(|path| host.path(path)),
        Some(Path::new(&ask("--print=sysroot")?).join(LIBRARY)),
        data.map(|data| PathBuf::from(format!("{data}/rust-src-{version}/{LIBRARY}"))),
    ];
    let sources = places.into_iter().flatten().find(|place| place.join("core").is_dir());
    Ok(Toolchain { version, sources, libraries: ask("--print=target-libdir")?.into() })
}

/// The first that no other kernel holds.
fn free_slot(cache: &Path) -> Result<(PathBuf, File)> {
    for number in 0.. {
        let slot = cache.join(number.to_string());
        fs::create_dir_all(slot.join("target"))?;
        let lock = File::create(slot.join("lock"))?;
        match lock.try_lock() {
            Ok(()) => {}
            Err(TryLockError::WouldBlock) => continue,
            Err(TryLockError::Error(error)) => return Err(error.into()),
        }
        let root = glob::Pattern::escape(&slot.to_string_lossy());
        for old_cell in glob::glob(&format!("{root}/target/*/debug/libcode_*.so"))? {
            fs::remove_file(old_cell?)?;
        }
        return Ok((slot, lock));
    }
    unreachable!("there are fewer kernels than numbers")
}

/// Gives rust-analyzer the library without its manifest, with which it would download and read the
/// library's own dependencies. Given no `core` folder at all, it would run rustup unasked.
fn link_sources(sources: Option<&Path>, library: &Path) -> Result<()> {
    if library.exists() {
        fs::remove_dir_all(library)?;
    }
    fs::create_dir(library)?;
    let Some(sources) = sources else { return Ok(fs::create_dir(library.join("core"))?) };
    for entry in fs::read_dir(sources)? {
        let entry = entry?;
        if entry.path().is_dir() {
            symlink(entry.path(), library.join(entry.file_name()))?;
        }
    }
    Ok(())
}
