//! Fits the preloaded libraries to a program, so that it finds no function that it would lack without them.
//!
//! Programs test for a function before they call it: mpi4py for those of MPI 4, and serial builds for
//! MPI itself. So a library that offers too much is replaced by a copy that hides those names.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::Result;
use haloscope_base::files::Stamp;
use haloscope_base::settings;
use haloscope_binary::Symbols;
use haloscope_host::Host;
use haloscope_toolchain::mpi::Linkage;

use super::Plan;

pub fn fit(plan: &mut Plan) -> Result<()> {
    let host = &plan.host;
    let layer = plan.program.variables.get(settings::LAYER).map(PathBuf::from);
    let mpi = match (&plan.linkage.mpi, layer) {
        (None, Some(layer)) => Linkage::of(&layer, host)?.mpi,
        (linked, _) => linked.clone(),
    };
    let in_mpi = mpi.and_then(|(_, library)| Symbols::of(&library)).map(|it| it.defined);
    // A library may hand the standard's functions on to another.
    let in_mpi = in_mpi.filter(|names| names.contains("PMPI_Init"));
    let libraries = plan.linkage.libraries.iter().filter(|library| host.is_work(library));
    let own = plan
        .launch
        .executable
        .iter()
        .map(|it| it.symbols.clone())
        .chain(libraries.flat_map(|it| Symbols::of(it)));
    let optional: BTreeSet<_> = own
        .flat_map(|symbols| symbols.optional)
        .filter(|name| name != haloscope_trail::site::ATTACH)
        .collect();

    for library in &mut plan.program.preload {
        let offered = Symbols::of(library).unwrap_or_default().defined;
        let mut absent: BTreeSet<_> = offered.intersection(&optional).cloned().collect();
        for linked in &plan.linkage.libraries {
            if !absent.is_empty() {
                absent = &absent - &Symbols::of(linked).unwrap_or_default().defined;
            }
        }
        let is_mpis = |name: &&String| name.trim_start_matches('P').starts_with("MPI_");
        let is_lacking =
            |name: &&String| in_mpi.as_ref().is_some_and(|names| !names.contains(*name));
        absent.extend(offered.iter().filter(is_mpis).filter(is_lacking).cloned());
        // Python's packages each bring an OpenMP runtime of their own, and must each keep it.
        let has_openmp =
            plan.linkage.libraries.iter().any(|it| it.to_string_lossy().contains("/libgomp"));
        absent.extend(offered.iter().filter(|it| it.starts_with("GOMP_") && !has_openmp).cloned());
        if !absent.is_empty() {
            *library = copy_without(library, &absent, host)?;
        }
    }
    Ok(())
}

fn copy_without(library: &Path, names: &BTreeSet<String>, host: &Host) -> Result<PathBuf> {
    let name = library.file_name().unwrap_or_default();
    let write = |to: &Path| {
        haloscope_host::files::write_scratch(
            &to.join(name),
            haloscope_binary::without(library, names)?,
        )
    };
    let key = (library, Stamp::of(library), names);
    Ok(haloscope_host::cache::folder(&host.cache, "preload", key, write)?.join(name))
}
