//! Builds with a user's Makefile, unedited.

use std::path::PathBuf;

use anyhow::Result;

use crate::project::{STATE_FOLDER, Stamp, files, programs};
use crate::runner::Runner;
use crate::{Host, Options, Project, shims, text};

pub const NAMES: [&str; 3] = ["GNUmakefile", "makefile", "Makefile"];

pub fn build(
    project: &Project,
    options: &Options,
    mut host: Host,
    runner: &Runner,
) -> Result<Vec<PathBuf>> {
    let make = host.require("make", "make")?;
    // Make would only find fault with its first line.
    if let Some(name) = NAMES.into_iter().find(|name| host.path(name).is_file()) {
        text::read(&host.path(name), name.as_ref())?;
    }
    let asks_for_optimisation = project.variables.iter().any(|variable| variable.contains("-O"));
    shims::put_on_path(
        &mut host,
        options,
        if options.release || asks_for_optimisation { "-g" } else { "-g -O0" },
    )?;

    let mut rules = files(&host.directory, 2);
    rules.retain(|file| {
        let name = file.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
        name.contains("makefile") || name.starts_with("make.") || name.ends_with(".mk")
    });
    let stamp =
        Stamp::new(host.directory.join(STATE_FOLDER).join("make"), project, options, &host, &rules);
    stamp.guard(|from_scratch| {
        let mut command = host.command(make);
        // A kernel started by `make lab` inherits that make's options.
        command.env_remove("MAKEFLAGS").env_remove("MAKELEVEL").env_remove("MFLAGS");
        // One job unless asked: many Fortran Makefiles leave out the order of their modules.
        command.args(project.jobs.map(|jobs| format!("-j{jobs}")));
        command.args(from_scratch.then_some("--always-make"));
        runner.run("Running make", command.args(&project.variables).args(&project.targets))
    })?;
    Ok(programs(&host.directory, 1))
}
