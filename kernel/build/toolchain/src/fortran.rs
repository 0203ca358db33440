//! Another Fortran compiler than gfortran, such as flang, in its place.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use haloscope_base::files::Stamp;
use haloscope_host::{Host, cache, files};

use crate::Options;
use crate::mpi::Mpi;

pub const VARIABLE: &str = "HALOSCOPE_FC";
/// An MPI's own module is for the compiler that built it. Its header is for any.
const MODULE: &str = "module mpi\n  include 'mpif.h'\nend module\n";
/// They change no result.
const ONLY_GCCS: &str = "-ffree-line-length-* | -ffixed-line-length-none | -fallow-* | -foffload=disable | -ffile-prefix-map=* | -fstack-protector*";

/// MPI's wrappers and most Makefiles call `gfortran`, so it goes by that name.
pub fn put_on_path(host: &mut Host, options: &Options) -> Result<()> {
    let Some(name) = host.variable(VARIABLE) else { return Ok(()) };
    let compiler =
        host.find(name).with_context(|| format!("{VARIABLE} is `{name}`, which is not on PATH"))?;
    let mpi = Mpi::choose(host, options.mpi)?.filter(|it| !it.has_own_wrappers());
    let modules = mpi.map(|it| modules(&compiler, &it, host)).transpose()?;
    let start = [compiler.display().to_string()]
        .into_iter()
        .chain(modules.map(|it| format!("-I{}", it.display())));
    let script = format!(
        "#!/bin/sh\nfor word; do\n  shift\n  case $word in {ONLY_GCCS}) ;; *) set -- \"$@\" \"$word\" ;; esac\ndone\nexec {} \"$@\"\n",
        shell_words::join(start)
    );
    let folder = cache::scripts(
        &host.cache,
        "fortran",
        &["gfortran", "f95"].map(|it| (it, script.clone())),
    )?;
    host.prepend("PATH", &folder);
    Ok(())
}

fn modules(compiler: &Path, mpi: &Mpi, host: &Host) -> Result<PathBuf> {
    let mut flags = mpi.flags("mpif90", host)?;
    flags.retain(|it| it.starts_with("-I"));
    let build = |folder: &Path| {
        let mut headers = flags.iter().map(|it| Path::new(&it[2..]).join("mpif.h"));
        let header = headers.find(|it| it.is_file()).context("this MPI has no mpif.h")?;
        // Open MPI lists gfortran's own kinds of numbers there.
        let header = files::read_text(&header)?.replace("include 'mpif-sizeof.h'", "");
        files::write_scratch(&folder.join("mpif.h"), header)?;
        files::write_scratch(&folder.join("mpi.f90"), MODULE)?;
        let said = host
            .command(compiler)
            .current_dir(folder)
            .args(&flags)
            .args(["-fsyntax-only", "mpi.f90"])
            .output()?;
        ensure!(
            said.status.success(),
            "{} cannot read MPI's mpif.h:\n{}",
            compiler.display(),
            files::text(&said.stderr)
        );
        Ok(())
    };
    cache::folder(&host.cache, "mpi-module", (compiler, Stamp::of(compiler), &flags), build)
}
