//! From the journal to a notebook that needs nothing but an empty folder.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use base64::Engine;
use serde_json::{Value, json};

use super::journal::Entry;
use super::scrub::Scrubber;
use super::tracker::Edit;
use super::{SETUP_TAG, SITE_TAG, VERSION, environment};
use crate::notebook::{Notebook, joined};
use crate::patch::{self, Change};
use crate::session::Session;
use crate::{files, jupyter};

const SITE_MAGICS: [&str; 4] = ["%alloc", "%jobs", "%release", "%module"];
const LAUNCHES: [&str; 6] = ["%run", "%debug", "%restart", "%%mpi", "%build", "%check"];

pub struct Export {
    pub notebook: Notebook,
    /// The cells that the user ran.
    pub cells: usize,
    pub files: Vec<String>,
    /// What a replay will lack, each as a sentence.
    pub gaps: Vec<String>,
}

struct Writer {
    /// The folder that the replay's empty one stands for.
    root: PathBuf,
    home: Option<PathBuf>,
    scrubber: Scrubber,
    /// Where the replay is, within its folder.
    at: PathBuf,
    cells: Vec<Value>,
    count: usize,
    files: Vec<String>,
    /// Whether cells now look at a job that an interrupt paused.
    after_interrupt: bool,
}

fn magic_of(line: &str) -> &str {
    line.split_whitespace().next().unwrap_or_default()
}

fn moves(line: &str) -> bool {
    magic_of(line) == "%cd" || line.split_whitespace().take(2).eq(["%lab", "start"])
}

pub fn assemble(session: &mut Session, title: &str) -> Result<Export> {
    let mut entries = session.journal.entries()?;
    let current = &session.journal.current;
    let so_far = current
        .code
        .lines()
        .take_while(|line| magic_of(line) != "%export")
        .collect::<Vec<_>>()
        .join("\n");
    entries.push(Entry {
        code: so_far,
        outputs: session.output.recorded(0, &Ok(())),
        ..current.clone()
    });
    entries.iter_mut().for_each(tidy);
    entries.retain(|entry| !entry.code.is_empty() || !entry.edits.is_empty());
    let cells = entries.iter().filter(|entry| !entry.code.is_empty()).count();
    ensure!(cells > 0, "no cell has run since the kernel started, so there is nothing to export");

    let folders = entries
        .iter()
        .filter(|entry| !entry.code.is_empty())
        .flat_map(|entry| &entry.folders)
        .map(PathBuf::as_path);
    let edited =
        entries.iter().flat_map(|entry| &entry.edits).filter_map(|edit| edit.path.parent());
    let root = folders.chain(edited).reduce(|root, path| {
        root.ancestors().find(|above| path.starts_with(above)).unwrap_or(root)
    });
    let home = session.host.variable("HOME").map(PathBuf::from);
    let scrubber = session
        .journal
        .secrets
        .iter()
        .fold(Scrubber::default(), |scrubber, secret| scrubber.secret(secret));
    let scrubber = home.iter().fold(scrubber, |scrubber, home| scrubber.path(home, "~"));
    let mut writer = Writer {
        root: root.unwrap_or(Path::new("/")).to_owned(),
        home,
        scrubber,
        at: PathBuf::new(),
        cells: Vec::new(),
        count: 0,
        files: Vec::new(),
        after_interrupt: false,
    };

    let record = writer.scrubber.json(&json!(environment::record(&session.host)));
    writer.introduce(title, &record);
    entries.iter().for_each(|entry| writer.add(entry));
    let left_out = session.journal.tracker.left_out.iter();
    let mut gaps: Vec<_> = left_out
        .map(|(path, why)| {
            format!("`{}` is left out, because {why}.", writer.place(path).display())
        })
        .collect();
    if entries.iter().any(|entry| entry.interrupted) {
        gaps.push("An interrupt cannot be replayed: those cells, and the looks that follow them, are shown but skipped.".into());
    }
    let hosts = std::iter::once(nix::unistd::gethostname()?.to_string_lossy().into_owned());
    let hosts = hosts
        .chain(session.job.iter().flat_map(|job| &job.ranks).filter_map(|rank| rank.host.clone()));
    let notebook = Notebook(json!({
        "nbformat": 4, "nbformat_minor": 5, "cells": writer.cells,
        "metadata": {
            "kernelspec": {"name": jupyter::KERNEL_NAME, "display_name": jupyter::DISPLAY_NAME, "language": "rust"},
            "language_info": jupyter::language_info(),
            "haloscope": {"version": VERSION, "environment": record, "hosts": hosts.collect::<std::collections::BTreeSet<_>>()},
        },
    }));
    Ok(Export { notebook, cells, files: writer.files, gaps })
}

