//! Breakpoints set in the margin of a `%%writefile` cell, and the way between its lines and the file's.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Result;
use haloscope_base::Location;
use haloscope_host::files;
use haloscope_inspection::Site;
use serde_json::{Value, json};

/// JupyterLab names a cell by these and a hash of its text. No such file is ever made.
const PREFIX: &str = "/haloscope-cell/";
const SUFFIX: &str = ".cell";
const SEED: u32 = 0xc70f_6907;

#[derive(Default)]
pub struct Gutter {
    /// Texts, by name.
    cells: BTreeMap<String, String>,
    /// Lines, by the name of their cell or file.
    lines: BTreeMap<String, Vec<u32>>,
}

/// The file that a cell writes, how many of the cell's lines come before the file's, and its text.
fn written(cell: &str) -> Option<(String, u32, &str)> {
    let (before, rest) = cell.split_once("%%writefile")?;
    let (arguments, body) = rest.split_once('\n')?;
    let [file] = <[String; 1]>::try_from(shell_words::split(arguments.trim()).ok()?).ok()?;
    Some((file.trim_start_matches("./").to_owned(), before.matches('\n').count() as u32 + 1, body))
}

impl Gutter {
    pub fn describe(&self) -> Value {
        let source = |(name, lines): (&String, &Vec<u32>)| json!({"source": name, "breakpoints": lines.iter().map(|line| json!({"line": line})).collect::<Value>()});
        json!({
            "hashMethod": "Murmur2", "hashSeed": SEED, "tmpFilePrefix": PREFIX, "tmpFileSuffix": SUFFIX,
            "breakpoints": self.lines.iter().map(source).collect::<Value>(), "richRendering": false, "exceptionPaths": [],
        })
    }

    pub fn clear(&mut self) {
        self.lines.clear();
    }

    pub fn dump(&mut self, code: String) -> String {
        let name = format!("{PREFIX}{}{SUFFIX}", murmur2::murmur2(code.as_bytes(), SEED));
        self.cells.insert(name.clone(), code);
        name
    }

    pub fn source(&self, name: &str) -> Result<String> {
        self.cells
            .get(name)
            .map_or_else(|| files::read_text(Path::new(name)), |code| Ok(code.clone()))
    }

    pub fn set(&mut self, name: String, breakpoints: &Value) -> Value {
        let lines = breakpoints
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(|breakpoint| breakpoint["line"].as_u64());
        let lines: Vec<_> = lines.map(|line| line as u32).collect();
        let describe = |&line: &u32| json!({"line": line, "verified": self.site(&name, line).is_some(), "source": {"path": name}});
        let body = json!({"breakpoints": lines.iter().map(describe).collect::<Value>()});
        self.lines.insert(name, lines);
        self.lines.retain(|_, lines| !lines.is_empty());
        body
    }

    fn site(&self, name: &str, line: u32) -> Option<Site> {
        if !name.starts_with(PREFIX) {
            // The path of a file in the editor starts from the server's folder, which we do not know.
            return Some(Site::Line {
                file: Path::new(name).file_name()?.to_str()?.to_owned(),
                line,
            });
        }
        let (file, skipped, _) = written(self.cells.get(name)?)?;
        Some(Site::Line { file, line: line.checked_sub(skipped).filter(|&line| line > 0)? })
    }

    pub fn sites(&self) -> Vec<Site> {
        self.lines
            .iter()
            .flat_map(|(name, lines)| lines.iter().filter_map(|&line| self.site(name, line)))
            .collect()
    }

    /// A line of a file as that of the cell which wrote it, if the two still agree.
    pub fn locate(&self, place: &Location) -> (String, u32) {
        let text = files::read_text(Path::new(&place.file)).unwrap_or_default();
        let in_cell = self.cells.iter().find_map(|(name, cell)| {
            let (file, skipped, body) = written(cell)?;
            (Path::new(&place.file).ends_with(file) && body.lines().eq(text.lines()))
                .then(|| (name.clone(), place.line + skipped))
        });
        in_cell.unwrap_or_else(|| (place.file.clone(), place.line))
    }
}
