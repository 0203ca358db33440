//! Finding the one release of clang whose IR the virtual GPU is tested with.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

const VERSION: u32 = 19;
const LIBRARY: &str = "libLLVM.so.19.1";
const OVERRIDE: &str = "HALOSCOPE_CLANG";

#[derive(Clone, Debug)]
pub struct Clang {
    /// With links resolved.
    pub path: PathBuf,
}

fn has_right_version(path: &Path) -> bool {
    let output = Command::new(path).arg("-dumpversion").output();
    output.is_ok_and(|output| output.stdout.starts_with(format!("{VERSION}.").as_bytes()))
}

impl Clang {
    /// Looks where these environment variables say. The error says what to install.
    pub fn find(variable: impl Fn(&str) -> Option<String>) -> Result<Clang> {
        let on_path = |name: &str| {
            let folders = variable("PATH").unwrap_or_default();
            let paths = env::split_paths(&folders).map(|folder| folder.join(name));
            paths.filter(|path| path.is_file()).collect::<Vec<_>>().into_iter()
        };
        let path = if let Some(chosen) = variable(OVERRIDE).map(PathBuf::from) {
            let shown = chosen.display();
            ensure!(
                has_right_version(&chosen),
                "{OVERRIDE} is {shown}, which is no clang {VERSION}"
            );
            chosen
        } else {
            let name = format!("clang-{VERSION}");
            let plain = || on_path("clang").find(|path| has_right_version(path));
            on_path(&name).next().or_else(plain).with_context(|| {
                format!(
                    "the virtual GPU needs clang {VERSION}, which is not on the PATH: install it \
                     (`sudo apt install {name}`), or set {OVERRIDE} to its path"
                )
            })?
        };
        Ok(Clang { path: path.canonicalize()? })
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
        let beside = self.path.ancestors().nth(2).map(|prefix| prefix.join("lib").join(LIBRARY));
        beside.filter(|path| path.exists()).unwrap_or_else(|| LIBRARY.into())
    }
}
