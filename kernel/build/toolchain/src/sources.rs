//! Builds one program from source files.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Mutex;

use anyhow::{Context, Result, ensure};
use haloscope_base::files::tidy;
use haloscope_base::{DIAGNOSTIC, Finding};
use haloscope_host::Host;

use crate::ledger::Ledger;
use crate::models::Compiler;
use crate::mpi::Mpi;
use crate::runner::Runner;
use crate::source::{Language, Source, in_module_order};
use crate::{Gpu, Options, product, provenance, shims};

struct Plan<'a> {
    host: &'a Host,
    options: &'a Options,
    mpi: Option<Mpi>,
    sources: Vec<Source>,
    /// The compiler that CUDA Fortran, SYCL or OpenMP offload needs.
    special: Option<Compiler>,
    /// For both compiling and linking; the user's come last, so that they win.
    flags: Vec<String>,
    libraries: Vec<String>,
    objects: tempfile::TempDir,
}

pub fn build(
    files: &[PathBuf],
    output: Option<&Path>,
    flags: &[String],
    options: &Options,
    runner: &Runner,
) -> Result<Vec<PathBuf>> {
    let host = &runner.host;
    let plan = Plan::new(files, flags, options, runner)?;
    let stem = files[0].file_stem().unwrap_or_default();
    let output = host.path(output.unwrap_or(Path::new(stem)));
    let output = tidy(&output);
    product::check_replaceable(&output, host)?;
    let (outcome, accesses) = host.witness.during(|| compile_and_link(&plan, &output, runner));
    outcome?;
    let folder = output.parent().unwrap_or(&output);
    Ledger::of(folder, host).enter(&accesses, std::slice::from_ref(&output), "", host);
    runner.warn(provenance::stale_parts(&accesses, host));
    Ok(vec![output])
}

fn compile_and_link(plan: &Plan, output: &Path, runner: &Runner) -> Result<()> {
    let host = plan.host;
    // Fortran files wait for each other's modules; any other can be compiled at once.
    let compiled = plan.sources.iter().filter(|source| source.language != Language::Object);
    let (fortran, others): (Vec<_>, Vec<_>) =
        compiled.partition(|source| source.language == Language::Fortran);
    let chains =
        [in_module_order(fortran)].into_iter().chain(others.into_iter().map(|source| vec![source]));
    in_parallel(chains, |chain| {
        chain.iter().try_for_each(|source| {
            let step = format!("Compiling {}", host.shorten(&source.path).display());
            runner.run(&step, &mut plan.compile(source)?)
        })
    })?;
    runner.run(&format!("Linking {}", host.shorten(output).display()), &mut plan.link(output)?)
}

/// Tries every task, so that one build shows the errors of all files.
fn in_parallel<T: Send>(
    tasks: impl Iterator<Item = T> + Send,
    work: impl Fn(T) -> Result<()> + Sync,
) -> Result<()> {
    // A login node has many cores, and other users.
    let workers = std::thread::available_parallelism()?.get().min(8);
    let tasks = Mutex::new(tasks);
    let next = || tasks.lock().expect("taking a task does not panic").next();
    std::thread::scope(|scope| {
        let worker = || std::iter::from_fn(next).map(&work).collect::<Vec<_>>();
        let workers: Vec<_> = (0..workers).map(|_| scope.spawn(worker)).collect();
        workers
            .into_iter()
            .flat_map(|worker| worker.join().expect("workers do not panic"))
            .collect()
    })
}

