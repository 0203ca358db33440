//! The scripts that show a vector as its elements. Without them, it shows as its members.

use std::path::Path;
use std::process::Command;
use std::sync::LazyLock;

use haloscope_base::{Language, Rank};

use crate::error::unless_refused;
use crate::mi::quote;
use crate::{Debugger, Result};

/// Where the Rust toolchain, if there is one, keeps its scripts for gdb.
static RUST_SCRIPTS: LazyLock<Option<String>> = LazyLock::new(|| {
    let root = Command::new("rustc").args(["--print", "sysroot"]).output().ok()?.stdout;
    Some(format!("{}/lib/rustlib/etc", String::from_utf8(root).ok()?.trim_end()))
});

fn is_cpp_library(path: &str) -> bool {
    path.contains("/libstdc++")
}

/// gdb loads the system's own scripts, but not those of a GCC from a module or from conda.
fn cpp_scripts(library: &str) -> Option<String> {
    let share = Path::new(library).canonicalize().ok()?.parent()?.with_file_name("share");
    let mut folders = share.read_dir().ok()?.flatten().map(|entry| entry.path().join("python"));
    Some(folders.find(|folder| folder.join("libstdcxx").is_dir())?.display().to_string())
}

impl Debugger {
    pub(crate) fn load_printers(&mut self, rank: Rank, language: Language) -> Result<()> {
        if language == Language::Cpp {
            self.read_symbols(rank, is_cpp_library)?;
        }
        let inferior = self.inferior(rank)?;
        if inferior.printers.contains(&language) {
            return Ok(());
        }
        inferior.printers.push(language);
        let (folder, register) = match language {
            Language::Rust => {
                (RUST_SCRIPTS.clone(), "from gdb_lookup import register_printers as register")
            }
            Language::Cpp => (
                inferior
                    .libraries
                    .keys()
                    .filter(|it| is_cpp_library(it))
                    .find_map(|it| cpp_scripts(it)),
                "from libstdcxx.v6 import register_libstdcxx_printers as register",
            ),
            Language::C | Language::Fortran | Language::Python => return Ok(()),
        };
        if let Some(folder) = folder {
            let script = format!(
                "python import sys; sys.path.append({}); {register}; register(gdb.current_progspace())",
                quote(&folder)
            );
            unless_refused(
                self.mi(rank, &format!("-interpreter-exec console {}", quote(&script))),
            )?;
        }
        Ok(())
    }
}
