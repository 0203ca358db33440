//! Configures and builds a CMake project.

use std::path::PathBuf;

use anyhow::{Context, Result};
use haloscope_host::Host;

use crate::folder::programs;
use crate::project::{STATE_FOLDER, bring_up_to_date, settings};
use crate::runner::Runner;
use crate::{Options, Project, shims};

pub fn build(
    project: &Project,
    options: &Options,
    mut host: Host,
    runner: &Runner,
) -> Result<Vec<PathBuf>> {
    let cmake = host.require("cmake", "cmake")?;
    shims::put_on_path(&mut host, options, "-g")?;
    // A `build` that the user configured is left alone.
    let usual = host.directory.join("build");
    let theirs = usual.join("CMakeCache.txt").exists() && !usual.join(STATE_FOLDER).exists();
    let folder = if theirs { host.directory.join("build-haloscope") } else { usual };

    let settings = settings(project, options, &host, &[]);
    let configured = folder.join(STATE_FOLDER).join("cmake");
    if !std::fs::read_to_string(&configured).is_ok_and(|with| with == settings) {
        let remember = |settings: &str| {
            std::fs::create_dir_all(folder.join(STATE_FOLDER))
                .and_then(|()| std::fs::write(&configured, settings))
                .with_context(|| format!("cannot write in {}", folder.display()))
        };
        remember("")?;
        // Absent on the first build.
        let _ = std::fs::remove_file(folder.join("CMakeCache.txt"));
        let kind = if options.release { "RelWithDebInfo" } else { "Debug" };
        let mut configure = host.command(&cmake);
        configure.args(["-S", ".", "-B"]).arg(&folder).arg(format!("-DCMAKE_BUILD_TYPE={kind}"));
        configure.args(options.gpu.cmake_arguments(&host));
        configure.args(project.variables.iter().map(|variable| format!("-D{variable}")));
        runner.run("Configuring with CMake", &mut configure)?;
        remember(&settings)?;
    }
    let cores = std::thread::available_parallelism()?.get().min(8) as u32;
    let run = || {
        let mut build = host.command(&cmake);
        build.env_remove("MAKEFLAGS").arg("--build").arg(&folder);
        build.arg("--parallel").arg(project.jobs.unwrap_or(cores).to_string());
        build.args(project.targets.iter().flat_map(|target| ["--target", target]));
        runner.run("Building with CMake", &mut build)
    };
    bring_up_to_date(&host.directory, &settings, &host, runner, || Ok(Vec::new()), run)?;
    Ok(programs(&folder, 2))
}
