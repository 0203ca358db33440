//! Which language a file is in, by its ending.

use std::path::Path;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Language {
    C,
    /// HIP and CUDA too.
    Cpp,
    Fortran,
    Rust,
    /// Only [`Language::of_file`] tells it, since nothing builds it.
    Python,
}

const FIXED_FORM: [&str; 5] = ["f", "for", "ftn", "fpp", "f77"];
const FREE_FORM: [&str; 6] = ["f90", "f95", "f03", "f08", "f18", "cuf"];

fn ending(path: &Path) -> String {
    path.extension().unwrap_or_default().to_string_lossy().to_lowercase()
}

impl Language {
    /// `None` for a header, and for what is no source.
    pub fn of(path: impl AsRef<Path>) -> Option<Language> {
        match ending(path.as_ref()).as_str() {
            "c" if path.as_ref().extension()? == "c" => Some(Language::C),
            "c" | "cc" | "cpp" | "cxx" | "c++" | "hip" | "cu" => Some(Language::Cpp),
            "rs" => Some(Language::Rust),
            other => (FIXED_FORM.contains(&other) || FREE_FORM.contains(&other))
                .then_some(Language::Fortran),
        }
    }

    /// For a file that has code. A header is taken for C++, which can read C as well.
    pub fn of_file(file: &str) -> Language {
        let is_python = ending(file.as_ref()) == "py";
        Language::of(file).unwrap_or(if is_python { Language::Python } else { Language::Cpp })
    }

    /// Whether it is Fortran whose columns have a meaning.
    pub fn is_fixed_form(path: impl AsRef<Path>) -> bool {
        FIXED_FORM.contains(&ending(path.as_ref()).as_str())
    }
}
