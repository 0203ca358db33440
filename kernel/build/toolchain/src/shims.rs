//! Small scripts that stand before the compilers on `PATH`, so that a project's own build system
//! uses the chosen MPI and gives debug information whatever flags it has written down.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use anyhow::Result;
use haloscope_host::Host;

use crate::mpi::Mpi;
use crate::{Gpu, Options};

const COMPILERS: [&str; 10] =
    ["cc", "gcc", "c++", "g++", "gfortran", "f95", "CC", "ftn", "flang", "flang-new"];
const CLANGS: &str =
    "clang clang++ clang-19 clang++-19 clang-20 clang++-20 clang-21 clang++-21 clang-22 clang++-22";
const WRAPPERS: [&str; 7] = ["mpicc", "mpicxx", "mpic++", "mpiCC", "mpif77", "mpif90", "mpifort"];

/// Compilers found on the host's `PATH` get `flags` after their own.
pub fn put_on_path(host: &mut Host, options: &Options, flags: &str) -> Result<()> {
    let mpi = Mpi::choose(host, options.mpi)?;
    let script = |real: PathBuf, flags: &str| {
        format!("#!/bin/sh\nexec {} \"$@\" {flags}\n", shell_words::quote(&real.to_string_lossy()))
    };
    let with_history = format!("{flags} {}", shell_words::join(options.for_gcc(host)?));
    let with_flags = |real: PathBuf| {
        let flags = if is_gcc(&real, host) { with_history.trim_end() } else { flags };
        script(real, flags)
    };
    let compilers = COMPILERS.iter().filter_map(|&name| Some((name, with_flags(host.find(name)?))));
    let wrappers = WRAPPERS.iter().filter_map(|&name| {
        let real = mpi.as_ref()?.tool(name)?;
        // A usual wrapper calls one of the compilers above, and so gets the flags from that.
        Some((
            name,
            if mpi.as_ref()?.has_own_wrappers() { with_flags(real) } else { script(real, "") },
        ))
    });
    // clang is ours only when it is asked for a device's code.
    let clang = crate::virtual_gpu_compiler(host).ok().filter(|_| options.gpu == Gpu::Virtual);
    let clangs = CLANGS.split(' ').filter(|_| clang.is_some()).filter_map(|name| {
        let ours = host.find(if name.contains("++") { "amdclang++" } else { "amdclang" })?;
        let ours = shell_words::quote(ours.to_str()?).into_owned();
        let choice = format!("\ncase \" $* \" in *\" --offload-arch\"* | *\" -fopenmp-targets\"* | *\" -x hip \"* | *\" -xhip \"*) exec {ours} \"$@\" ;; esac\n");
        Some((name, script(host.find(name)?, "").replacen('\n', &choice, 1)))
    });
    let scripts: Vec<_> = compilers.chain(wrappers).chain(clangs).collect();
    host.environment.extend(clang.map(|it| ("HALOSCOPE_CLANG".into(), it.display().to_string())));
    host.prepend("PATH", &haloscope_host::cache::scripts(&host.cache, "shims", &scripts)?);
    Ok(())
}

/// Whether a compiler, or the one behind a wrapper, is GCC's. No other knows `-wrapper`.
pub fn is_gcc(compiler: &Path, host: &Host) -> bool {
    static KNOWN: Mutex<BTreeMap<String, bool>> = Mutex::new(BTreeMap::new());
    // A wrapper takes its compiler from the environment.
    let chosen = host.environment.iter().filter(|(name, _)| {
        ["PATH", "OMPI_", "MPICH_", "PE_ENV"].iter().any(|it| name.starts_with(it))
    });
    let key = format!(
        "{:?}",
        (compiler, haloscope_base::files::Stamp::of(compiler), Vec::from_iter(chosen))
    );
    let ask = || {
        let said = host.command(compiler).arg("--version").output();
        said.is_ok_and(|it| {
            String::from_utf8_lossy(&it.stdout).contains("Free Software Foundation")
        })
    };
    *KNOWN.lock().expect("holders do not panic").entry(key).or_insert_with(ask)
}
