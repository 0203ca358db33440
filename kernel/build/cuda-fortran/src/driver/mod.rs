//! A compiler that stands in for nvfortran.

mod options;

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use haloscope_base::Language;

use crate::sdk::Modules;
use crate::symbols::Symbols;
use crate::translate::{Translation, translate};
use crate::{assembly, syntax};
use options::Options;

const LIBRARIES: [&str; 2] = ["haloscope_cudafor", "amdhip64"];
/// Beside each `.mod` file, with what it does not say: which of its names are the device's.
const SIDE_FILE: &str = "cufmod";

/// What nvfortran accepts, and what [`assembly`] relies on.
const ALWAYS: &[&str] = &[
    "-ffree-line-length-none",
    "-fallow-argument-mismatch",
    "-fallow-invalid-boz",
    "-fcray-pointer",
    "-fdollar-ok",
    "-Wno-surprising",
    "-fPIC",
    "-mcmodel=medium",
    "-ffunction-sections",
    "-fno-inline",
    "-fno-reorder-blocks-and-partition",
    "-fno-ipa-icf",
    "-fno-optimize-sibling-calls",
];
const CHECKED: &[&str] = &["-g", "-O0", "-fcheck=bounds"];

/// A tool failed, and has said why.
#[derive(Debug)]
pub struct Failed;

impl std::fmt::Display for Failed {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("the compilation failed")
    }
}

impl std::error::Error for Failed {}

struct Driver {
    options: Options,
    modules: Modules,
    scratch: tempfile::TempDir,
}

/// `installation` has the run-time libraries.
pub fn run(words: Vec<String>, checked: bool, cache: &Path, installation: &Path) -> Result<()> {
    let mut options = Options::parse(words)?;
    options.settings.checked = checked;
    if options.version {
        println!("Haloscope {}: CUDA Fortran for the virtual GPU", env!("CARGO_PKG_VERSION"));
        return Ok(());
    }
    ensure!(cfg!(target_arch = "x86_64"), "CUDA Fortran runs on the virtual GPU only on x86-64");
    ensure!(!options.inputs.is_empty(), "no input files");
    let driver =
        Driver { options, modules: Modules::prepare(cache)?, scratch: tempfile::tempdir()? };
    let mut linked = Vec::new();
    for (index, input) in driver.options.inputs.iter().enumerate() {
        let path = Path::new(input);
        let is_source = !input.starts_with('-') && Language::of(path) == Some(Language::Fortran);
        let object = match driver.options.compile_only {
            true => driver
                .options
                .output
                .clone()
                .unwrap_or(path.with_extension("o").file_name().unwrap_or_default().into()),
            false => driver.scratch.path().join(format!("{index}.o")),
        };
        if is_source {
            driver.compile(path, &object)?;
        }
        linked.push(if is_source { object } else { path.to_owned() });
    }
    if driver.options.compile_only { Ok(()) } else { driver.link(&linked, installation) }
}

fn ends_in(path: &Path, ending: &str) -> bool {
    path.extension().is_some_and(|it| it.eq_ignore_ascii_case(ending))
}

fn read(path: &Path) -> std::io::Result<String> {
    Ok(String::from_utf8_lossy(&std::fs::read(path)?).into_owned())
}

/// Returns its output. What it says about the translation is put in the user's words.
fn tool(command: &mut Command) -> Result<String> {
    let output = command.stdin(Stdio::null()).output().context("cannot start gfortran")?;
    eprint!("{}", String::from_utf8_lossy(&output.stderr).replace("haloscope_atomic", "atomic"));
    ensure!(output.status.success(), Failed);
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

impl Driver {
    fn gfortran(&self) -> Command {
        let mut command = Command::new("gfortran");
        // Its assembly is edited here, and has checks of its own.
        command.args(&self.options.flags).env_remove(haloscope_trail::BUILD_VARIABLE);
        command
    }

    fn compile(&self, source: &Path, object: &Path) -> Result<()> {
        let mut command = self.gfortran();
        command.arg("-J").arg(&self.options.module_folder).arg("-I").arg(self.modules.folder());
        let is_free =
            Language::of(source) == Some(Language::Fortran) && !Language::is_fixed_form(source);
        if !(ends_in(source, "cuf") || self.options.cuda && is_free) {
            command.args(self.options.preprocess.then_some("-cpp"));
            return tool(command.arg("-c").arg(source).arg("-o").arg(object)).map(drop);
        }
        let translation = self.translate(source)?;
        let [fortran, assembly] =
            ["f90", "s"].map(|it| self.scratch.path().join("unit").with_extension(it));
        std::fs::write(&fortran, &translation.fortran)?;
        command.args(ALWAYS).args(if self.options.settings.checked { CHECKED } else { &[] });
        command.arg("-I").arg(&self.options.search_path(source)[0]);
        let compiled = tool(command.args(["-S", "-o", "-"]).arg(&fortran))?;
        let quoted = |path: &Path| {
            format!("\"{}\"", path.to_string_lossy().replace('\\', "\\\\").replace('"', "\\\""))
        };
        let adapted = assembly::adapt(&compiled, &translation.kernels)
            .replace(&quoted(&fortran), &quoted(source))
            .replace("_gfortran_runtime_error_at", "haloscope_runtime_error_at");
        std::fs::write(&assembly, adapted)?;
        tool(Command::new("gfortran").arg("-c").arg(&assembly).arg("-o").arg(object))?;
        for (name, symbols) in &translation.modules {
            let path = self.options.module_folder.join(name).with_extension(SIDE_FILE);
            std::fs::write(&path, serde_json::to_vec(symbols)?)
                .with_context(|| format!("cannot write {}", path.display()))?;
        }
        Ok(())
    }

    fn translate(&self, source: &Path) -> Result<Translation> {
        let mut text = read(source).with_context(|| format!("cannot read {}", source.display()))?;
        let is_upper_case = source.extension().is_some_and(|it| it.to_ascii_lowercase() != it);
        if is_upper_case || self.options.preprocess {
            let flags = ["-E", "-x", "f95-cpp-input", "-ffree-form", "-D_CUDA"];
            text = tool(self.gfortran().args(flags).arg(source))?;
        }
        let folders = self.options.search_path(source);
        let found = |name: &str| {
            folders.iter().find_map(|it| Some((it.join(name), read(&it.join(name)).ok()?)))
        };
        // MPI's is large, in a form that is both fixed and free, and has nothing of the device's.
        let includer = |name: &str| {
            let (path, text) = found(name).filter(|_| !name.ends_with("mpif.h"))?;
            Some((path.strip_prefix(".").unwrap_or(&path).display().to_string(), text))
        };
        let importer = |module: &str| -> Option<Symbols> {
            serde_json::from_str(&found(&format!("{module}.{SIDE_FILE}"))?.1).ok()
        };
        let name = source.to_string_lossy();
        let translation =
            translate(syntax::read(&name, &text, &includer), self.options.settings, &importer);
        translation.problems.iter().for_each(|problem| eprintln!("{problem}"));
        ensure!(!translation.problems.iter().any(|problem| problem.is_error), Failed);
        Ok(translation)
    }

    fn link(&self, inputs: &[PathBuf], installation: &Path) -> Result<()> {
        let mut command = self.gfortran();
        command.args(inputs).args(self.modules.objects());
        command.args(self.options.output.iter().flat_map(|output| [Path::new("-o"), output]));
        command
            .arg("-L")
            .arg(installation)
            .args(["-Xlinker", "-rpath", "-Xlinker"])
            .arg(installation);
        tool(command.args(LIBRARIES.map(|name| format!("-l{name}")))).map(drop)
    }
}
