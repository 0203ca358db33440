//! Builds one Rust file, and any HIP files with it, through a Cargo project made for it in the cache.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use anyhow::{Context, Result, bail, ensure};
use regex_lite::{Captures, Regex};

use super::{cargo, digest, run, write_if_changed};
use crate::Options;
use crate::runner::Runner;
use crate::source::Language;

/// The crates that a source gets by using them: the name in code, the package, and its version.
const CRATES: [(&str, &str, &str); 2] =
    [("hip_sys", "hip-sys", "0.1"), ("ndarray", "ndarray", "0.17")];
/// The mpi crate's features are slow to build, so each comes with the word that needs it.
const MPI_FEATURES: [(&str, &str); 2] =
    [("Equivalence", "derive"), ("UserOperation", "user-operations")];

pub fn takes(files: &[PathBuf]) -> bool {
    files.iter().any(|file| has_ending(file, "rs"))
}

pub fn build_sources(
    files: &[PathBuf],
    output: Option<&Path>,
    flags: &[String],
    options: &Options,
    runner: &Runner,
) -> Result<Vec<PathBuf>> {
    let mut host = runner.host.clone();
    let (rust, kernels): (Vec<_>, Vec<_>) = files.iter().partition(|file| has_ending(file, "rs"));
    let [main] = rust[..] else {
        bail!("name only the Rust file that has `fn main`. It brings in the others with `mod`.");
    };
    let stem = Path::new(main.file_stem().unwrap_or_default());
    let output = host.path(output.unwrap_or(stem));
    crate::product::check_replaceable(&output, &host)?;
    let source = host.path(main);
    let code = std::fs::read(&source).with_context(|| format!("cannot read {}", main.display()))?;
    let folder = host.cache.join("cargo/programs").join(digest(&source));
    let manifest = manifest(&source, &String::from_utf8_lossy(&code), &host.directory);
    write_if_changed(&folder.join("Cargo.toml"), manifest.as_bytes(), 0o644)?;

    let (libraries, flags): (Vec<_>, Vec<_>) =
        flags.iter().cloned().partition(|flag| flag.starts_with("-l") || flag.starts_with("-L"));
    ensure!(
        flags.is_empty() || !kernels.is_empty(),
        "rustc does not take {}. Use --release to optimise, or set RUSTFLAGS with %env.",
        flags.join(" ")
    );
    let objects = kernels.iter().map(|file| compile(file, &flags, &folder, options, runner));
    let mut link = objects.collect::<Result<Vec<_>>>()?;
    if !link.is_empty() {
        link.extend([crate::gpu::RUNTIME_FLAG, "-lstdc++", "-lm"].map(String::from));
    }
    // The linker runs in another folder.
    link.extend(libraries.into_iter().map(|flag| match flag.strip_prefix("-L") {
        Some(folder) => format!("-L{}", host.path(folder).display()),
        None => flag,
    }));

    host.directory = folder;
    let built = run(&mut cargo(host, options, &link)?, runner)?;
    let program = std::fs::read(built.first().context("cargo made no program")?)?;
    write_if_changed(&output, &program, 0o755)?;
    Ok(vec![output])
}

/// Returns the object, named after its content so that cargo links again just when it has changed.
fn compile(
    file: &Path,
    flags: &[String],
    folder: &Path,
    options: &Options,
    runner: &Runner,
) -> Result<String> {
    ensure!(
        has_ending(file, "hip"),
        "only .hip files can be built with a Rust file, not {}. For more, use a Cargo project with a build.rs.",
        file.display()
    );
    let draft = folder.join("kernels.o");
    let mut command = options.gpu.compiler(Language::Hip, &runner.host)?;
    command.args(["-c", "-fPIC", "-g", if options.release { "-O2" } else { "-O0" }]).args(flags);
    runner
        .run(&format!("Compiling {}", file.display()), command.arg(file).arg("-o").arg(&draft))?;
    let object = folder.join(digest(std::fs::read(&draft)?) + ".o");
    std::fs::rename(draft, &object)?;
    Ok(object.display().to_string())
}

