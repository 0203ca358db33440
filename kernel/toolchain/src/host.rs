//! Where commands run: a folder and an environment that belong to the notebook, not to the process.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use crate::Witness;

const SYSTEM: [&str; 12] = [
    "/bin", "/dev", "/etc", "/lib", "/lib64", "/opt", "/proc", "/run", "/sbin", "/sys", "/usr",
    "/var",
];
/// A folder with one of these was filled by a package manager or by Cargo.
const INSTALLED: [&str; 3] = ["conda-meta", "pyvenv.cfg", "CACHEDIR.TAG"];

pub type Environment = BTreeMap<String, String>;

#[derive(Clone, Debug)]
pub struct Host {
    pub directory: PathBuf,
    pub environment: Environment,
    /// The user's cache.
    pub cache: PathBuf,
    /// The folder with Haloscope's own executables and libraries.
    pub installation: PathBuf,
    pub witness: Witness,
}

impl Host {
    /// As this process was started.
    pub fn current() -> Result<Host> {
        let text = |value: std::ffi::OsString| value.to_string_lossy().into_owned();
        let environment: Environment =
            std::env::vars_os().map(|(name, value)| (text(name), text(value))).collect();
        let cache = haloscope_cache::of_user()?;
        let installation = installation()?;
        let directory = std::env::current_dir().context("the current folder is gone")?;
        Ok(Host { directory, environment, cache, installation, witness: Witness::default() })
    }

    pub fn variable(&self, name: &str) -> Option<&str> {
        self.environment.get(name).map(String::as_str).filter(|value| !value.is_empty())
    }

    /// Puts `folder` first in a list such as `PATH`.
    pub fn prepend(&mut self, list: &str, folder: &Path) {
        let rest = self.variable(list).map(|rest| format!(":{rest}")).unwrap_or_default();
        self.environment.insert(list.to_owned(), format!("{}{rest}", folder.display()));
    }

    /// What the user means by `path`.
    pub fn path(&self, path: impl AsRef<Path>) -> PathBuf {
        self.directory.join(path).components().collect()
    }

    /// `path` as the user would type it.
    pub fn shorten<'a>(&self, path: &'a Path) -> &'a Path {
        match path.strip_prefix(&self.directory) {
            Ok(inside) if inside.as_os_str().is_empty() => Path::new("."),
            Ok(inside) => inside,
            Err(_) => path,
        }
    }

    /// Whether a file may belong to the user's work, and not to the machine, to software that is
    /// installed on it, or to somebody's settings.
    pub fn is_work(&self, path: &Path) -> bool {
        let is_hidden = |it: &Path| it.file_name().unwrap_or_default().as_bytes().starts_with(b".");
        let tools = ["PATH", "LD_LIBRARY_PATH"].into_iter().filter_map(|name| self.variable(name));
        let tools: Vec<_> = tools.flat_map(std::env::split_paths).collect();
        let is_software = |folder: &Path| {
            let has_tools =
                ["bin", "lib", "lib64"].iter().any(|it| tools.contains(&folder.join(it)));
            (has_tools && !folder.starts_with(&self.directory))
                || [&self.cache, &self.installation].iter().any(|own| *own == folder)
                || SYSTEM.iter().any(|system| folder == Path::new(system))
                || folder.ends_with("site-packages")
                || INSTALLED.iter().any(|mark| folder.join(mark).exists())
        };
        // The folders that the work itself lies in count for nothing.
        let mut apart = path.ancestors().skip(1).take_while(|it| !self.directory.starts_with(it));
        (path.starts_with(&self.directory) || !is_hidden(path))
            && !apart.any(|folder| is_hidden(folder) || is_software(folder))
    }

    pub fn find(&self, program: impl AsRef<OsStr>) -> Option<PathBuf> {
        which::which_in(program, self.variable("PATH"), &self.directory).ok()
    }

    /// Finds `program`, or says which Debian package has it.
    pub fn require(&self, program: &str, package: &str) -> Result<PathBuf> {
        self.find(program).with_context(|| {
            format!("`{program}` is not on PATH. Install it (`sudo apt install {package}`), or load its module.")
        })
    }

    /// One of Haloscope's own files.
    pub fn installed(&self, name: &str) -> Result<PathBuf> {
        let path = self.installation.join(name);
        anyhow::ensure!(
            path.exists(),
            "{} is missing. Build all of Haloscope: `cargo build --release --workspace`.",
            path.display()
        );
        Ok(path)
    }

    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.current_dir(&self.directory).env_clear().envs(&self.environment);
        command
    }
}

/// A build leaves everything beside the executable. A wheel puts only that on `PATH`.
fn installation() -> Result<PathBuf> {
    let mut beside = std::env::current_exe()?;
    beside.pop();
    let apart = beside.parent().map(|prefix| prefix.join("lib/haloscope"));
    Ok(apart.filter(|apart| apart.is_dir() && beside.ends_with("bin")).unwrap_or(beside))
}
