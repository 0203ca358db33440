//! Builds a folder with its own build system, from scratch whenever its settings have changed.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};

use crate::runner::Runner;
use crate::{Host, Options, Project, cargo, cmake, make};

/// Haloscope's own files inside a user's folder.
pub const STATE_FOLDER: &str = ".haloscope";
/// The variables that build systems take compilers and flags from.
const SETTINGS: [&str; 13] = [
    "CC", "CXX", "FC", "F90", "CFLAGS", "CXXFLAGS", "CPPFLAGS", "FFLAGS", "FCFLAGS", "HIPFLAGS",
    "LDFLAGS", "LDLIBS", "PATH",
];

pub fn build(project: &Project, options: &Options, runner: &Runner) -> Result<Vec<PathBuf>> {
    let mut host = runner.host.clone();
    host.directory = host.path(&project.folder);
    host.environment.insert("PWD".into(), host.directory.display().to_string());
    let has = |name: &str| host.directory.join(name).is_file();
    if uses_cmake(&host.directory) {
        cmake::build(project, options, host, runner)
    } else if make::NAMES.into_iter().any(has) {
        make::build(project, options, host, runner)
    } else if has("Cargo.toml") {
        cargo::build(project, options, host, runner)
    } else {
        let names = ["Makefile", "CMakeLists.txt", "Cargo.toml"];
        let aside = names.map(|name| crate::text::other_case(&host.path(name))).concat();
        bail!(
            "{} has no Makefile, CMakeLists.txt or Cargo.toml{aside}. To build single files, name them: %build main.c",
            runner.host.shorten(&host.directory).display()
        )
    }
}

/// A Makefile comes first, unless it lies beside CMakeCache.txt as CMake's own product.
pub fn uses_cmake(folder: &Path) -> bool {
    let has = |name: &str| folder.join(name).is_file();
    has(cmake::LISTS) && (has("CMakeCache.txt") || !make::NAMES.into_iter().any(has))
}

/// Remembers which settings each list of targets was last built with.
pub struct Stamp {
    path: PathBuf,
    settings: String,
    targets: String,
}

impl Stamp {
    /// `rules` are files whose text counts as a setting.
    pub fn new(
        path: PathBuf,
        project: &Project,
        options: &Options,
        host: &Host,
        rules: &[PathBuf],
    ) -> Stamp {
        let mut hasher = DefaultHasher::new();
        (&project.variables, format!("{options:?}"), SETTINGS.map(|name| host.variable(name)))
            .hash(&mut hasher);
        rules.iter().for_each(|file| std::fs::read(file).ok().hash(&mut hasher));
        Stamp {
            path,
            settings: format!("{:016x}", hasher.finish()),
            targets: format!("{:?}", project.targets),
        }
    }

    /// The lists of targets built with today's settings.
    fn built(&self) -> Vec<String> {
        let text = std::fs::read_to_string(&self.path).unwrap_or_default();
        let mut lines = text.lines().map(str::to_owned);
        if lines.next().as_ref() == Some(&self.settings) { lines.collect() } else { Vec::new() }
    }

    pub fn is_current(&self) -> bool {
        self.built().contains(&self.targets)
    }

    /// Runs `build`, which is told whether to start from scratch.
    pub fn guard(&self, build: impl FnOnce(bool) -> Result<()>) -> Result<()> {
        if self.is_current() {
            return build(false);
        }
        let mut built = self.built();
        // Written first too: a failed build leaves objects of the new settings among the old.
        self.write(&built)?;
        build(true)?;
        built.push(self.targets.clone());
        self.write(&built)
    }

    fn write(&self, built: &[String]) -> Result<()> {
        let folder = self.path.parent().unwrap_or(&self.path);
        std::fs::create_dir_all(folder)
            .and_then(|()| {
                std::fs::write(&self.path, format!("{}\n{}", self.settings, built.join("\n")))
            })
            .with_context(|| format!("cannot write in {}", folder.display()))
    }
}

/// The files in `folder` and down to `depth` below it, leaving out hidden and CMake's own folders.
pub fn files(folder: &Path, depth: u32) -> Vec<PathBuf> {
    let mut found = Vec::new();
    for entry in std::fs::read_dir(folder).into_iter().flatten().flatten() {
        let name = entry.file_name().to_string_lossy().into_owned();
        if !entry.path().is_dir() {
            found.push(entry.path());
        } else if depth > 0 && !name.starts_with('.') && name != "CMakeFiles" {
            found.extend(files(&entry.path(), depth - 1));
        }
    }
    found.sort();
    found
}

pub fn programs(folder: &Path, depth: u32) -> Vec<PathBuf> {
    let is_program = |path: &PathBuf| -> Option<bool> {
        let mut file = std::fs::File::open(Some(path).filter(|path| path.is_file())?).ok()?;
        let mut magic = [0; 4];
        std::io::Read::read_exact(&mut file, &mut magic).ok()?;
        let library = path.file_name()?.to_string_lossy().contains(".so");
        Some(
            &magic == b"\x7fELF"
                && !library
                && file.metadata().ok()?.permissions().mode() & 0o100 != 0,
        )
    };
    files(folder, depth).into_iter().filter(|path| is_program(path) == Some(true)).collect()
}
