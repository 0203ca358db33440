//! Follows the files that a notebook's work depends on.
//!
//! A file counts if a cell names it, if it is a source in a folder given to `%build`, or if a file
//! that counts mentions its name, as a source does its headers and its input deck. Nothing else in
//! the user's folders is read.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use haloscope_toolchain::Host;
use serde::{Deserialize, Serialize};

use crate::syntax::{pasted, words};

const LARGEST_FILE: u64 = 4 << 20;
const MOST_BYTES: usize = 64 << 20;
const SOURCE_ENDINGS: [&str; 24] = [
    "c", "cc", "cpp", "cxx", "h", "hh", "hpp", "inc", "hip", "cu", "cuh", "cuf", "f", "for", "f90",
    "f95", "f03", "f08", "mk", "cmake", "rs", "s", "def", "tpp",
];
const BUILD_FILES: [&str; 5] =
    ["makefile", "gnumakefile", "cmakelists.txt", "cargo.toml", "cargo.lock"];
/// Products, which a source mentions because it writes them.
const PRODUCT_ENDINGS: [&str; 9] = ["out", "log", "o", "a", "so", "mod", "d", "png", "html"];
const BUILT_FOLDERS: [&str; 4] = ["build", "build-haloscope", "target", "backups"];

/// A file as it appeared, changed or went.
#[derive(Clone, Serialize, Deserialize)]
pub struct Edit {
    pub path: PathBuf,
    pub old: Option<Vec<u8>>,
    pub new: Option<Vec<u8>>,
    pub executable: bool,
}

#[derive(Default)]
pub struct Tracker {
    known: BTreeMap<PathBuf, Known>,
    folders: BTreeSet<PathBuf>,
    mentioned: HashSet<String>,
    /// Named by a cell, but not to be copied; each with the reason.
    pub left_out: BTreeMap<PathBuf, &'static str>,
    bytes: usize,
}

#[derive(Default)]
struct Known {
    /// Inode, size and time of change: enough to tell that reading it again is needless.
    stamp: Option<(u64, u64, i64, i64)>,
    content: Option<Vec<u8>>,
}

fn tokens(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric() && !"._-+/".contains(c))
        .filter(|token| (1..200).contains(&token.len()))
}

fn ending(path: &Path) -> String {
    path.extension().unwrap_or_default().to_string_lossy().to_lowercase()
}

fn entries(folder: &Path) -> impl Iterator<Item = (String, PathBuf)> + use<> {
    let all = std::fs::read_dir(folder).into_iter().flatten().flatten();
    all.map(|entry| (entry.file_name().to_string_lossy().into_owned(), entry.path()))
        .filter(|(name, _)| !name.starts_with('.'))
}

impl Tracker {
    pub fn follow(&mut self, path: &Path) {
        self.known.entry(path.to_owned()).or_default();
    }

    /// Follows what a cell names.
    pub fn notice(&mut self, code: &str, host: &Host) {
        self.folders.insert(host.directory.clone());
        for line in code.lines().map(pasted::as_typed) {
            let is_build = line.trim_start().starts_with("%build");
            let split = words::split(&line, host).unwrap_or_default();
            let patched = |token: &str| token.strip_prefix("a/").map(str::to_owned);
            for word in split.into_iter().chain(
                tokens(&line).flat_map(|token| [Some(token.to_owned()), patched(token)]).flatten(),
            ) {
                let path = tidy(&host.path(word.strip_prefix("-I").unwrap_or(&word)));
                if path.is_file() {
                    self.consider(path, host);
                } else if is_build && path.is_dir() && !is_system(&path, host) {
                    self.follow_sources(&path, 4);
                }
            }
        }
    }

    fn consider(&mut self, path: PathBuf, host: &Host) {
        if !is_system(&path, host) && ending(&path) != "ipynb" {
            self.folders.extend(path.parent().map(Path::to_owned));
            self.known.entry(path).or_default();
        }
    }

    fn follow_sources(&mut self, folder: &Path, depth: u32) {
        self.folders.insert(folder.to_owned());
        for (name, path) in entries(folder) {
            if SOURCE_ENDINGS.contains(&ending(&path).as_str())
                || BUILD_FILES.contains(&name.to_lowercase().as_str())
            {
                self.follow(&path);
            } else if depth > 0
                && path.is_dir()
                && !path.is_symlink()
                && !BUILT_FOLDERS.contains(&name.as_str())
            {
                self.follow_sources(&path, depth - 1);
            }
        }
    }

