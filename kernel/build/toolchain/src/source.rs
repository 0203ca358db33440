//! What a source file is written in and what it needs, judged from its name and its text.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use haloscope_fortran::Outline;
use haloscope_host::text;

const CAPITAL_ENDINGS: [&str; 11] =
    ["C", "CPP", "F", "FOR", "FTN", "FPP", "F90", "F95", "F03", "F08", "CUF"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Language {
    C,
    Cxx,
    Hip,
    Cuda,
    Sycl,
    Fortran,
    /// An object file or a library: only linked.
    Object,
}

impl Language {
    /// By the file's ending.
    pub fn of(path: &Path) -> Option<Language> {
        use haloscope_base::Language as Written;
        Some(match (path.extension()?.to_ascii_lowercase().to_str()?, Written::of(path)) {
            ("hip", _) => Language::Hip,
            ("cu", _) => Language::Cuda,
            ("o" | "a" | "so", _) => Language::Object,
            (_, Some(Written::C)) => Language::C,
            (_, Some(Written::Cpp)) => Language::Cxx,
            (_, Some(Written::Fortran)) => Language::Fortran,
            _ => return None,
        })
    }
}

#[derive(Debug)]
pub struct Source {
    pub path: PathBuf,
    pub language: Language,
    pub uses_openmp: bool,
    /// It has an OpenMP `target` construct.
    pub offloads: bool,
    pub uses_openacc: bool,
    pub is_cuda_fortran: bool,
    /// Fortran modules, in lower case.
    pub defines: Vec<String>,
    uses: Vec<String>,
}

impl Source {
    pub fn read(path: &Path, shown: &Path) -> Result<Source> {
        std::fs::metadata(path).with_context(|| {
            format!("cannot read {}{}", shown.display(), text::other_case(path))
        })?;
        let extension = path.extension().unwrap_or_default().to_string_lossy();
        let language = Language::of(path).with_context(|| {
            format!(
                "{} is not a source that %build knows. It takes .c, .cpp, .hip, .cu, .f90 and .cuf files and their kin, or a project's folder.",
                shown.display()
            )
        })?;
        let mut text = String::new();
        if language != Language::Object {
            let lower = extension.to_lowercase();
            ensure!(
                extension == lower || CAPITAL_ENDINGS.contains(&&*extension),
                "compilers do not know the ending of {}, since letter case counts. Rename it to end in .{lower}",
                shown.display()
            );
            text::read(path, shown)?;
            read_with_headers(path, &mut BTreeSet::new(), &mut text);
        }
        Ok(Source::judge(path, language, &text))
    }

    pub fn is_for_gpu(&self) -> bool {
        matches!(self.language, Language::Hip | Language::Cuda) || self.is_cuda_fortran
    }

    fn judge(path: &Path, language: Language, text: &str) -> Source {
        let fortran = language == Language::Fortran;
        let text = if fortran { text.to_lowercase() } else { text.to_owned() };
        let includes = |names: &[&str]| {
            text.lines()
                .filter_map(included)
                .any(|header| names.iter().any(|name| header.starts_with(name)))
        };
        let outline = fortran.then(|| Outline::of(path, &text));
        let statements =
            |keyword| outline.as_ref().map(|it| it.modules(keyword)).unwrap_or_default();
        let uses = [statements("use"), statements("submodule")].concat();
        let has_directive = |start: &str| {
            text.lines().any(|line| {
                let line: String = line.split_whitespace().take(4).collect();
                let rest =
                    ["#pragma", "!$", "c$", "*$"].iter().find_map(|it| line.strip_prefix(it));
                rest.is_some_and(|rest| rest.starts_with(start))
            })
        };
        let language = match language {
            Language::C | Language::Cxx | Language::Cuda if includes(&["hip/hip_runtime.h"]) => {
                Language::Hip
            }
            Language::Cxx if includes(&["sycl/", "CL/sycl"]) => Language::Sycl,
            Language::Cxx if includes(&["hip/", "hiprand", "rocprim/", "hipcub/", "thrust/"]) => {
                Language::Hip
            }
            Language::Cxx if includes(&["cuda_runtime", "cuda.h"]) => Language::Cuda,
            language => language,
        };
        Source {
            path: path.to_owned(),
            language,
            uses_openmp: includes(&["omp.h"])
                || uses.iter().any(|name| name == "omp_lib")
                || has_directive("omp"),
            offloads: has_directive("omptarget"),
            uses_openacc: has_directive("acc")
                || includes(&["openacc.h"])
                || uses.iter().any(|name| name == "openacc"),
            is_cuda_fortran: path.extension().is_some_and(|it| it.eq_ignore_ascii_case("cuf"))
                || uses.iter().any(|name| name == "cudafor"),
            defines: statements("module"),
            uses,
        }
    }
}

/// A header that cannot be read is for the compiler to report.
fn read_with_headers(path: &Path, seen: &mut BTreeSet<PathBuf>, text: &mut String) -> Option<()> {
    // Opening a pipe would wait, where no interrupt reaches.
    (path.is_file() && seen.insert(path.canonicalize().ok()?)).then_some(())?;
    let own = String::from_utf8_lossy(&text::read(path, path).ok()?).replace('\u{feff}', "");
    for header in own.lines().filter_map(included) {
        read_with_headers(&path.with_file_name(header), seen, text);
    }
    *text += &own;
    text.push('\n');
    Some(())
}

fn included(line: &str) -> Option<&str> {
    let rest = line.trim_start_matches([' ', '\t', '#']).strip_prefix("include")?.trim_start();
    rest.strip_prefix(['<', '"', '\''])?.split(['>', '"', '\'']).next()
}

/// Puts each Fortran module before its users, and otherwise keeps the order given.
pub fn in_module_order(mut waiting: Vec<&Source>) -> Vec<&Source> {
    let mut ordered = Vec::new();
    while !waiting.is_empty() {
        let ready = |source: &&Source| {
            let mut others = waiting.iter().filter(|other| other.path != source.path);
            !others.any(|other| other.defines.iter().any(|name| source.uses.contains(name)))
        };
        // A cycle is for the compiler to report.
        let next = waiting.iter().position(ready).unwrap_or(0);
        ordered.push(waiting.remove(next));
    }
    ordered
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn modules_come_before_their_users() {
        let fortran = |name: &str, text| Source::judge(Path::new(name), Language::Fortran, text);
        let sources = [
            fortran("main", "program p\r\n  USE Solver, only: x\r\n  user = 1\r\nend"),
            fortran("solver", "module solver\n  use, non_intrinsic :: kinds\nend module"),
            fortran("kinds", "MODULE Kinds ! use solver\nend module"),
        ];
        let order: Vec<_> =
            in_module_order(sources.iter().collect()).iter().map(|s| s.path.clone()).collect();
        assert_eq!(order, ["kinds", "solver", "main"].map(PathBuf::from));
    }

    #[test]
    fn what_a_file_includes_can_overrule_its_name() {
        let language = |named, text| Source::judge(Path::new("a"), named, text).language;
        assert_eq!(language(Language::Cxx, "  #  include \"hip/hip_runtime.h\""), Language::Hip);
        assert_eq!(language(Language::Cuda, "#include <hip/hip_runtime.h>"), Language::Hip);
        assert_eq!(language(Language::Cxx, "#include <CL/sycl.hpp>"), Language::Sycl);
        assert_eq!(language(Language::Cxx, "// #include <hip/hip_runtime.h>"), Language::Cxx);
    }

    #[test]
    fn fuzz_sources() {
        let samples = [
            "module a\n use, intrinsic :: b ! c\n!$omp target\ninclude \"d\"",
            "# include <hip/hip_runtime.h>\n#pragma omp for",
        ];
        haloscope_fuzz::text(&samples, |text| {
            [Language::Fortran, Language::Cxx].map(|it| Source::judge(Path::new("a"), it, text))
        });
    }
}
