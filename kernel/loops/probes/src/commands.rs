//! The compilers' commands in a build, which tell how each source is to be read.

use std::path::{Path, PathBuf};

use anyhow::Result;
use haloscope_base::Language;
use haloscope_loop_syntax::fortran::FixedForm;
use haloscope_loop_syntax::resolve;

use crate::remarks::{self, Remark};

/// The compiling of one source, with the user's own paths.
#[derive(Clone, Debug)]
pub struct Compilation {
    pub source: PathBuf,
    pub language: Language,
    pub folder: PathBuf,
    pub flags: Vec<String>,
    pub remarks: Vec<Remark>,
}

/// The language of a source whose loops can be read: not Rust, and not for a GPU.
pub fn readable(path: &Path) -> Option<Language> {
    let is_for_gpu = path
        .extension()
        .is_some_and(|it| ["hip", "cu", "cuf"].iter().any(|gpu| it.eq_ignore_ascii_case(gpu)));
    Language::of(path).filter(|&language| language != Language::Rust && !is_for_gpu)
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
        let by_name = Language::is_fixed_form(&self.source);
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
        let starts: &[&str] = match self.language {
            Language::Fortran => &[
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
/// Folders that were built in place of the user's, each with the one that it stands for.
#[derive(Clone, Default)]
pub struct Copies(pub(crate) Vec<(PathBuf, PathBuf)>);

impl Copies {
    pub fn original(&self, path: &Path) -> PathBuf {
        let inside = self
            .0
            .iter()
            .find_map(|(copy, original)| Some(original.join(path.strip_prefix(copy).ok()?)));
        inside.unwrap_or_else(|| path.to_owned())
    }
}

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
            match (with_path, readable(Path::new(word))) {
                (Some(start), _) => {
                    let path = Some(&word[start.len()..])
                        .filter(|path| !path.is_empty())
                        .or_else(|| words.next());
                    flags.push(format!("{start}{}", original(path.unwrap_or_default()).display()));
                }
                _ if ["-D", "-U", "-o"].contains(&word) => {
                    flags.push(format!("{word}{}", words.next().unwrap_or_default()))
                }
                (None, Some(language)) if !word.starts_with('-') => {
                    sources.push((original(word), language))
                }
                _ => flags.push(word.to_owned()),
            }
        }
        let mut remarks = remarks::read(&said, original);
        // CMake compiles sources of its own to try the compilers out.
        sources.retain(|(source, _)| {
            source.exists() && !source.to_string_lossy().contains("/Modules/")
        });
        for (source, language) in sources {
            let language = if language == Language::C && compiler.contains("++") {
                Language::Cpp
            } else {
                language
            };
            let folder = copies
                .original(ran_in)
                .ancestors()
                .find(|folder| folder.is_dir())
                .unwrap_or(ran_in)
                .to_owned();
            found.retain(|earlier| earlier.source != source);
            found.push(Compilation {
                source,
                language,
                folder,
                flags: flags.clone(),
                remarks: std::mem::take(&mut remarks),
            });
        }
    }
    Ok(found)
}
