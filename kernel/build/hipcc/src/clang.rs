//! Finding a release of clang whose IR the virtual GPU is tested with.

use std::env;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

const VERSIONS: RangeInclusive<u32> = 19..=22;
const OVERRIDE: &str = "HALOSCOPE_CLANG";
const WANTED: &str = "clang 19 to 22";

#[derive(Clone, Debug)]
pub struct Clang {
    /// With links resolved.
    pub path: PathBuf,
    pub version: u32,
}

impl Clang {
    fn at(path: PathBuf) -> Option<Clang> {
        let path = path.canonicalize().ok()?;
        let said = Command::new(&path).arg("-dumpversion").output().ok()?.stdout;
        let version = String::from_utf8_lossy(&said).split('.').next()?.parse().ok()?;
        VERSIONS.contains(&version).then_some(Clang { path, version })
    }

    /// Looks where these environment variables say. The error says what to install.
    pub fn find(variable: impl Fn(&str) -> Option<String>) -> Result<Clang> {
        if let Some(chosen) = variable(OVERRIDE) {
            return Clang::at(chosen.clone().into())
                .with_context(|| format!("{OVERRIDE} is {chosen}, which is no {WANTED}"));
        }
        let folders = Vec::from_iter(env::split_paths(&variable("PATH").unwrap_or_default()));
        let on_path =
            |name: String| folders.iter().map(move |it| it.join(&name)).filter(|it| it.is_file());
        // Its name saves asking it, which every compilation would.
        let mut numbered = VERSIONS.flat_map(|version| {
            on_path(format!("clang-{version}"))
                .filter_map(move |it| Some(Clang { path: it.canonicalize().ok()?, version }))
        });
        let beside_hipcc = on_path("hipcc".into())
            .filter_map(|it| Some(it.canonicalize().ok()?.ancestors().nth(2)?.to_owned()));
        let roots = variable("ROCM_PATH")
            .map(PathBuf::from)
            .into_iter()
            .chain(beside_hipcc)
            .chain(["/opt/rocm".into()]);
        let others = on_path("clang".into()).chain(roots.map(|it| it.join("llvm/bin/clang")));
        // Some vendors' come without the library. So does the virtual GPU's own, which must not be asked.
        let has_library = |it: &PathBuf| {
            it.canonicalize().is_ok_and(|it| {
                VERSIONS.into_iter().any(|version| library_of(&it, version).is_some())
            })
        };
        numbered.next().or_else(|| others.filter(has_library).find_map(Clang::at)).with_context(|| {
            format!(
                "the virtual GPU needs {WANTED} with its libLLVM, which is not on the PATH: install it \
                 (`sudo apt install clang-19`, or `conda install clangxx=19`), or set {OVERRIDE} to its path"
            )
        })
    }

    pub(crate) fn c(&self) -> Command {
        Command::new(&self.path)
    }

    pub(crate) fn cpp(&self) -> Command {
        let mut command = self.c();
        command.arg("--driver-mode=g++");
        command
    }

    /// The LLVM that this clang runs on: beside it, or else where the loader looks.
    pub(crate) fn library(&self) -> PathBuf {
        library_of(&self.path, self.version)
            .unwrap_or_else(|| format!("libLLVM.so.{}.1", self.version).into())
    }
}

fn library_of(clang: &Path, version: u32) -> Option<PathBuf> {
    let prefix = clang.ancestors().nth(2)?;
    let is_it = |path: &PathBuf| {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        name.starts_with(&format!("libLLVM.so.{version}."))
            || name.starts_with(&format!("libLLVM-{version}")) && name.ends_with(".so")
    };
    let files = ["lib", "lib64"].into_iter().flat_map(|it| prefix.join(it).read_dir()).flatten();
    files.flatten().map(|it| it.path()).find(is_it)
}