    /// What has changed since the last look.
    pub fn look(&mut self, host: &Host) -> Vec<Edit> {
        let mut edits = Vec::new();
        loop {
            let paths: Vec<_> = self.known.keys().cloned().collect();
            edits.extend(paths.iter().filter_map(|path| self.read(path, host)));
            let listed: Vec<_> = self.folders.iter().flat_map(|folder| entries(folder)).collect();
            for (name, path) in listed {
                if self.mentioned.contains(&name)
                    && !PRODUCT_ENDINGS.contains(&ending(&path).as_str())
                    && path.is_file()
                {
                    self.consider(path, host);
                }
            }
            if self.known.len() == paths.len() {
                return edits;
            }
        }
    }

    /// Follows the files given, and looks at them alone.
    pub fn adopt(&mut self, paths: &[PathBuf], host: &Host) -> Vec<Edit> {
        paths
            .iter()
            .filter_map(|path| {
                self.follow(path);
                self.read(path, host)
            })
            .collect()
    }

    fn read(&mut self, path: &Path, host: &Host) -> Option<Edit> {
        let file = path.metadata().ok().filter(std::fs::Metadata::is_file);
        let stamp =
            file.as_ref().map(|file| (file.ino(), file.len(), file.ctime(), file.ctime_nsec()));
        if std::mem::replace(&mut self.known.get_mut(path)?.stamp, stamp) == stamp {
            return None;
        }
        let new = match &file {
            Some(file) => Some(self.content(path, file.len())?),
            None => None,
        };
        if let Some(content) = new.as_ref().filter(|content| !content.contains(&0)) {
            self.take_mentions(path, &String::from_utf8_lossy(content), host);
        }
        let old = std::mem::replace(&mut self.known.get_mut(path)?.content, new.clone());
        self.bytes =
            self.bytes + new.as_ref().map_or(0, Vec::len) - old.as_ref().map_or(0, Vec::len);
        let executable = file.is_some_and(|file| file.mode() & 0o100 != 0);
        (old != new).then(|| Edit { path: path.to_owned(), old, new, executable })
    }

    fn content(&mut self, path: &Path, size: u64) -> Option<Vec<u8>> {
        let mut start = [0; 4];
        let _ = std::io::Read::read(&mut std::fs::File::open(path).ok()?, &mut start);
        // Programs and libraries are for the replay to build.
        if &start == b"\x7fELF" || &start == b"!<ar" {
            return None;
        }
        let name = path.file_name()?.to_string_lossy();
        let is_source = SOURCE_ENDINGS.contains(&ending(path).as_str());
        let private = name.starts_with('.')
            || name.starts_with("id_")
            || ["pem", "key"].contains(&ending(path).as_str());
        let refusal = match () {
            () if !is_source && (private || crate::secrets::is_secret(&name)) => {
                "it may hold a secret"
            }
            () if size > LARGEST_FILE || self.bytes > MOST_BYTES => "it is too large",
            () => return std::fs::read(path).ok(),
        };
        self.left_out.insert(path.to_owned(), refusal);
        None
    }

    fn take_mentions(&mut self, file: &Path, text: &str, host: &Host) {
        for token in tokens(text) {
            if !token.contains('/') {
                self.mentioned.insert(token.to_owned());
            } else if token.contains('.') && !token.starts_with('/') {
                let places = [file.with_file_name(token), host.path(token)];
                places
                    .iter()
                    .filter(|path| path.is_file())
                    .for_each(|path| self.consider(tidy(path), host));
            }
        }
    }
}

/// Without `..`, so that one file has one name.
fn tidy(path: &Path) -> PathBuf {
    let mut tidy = PathBuf::new();
    for component in path.components() {
        match component {
            std::path::Component::ParentDir => drop(tidy.pop()),
            other => tidy.push(other),
        }
    }
    tidy
}

/// What belongs to the machine or to the user's settings, and not to the work.
fn is_system(path: &Path, host: &Host) -> bool {
    const SYSTEM: [&str; 10] =
        ["/bin", "/dev", "/etc", "/lib", "/opt", "/proc", "/run", "/sys", "/usr", "/var"];
    let hidden = |part: &Path| part.iter().any(|name| name.to_string_lossy().starts_with('.'));
    match path.strip_prefix(&host.directory) {
        Ok(inside) => inside.parent().is_some_and(hidden),
        Err(_) => {
            path.parent().is_none_or(hidden) || SYSTEM.iter().any(|folder| path.starts_with(folder))
        }
    }
}
