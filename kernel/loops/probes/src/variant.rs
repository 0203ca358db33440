//! A build of the user's program with other flags and edited sources, in a folder of its own.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use anyhow::{Context, Result, bail, ensure};
use haloscope_host::Host;
use haloscope_loop_syntax::resolve;
use haloscope_toolchain::{Monitor, Options, Project, Subject};
use tempfile::TempDir;

use crate::commands::{self, Compilation, Copies};
use crate::{first_error, mirror, run, shims};

/// The most loops that one build can count.
pub const MOST_LOOPS: usize = 512;
const HEADERS: [(&str, &str); 2] =
    [("record.h", include_str!("runtime/record.h")), ("image.h", include_str!("runtime/image.h"))];
const TRACER: &str = include_str!("runtime/tracer.c");
const WRAPPED: &str = "memcpy memmove memset malloc calloc realloc aligned_alloc posix_memalign _Znwm _Znam \
    GOMP_critical_start GOMP_critical_end GOMP_critical_name_start GOMP_critical_name_end GOMP_atomic_start \
    GOMP_atomic_end GOMP_ordered_start GOMP_ordered_end GOMP_barrier GOMP_loop_end __kmpc_critical \
    __kmpc_end_critical __kmpc_ordered __kmpc_end_ordered __kmpc_barrier omp_set_lock omp_unset_lock \
    omp_set_lock_ omp_unset_lock_";

/// How the user built a program.
#[derive(Clone, Debug)]
pub struct Recipe {
    pub folder: PathBuf,
    pub subject: Subject,
    pub options: Options,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    Remarks,
    Counts,
    Trace,
    Unthreaded,
    Threaded,
}

/// Goes with its folder when dropped.
pub struct Variant {
    pub programs: Vec<PathBuf>,
    pub compilations: Vec<Compilation>,
    pub copies: Copies,
    _folder: TempDir,
}

/// A folder that the ranks' nodes can see, as they see the notebook's.
pub fn scratch(host: &Host) -> Result<TempDir> {
    let folder = host.directory.join(".haloscope");
    let made = std::fs::create_dir_all(&folder).and_then(|()| folder.canonicalize());
    made.and_then(haloscope_host::sweeper::folder_in)
        .with_context(|| format!("cannot write in {}", host.directory.display()))
}

/// The library that times a program, for `LD_PRELOAD`.
pub fn sampler(host: &Host, interrupt: &AtomicBool) -> Result<PathBuf> {
    runtime(
        host,
        include_str!("runtime/sampler.c"),
        "-shared",
        "libhaloscope_sampler.so",
        interrupt,
    )
}

fn runtime(
    host: &Host,
    source: &str,
    form: &str,
    name: &str,
    interrupt: &AtomicBool,
) -> Result<PathBuf> {
    let compiler = host.find("gcc").map_or_else(|| host.require("cc", "gcc"), Ok)?;
    let folder = haloscope_host::cache::folder(
        &host.cache,
        "loop-probe",
        (source, HEADERS, MOST_LOOPS, &compiler),
        |folder| {
            for (file, text) in HEADERS.into_iter().chain([("probe.c", source)]) {
                std::fs::write(folder.join(file), text)?;
            }
            let mut command = host.command(&compiler);
            command.current_dir(folder).args([
                "-O2",
                "-fPIC",
                "-fno-builtin",
                form,
                "probe.c",
                "-o",
                name,
            ]);
            run(command.arg(format!("-DMOST_LOOPS={MOST_LOOPS}")), interrupt, |_| {})
                .context("cannot compile the loop probes")
        },
    )?;
    Ok(folder.join(name))
}