/// Drops earlier exports, and the `%cd` lines that only lead to where the work is.
fn tidy(entry: &mut Entry) {
    if entry.code.trim_start().starts_with("%%") {
        return;
    }
    let mut lines: Vec<_> = entry.code.lines().filter(|line| magic_of(line) != "%export").collect();
    let mut dropped = vec![json!("export")];
    while lines.first().is_some_and(|line| {
        line.trim().is_empty() || (magic_of(line) == "%cd" && entry.folders.len() > 1)
    }) {
        if !lines.remove(0).trim().is_empty() {
            entry.folders.remove(0);
            dropped.push(json!("cd"));
        }
    }
    entry.code = lines.join("\n").trim_end().to_owned();
    entry
        .outputs
        .retain(|output| !dropped.contains(&output["data"][crate::report::JSON_TYPE]["kind"]));
}

/// The way from one folder to a path, both within the replay's folder.
fn way(from: &Path, to: &Path) -> PathBuf {
    let shared = from.iter().zip(to).take_while(|(one, other)| one == other).count();
    let way: PathBuf =
        from.iter().skip(shared).map(|_| "..".as_ref()).chain(to.iter().skip(shared)).collect();
    if way.as_os_str().is_empty() { ".".into() } else { way }
}

fn quoted(path: &Path) -> String {
    let text = path.to_string_lossy();
    shell_words::quote(&if text.starts_with('-') { format!("./{text}") } else { text.into() })
        .into_owned()
}

impl Writer {
    /// Where a path of the user's lies in the replay. The home folder's name is not passed on.
    fn place(&self, path: &Path) -> PathBuf {
        let home =
            self.home.as_ref().filter(|home| home.starts_with(&self.root) && **home != self.root);
        match home.and_then(|home| path.strip_prefix(home).ok()) {
            Some(inside) => Path::new("home").join(inside),
            None => path.strip_prefix(&self.root).unwrap_or(path).to_owned(),
        }
    }

    fn push(&mut self, mut cell: Value) {
        cell["id"] = format!("cell-{}", self.cells.len()).into();
        self.cells.push(cell);
    }

    fn prose(&mut self, text: String) {
        self.push(json!({"cell_type": "markdown", "metadata": {}, "source": text}));
    }

    fn code(&mut self, source: String, mut outputs: Vec<Value>, metadata: Value) {
        self.count += 1;
        outputs
            .iter_mut()
            .filter_map(|output| output.get_mut("execution_count"))
            .for_each(|count| *count = self.count.into());
        self.push(json!({"cell_type": "code", "metadata": metadata, "source": source, "outputs": outputs, "execution_count": self.count}));
    }

    fn setup(&mut self, source: String) {
        let hidden = source.lines().count() > 3 && !source.starts_with("%%patch");
        self.code(
            source,
            Vec::new(),
            json!({"tags": [SETUP_TAG], "jupyter": {"source_hidden": hidden}}),
        );
    }

    fn introduce(&mut self, title: &str, record: &Value) {
        let literal = |text: &str| {
            text.chars()
                .flat_map(|c| c.is_ascii_punctuation().then_some('\\').into_iter().chain([c]))
                .collect::<String>()
        };
        let row = |(name, value): (&String, &Value)| {
            format!(
                "| {name} | `{}` |\n",
                value.as_str().unwrap_or_default().replace(['`', '|'], " ")
            )
        };
        let rows: String = record.as_object().into_iter().flatten().map(row).collect();
        self.prose(format!(
            "# {}\n\nExported from Haloscope. The cells write every file that they need, so they run in an empty folder. \
             `haloscope verify` replays the notebook and compares the results.\n\n| Recorded with | |\n|---|---|\n{rows}",
            literal(title)
        ));
    }

