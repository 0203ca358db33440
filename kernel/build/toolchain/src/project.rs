//! Builds a folder with its own build system, and has it make again what is out of date.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use haloscope_base::files::{Deed, Stamp};
use haloscope_host::Host;

use crate::ledger::Ledger;
use crate::product::{self, Outdated};
use crate::runner::Runner;
use crate::{Options, Project, cargo, cmake, make, provenance};

/// How far below a project's folder its products are looked for.
const DEPTH: u32 = 12;
/// Where a Makefile leaves out the order of modules, each pass mends one more level.
const MOST_PASSES: usize = 4;
/// Haloscope's own files inside a user's folder.
pub const STATE_FOLDER: &str = ".haloscope";
/// The variables that build systems take compilers and flags from.
const SETTINGS: [&str; 13] = [
    "CC", "CXX", "FC", "F90", "CFLAGS", "CXXFLAGS", "CPPFLAGS", "FFLAGS", "FCFLAGS", "HIPFLAGS",
    "LDFLAGS", "LDLIBS", "PATH",
];

pub fn build(project: &Project, options: &Options, runner: &Runner) -> Result<Vec<PathBuf>> {
    let mut host = runner.host.clone();
    host.directory = host.path(&project.folder).canonicalize()?;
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
        let aside = names.map(|name| haloscope_host::text::other_case(&host.path(name))).concat();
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

/// A digest of all that decides how a source is compiled. The text of `rules` counts too.
pub fn settings(project: &Project, options: &Options, host: &Host, rules: &[PathBuf]) -> String {
    let rules: Vec<_> = rules.iter().map(|file| std::fs::read(file).ok()).collect();
    let variables = SETTINGS.map(|name| host.variable(name));
    haloscope_host::cache::digest((&project.variables, format!("{options:?}"), variables, rules))
}

/// Runs `build` so that it makes again each product in `folder` that has other settings or older
/// sources. It sees no other file as changed, so it leaves edited headers and inputs alone.
///
/// `unconditional` gives the products whose rules have no prerequisites.
pub fn bring_up_to_date(
    folder: &Path,
    settings: &str,
    host: &Host,
    runner: &Runner,
    unconditional: impl Fn() -> Result<Vec<PathBuf>>,
    build: impl Fn() -> Result<()>,
) -> Result<()> {
    let mut ledger = Ledger::of(folder, host);
    for pass in 1.. {
        let before = products(folder);
        let stale: Vec<_> = before.keys().filter(|it| !ledger.is_current(it, settings)).collect();
        let mut outdated = Outdated::default();
        if !stale.is_empty() {
            unconditional()?
                .iter()
                .filter(|it| stale.contains(it))
                .for_each(|it| outdated.hide(it));
        }
        stale.iter().for_each(|product| outdated.backdate(product));
        let (outcome, accesses) = host.witness.during(&build);
        drop(outdated);

        let is_new = |(path, stamp): &(PathBuf, Stamp)| before.get(path) != Some(stamp);
        let new: Vec<_> = products(folder).into_iter().filter(is_new).map(|it| it.0).collect();
        ledger.enter(&accesses, &new, settings, host);
        outcome?;
        if pass == MOST_PASSES || new.iter().all(|it| ledger.is_current(it, settings)) {
            runner.warn(provenance::stale_parts(&accesses, &runner.host));
            break;
        }
    }
    // An export needs the sources of what was up to date, too.
    let sources: std::collections::BTreeSet<_> = ledger.sources(settings).collect();
    sources.into_iter().for_each(|source| host.witness.note(Deed::Read, source));
    Ok(())
}

fn products(folder: &Path) -> BTreeMap<PathBuf, Stamp> {
    let installed = ["conda-meta", "pyvenv.cfg"];
    let is_own = |inner: &Path| !installed.iter().any(|mark| inner.join(mark).exists());
    let compiled = walk(folder, DEPTH, &is_own).into_iter();
    let compiled = compiled.filter(|file| !file.is_symlink() && product::is_compiled(file));
    compiled.filter_map(|file| Stamp::of(&file).map(|stamp| (file, stamp))).collect()
}

/// The files in `folder` and down to `depth` below it, leaving out hidden and CMake's own folders.
pub fn files(folder: &Path, depth: u32) -> Vec<PathBuf> {
    walk(folder, depth, &|inner| !inner.ends_with("CMakeFiles"))
}

fn walk(folder: &Path, depth: u32, enters: &dyn Fn(&Path) -> bool) -> Vec<PathBuf> {
    let mut found = Vec::new();
    for entry in std::fs::read_dir(folder).into_iter().flatten().flatten() {
        let (path, is_hidden) =
            (entry.path(), entry.file_name().to_string_lossy().starts_with('.'));
        if !path.is_dir() {
            found.push(path);
        } else if depth > 0 && !is_hidden && !path.is_symlink() && enters(&path) {
            found.extend(walk(&path, depth - 1, enters));
        }
    }
    found.sort();
    found
}

pub fn programs(folder: &Path, depth: u32) -> Vec<PathBuf> {
    files(folder, depth).into_iter().filter(|path| product::is_program(path)).collect()
}