impl Variant {
    /// `edits` has the new text of some files, by their canonical paths.
    pub fn build(
        recipe: &Recipe,
        purpose: Purpose,
        edits: &[(PathBuf, Vec<u8>)],
        host: &Host,
        interrupt: &Arc<AtomicBool>,
    ) -> Result<Variant> {
        // What is done to a copy is none of the notebook's business.
        let (directory, witness) = (recipe.folder.clone(), Default::default());
        let mut host = Host { directory, witness, ..host.clone() };
        let folder = scratch(&host)?;
        write_flags(purpose, folder.path(), &host, interrupt)?;
        let (subject, copies, compilers) = match &recipe.subject {
            Subject::Sources { files, flags, .. } => {
                let (subject, copies) = copy_sources(files, flags, edits, &host, folder.path())?;
                (subject, copies, Vec::new())
            }
            Subject::Project(project) => {
                let (subject, copies) = copy_project(project, edits, &host, folder.path())?;
                let settings = project.variables.iter().filter_map(|each| each.split_once('='));
                let is_compiler = |name: &str| {
                    ["CC", "CXX", "FC", "F90"].contains(&name) || name.ends_with("_COMPILER")
                };
                (
                    subject,
                    copies,
                    settings
                        .filter(|(name, _)| is_compiler(name))
                        .map(|(_, value)| value.to_owned())
                        .collect(),
                )
            }
        };
        shims::put_on_path(&mut host, &compilers)?;
        host.environment.insert(shims::FOLDER_VARIABLE.into(), folder.path().display().to_string());
        let outcome = haloscope_toolchain::build(
            &subject,
            &haloscope_toolchain::Options { no_check: true, ..recipe.options.clone() },
            &host,
            &Monitor::new(interrupt.clone()),
        )?;
        ensure!(outcome.success, "{}", first_error(&outcome.log));
        let compilations = commands::read(folder.path(), &copies)?;
        ensure!(
            !compilations.is_empty(),
            "its build calls no gcc, gfortran or clang through PATH on a C, C++ or Fortran source"
        );
        Ok(Variant { programs: outcome.programs, compilations, copies, _folder: folder })
    }

    /// This build's counterpart of one of the user's programs.
    pub fn program(&self, like: &Path) -> Result<PathBuf> {
        match (
            &self.programs[..],
            self.programs.iter().find(|own| own.file_name() == like.file_name()),
        ) {
            (_, Some(program)) | ([program], None) => Ok(program.clone()),
            _ => bail!("a new build of it did not make {}", like.display()),
        }
    }
}

fn write_flags(purpose: Purpose, folder: &Path, host: &Host, interrupt: &AtomicBool) -> Result<()> {
    let words = |text: &str| text.split_whitespace().map(str::to_owned).collect::<Vec<_>>();
    let object = |source| {
        anyhow::Ok(runtime(host, source, "-c", "probe.o", interrupt)?.display().to_string())
    };
    let (all, mut gcc, clang, link) = match purpose {
        Purpose::Remarks => (
            "-fno-lto",
            words("-fopt-info-loop-vec-optimized-missed-internals"),
            "-Rpass=loop -Rpass-missed=loop-vectorize -Rpass-analysis=loop-vectorize -fno-caret-diagnostics",
            Vec::new(),
        ),
        Purpose::Counts => ("-w", Vec::new(), "", vec![object(include_str!("runtime/counter.c"))?]),
        Purpose::Trace => {
            // gcc's driver would link ThreadSanitizer's own library, so only the compiler is told.
            let specs = folder.join("specs");
            std::fs::write(&specs, "*cc1_options:\n+ -fsanitize=thread\n\n")?;
            let wraps = WRAPPED.split_whitespace().map(|name| format!("-Wl,--wrap={name}"));
            (
                "-w -g -O1 -fopenmp -fno-lto -fno-builtin-memcpy -fno-builtin-memmove -fno-builtin-memset -U_FORTIFY_SOURCE",
                vec![format!("-specs={}", specs.display())],
                "-fsanitize=thread -fno-sanitize-link-runtime",
                [object(TRACER)?, "-Wl,--no-as-needed".into(), "-ldl".into()]
                    .into_iter()
                    .chain(wraps)
                    .collect(),
            )
        }
        // The program may still ask OpenMP for the time.
        Purpose::Unthreaded => ("-w -fno-openmp", Vec::new(), "", words("-Wl,--as-needed -lgomp")),
        Purpose::Threaded => ("-fopenmp", Vec::new(), "", Vec::new()),
    };
    gcc.extend(words(all));
    // The probes are in a newer Fortran than the program may ask for.
    let newer =
        matches!(purpose, Purpose::Counts | Purpose::Trace).then(|| "-std=legacy".to_owned());
    let fortran =
        gcc.iter().filter(|flag| !flag.starts_with("-fno-builtin")).cloned().chain(newer).collect();
    for (name, flags) in [
        ("gcc", gcc),
        ("fortran", fortran),
        ("clang", words(&format!("{all} {clang}"))),
        ("link", link),
    ] {
        let quoted = flags
            .iter()
            .map(|flag| format!("\"{}\"\n", flag.replace('\\', "\\\\").replace('"', "\\\"")));
        std::fs::write(folder.join(name), quoted.collect::<String>())?;
    }
    Ok(())
}

