//! Small scripts that stand before the compilers on `PATH`, so that a project's own build system
//! uses the chosen MPI and gives debug information whatever flags it has written down.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::mpi::Mpi;
use crate::{Host, Options};

const COMPILERS: [&str; 6] = ["cc", "gcc", "c++", "g++", "gfortran", "f95"];
const WRAPPERS: [&str; 7] = ["mpicc", "mpicxx", "mpic++", "mpiCC", "mpif77", "mpif90", "mpifort"];

/// Compilers found on the host's `PATH` get `flags` after their own.
pub fn put_on_path(host: &mut Host, options: &Options, flags: &str) -> Result<()> {
    let mpi = Mpi::choose(host, options.mpi)?;
    // A wrapper calls a compiler, and so gets the flags too.
    let script = |real: PathBuf, flags| {
        format!("#!/bin/sh\nexec {} \"$@\" {flags}\n", shell_words::quote(&real.to_string_lossy()))
    };
    let compilers =
        COMPILERS.iter().filter_map(|&name| Some((name, script(host.find(name)?, flags))));
    let wrappers =
        WRAPPERS.iter().filter_map(|&name| Some((name, script(mpi.as_ref()?.tool(name)?, ""))));
    let scripts: Vec<_> = compilers.chain(wrappers).collect();

    let mut hasher = DefaultHasher::new();
    scripts.hash(&mut hasher);
    let folder = host.cache.join(format!("shims-{:016x}", hasher.finish()));
    if !folder.exists() {
        write(&scripts, &host.cache, &folder)
            .with_context(|| format!("cannot write in {}", host.cache.display()))?;
    }
    host.prepend("PATH", &folder);
    Ok(())
}

fn write(scripts: &[(&str, String)], cache: &Path, folder: &Path) -> std::io::Result<()> {
    std::fs::create_dir_all(cache)?;
    let draft = tempfile::tempdir_in(cache)?;
    for (name, script) in scripts {
        let path = draft.path().join(name);
        std::fs::write(&path, script)?;
        std::fs::set_permissions(&path, PermissionsExt::from_mode(0o755))?;
    }
    // Another kernel may have got there first, with the same scripts.
    std::fs::rename(draft.path(), folder)
        .or_else(|error| if folder.exists() { Ok(()) } else { Err(error) })
}
