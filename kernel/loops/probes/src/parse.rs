//! Has the compilers read a program's sources, for analysis.

use std::io::{BufReader, Seek, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;

use anyhow::{Context, Result};
use haloscope_base::Language;
use haloscope_host::Host;
use haloscope_host::process::Interrupted;
use haloscope_loop_syntax::{Builder, c, fortran, resolve};
use haloscope_scoping::program::{Expression, Program};
use haloscope_scoping::{Node, walk};
use haloscope_toolchain::mpi::Mpi;

use crate::commands::{Compilation, readable};
use crate::run;

/// All sources are read if that costs no more than this many C sources. One of C++ costs ten.
const AFFORDABLE: usize = 30;
/// What is judged is the code that will run on threads.
const AS_WITH_OPENMP: &str = "-D_OPENMP=201511";
/// gcc accepts these, and clang by default does not.
const LENIENT: [&str; 6] = [
    "-w",
    "-Wno-implicit-function-declaration",
    "-Wno-implicit-int",
    "-Wno-int-conversion",
    "-Wno-incompatible-function-pointer-types",
    "-Wno-c++11-narrowing",
];

fn text_of(path: &Path) -> String {
    String::from_utf8_lossy(&std::fs::read(path).unwrap_or_default()).replace('\u{feff}', "")
}

/// How a source that no build is known for is read: with MPI's headers, after the neighbours whose
/// modules it uses.
pub fn guess(source: &Path, host: &Host) -> Result<Vec<Compilation>> {
    let is_header = source
        .extension()
        .is_some_and(|ending| ["h", "hh", "hpp"].iter().any(|known| ending == *known));
    let language = readable(source).or(is_header.then_some(Language::Cpp));
    let language = language.with_context(|| {
        format!("{} is not a C, C++ or Fortran source", host.shorten(source).display())
    })?;
    let wrapper = if language == Language::Fortran { "mpif90" } else { "mpicc" };
    let mut flags =
        Mpi::choose(host, None)?.and_then(|mpi| mpi.flags(wrapper, host).ok()).unwrap_or_default();
    flags.extend(["-ffree-line-length-none", "-DOMPI_SKIP_MPICXX"].map(String::from));
    let folder = source.parent().unwrap_or(source);
    let mut order = Vec::new();
    add_with_modules(source.to_owned(), &mut Vec::new(), &mut order);
    let compilation = |source| Compilation {
        source,
        language,
        folder: folder.to_owned(),
        flags: flags.clone(),
        remarks: Vec::new(),
    };
    Ok(order.into_iter().map(compilation).collect())
}

fn add_with_modules(source: PathBuf, seen: &mut Vec<PathBuf>, order: &mut Vec<PathBuf>) {
    let names_after = |keyword: &str, path: &Path| -> Vec<String> {
        let text = if readable(path) == Some(Language::Fortran) {
            text_of(path).to_lowercase()
        } else {
            String::new()
        };
        let name = |line: &str| {
            let mut words =
                line.split([' ', '\t', ',', ':', ';', '!']).filter(|word| !word.is_empty());
            words.next().filter(|first| *first == keyword).and(words.next()).map(str::to_owned)
        };
        text.lines().filter_map(name).collect()
    };
    seen.push(source.clone());
    let (mut used, own) = (names_after("use", &source), names_after("module", &source));
    used.retain(|module| !own.contains(module));
    let neighbours =
        source.parent().filter(|_| !used.is_empty()).and_then(|folder| folder.read_dir().ok());
    for neighbour in neighbours.into_iter().flatten().flatten().map(|entry| entry.path()) {
        if !seen.contains(&neighbour)
            && names_after("module", &neighbour).iter().any(|module| used.contains(module))
        {
            add_with_modules(resolve(Path::new("/"), neighbour), seen, order);
        }
    }
    order.push(source);
}

/// Reads the sources that have the `wanted` files in them, and those that define what they call.
/// `is_all` tells whether the compilations are all of the program.
pub fn program(
    all: &[Compilation],
    wanted: &[PathBuf],
    is_all: bool,
    host: &Host,
    interrupt: &AtomicBool,
) -> Result<Program> {
    let mut builder = Builder::default();
    let (in_fortran, mut left): (Vec<_>, Vec<_>) =
        all.iter().partition(|each| each.language == Language::Fortran);
    read_fortran(&mut builder, &in_fortran, host, interrupt)?;
    let cost = |each: &&Compilation| if each.language == Language::Cpp { 10 } else { 1 };
    let is_cheap = left.iter().map(cost).sum::<usize>() <= AFFORDABLE;
    // Names that Fortran and C share are not matched up.
    let mut is_whole = is_all && (in_fortran.is_empty() || left.is_empty());
    loop {
        let is_missing = |file: &&PathBuf| !builder.program.files.contains(file);
        let headers = wanted
            .iter()
            .filter(is_missing)
            .filter_map(|file| Some(file.file_name()?.to_string_lossy().into_owned()));
        let clues: Vec<_> = headers.chain(undefined(&builder.program)).collect();
        let has_clue = |each: &&Compilation| {
            let text = text_of(&each.source);
            is_cheap || clues.iter().any(|clue| text.contains(clue))
        };
        let next = left
            .iter()
            .position(|each| wanted.contains(&each.source))
            .or_else(|| left.iter().position(has_clue));
        let Some(next) = next.map(|at| left.remove(at)) else { break };
        match read_c(&mut builder, next, host, interrupt) {
            Err(error) if wanted.contains(&next.source) || error.is::<Interrupted>() => {
                return Err(error);
            }
            outcome => is_whole &= outcome.is_ok(),
        }
    }
    builder.program.is_whole = is_whole && left.is_empty();
    Ok(builder.program)
}

/// The program's own functions that are called, and have not been read.
fn undefined(program: &Program) -> Vec<String> {
    let mut names = Vec::new();
    for function in &program.functions {
        walk(&function.body, |node| match node {
            Node::Expression(Expression::Call(call))
                if !call.key.is_empty() && program.function(&call.key).is_none() =>
            {
                names.push(call.name.clone())
            }
            _ => {}
        });
    }
    names
}

fn read_c(
    builder: &mut Builder,
    compilation: &Compilation,
    host: &Host,
    interrupt: &AtomicBool,
) -> Result<()> {
    let newest = (15..40).rev().find_map(|version| host.find(format!("clang-{version}")));
    let clang = newest
        .map_or_else(|| host.require("clang", "clang-19"), Ok)
        .context("loops in C and C++ are read with clang")?;
    let mut command = host.command(clang);
    command
        .current_dir(&compilation.folder)
        .args(c::DUMP_FLAGS)
        .args(LENIENT)
        .arg(AS_WITH_OPENMP)
        .args(compilation.meaning());
    command
        .args(["-x", if compilation.language == Language::C { "c" } else { "c++" }])
        .arg(&compilation.source);
    let (mut dump, mut written) = (tempfile::tempfile()?, Ok(()));
    let keep = |bytes: &[u8]| {
        written = std::mem::replace(&mut written, Ok(())).and_then(|()| dump.write_all(bytes))
    };
    run(&mut command, interrupt, keep).with_context(|| {
        format!("clang cannot read {}", host.shorten(&compilation.source).display())
    })?;
    written
        .and_then(|()| dump.rewind())
        .context("cannot keep clang's syntax tree in a temporary file")?;
    c::add(builder, BufReader::with_capacity(1 << 16, dump), &compilation.folder)
}

fn read_fortran(
    builder: &mut Builder,
    compilations: &[&Compilation],
    host: &Host,
    interrupt: &AtomicBool,
) -> Result<()> {
    // Run here, so that no stale module file of the user's is found first, and none is written.
    let modules = haloscope_host::sweeper::folder()?;
    let mut sources = Vec::new();
    for compilation in compilations {
        let path = compilation.source.clone();
        let output = |flags: &[&str]| {
            let mut command = host.command(host.require("gfortran", "gfortran")?);
            command
                .current_dir(modules.path())
                .arg("-w")
                .args(flags)
                .arg("-I.")
                .args(compilation.meaning());
            let mut text = Vec::new();
            let done =
                run(command.arg("-I").arg(&compilation.folder).arg(&path), interrupt, |bytes| {
                    text.extend(bytes)
                });
            done.with_context(|| {
                format!("gfortran cannot read {}", host.shorten(&path).display())
            })?;
            anyhow::Ok(String::from_utf8_lossy(&text).into_owned())
        };
        // With OpenMP the tables tell what is `threadprivate`, but a faulty directive must not matter.
        let dump = output(&[&fortran::DUMP_FLAGS[..], &["-fopenmp"]].concat())
            .or_else(|_| output(&fortran::DUMP_FLAGS))?;
        let text = if compilation.is_preprocessed() {
            output(&["-E", "-cpp", AS_WITH_OPENMP])?
        } else {
            text_of(&path)
        };
        sources.push(fortran::Source {
            path,
            folder: compilation.folder.clone(),
            text,
            fixed_form: compilation.fixed_form(),
            dump,
        });
    }
    fortran::add(builder, &sources);
    Ok(())
}
