//! Where commands run: a folder and an environment that belong to the notebook, not to the process.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

pub type Environment = BTreeMap<String, String>;

#[derive(Clone, Debug)]
pub struct Host {
    pub directory: PathBuf,
    pub environment: Environment,
    /// The user's cache.
    pub cache: PathBuf,
    /// The folder with Haloscope's own executables and libraries.
    pub installation: PathBuf,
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
        Ok(Host { directory, environment, cache, installation })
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