fn replace(path: &Path, text: &[u8]) -> Result<()> {
    // It may be a link to the original.
    std::fs::remove_file(path)?;
    Ok(std::fs::write(path, text)?)
}

fn copy_sources(
    files: &[PathBuf],
    flags: &[String],
    edits: &[(PathBuf, Vec<u8>)],
    host: &Host,
    folder: &Path,
) -> Result<(Subject, Copies)> {
    let mut copies: Vec<(PathBuf, PathBuf)> = Vec::new();
    let mut files: Vec<_> = files.iter().map(|file| resolve(&host.directory, file)).collect();
    for (path, text) in edits {
        let home = path.parent().context("a source is in a folder")?;
        if !copies.iter().any(|(_, original)| original == home) {
            let copy = folder.join(format!("sources{}", copies.len()));
            mirror::link_entries(home, &copy)?;
            copies.push((copy, home.to_owned()));
        }
        let (copy, _) =
            copies.iter().find(|(_, original)| original == home).expect("it was added above");
        replace(&copy.join(path.strip_prefix(home)?), text)?;
        let beside = files.iter_mut().filter(|file| file.parent() == Some(home));
        beside.for_each(|file| *file = copy.join(file.file_name().unwrap_or_default()));
    }
    let include = |path: &PathBuf| format!("-I{}", path.display());
    let first = copies.iter().map(|(copy, _)| include(copy));
    let flags =
        first.chain(flags.iter().cloned()).chain(copies.iter().map(|(_, home)| include(home)));
    Ok((
        Subject::Sources { files, output: Some(folder.join("program")), flags: flags.collect() },
        Copies(copies),
    ))
}

fn copy_project(
    project: &Project,
    edits: &[(PathBuf, Vec<u8>)],
    host: &Host,
    folder: &Path,
) -> Result<(Subject, Copies)> {
    let home = resolve(&host.directory, &project.folder);
    // A Makefile that reaches into a neighbouring folder needs that too.
    let rules = ["Makefile", "makefile", "GNUmakefile", "CMakeLists.txt"]
        .map(|name| std::fs::read(home.join(name)).unwrap_or_default());
    let reaches_up = rules.concat().windows(3).any(|text| text == b"../");
    let root = home.parent().filter(|_| reaches_up).unwrap_or(&home);
    let copy = folder.join("tree");
    mirror::copy_tree(root, &copy, &mut 0)?;
    for (path, text) in edits {
        let inside = path
            .strip_prefix(root)
            .with_context(|| format!("{} is outside the folder that is built", path.display()))?;
        replace(&copy.join(inside), text)?;
    }
    let project = Project { folder: copy.join(home.strip_prefix(root)?), ..project.clone() };
    Ok((Subject::Project(project), Copies(vec![(copy, root.to_owned())])))
}
