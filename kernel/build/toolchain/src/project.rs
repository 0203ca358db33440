//! Builds a folder with its own build system, and has it make again what is out of date.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::Result;
use haloscope_base::files::{Deed, Stamp};
use haloscope_host::Host;

use crate::folder::walk;
use crate::ledger::Ledger;
use crate::product::{self, Outdated};
use crate::runner::Runner;
use crate::{Options, Project, provenance};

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
