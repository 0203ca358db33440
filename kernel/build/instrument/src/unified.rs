//! `requires unified_shared_memory`, which GCC 12 refuses and later ones tell only to a real device.

use std::ffi::OsString;
use std::path::Path;

use anyhow::Result;
use haloscope_base::Language;
use haloscope_base::offload::UNIFIED_SECTION;
use tempfile::NamedTempFile;

fn requires_it(line: &str) -> bool {
    let line = String::from_iter(line.split_whitespace()).to_lowercase();
    ["#pragmaomprequires", "!$omprequires"].iter().any(|it| line.starts_with(it))
        && line.contains("unified_")
}

/// If the compiler's source has the directive, gives it a copy without, under the same name.
pub fn hide(arguments: &mut Vec<OsString>) -> Result<Option<NamedTempFile>> {
    let is_source = |&at: &usize| {
        let is_value = at > 0 && arguments[at - 1].to_string_lossy().starts_with("-dumpbase");
        !is_value && Language::of(&*arguments[at].to_string_lossy()).is_some()
    };
    let has_openmp = arguments.iter().any(|it| it == "-fopenmp");
    let Some(at) = (0..arguments.len()).find(is_source).filter(|_| has_openmp) else {
        return Ok(None);
    };
    let path = Path::new(&arguments[at]).to_owned();
    let text = std::fs::read_to_string(&path).unwrap_or_default();
    if !text.lines().any(requires_it) {
        return Ok(None);
    }
    let lines = Vec::from_iter(text.lines().map(|it| if requires_it(it) { "" } else { it }));
    let ending = format!(".{}", path.extension().unwrap_or_default().display());
    let copy = tempfile::Builder::new().suffix(&ending).tempfile()?;
    std::fs::write(&copy, format!("# 1 {path:?}\n{}\n", lines.join("\n")))?;
    arguments[at] = copy.path().into();
    arguments.extend(["-I".into(), path.with_file_name(".").into()]);
    Ok(Some(copy))
}

/// For the end of the assembly.
pub fn mark() -> String {
    format!("\t.section {UNIFIED_SECTION},\"aR\"\n\t.byte 1\n")
}
