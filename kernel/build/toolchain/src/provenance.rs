//! Whether a program is still what its sources say.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use haloscope_base::Finding;
use haloscope_base::files::{Access, Deed, Stamp};
use haloscope_host::Host;

use crate::ledger::{Inputs, Ledger};
use crate::product;
use crate::source::{Language, Source};

pub const STALE: &str = "build.stale";
const MOST_NAMED: usize = 4;

/// The sources of a program, a library, an object or a module.
#[derive(Clone, Debug)]
pub struct Provenance {
    product: PathBuf,
    /// Where Haloscope built it: each with its content then.
    recorded: Inputs,
    /// Where it did not, dates must do.
    dated: BTreeSet<PathBuf>,
    built: i64,
}

impl Provenance {
    pub fn of(product: &Path, host: &Host) -> Provenance {
        let recorded = Ledger::inputs_of(product, host).unwrap_or_default();
        let mut dated = match (recorded.is_empty(), product::is_module(product)) {
            (false, _) => BTreeSet::new(),
            (true, true) => defining(product),
            (true, false) => haloscope_binary::source_files(product),
        };
        dated.retain(|source| host.is_work(source));
        let built = Stamp::of(product).unwrap_or_default().modified;
        Provenance { product: product.to_owned(), recorded, dated, built }
    }

    /// Those that have changed since it was built.
    pub fn changed(&self) -> Vec<&Path> {
        let recorded = self.recorded.iter().filter(|(path, version)| version.has_changed(path));
        let is_newer = |path: &&PathBuf| Stamp::of(path).is_some_and(|it| it.modified > self.built);
        let dated = self.dated.iter().filter(is_newer);
        recorded.map(|(path, _)| path).chain(dated).map(PathBuf::as_path).collect()
    }

    /// `None` if `changed` is empty.
    pub fn finding(&self, changed: &[&Path], host: &Host) -> Option<Finding> {
        let names: Vec<_> =
            changed.iter().map(|it| host.shorten(it).display().to_string()).collect();
        let list = match names.len() {
            0 => return None,
            count if count <= MOST_NAMED => format!("`{}`", names.join("`, `")),
            count => {
                format!("`{}` and {} more", names[..MOST_NAMED].join("`, `"), count - MOST_NAMED)
            }
        };
        let product = host.shorten(&self.product).display().to_string();
        let symptom = format!(
            "`{product}` is older than {list}, so it does not do what the sources now say."
        );
        Some(Finding::warning(STALE, symptom).with("program", product).with("sources", names))
    }
}

/// A warning for each old object, library or module that a build has used.
pub(crate) fn stale_parts(accesses: &[Access], host: &Host) -> Vec<Finding> {
    let read = accesses.iter().filter(|it| it.deed == Deed::Read).map(|it| &it.path);
    let is_part = |path: &&PathBuf| product::is_module(path) || product::is_compiled(path);
    let parts = BTreeSet::from_iter(read).into_iter().filter(|it| host.is_work(it)).filter(is_part);
    let findings = parts.filter_map(|part| {
        let provenance = Provenance::of(part, host);
        provenance.finding(&provenance.changed(), host)
    });
    let remedy = "The build has used it. Build it again, or name its source instead.";
    findings.map(|finding| finding.because(remedy)).collect()
}

/// The sources beside a module's file that define it.
fn defining(module: &Path) -> BTreeSet<PathBuf> {
    let name = module.file_stem().unwrap_or_default().to_string_lossy().into_owned();
    let mut beside = crate::folder::files(module.parent().unwrap_or(module), 0);
    beside.retain(|file| Language::of(file) == Some(Language::Fortran));
    beside.retain(|file| Source::read(file, file).is_ok_and(|it| it.defines.contains(&name)));
    beside.into_iter().collect()
}
