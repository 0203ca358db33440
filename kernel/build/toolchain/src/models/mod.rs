//! CUDA Fortran, SYCL and OpenMP offload, each of which needs a compiler of its own.

mod cuda_fortran;
mod openmp;
mod program;
mod sycl;

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Result, ensure};
use haloscope_host::Host;

pub use openmp::compiler as offload_compiler;
pub use program::Uses;
pub use sycl::{compiler as sycl_compiler, devices as sycl_devices};

use crate::source::{Language, Source};
use crate::{Gpu, Options};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Model {
    CudaFortran,
    Sycl,
    OpenMp,
}

/// It compiles the sources of its model's language, and links the program.
pub(crate) struct Compiler {
    model: Model,
    path: PathBuf,
    /// For both.
    flags: Vec<OsString>,
    compiling: Vec<OsString>,
    linking: Vec<OsString>,
}

impl Compiler {
    pub fn choose(
        sources: &[Source],
        flags: &[String],
        options: &Options,
        host: &Host,
    ) -> Result<Option<Compiler>> {
        let has_flag = |start: &str| flags.iter().any(|flag| flag.starts_with(start));
        let in_c =
            || sources.iter().filter(|it| matches!(it.language, Language::C | Language::Cxx));
        let sycl = has_flag("-fsycl") || sources.iter().any(|it| it.language == Language::Sycl);
        let cuda_fortran = has_flag("-cuda") || sources.iter().any(|it| it.is_cuda_fortran);
        let has_openmp = in_c().any(|it| it.uses_openmp);
        let races = options.races || (has_openmp && has_flag("-fsanitize=thread"));
        let offloads = in_c().any(|it| it.offloads);
        ensure!(
            sycl || !options.ahead_of_time,
            "--aot is for SYCL, and none of these sources includes <sycl/sycl.hpp>"
        );
        ensure!(
            !races || (has_openmp && !sycl),
            "--races is for OpenMP in C and C++, which these sources are not"
        );
        ensure!(
            !(cuda_fortran && (sycl || offloads)),
            "CUDA Fortran cannot be in one program with SYCL or OpenMP offload"
        );
        let in_fortran = sources.iter().any(|it| it.language == Language::Fortran && it.offloads);
        // One program has one OpenMP runtime, and only GCC's serves Fortran and OpenACC.
        let offloads = offloads && !in_fortran && !has_flag("-fopenacc");
        ensure!(!(sycl && has_flag("-fopenacc")), "OpenACC cannot be in one program with SYCL");
        match (cuda_fortran, sycl, races || offloads) {
            (true, ..) => cuda_fortran::choose(options, host).map(Some),
            (_, true, _) => sycl::choose(options, host).map(Some),
            (.., true) => openmp::choose(
                races,
                has_flag("-fopenmp-targets") || has_flag("--offload-arch"),
                options,
                host,
            )
            .map(Some),
            _ => Ok(None),
        }
    }

    fn new(model: Model, path: PathBuf) -> Compiler {
        Compiler { model, path, flags: Vec::new(), compiling: Vec::new(), linking: Vec::new() }
    }

    pub fn takes(&self, language: Language) -> bool {
        match self.model {
            Model::CudaFortran => language == Language::Fortran,
            Model::Sycl => matches!(language, Language::Sycl | Language::Cxx),
            Model::OpenMp => matches!(language, Language::C | Language::Cxx),
        }
    }

    /// Turns GCC's flags into its own.
    pub fn respell(&self, flags: &mut [String]) {
        for flag in flags.iter_mut().filter(|_| self.model == Model::CudaFortran) {
            match flag.as_str() {
                "-fopenmp" => *flag = "-mp".into(),
                "-fopenacc" => *flag = "-acc".into(),
                _ => {}
            }
        }
    }

    fn command(&self, language: Language, host: &Host) -> Command {
        let mut command = host.command(&self.path);
        let as_cxx = self.model == Model::OpenMp && language == Language::Cxx;
        command.args(as_cxx.then_some("--driver-mode=g++")).args(&self.flags);
        command
    }

    pub fn compile(&self, language: Language, host: &Host) -> Command {
        let mut command = self.command(language, host);
        command.args(&self.compiling);
        command
    }

    /// Device code is finished at the link, so that takes the flags of the compilation too.
    pub fn link(&self, host: &Host, flags: &[String]) -> Command {
        let mut flags = flags.to_vec();
        flags.retain(|flag| !["-std=", "-D", "-I"].iter().any(|start| flag.starts_with(start)));
        self.respell(&mut flags);
        let mut command = self.command(Language::Cxx, host);
        command.args(flags).args(&self.linking);
        command
    }
}

/// Lets a project's own build system call `nvfortran` and `icpx`.
pub(crate) fn put_on_path(host: &mut Host, options: &Options) -> Result<()> {
    let driver = host.installation.join(haloscope_cuda_fortran::EXECUTABLE);
    if options.gpu == Gpu::Virtual && driver.exists() {
        host.prepend("PATH", &haloscope_cuda_fortran::sdk::commands(&host.cache, &driver)?);
    }
    sycl::put_on_path(host)
}

/// What to do about a compiler's error, or nothing.
pub(crate) fn remedy(error: &str) -> &'static str {
    let has = |words: &[&str]| words.iter().all(|word| error.contains(word));
    if has(&["stream", "ESIMD context"]) {
        "`sycl::stream` needs a buffer for each work-item, which an ESIMD kernel, being one hardware thread, does not get. Call `sycl::ext::oneapi::experimental::printf` instead, and cast each `simd` element, as in `float(v[0])`."
    } else if has(&["'ONEAPI'"]) || has(&["'INTEL'", "sycl"]) {
        "The extensions have moved: `sycl::ONEAPI` is now `sycl::ext::oneapi`, and `sycl::INTEL` is `sycl::ext::intel`."
    } else if has(&["SYCL kernel cannot call a variadic function"]) {
        "A kernel prints with `sycl::stream` or with `sycl::ext::oneapi::experimental::printf`."
    } else if has(&["libclang_rt.tsan"]) {
        "Archer needs ThreadSanitizer's library: `sudo apt install libclang-rt-19-dev`."
    } else {
        ""
    }
}

/// The linker's flags by which a program finds libraries in `folder`.
fn run_path(folder: impl Into<OsString>) -> [OsString; 4] {
    ["-Xlinker".into(), "-rpath".into(), "-Xlinker".into(), folder.into()]
}
