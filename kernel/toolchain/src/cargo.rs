//! Builds a Cargo project, which keeps track of its own settings.

use std::path::PathBuf;

use anyhow::{Context, Result};

use crate::project::programs;
use crate::runner::Runner;
use crate::{Host, Options, Project, shims};

pub fn build(
    project: &Project,
    options: &Options,
    mut host: Host,
    runner: &Runner,
) -> Result<Vec<PathBuf>> {
    let cargo = host
        .find("cargo")
        .context("`cargo` is not on PATH. Install Rust with rustup, or load its module.")?;
    shims::put_on_path(&mut host, options, "-g")?;
    let mut command = host.command(cargo);
    command.args(["build", "--message-format=short", "--target-dir=target"]);
    command.args(options.release.then_some("--release")).env("CARGO_PROFILE_RELEASE_DEBUG", "true");
    command.args(project.jobs.map(|jobs| format!("-j{jobs}")));
    command.args(project.targets.iter().flat_map(|target| ["--bin", target]));
    command.envs(project.variables.iter().filter_map(|variable| variable.split_once('=')));
    runner.run("Running cargo", &mut command)?;
    Ok(programs(&host.path(if options.release { "target/release" } else { "target/debug" }), 0))
}
