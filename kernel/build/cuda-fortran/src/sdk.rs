//! The Fortran modules that translated code uses, compiled once for each gfortran.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use haloscope_gpu_abi::code::SHARED_BYTES;
use haloscope_gpu_abi::constants::errors;
use haloscope_gpu_abi::debug::MAX_THREADS;

const CUDAFOR: &str = include_str!("../sdk/cudafor.F90");
const TYPED: &str = include_str!("../sdk/typed.inc");
/// Each before those that use it. Only variables get debug information: a step passes over the rest.
const SOURCES: [(&str, &str, &str); 6] = [
    ("grid", "-g", include_str!("../sdk/grid.F90")),
    ("host", "-O2", include_str!("../sdk/host.F90")),
    ("device", "-O2", include_str!("../sdk/device.F90")),
    ("groups", "-O2", include_str!("../sdk/groups.F90")),
    ("support", "-O2", include_str!("../sdk/support.F90")),
    ("cudafor", "-O2", CUDAFOR),
];
/// Reports know by `sdk-` that a folder is not the user's.
const KIND: &str = "sdk-cudafor";
/// The names under which Makefiles call NVIDIA's compiler.
const COMMANDS: [&str; 4] = ["nvfortran", "pgfortran", "pgf90", "pgf95"];

/// Whether `cudafor` has this name, given in lower case.
pub(crate) fn provides(name: &str) -> bool {
    let mut words =
        [CUDAFOR, TYPED].into_iter().flat_map(|it| it.split(|c: char| !c.is_alphanumeric()));
    words.any(|word| word.eq_ignore_ascii_case(name))
}

/// A folder for `PATH`, in which `driver` goes by the names of NVIDIA's compiler.
pub fn commands(cache: &Path, driver: &Path) -> Result<PathBuf> {
    haloscope_host::cache::folder(cache, KIND, driver, |draft| {
        Ok(COMMANDS
            .iter()
            .try_for_each(|name| std::os::unix::fs::symlink(driver, draft.join(name)))?)
    })
}

pub(crate) struct Modules(PathBuf);

impl Modules {
    pub fn prepare(cache: &Path) -> Result<Modules> {
        let version = Command::new("gfortran").arg("--version").output().context(
            "CUDA Fortran is compiled with `gfortran`, which is not on PATH. Install it (`sudo apt install gfortran`), or load its module",
        )?;
        let constant = |error: haloscope_gpu_abi::constants::ErrorCode| {
            Some(format!("integer, parameter :: {} = {}\n", error.cuda?, error.number))
        };
        let errors: String = errors().filter_map(constant).collect();
        let folder = haloscope_host::cache::folder(
            cache,
            KIND,
            (version.stdout, SOURCES, TYPED, &errors),
            |draft| {
                std::fs::write(draft.join("typed.inc"), TYPED)?;
                std::fs::write(draft.join("errors.inc"), &errors)?;
                SOURCES.iter().try_for_each(|source| compile(draft, source))
            },
        )?;
        Ok(Modules(folder))
    }

    pub fn folder(&self) -> &Path {
        &self.0
    }

    pub fn objects(&self) -> impl Iterator<Item = PathBuf> {
        SOURCES.iter().map(|(name, ..)| self.0.join(format!("{name}.o")))
    }
}

fn compile(folder: &Path, (name, flag, text): &(&str, &str, &str)) -> Result<()> {
    let file = format!("{name}.F90");
    std::fs::write(folder.join(&file), text)?;
    let mut command = Command::new("gfortran");
    command.current_dir(folder).args([
        "-c",
        "-fPIC",
        "-frecursive",
        "-ffree-line-length-none",
        flag,
        &file,
    ]);
    command
        .args([format!("-DSHARED_BYTES={SHARED_BYTES}"), format!("-DMAX_THREADS={MAX_THREADS}")]);
    let output = command.output()?;
    let said = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "this gfortran cannot compile the `cudafor` module:\n{said}");
    Ok(())
}
