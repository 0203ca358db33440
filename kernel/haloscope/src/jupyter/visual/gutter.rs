//! Breakpoints set in the margin of a file or of a `%%writefile` cell, and the way between their lines.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::Result;
use haloscope_base::{Language, Location};
use haloscope_host::{Host, files};
use haloscope_inspection::Site;
use haloscope_job::debug::new_line;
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
    lines: BTreeMap<String, (Target, Vec<u32>)>,
}

/// The file that breakpoints are meant for.
struct Target {
    file: PathBuf,
    /// Lines of the cell before the file's first.
    skipped: u32,
    /// What a cell would write to it.
    text: Option<String>,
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
        let source = |(name, (_, lines)): (&String, &(Target, Vec<u32>))| json!({"source": name, "breakpoints": lines.iter().map(|line| json!({"line": line})).collect::<Value>()});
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
        // An edited cell comes under a new name, and nobody takes back the old one's breakpoints.
        if let Some((file, ..)) = written(&code) {
            self.lines
                .retain(|other, (target, _)| *other == name || target.file != Path::new(&file));
        }
        self.cells.insert(name.clone(), code);
        name
    }

    pub fn source(&self, name: &str) -> Result<String> {
        self.cells
            .get(name)
            .map_or_else(|| files::read_text(Path::new(name)), |code| Ok(code.clone()))
    }

    /// A line that no file has gets no breakpoint, so that none is shown and then ignored.
    pub fn set(&mut self, name: String, breakpoints: &Value) -> Value {
        let target = self.target(&name);
        let asked =
            breakpoints.as_array().into_iter().flatten().filter_map(|it| it["line"].as_u64());
        let is_in_file = |&line: &u32| target.as_ref().is_some_and(|it| line > it.skipped);
        let lines = Vec::from_iter(asked.map(|line| line as u32).filter(is_in_file));
        let describe =
            |&line: &u32| json!({"line": line, "verified": true, "source": {"path": name}});
        let body = json!({"breakpoints": lines.iter().map(describe).collect::<Value>()});
        if let Some(target) = target {
            self.lines.retain(|_, (other, _)| other.file != target.file);
            self.lines.extend((!lines.is_empty()).then_some((name, (target, lines))));
        }
        body
    }

    fn target(&self, name: &str) -> Option<Target> {
        let whole = |file: PathBuf| {
            Some(Target { file: file.canonicalize().ok()?, skipped: 0, text: None })
        };
        let Some(cell) = self.cells.get(name) else { return whole(name.into()) };
        if let Some((file, skipped, body)) = written(cell) {
            return Some(Target { file: file.into(), skipped, text: Some(body.to_owned()) });
        }
        // An editor with a console of its own sends a file's text without its name.
        let here = std::fs::read_dir(".").ok()?.flatten().map(|entry| entry.path());
        let mut sources = here.filter(|path| Language::of(path).is_some());
        whole(
            sources
                .find(|path| files::read_text(path).is_ok_and(|it| it.lines().eq(cell.lines())))?,
        )
    }

    pub fn sites(&self, host: &Host) -> Vec<Site> {
        let mut sites = Vec::new();
        for (Target { file, skipped, text }, lines) in self.lines.values() {
            // The cell may have been edited since it last wrote the file, or since it was last sent.
            let texts = text.as_ref().zip(files::read_text(&host.path(file)).ok());
            for line in lines.iter().map(|line| line - skipped) {
                let (line, is_kept) =
                    texts.as_ref().map_or((line, true), |(old, new)| new_line(old, new, line));
                sites
                    .extend(is_kept.then(|| Site::Line { file: file.display().to_string(), line }));
            }
        }
        sites
    }

    /// A line of a file as that of the cell which wrote it, if the two still agree and the user is
    /// not at work in the file itself.
    pub fn cell_of(&self, place: &Location) -> Option<(String, u32)> {
        let path = Path::new(&place.file);
        if self.lines.values().any(|(it, _)| it.text.is_none() && it.file == path) {
            return None;
        }
        let text = files::read_text(path).ok()?;
        self.cells.iter().find_map(|(name, cell)| {
            let (file, skipped, body) = written(cell)?;
            (path.ends_with(file) && body.lines().eq(text.lines()))
                .then(|| (name.clone(), place.line + skipped))
        })
    }
}
