//! How a program was built, and its sources as read for analysis. Both are kept until a file changes.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::{Context, Result};
use haloscope_host::process::Interrupted;
use haloscope_loop_probes::commands::Compilation;
use haloscope_loop_probes::parse;
use haloscope_loop_probes::variant::{Purpose, Recipe, Variant};
use haloscope_loop_syntax::resolve;
use haloscope_scoping::program::Program;
use haloscope_toolchain::{Built, Subject};

use crate::workbench::Workbench;

/// One of the notebook's builds.
#[derive(Clone)]
pub struct Build {
    pub recipe: Recipe,
    pub programs: Vec<PathBuf>,
}

impl Build {
    fn of(built: &Built) -> Build {
        let (folder, subject, options) =
            (built.folder.clone(), built.subject.clone(), built.options.clone());
        let programs = built.programs.iter().map(|program| resolve(&folder, program)).collect();
        Build { recipe: Recipe { folder, subject, options }, programs }
    }

    pub fn of_program(bench: &Workbench, program: &Path) -> Option<Build> {
        bench
            .builds
            .0
            .iter()
            .rev()
            .map(Build::of)
            .find(|build| build.programs.iter().any(|own| own == program))
    }

    /// The latest that may have compiled or included the file.
    pub fn of_source(bench: &Workbench, file: &Path) -> Option<Build> {
        let name = file.file_name()?.to_string_lossy();
        let has_it = |build: &Build| match &build.recipe.subject {
            Subject::Project(project) => {
                file.starts_with(resolve(&build.recipe.folder, &project.folder))
            }
            Subject::Sources { files, .. } => {
                files.iter().map(|each| resolve(&build.recipe.folder, each)).any(|source| {
                    let includes = |line: &str| line.contains("include") && line.contains(&*name);
                    source == file
                        || haloscope_host::files::read_text(&source)
                            .is_ok_and(|text| text.lines().any(includes))
                })
            }
        };
        bench.builds.0.iter().rev().map(Build::of).find(has_it)
    }

    pub fn variant(
        &self,
        bench: &Workbench,
        purpose: Purpose,
        edits: &[(PathBuf, Vec<u8>)],
    ) -> Result<Variant> {
        bench.cluster.output.progress(match purpose {
            Purpose::Remarks => "Building with the compiler's remarks",
            Purpose::Counts => "Building with counters in the loops",
            Purpose::Trace => "Building for a traced run",
            Purpose::Unthreaded => "Building without threads",
            Purpose::Threaded => "Building with threads",
        });
        Variant::build(
            &self.recipe,
            purpose,
            edits,
            bench.cluster.host,
            bench.cluster.output.interrupt_flag(),
        )
    }

    /// How each source is compiled, and what the compiler says of its loops.
    pub fn survey(&self, bench: &mut Workbench) -> Result<Rc<[Compilation]>> {
        let stamp = |found: &[Compilation]| {
            let files = found.iter().map(|each| &each.source).chain(&self.programs);
            fingerprint(&self.recipe, files)
        };
        if let Some((_, known)) =
            bench.memory.survey.as_ref().filter(|(old, known)| *old == stamp(known))
        {
            return Ok(known.clone());
        }
        let found: Rc<[_]> = self.variant(bench, Purpose::Remarks, &[])?.compilations.into();
        bench.memory.survey = Some((stamp(&found), found.clone()));
        Ok(found)
    }
}

fn fingerprint<'a>(
    settings: impl std::fmt::Debug,
    files: impl IntoIterator<Item = &'a PathBuf>,
) -> u64 {
    let mut hasher = DefaultHasher::new();
    format!("{settings:?}").hash(&mut hasher);
    for file in files {
        file.metadata().ok().map(|about| (about.modified().ok(), about.len())).hash(&mut hasher);
    }
    hasher.finish()
}

/// `is_all` tells whether the compilations are all of a program.
pub fn read(
    bench: &mut Workbench,
    compilations: &[Compilation],
    wanted: &[PathBuf],
    is_all: bool,
) -> Result<Rc<Program>> {
    let settings: Vec<_> = compilations.iter().map(|each| (&each.source, &each.flags)).collect();
    let stamp = |program: &Program| fingerprint((&settings, is_all), &program.files);
    let fits = |(old, known): &&(u64, Rc<Program>)| {
        *old == stamp(known) && wanted.iter().all(|file| known.files.contains(file))
    };
    if let Some((_, known)) = bench.memory.program.as_ref().filter(fits) {
        return Ok(known.clone());
    }
    bench.cluster.output.progress("Reading the sources");
    let (host, interrupt) = (&*bench.cluster.host, bench.cluster.output.interrupt_flag());
    let program =
        Rc::new(with_room(|| parse::program(compilations, wanted, is_all, host, interrupt))??);
    bench.memory.program = Some((stamp(&program), program.clone()));
    Ok(program)
}

/// Generated sources nest deeply, and are walked by recursion.
pub fn with_room<T: Send>(work: impl FnOnce() -> T + Send) -> Result<T> {
    std::thread::scope(|scope| {
        let worker = std::thread::Builder::new().stack_size(512 << 20).spawn_scoped(scope, work);
        worker?
            .join()
            .ok()
            .context("Haloscope itself failed on this source; the kernel's log has the details")
    })
}

/// Tells what could not be done, which a report can do without, from an interrupt.
pub fn optional<T>(attempt: Result<T>) -> Result<Result<T, String>> {
    match attempt {
        Err(error) if error.is::<Interrupted>() => Err(error),
        outcome => Ok(outcome.map_err(|error| format!("{error:#}"))),
    }
}