impl<'a> Plan<'a> {
    fn new(
        files: &[PathBuf],
        given: &[String],
        options: &'a Options,
        runner: &'a Runner,
    ) -> Result<Self> {
        let host = &runner.host;
        let mut sources: Vec<Source> = Vec::new();
        for file in files {
            let path = host.path(file);
            if sources.iter().all(|source| source.path != path) {
                sources.push(Source::read(&path, file)?);
            }
        }
        let mut flags =
            vec!["-g".to_owned(), if options.release { "-O2" } else { "-O0" }.to_owned()];
        let is_given = |flag: &str| given.iter().any(|it| it == flag);
        let has_openacc = sources.iter().any(|it| it.uses_openacc);
        // A loop that has both kinds of directive compiles with only one.
        let openmp = sources.iter().any(|it| it.uses_openmp) && !is_given("-fopenacc");
        flags.extend(openmp.then(|| "-fopenmp".into()));
        flags.extend((has_openacc && !openmp).then(|| "-fopenacc".into()));
        if has_openacc && openmp && !is_given("-fopenmp") {
            let symptom = "The sources have both OpenMP and OpenACC, and only OpenMP was built.";
            let remedy = "Choose with `-fopenacc` or `-fopenmp`, or give both.";
            runner.warn(vec![Finding::warning(DIAGNOSTIC, symptom).because(remedy)]);
        }
        let (libraries, others) = given
            .iter()
            .cloned()
            .partition(|flag| ["-l", "-L", "-Wl,"].iter().any(|start| flag.starts_with(start)));
        flags.extend::<Vec<_>>(others);
        let objects =
            haloscope_host::sweeper::folder().context("cannot make a folder for object files")?;
        Ok(Plan {
            host,
            options,
            mpi: Mpi::choose(host, options.mpi)?,
            special: Compiler::choose(&sources, &flags, options, host)?,
            sources,
            flags,
            libraries,
            objects,
        })
    }

    fn has(&self, language: Language) -> bool {
        self.sources.iter().any(|source| source.language == language)
    }

    /// MPI's wrapper where there is one: a header that we have not seen may need it.
    fn compiler(&self, language: Language) -> Result<Command> {
        let (wrapper, plain, package) = match language {
            Language::Fortran => ("mpif90", "gfortran", "gfortran"),
            Language::C => ("mpicc", "cc", "gcc"),
            _ => ("mpicxx", "c++", "g++"),
        };
        let plain = self.host.require(plain, package);
        let wrapper = self.mpi.as_ref().and_then(|mpi| mpi.tool(wrapper));
        Ok(self.host.command(wrapper.map_or(plain, Ok)?))
    }

    fn mpi_flags(&self, wrapper: &str) -> Result<Vec<String>> {
        self.mpi.as_ref().map_or(Ok(Vec::new()), |mpi| mpi.flags(wrapper, self.host))
    }

    /// For a compiler that is not behind MPI's wrapper.
    fn with_mpi_headers(&self, mut command: Command, language: Language) -> Result<Command> {
        let wrapper = if language == Language::Fortran { "mpif90" } else { "mpicxx" };
        command.args(self.mpi_flags(wrapper)?.iter().filter(|flag| flag.starts_with("-I")));
        Ok(command)
    }

    fn object(&self, source: &Source) -> PathBuf {
        if source.language == Language::Object {
            return source.path.clone();
        }
        let place =
            self.sources.iter().position(|other| other.path == source.path).unwrap_or_default();
        self.objects.path().join(format!("{place}.o"))
    }

    /// Whether an earlier build has left a file for one of these sources' modules, where a compiler
    /// would find it.
    fn has_old_modules(&self) -> bool {
        let included = self.flags.iter().filter_map(|flag| flag.strip_prefix("-I"));
        let beside = self.sources.iter().filter_map(|source| source.path.parent());
        let mut folders = included.chain(["."]).map(Path::new).chain(beside);
        folders.any(|folder| {
            let mut modules = self.sources.iter().flat_map(|source| &source.defines);
            modules.any(|name| self.host.path(folder).join(format!("{name}.mod")).exists())
        })
    }

