//! The compilers' commands in a build, which tell how each source is to be read.

use std::path::{Path, PathBuf};

use anyhow::Result;
use haloscope_loop_syntax::fortran::FixedForm;
use haloscope_loop_syntax::resolve;

use crate::remarks::{self, Remark};
use crate::variant::Copies;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Tongue {
    C,
    Cxx,
    Fortran,
}

/// The compiling of one source, with the user's own paths.
#[derive(Clone, Debug)]
pub struct Compilation {
    pub source: PathBuf,
    pub tongue: Tongue,
    pub folder: PathBuf,
    pub flags: Vec<String>,
    pub remarks: Vec<Remark>,
}

impl Tongue {
    pub fn of(path: &Path) -> Option<Tongue> {
        match path.extension()?.to_str()? {
            "c" => Some(Tongue::C),
            "C" | "cc" | "cpp" | "CPP" | "cxx" | "c++" => Some(Tongue::Cxx),
            ending => ["f", "for", "ftn", "fpp", "f77", "f90", "f95", "f03", "f08", "f18"]
                .contains(&ending.to_lowercase().as_str())
                .then_some(Tongue::Fortran),
        }
    }
}

impl Compilation {
    fn last(&self, start: &str) -> Option<&str> {
        self.flags.iter().rev().find_map(|flag| flag.strip_prefix(start))
    }

    /// What follows `-O`.
    pub fn optimisation(&self) -> &str {
        self.last("-O").unwrap_or("0")
    }

    pub fn has_openmp(&self) -> bool {
        self.last("-fopenmp").is_some_and(|rest| rest != "-simd")
    }

    fn ending(&self) -> String {
        self.source.extension().unwrap_or_default().to_string_lossy().into_owned()
    }

    pub(crate) fn is_preprocessed(&self) -> bool {
        self.last("-cpp").is_some() || self.ending().starts_with('F') || self.ending() == "fpp"
    }

    pub(crate) fn fixed_form(&self) -> FixedForm {
        let by_name =
            ["f", "for", "ftn", "fpp", "f77"].contains(&self.ending().to_lowercase().as_str());
        let is_fixed =
            self.last("-ffixed-form").is_some() || (by_name && self.last("-ffree-form").is_none());
        let width = self
            .last("-ffixed-line-length-")
            .map(|width| width.parse().ok().filter(|&width| width > 0).unwrap_or(usize::MAX));
        is_fixed.then_some(width.unwrap_or(72))
    }

    /// The flags that bear on what the source means. OpenMP's is not among them: directives are
    /// passed over.
    pub(crate) fn meaning(&self) -> Vec<&str> {
        let starts: &[&str] = match self.tongue {
            Tongue::Fortran => &[
                "-I",
                "-D",
                "-U",
                "-std=",
                "-cpp",
                "-ffixed-",
                "-ffree-",
                "-fdefault-",
                "-fallow-",
                "-fdec",
                "-fcray-",
                "-fno-automatic",
                "-fimplicit",
                "-fdollar",
                "-fno-range",
            ],
            _ => &[
                "-I", "-D", "-U", "-std=", "-isystem", "-iquote", "-include", "-march=", "-mavx",
                "-msse", "-mfma",
            ],
        };
        let flags = self.flags.iter().map(String::as_str);
        flags.filter(|flag| starts.iter().any(|start| flag.starts_with(start))).collect()
    }
}

/// From the records that the stand-in compilers left in `folder`, in the order of the build.
pub(crate) fn read(folder: &Path, copies: &Copies) -> Result<Vec<Compilation>> {
    let mut found: Vec<Compilation> = Vec::new();
    for name in std::fs::read_to_string(folder.join("order")).unwrap_or_default().lines() {
        let text = |name: &str| {
            std::fs::read(folder.join(name))
                .map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
        };
        let (record, said) = (text(name)?, text(&format!("{name}.said"))?);
        let mut words = record.split_terminator('\0');
        let (ran_in, compiler) =
            (Path::new(words.next().unwrap_or_default()), words.next().unwrap_or_default());
        let original = |path: &str| copies.original(&resolve(ran_in, path));
        let (mut flags, mut sources) = (Vec::new(), Vec::new());
        while let Some(word) = words.next() {
            let with_path = ["-I", "-isystem", "-iquote", "-include"]
                .into_iter()
                .find(|start| word.starts_with(start));
            match (with_path, Tongue::of(Path::new(word))) {
                (Some(start), _) => {
                    let path = Some(&word[start.len()..])
                        .filter(|path| !path.is_empty())
                        .or_else(|| words.next());
                    flags.push(format!("{start}{}", original(path.unwrap_or_default()).display()));
                }
                _ if ["-D", "-U", "-o"].contains(&word) => {
                    flags.push(format!("{word}{}", words.next().unwrap_or_default()))
                }
                (None, Some(tongue)) if !word.starts_with('-') => {
                    sources.push((original(word), tongue))
                }
                _ => flags.push(word.to_owned()),
            }
        }
        let mut remarks = remarks::read(&said, original);
        // CMake compiles sources of its own to try the compilers out.
        sources.retain(|(source, _)| {
            source.exists() && !source.to_string_lossy().contains("/Modules/")
        });
        for (source, tongue) in sources {
            let tongue =
                if tongue == Tongue::C && compiler.contains("++") { Tongue::Cxx } else { tongue };
            let folder = copies
                .original(ran_in)
                .ancestors()
                .find(|folder| folder.is_dir())
                .unwrap_or(ran_in)
                .to_owned();
            found.retain(|earlier| earlier.source != source);
            found.push(Compilation {
                source,
                tongue,
                folder,
                flags: flags.clone(),
                remarks: std::mem::take(&mut remarks),
            });
        }
    }
    Ok(found)
}
