//! Where commands run: a folder and an environment that belong to the notebook, not to the process.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use crate::witness::Witness;
use crate::{cache, files};

const SYSTEM: [&str; 12] = [
    "/bin", "/dev", "/etc", "/lib", "/lib64", "/opt", "/proc", "/run", "/sbin", "/sys", "/usr",
    "/var",
];
/// A folder with one of these was filled by a package manager or by Cargo.
const INSTALLED: [&str; 3] = ["conda-meta", "pyvenv.cfg", "CACHEDIR.TAG"];

pub type Environment = BTreeMap<String, String>;

#[derive(Clone, Debug, Default)]
pub struct Host {
    pub directory: PathBuf,
    /// Where the kernel started, which is the notebook's folder. Front ends know paths from there.
    pub start: PathBuf,
    pub environment: Environment,
    /// The user's cache.
    pub cache: PathBuf,
    /// The folder with Haloscope's own executables and libraries.
    pub installation: PathBuf,
    pub witness: Witness,
    /// A replay may not write files outside its folder.
    pub confined_to: Option<PathBuf>,
}

impl Host {
    /// As this process was started.
    pub fn current() -> Result<Host> {
        let text = |value: std::ffi::OsString| value.to_string_lossy().into_owned();
        let mut environment: Environment =
            std::env::vars_os().map(|(name, value)| (text(name), text(value))).collect();
        let cache = cache::of_user()?;
        let installation = installation()?;
        let directory = std::env::current_dir().context("the current folder is gone")?;
        // Jupyter starts a kernel in the notebook's folder, with the server's in this variable.
        environment.insert("PWD".into(), directory.display().to_string());
        Ok(Host {
            start: directory.clone(),
            directory,
            environment,
            cache,
            installation,
            ..Host::default()
        })
    }

    pub fn variable(&self, name: &str) -> Option<&str> {
        self.environment.get(name).map(String::as_str).filter(|value| !value.is_empty())
    }

    /// Puts `folder` first in a list such as `PATH`.
    pub fn prepend(&mut self, list: &str, folder: &Path) {
        let rest = self.variable(list).map(|rest| format!(":{rest}")).unwrap_or_default();
        self.environment.insert(list.to_owned(), format!("{}{rest}", folder.display()));
    }

    /// The way from the notebook's folder to `path`.
    pub fn way_to(&self, path: impl AsRef<Path>) -> PathBuf {
        haloscope_base::files::way(&self.start, &haloscope_base::files::tidy(&self.path(path)))
    }

    /// The notebook's file, if the server has named it.
    pub fn notebook(&self) -> Option<PathBuf> {
        Some(self.start.join(Path::new(self.variable("JPY_SESSION_NAME")?).file_name()?))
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

    /// Has a command, and all that it starts, log the files that it uses.
    pub fn observe(&self, command: &mut Command) -> Result<()> {
        let mut library = self.installed(haloscope_base::files::LIBRARY)?;
        // The loader splits its list at these.
        if library.to_string_lossy().contains([' ', ':']) {
            let link = |to: &Path| {
                Ok(std::os::unix::fs::symlink(&library, to.join(haloscope_base::files::LIBRARY))?)
            };
            library = cache::folder(&self.cache, "witness", &library, link)?;
            library.push(haloscope_base::files::LIBRARY);
        }
        let before = |name: &str, own: String| match self.variable(name) {
            Some(theirs) => (name.to_owned(), format!("{own}:{theirs}")),
            None => (name.to_owned(), own),
        };
        command.env(haloscope_base::files::VARIABLE, self.witness.place()?).envs([
            before("LD_PRELOAD", library.display().to_string()),
            // It insists on being the first library, lest another takes `malloc` from it.
            before("ASAN_OPTIONS", "verify_asan_link_order=0".into()),
        ]);
        Ok(())
    }

    /// Where to write the file that the user calls `path`.
    pub fn writable(&self, path: &Path) -> Result<PathBuf> {
        let path = self.path(path);
        self.confined_to.iter().try_for_each(|folder| files::require_inside(folder, &path))?;
        Ok(path)
    }

    /// The same machine, seen from another folder.
    pub fn in_folder(&self, directory: &Path) -> Host {
        Host { directory: directory.to_owned(), ..self.clone() }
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
