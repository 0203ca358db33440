//! Builds Rust: a Cargo project, or a lone source file.

mod messages;
mod program;

use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use haloscope_base::files::Deed;
use haloscope_host::Host;
use haloscope_host::cache::digest;
use haloscope_host::process::Pipe;

pub use program::{build_sources, takes};

use crate::mpi::Mpi;
use crate::runner::Runner;
use crate::{Options, Project, shims};

pub fn build(
    project: &Project,
    options: &Options,
    mut host: Host,
    runner: &Runner,
) -> Result<Vec<PathBuf>> {
    let variables = project.variables.iter().filter_map(|variable| variable.split_once('='));
    host.environment.extend(variables.map(|(name, value)| (name.into(), value.into())));
    let mut command = cargo(host, options, &[])?;
    command.args(project.jobs.map(|jobs| format!("-j{jobs}")));
    command.args(project.targets.iter().flat_map(|target| ["--bin", target]));
    run(&mut command, runner)
}

/// `cargo build` in the host's folder. `link` is for the linker.
fn cargo(mut host: Host, options: &Options, link: &[String]) -> Result<Command> {
    let cargo = host.find("cargo").context(
        "`cargo` is not on PATH. Install Rust with rustup (https://rustup.rs), or load its module.",
    )?;
    let mpi = Mpi::choose(&host, options.mpi)?;
    let mpi_flags = mpi.map(|mpi| mpi.flags("mpicc", &host)).transpose()?.unwrap_or_default();
    // mpi-sys and hip-sys tell the linker where their libraries are, but not the loader.
    let libraries = mpi_flags.iter().filter_map(|flag| flag.strip_prefix("-L").map(str::to_owned));
    let libraries = libraries.chain(host.variable("HIP_PATH").map(|root| format!("{root}/lib")));
    let link = libraries.map(|folder| format!("-Wl,-rpath,{folder}")).chain(link.iter().cloned());
    let wrapper = wrapper(&host, options, link)?;
    shims::put_on_path(&mut host, options, "-g")?;

    let mut command = host.command(cargo);
    command.args(["build", "--message-format=json", "--color=never", "--target-dir=target"]);
    command.args(options.release.then_some("--release"));
    // The bindings to MPI take most of a minute, so all projects share compiled dependencies. Each MPI
    // has its own, because mpi-sys does not notice a change.
    let shared = host.cache.join("cargo").join(format!("build-{}", digest(&mpi_flags)));
    command.env("CARGO_BUILD_BUILD_DIR", shared).env("RUSTC_WORKSPACE_WRAPPER", wrapper);
    Ok(command)
}

/// A script that runs rustc on the project's own crates, with debug information whatever the manifest says.
///
/// Cargo counts its path into the names of those crates' files. That keeps two copies of a project apart in
/// the shared folder, and runs build scripts again for another GPU.
fn wrapper(host: &Host, options: &Options, link: impl Iterator<Item = String>) -> Result<PathBuf> {
    let flags = shell_words::join(link.map(|flag| format!("-Clink-arg={flag}")));
    let script = format!("#!/bin/sh\nexec \"$@\" -Cdebuginfo=2 -Cstrip=none {flags}\n");
    let name = digest((&script, &host.directory, format!("{options:?}")));
    let path = host.cache.join("cargo/wrappers").join(name);
    write_if_changed(&path, script.as_bytes(), 0o755)?;
    Ok(path)
}

/// Returns the programs. Crates that are on this machine are preferred to the network, which a cluster's
/// nodes often lack.
fn run(command: &mut Command, runner: &Runner) -> Result<Vec<PathBuf>> {
    const OFFLINE: &str = "CARGO_NET_OFFLINE";
    let chosen = runner.host.variable(OFFLINE);
    command.env(OFFLINE, chosen.unwrap_or("true"));
    let mut said = runner.capture("Running cargo", command, Pipe::Stderr)?;
    if chosen.is_none() && matches!(&said, (false, [_, stderr]) if stderr.contains("offline")) {
        said = runner.capture("Fetching crates", command.env_remove(OFFLINE), Pipe::Stderr)?;
    }
    let (success, [stdout, stderr]) = said;
    let folder = command.get_current_dir().unwrap_or(&runner.host.directory);
    let messages = messages::read(&stdout, &stderr, folder);
    runner.record(command, success, &messages.log, messages.findings)?;
    for source in messages.programs.iter().flat_map(|program| sources_of(program)) {
        runner.host.witness.note(Deed::Read, &source);
    }
    Ok(messages.programs)
}

/// As Cargo lists them beside a program. It reads none of them if nothing has changed.
fn sources_of(program: &Path) -> Vec<PathBuf> {
    let rule = std::fs::read_to_string(program.with_extension("d")).unwrap_or_default();
    let sources = rule.split_once(": ").map_or("", |(_, sources)| sources).replace("\\ ", "\0");
    sources.split_whitespace().map(|source| source.replace('\0', " ").into()).collect()
}

/// Whole or not at all, since other kernels share the cache. An unchanged file keeps its time, which cargo
/// goes by.
fn write_if_changed(path: &Path, content: &[u8], mode: u32) -> Result<()> {
    let write = || -> std::io::Result<()> {
        let folder = path.parent().unwrap_or(path);
        std::fs::create_dir_all(folder)?;
        let mut draft = tempfile::Builder::new()
            .permissions(PermissionsExt::from_mode(mode))
            .tempfile_in(folder)?;
        draft.write_all(content)?;
        Ok(draft.into_temp_path().persist(path)?)
    };
    match std::fs::read(path) {
        Ok(old) if old == content => Ok(()),
        _ => write().with_context(|| format!("cannot write {}", path.display())),
    }
}
