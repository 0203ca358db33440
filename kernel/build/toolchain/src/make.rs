//! Builds with a user's Makefile, unedited.

use std::path::PathBuf;

use anyhow::Result;
use haloscope_host::process::Pipe;
use haloscope_host::{Host, text};

use crate::folder::{MAKEFILES, files, programs};
use crate::project::{bring_up_to_date, settings};
use crate::runner::Runner;
use crate::{Options, Project, shims};

pub fn build(
    project: &Project,
    options: &Options,
    mut host: Host,
    runner: &Runner,
) -> Result<Vec<PathBuf>> {
    let make = host.require("make", "make")?;
    // Make would only find fault with its first line.
    if let Some(name) = MAKEFILES.into_iter().find(|name| host.path(name).is_file()) {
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
    let command = || {
        let mut command = host.command(&make);
        // A kernel started by `make lab` inherits that make's options.
        command.env_remove("MAKEFLAGS").env_remove("MAKELEVEL").env_remove("MFLAGS");
        command.args(&project.variables);
        command
    };
    let unconditional = || {
        // With a goal that no Makefile builds, so that no recipe runs.
        let question = ["--question", "--print-data-base", "--no-builtin-rules", ".DEFAULT"];
        let (_, [rules, _]) =
            runner.capture("Reading the Makefile", command().args(question), Pipe::Stderr)?;
        Ok(without_prerequisites(&rules).map(|target| host.path(target)).collect())
    };
    // One job unless asked: many Fortran Makefiles leave out the order of their modules.
    let jobs = project.jobs.map(|jobs| format!("-j{jobs}"));
    let run = || runner.run("Running make", command().args(&jobs).args(&project.targets));
    let settings = settings(project, options, &host, &rules);
    bring_up_to_date(&host.directory, &settings, &host, runner, unconditional, run)?;
    Ok(programs(&host.directory, 1))
}

/// The targets in Make's own listing that have a recipe and nothing else.
fn without_prerequisites(listing: &str) -> impl Iterator<Item = &str> {
    let rules = listing.split("\n\n").filter(|rule| rule.contains("\n#  recipe to execute"));
    rules.filter_map(|rule| rule.lines().find(|line| !line.starts_with('#'))?.strip_suffix(':'))
}
