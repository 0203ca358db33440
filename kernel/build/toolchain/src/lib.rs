//! Building: picks compilers and MPI wrappers, runs them, and reads what they say.

mod cargo;
mod cmake;
pub mod diagnostics;
mod folder;
mod fortran;
mod gpu;
mod history;
mod ledger;
mod make;
pub mod models;
pub mod mpi;
pub mod product;
mod project;
mod provenance;
mod runner;
mod shims;
mod source;
mod sources;

use std::path::PathBuf;

use anyhow::Result;
use haloscope_base::Finding;
use haloscope_host::Host;

pub use gpu::{
    Choice, Gpu, devices, for_running, may_have_real_gpu, other_arch, usual_arch,
    virtual_gpu_compiler,
};
pub use haloscope_hipcc::LIBRARIES;
pub use history::{Builds, Built};
pub use provenance::{Provenance, STALE};
pub use runner::Monitor;

/// What to build.
#[derive(Clone, Debug)]
pub enum Subject {
    Sources { files: Vec<PathBuf>, output: Option<PathBuf>, flags: Vec<String> },
    Project(Project),
}

/// A folder that Make, CMake or Cargo builds.
#[derive(Clone, Debug)]
pub struct Project {
    pub folder: PathBuf,
    pub targets: Vec<String>,
    /// Each as `NAME=value`.
    pub variables: Vec<String>,
    pub jobs: Option<u32>,
}

#[derive(Clone, Debug, Default)]
pub struct Options {
    pub gpu: Gpu,
    pub arch: Option<String>,
    pub mpi: Option<mpi::Flavour>,
    pub release: bool,
    /// Leaves history out of a debuggable build.
    pub no_check: bool,
    /// Compiles SYCL kernels for the CPU now, and not at their first launch.
    pub ahead_of_time: bool,
    /// Builds OpenMP code for Archer, to run on the host's threads.
    pub races: bool,
}

impl Options {
    fn has_history(&self) -> bool {
        !self.release && !self.no_check && !self.races
    }

    /// What makes gcc and gfortran add history, and leave their regions to our device.
    fn for_gcc(&self, host: &Host) -> Result<Vec<String>> {
        let tool = host.installed(haloscope_instrument::EXECUTABLE)?.display().to_string();
        let is_virtual = self.gpu == Gpu::Virtual;
        let wrapper =
            ["-wrapper".into(), tool].into_iter().filter(|_| is_virtual || self.has_history());
        Ok(wrapper.chain(is_virtual.then(|| "-foffload=disable".into())).collect())
    }
}

#[derive(Debug)]
pub struct Outcome {
    pub success: bool,
    /// The programs that now exist.
    pub programs: Vec<PathBuf>,
    pub diagnostics: Vec<Finding>,
    /// Each command, followed by what it printed.
    pub log: String,
}

/// A build that ran and failed is an [`Outcome`]; one that could not be tried is an error.
pub fn build(
    subject: &Subject,
    options: &Options,
    host: &Host,
    monitor: &Monitor,
) -> Result<Outcome> {
    let runner = runner::Runner::new(with_compilers(host, options)?, monitor);
    let programs = match subject {
        Subject::Sources { files, output, flags } if cargo::takes(files) => {
            cargo::build_sources(files, output.as_deref(), flags, options, &runner)
        }
        Subject::Sources { files, output, flags } => {
            sources::build(files, output.as_deref(), flags, options, &runner)
        }
        Subject::Project(project) => build_project(project, options, &runner),
    };
    runner.finish(programs)
}

/// The environment of a shell's line, in which a configure script finds the virtual GPU's compilers.
pub fn for_shell(host: &Host) -> Host {
    let with_tools = || {
        (Gpu::usual(host).ok()? == Gpu::Virtual).then_some(())?;
        with_compilers(host, &Options::default()).ok()
    };
    with_tools().unwrap_or_else(|| host.clone())
}

fn with_compilers(host: &Host, options: &Options) -> Result<Host> {
    let mut host = options.gpu.host_for(host, options)?;
    let history = if options.has_history() { "1" } else { "" };
    host.environment.insert(haloscope_trail::BUILD_VARIABLE.into(), history.into());
    models::put_on_path(&mut host, options)?;
    fortran::put_on_path(&mut host, options)?;
    Ok(host)
}

fn build_project(
    project: &Project,
    options: &Options,
    runner: &runner::Runner,
) -> Result<Vec<PathBuf>> {
    let mut host = runner.host.clone();
    host.directory = host.path(&project.folder).canonicalize()?;
    host.environment.insert("PWD".into(), host.directory.display().to_string());
    let has = |name: &str| host.directory.join(name).is_file();
    if folder::uses_cmake(&host.directory) {
        cmake::build(project, options, host, runner)
    } else if folder::MAKEFILES.into_iter().any(has) {
        make::build(project, options, host, runner)
    } else if has("Cargo.toml") {
        cargo::build(project, options, host, runner)
    } else {
        let names = ["Makefile", "CMakeLists.txt", "Cargo.toml"];
        let aside = names.map(|name| haloscope_host::text::other_case(&host.path(name))).concat();
        anyhow::bail!(
            "{} has no Makefile, CMakeLists.txt or Cargo.toml{aside}. To build single files, name them: %build main.c",
            runner.host.shorten(&host.directory).display()
        )
    }
}