    fn compile(&self, source: &Source) -> Result<Command> {
        let mut flags = self.flags.clone();
        let language = source.language;
        let special = self.special.as_ref().filter(|special| special.takes(language));
        let mut command = match (language, special) {
            (Language::Hip | Language::Cuda, _) => {
                let gpu = self.options.gpu.compiler(language, self.host);
                self.with_mpi_headers(gpu?, language)?
            }
            (_, Some(special)) => {
                self.with_mpi_headers(special.compile(language, self.host), language)?
            }
            _ => {
                let mut command = self.compiler(language)?;
                if shims::is_gcc(command.get_program().as_ref(), self.host) {
                    command.args(self.options.for_gcc(self.host)?);
                }
                command
            }
        };
        special.inspect(|special| special.respell(&mut flags));
        if language == Language::Fortran && special.is_some() {
            command.arg("-module").arg(self.objects.path());
        } else if language == Language::Fortran {
            let is_gcc = shims::is_gcc(command.get_program().as_ref(), self.host);
            command
                .arg("-J")
                .arg(self.objects.path())
                .args(is_gcc.then_some("-ffree-line-length-none"));
        } else {
            // Open MPI would otherwise pull in its obsolete C++ bindings.
            command.arg("-DOMPI_SKIP_MPICXX");
        }
        flags.retain(|flag| standard_fits(flag, source.language));
        let is_on_gpu = matches!(language, Language::Hip | Language::Cuda);
        if is_on_gpu {
            ensure!(
                !source.uses_openacc,
                "{} has both OpenACC and HIP or CUDA, which no compiler here takes in one file",
                source.path.display()
            );
            flags.retain(|flag| flag != "-fopenacc");
        } else if special.is_none() && self.options.gpu == Gpu::Virtual {
            flags.retain(|flag| !flag.starts_with("--offload-arch"));
        }
        let mut path = self.host.shorten(&source.path);
        if language == Language::Fortran && self.has_old_modules() {
            // Compilers look first in the current folder, so that must be the one with the new ones.
            command.current_dir(self.objects.path());
            let absolute = |flag: &String| match flag.strip_prefix("-I") {
                Some(folder) => format!("-I{}", self.host.path(folder).display()),
                None => flag.clone(),
            };
            flags = ["-I.".to_owned()].iter().chain(&flags).map(absolute).collect();
            path = &source.path;
        }
        command.args(flags).arg("-c").arg(argument(path));
        command.arg("-o").arg(self.object(source));
        Ok(command)
    }

    fn link(&self, output: &Path) -> Result<Command> {
        let only_c = self.sources.iter().all(|source| source.language == Language::C);
        let driver = match self.has(Language::Fortran) {
            true => Language::Fortran,
            false if only_c => Language::C,
            false => Language::Cxx,
        };
        let mut command = match &self.special {
            Some(special) => special.link(self.host, &self.flags),
            None => {
                let mut command = self.compiler(driver)?;
                let flags = self.flags.iter();
                command.args(flags.filter(|flag| flag.starts_with("-f") || *flag == "-pthread"));
                if shims::is_gcc(command.get_program().as_ref(), self.host) {
                    command.args(self.options.for_gcc(self.host)?);
                }
                command
            }
        };
        // A program that makes no MPI call should not need a launcher.
        command.arg("-Wl,--as-needed").args(self.sources.iter().map(|source| self.object(source)));
        command.arg("-o").arg(argument(self.host.shorten(output))).args(&self.libraries);
        if let Some(special) = &self.special {
            let fortran = driver == Language::Fortran;
            command.args(self.mpi_flags(if fortran { "mpif90" } else { "mpicc" })?);
            command.args((fortran && !special.takes(driver)).then_some("-lgfortran"));
        }
        let on_gpu = |source: &&Source| matches!(source.language, Language::Hip | Language::Cuda);
        if self.sources.iter().any(|source| on_gpu(&source)) {
            command.arg(crate::gpu::RUNTIME_FLAG);
            if self.sources.iter().filter(on_gpu).any(|source| source.uses_openmp) {
                command.args(self.options.gpu.openmp_library());
            }
        }
        if driver == Language::Fortran {
            command.arg("-lstdc++");
        }
        command.arg("-lm");
        Ok(command)
    }
}

/// In a build of several languages, `-std=` goes only to the one that it is about.
fn standard_fits(flag: &str, language: Language) -> bool {
    let Some(standard) = flag.strip_prefix("-std=") else { return true };
    let fortran = standard.starts_with('f') || ["gnu", "legacy"].contains(&standard);
    match language {
        Language::Fortran => fortran,
        Language::C => !fortran && !standard.contains("++"),
        _ => standard.contains("++"),
    }
}

/// Keeps a file's name from being taken for an option.
fn argument(path: &Path) -> OsString {
    let dashed = path.to_string_lossy().starts_with(['-', '@']);
    if dashed { Path::new(".").join(path).into() } else { path.into() }
}