fn manifest(source: &Path, code: &str, directory: &Path) -> String {
    let stem = source.file_stem().unwrap_or_default().to_string_lossy();
    let mut name = stem.replace(|character: char| !character.is_ascii_alphanumeric(), "_");
    // Cargo keeps a few names for its own folders.
    if !name.starts_with(char::is_alphabetic) || ["build", "deps", "examples"].contains(&&*name) {
        name.insert(0, '_');
    }
    let dependencies = dependencies(code, directory);
    let dependencies = dependencies.iter().map(|(name, value)| format!("{name} = {value}\n"));
    // A panic that unwound would end in MPI_Finalize, with its stack gone and the other ranks waiting.
    format!(
        "[package]\nname = \"haloscope-program\"\nedition = \"2024\"\n\n\
         [[bin]]\nname = \"{name}\"\npath = {}\n\n\
         [dependencies]\n{}\n\
         [profile.dev]\npanic = \"abort\"\n\n\
         [profile.release]\npanic = \"abort\"\n\n\
         [workspace]\n",
        quoted(source),
        dependencies.collect::<String>()
    )
}

/// By package. A line `//:dep NAME = VALUE` adds or replaces one.
fn dependencies(code: &str, directory: &Path) -> BTreeMap<String, String> {
    static PATH: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r#"\bpath *= *"([^"]*)""#).expect("the pattern is valid"));
    let words: Vec<_> = code.split(|c: char| !c.is_alphanumeric() && c != '_').collect();
    let mut found = BTreeMap::new();
    for (_, package, version) in CRATES.iter().filter(|(name, ..)| words.contains(name)) {
        found.insert(package.to_string(), format!("{version:?}"));
    }
    if words.contains(&"mpi") {
        let features = MPI_FEATURES.iter().filter(|(word, _)| code.contains(word));
        let features: Vec<_> = features.map(|(_, feature)| feature).collect();
        let value =
            format!("{{ version = \"0.8\", default-features = false, features = {features:?} }}");
        found.insert("mpi".into(), value);
    }
    let lines = code.trim_start_matches('\u{feff}').lines();
    for line in lines.filter_map(|line| line.trim().strip_prefix("//:dep ")) {
        let (name, value) = line.split_once('=').unwrap_or((line, "\"*\""));
        let absolute = |path: &Captures| format!("path = {}", quoted(&directory.join(&path[1])));
        found.insert(name.trim().into(), PATH.replace(value.trim(), absolute).into());
    }
    found
}

/// JSON's strings are TOML's too.
fn quoted(path: &Path) -> String {
    serde_json::Value::from(path.to_string_lossy()).to_string()
}

fn has_ending(file: &Path, ending: &str) -> bool {
    file.extension().is_some_and(|own| own == ending)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_source_gets_the_crates_that_it_uses_or_names() {
        let code = "\u{feff}//:dep ndarray = \"0.16\"\r\n//:dep own = { path = \"a b\" }\r\n//:dep rand\r\n\
                    use ndarray::s; // compile\r\n";
        let expected =
            [("ndarray", "\"0.16\""), ("own", "{ path = \"/w/a b\" }"), ("rand", "\"*\"")];
        let expected = expected.map(|(name, value)| (name.to_owned(), value.to_owned()));
        assert_eq!(dependencies(code, Path::new("/w")), expected.into());

        let found =
            dependencies("use {hip_sys::hiprt, mpi::traits::Equivalence};", Path::new("/w"));
        assert_eq!(found.keys().collect::<Vec<_>>(), ["hip-sys", "mpi"]);
        assert!(found["mpi"].contains("[\"derive\"]"));
    }

    #[test]
    fn fuzz_dependencies() {
        let samples = ["//:dep own = { path = \"a b\" }\n//:dep rand\nuse mpi::*;"];
        haloscope_fuzz::text(&samples, |text| manifest(Path::new("a.rs"), text, Path::new("/w")));
    }
}