    fn add(&mut self, entry: &Entry) {
        let folders: Vec<_> = entry.folders.iter().map(|folder| self.place(folder)).collect();
        if !entry.code.is_empty() && folders[0] != self.at {
            let way = quoted(&way(&self.at, &folders[0]));
            self.setup(format!("!mkdir -p {way}\n%cd {way}"));
            self.at.clone_from(&folders[0]);
        }
        entry.edits.iter().for_each(|edit| self.edit(edit));
        if entry.code.is_empty() {
            return;
        }
        let mut ahead = folders[1..].iter();
        let lines: Vec<_> = entry
            .code
            .lines()
            .map(|line| {
                self.portable(
                    line,
                    ahead.clone().next().filter(|_| moves(line)).and_then(|_| ahead.next()),
                )
            })
            .collect();
        let magics = || {
            entry
                .code
                .lines()
                .map(magic_of)
                .filter(|word| !word.is_empty() && !word.starts_with('#'))
        };
        self.after_interrupt = entry.interrupted
            || (self.after_interrupt && !magics().any(|magic| LAUNCHES.contains(&magic)));
        let edits = entry.code.starts_with("%%")
            || magics().any(|magic| {
                magic.starts_with('!') || ["%env", "%lab", "%solution"].contains(&magic)
            });
        let tags = [
            ("skip-execution", entry.interrupted || (self.after_interrupt && !edits)),
            (
                SITE_TAG,
                magics().next().is_some() && magics().all(|magic| SITE_MAGICS.contains(&magic)),
            ),
        ];
        let tags: Vec<_> =
            tags.iter().filter(|(_, applies)| *applies).map(|(tag, _)| tag).collect();
        let scrubber = self.scrubber.clone().path(&self.root, ".");
        let mut source = lines.join("\n");
        let mut outputs: Vec<_> =
            entry.outputs.iter().map(|output| scrubber.json(output)).collect();
        // papermill fails a notebook that has an error anywhere, whatever the cell's tags.
        if let Some(error) = outputs.pop_if(|output| output["output_type"] == "error") {
            source.insert_str(0, if entry.interrupted { "" } else { "%%fails\n" });
            outputs.push(json!({"output_type": "stream", "name": "stderr", "text": format!("Error: {}\n", joined(&error["evalue"]))}));
        }
        self.code(source, outputs, json!({"tags": tags}));
    }

    /// A line with its paths made relative. `destination` is where it moved to, if it did.
    fn portable(&mut self, line: &str, destination: Option<&PathBuf>) -> String {
        let Some(destination) = destination else { return self.relative().text(line) };
        let way = quoted(&way(&std::mem::replace(&mut self.at, destination.clone()), destination));
        match shell_words::split(line).unwrap_or_default().get(2) {
            Some(lab) if magic_of(line) == "%lab" => {
                let name = quoted(Path::new(lab).file_name().unwrap_or_default().as_ref());
                if name == way {
                    format!("%lab start {name}")
                } else {
                    format!("%lab start {name} {way}")
                }
            }
            _ => format!("!mkdir -p {way}\n%cd {way}"),
        }
    }

    /// Turns the work's absolute paths into ones from where the replay is.
    fn relative(&self) -> Scrubber {
        let up = way(&self.at, Path::new("")).display().to_string();
        let by_tilde = self
            .home
            .as_ref()
            .and_then(|home| self.root.strip_prefix(home).ok())
            .filter(|inside| inside.iter().count() > 0);
        by_tilde.iter().fold(self.scrubber.clone().path(&self.root, &up), |scrubber, inside| {
            scrubber.path(&Path::new("~").join(inside), &up)
        })
    }

    fn edit(&mut self, edit: &Edit) {
        let place = self.place(&edit.path);
        let path = way(&self.at, &place);
        let name = quoted(&path);
        let scrubber = self.relative();
        // Line endings and byte-order marks do not survive in a cell, and change no result.
        let as_text = |content: &Option<Vec<u8>>| {
            let content = content
                .as_ref()
                .filter(|content| !content.contains(&0) && std::str::from_utf8(content).is_ok())?;
            Some(
                scrubber
                    .text(&files::text(content))
                    .lines()
                    .flat_map(|line| [line, "\n"])
                    .collect::<String>(),
            )
        };
        match (as_text(&edit.old), as_text(&edit.new), &edit.new) {
            (_, _, None) => self.setup(format!("!rm -f {name}")),
            (old, Some(new), _) if old.as_ref() == Some(&new) => {}
            (old, Some(new), _) => {
                let diff = old.and_then(|old| faithful_diff(&path, old, &new));
                self.setup(diff.map_or_else(
                    || format!("%%writefile {name}\n{new}"),
                    |diff| format!("%%patch\n{diff}"),
                ));
            }
            (_, None, Some(bytes)) => {
                let encoded: Vec<_> = bytes
                    .chunks(57)
                    .map(|chunk| base64::engine::general_purpose::STANDARD.encode(chunk))
                    .collect();
                self.setup(format!(
                    "%%bash\nmkdir -p \"$(dirname {name})\"\nbase64 -d > {name} <<'END'\n{}\nEND",
                    encoded.join("\n")
                ));
            }
        }
        if edit.old.is_none() {
            self.files.push(place.display().to_string());
            if edit.executable {
                self.setup(format!("!chmod +x {name}"));
            }
        }
    }
}

/// `%%patch` finds lines by their text, so in a very repetitive file it could miss.
fn faithful_diff(path: &Path, old: String, new: &str) -> Option<String> {
    let change = Change { path: path.to_owned(), old: Some(old.into()), new: Some(new.into()) };
    let diff = change.diff();
    let replayed = patch::plan(&diff, None, |_| Ok(change.old.clone())).ok()?;
    (replayed.first()?.new == change.new).then_some(diff)
}
