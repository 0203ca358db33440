//! Small scripts that stand before the compilers on `PATH`, so that a project's own build system
//! uses the chosen MPI and gives debug information whatever flags it has written down.

use std::path::PathBuf;

use anyhow::Result;
use haloscope_host::Host;

use crate::Options;
use crate::mpi::Mpi;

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
    host.prepend("PATH", &haloscope_host::cache::scripts(&host.cache, "shims", &scripts)?);
    Ok(())
}
