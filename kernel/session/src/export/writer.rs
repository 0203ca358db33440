//! Writes an export's cells: the user's, and before each those that put its files in place.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use base64::Engine;
use haloscope_base::files::way;
use haloscope_host::files;
use haloscope_host::patch::{self, Change};
use serde_json::{Value, json};

use super::journal::{Edit, Entry};
use super::layout::Layout;
use super::{SETUP_TAG, SITE_TAG, magic_of, writes_source};
use crate::notebook::joined;

const SITE_MAGICS: [&str; 4] = ["%alloc", "%jobs", "%release", "%module"];
const LAUNCHES: [&str; 6] = ["%run", "%debug", "%restart", "%%mpi", "%build", "%check"];

pub struct Writer<'a> {
    pub cells: Vec<Value>,
    /// Those whose content is carried.
    pub files: Vec<String>,
    layout: &'a Layout,
    /// Where the replay is, within its folder.
    at: PathBuf,
    /// The folders that it has.
    folders: BTreeSet<PathBuf>,
    count: usize,
    /// Whether cells now look at a job that an interrupt paused.
    after_interrupt: bool,
}

fn moves(line: &str) -> bool {
    magic_of(line) == "%cd" || line.split_whitespace().take(2).eq(["%lab", "start"])
}

fn quoted(path: &Path) -> String {
    let text = path.to_string_lossy();
    shell_words::quote(&if text.starts_with('-') { format!("./{text}") } else { text.into() })
        .into_owned()
}

impl<'a> Writer<'a> {
    pub fn new(layout: &'a Layout, title: &str, record: &Value) -> Writer<'a> {
        let (cells, files, at, folders) = Default::default();
        let mut writer =
            Writer { cells, files, layout, at, folders, count: 0, after_interrupt: false };
        let escaped = |c: char| c.is_ascii_punctuation().then_some('\\').into_iter().chain([c]);
        let row = |(name, value): (&String, &Value)| {
            let value = value.as_str().unwrap_or_default().replace(['`', '|'], " ");
            format!("| {name} | `{value}` |\n")
        };
        let rows: String = record.as_object().into_iter().flatten().map(row).collect();
        let text = format!(
            "# {}\n\nExported from Haloscope. The cells move to a new folder, and write there every file that they need. \
             `haloscope verify` replays the notebook and compares the results.\n\n| Recorded with | |\n|---|---|\n{rows}",
            title.chars().flat_map(escaped).collect::<String>()
        );
        writer.push(json!({"cell_type": "markdown", "metadata": {}, "source": text}));
        writer.setup("%replay".into());
        writer
    }

    fn push(&mut self, mut cell: Value) {
        cell["id"] = format!("cell-{}", self.cells.len()).into();
        self.cells.push(cell);
    }

    fn code(&mut self, source: String, mut outputs: Vec<Value>, metadata: Value) {
        self.count += 1;
        outputs
            .iter_mut()
            .filter_map(|output| output.get_mut("execution_count"))
            .for_each(|count| *count = self.count.into());
        self.push(json!({"cell_type": "code", "metadata": metadata, "source": source, "outputs": outputs, "execution_count": self.count}));
    }

    pub fn prose(&mut self, text: &str) {
        let source = self.layout.scrubber(&self.at).text(text);
        self.push(json!({"cell_type": "markdown", "metadata": {}, "source": source}));
    }

    fn setup(&mut self, source: String) {
        let hidden = source.lines().count() > 3 && !source.starts_with("%%patch");
        let metadata = json!({"tags": [SETUP_TAG], "jupyter": {"source_hidden": hidden}});
        self.code(source, Vec::new(), metadata);
    }

    /// How the replay spells one of the user's paths.
    fn spelled(&self, path: &Path) -> String {
        quoted(&way(&self.at, &self.layout.place(path)))
    }

    fn has_folder(&mut self, folder: &Path) {
        self.folders.extend(folder.ancestors().map(Path::to_owned));
    }

    pub fn add(&mut self, entry: &Entry) {
        if entry.follows_restart && self.count > 1 {
            self.setup("%replay --restart".into());
            (self.at, self.after_interrupt) = (PathBuf::new(), false);
        }
        let folders: Vec<_> = entry.folders.iter().map(|it| self.layout.place(it)).collect();
        if !entry.code.is_empty() && folders[0] != self.at {
            let way = quoted(&way(&self.at, &folders[0]));
            self.setup(format!("!mkdir -p {way}\n%cd {way}"));
            self.at.clone_from(&folders[0]);
        }
        // Make goes by their order in time.
        let mut edits = Vec::from_iter(&entry.edits);
        edits.sort_by_key(|edit| edit.new.as_ref().map(|_| edit.stamp.modified));
        edits.into_iter().for_each(|edit| self.edit(edit));
        if entry.code.is_empty() {
            return;
        }
        if self.layout.outside(entry).next().is_some() {
            // JupyterLab runs a code cell whatever its tags say.
            let source = self.layout.scrubber(&self.at).text(&entry.code);
            return self.push(json!({"cell_type": "raw", "metadata": {}, "source": source}));
        }
        self.prepare_for(entry);
        let mut ahead = folders[1..].iter();
        let mut lines = Vec::new();
        for (index, line) in entry.code.lines().enumerate() {
            lines.push(match index > 0 && writes_source(&entry.code) {
                true => self.source_line(line, &entry.code),
                false => self.portable(line, moves(line).then(|| ahead.next()).flatten()),
            });
        }
        let tags = self.tags(entry);
        let scrubber = self.layout.scrubber(Path::new(""));
        let mut source = lines.join("\n");
        let mut outputs: Vec<_> = entry.outputs.iter().map(|it| scrubber.json(it)).collect();
        // papermill fails a notebook that has an error anywhere, whatever the cell's tags.
        if let Some(error) = outputs.pop_if(|output| output["output_type"] == "error") {
            source.insert_str(0, if entry.interrupted { "" } else { "%%fails\n" });
            outputs.push(json!({"output_type": "stream", "name": "stderr", "text": format!("Error: {}\n", joined(&error["evalue"]))}));
        }
        self.code(source, outputs, json!({"tags": tags}));
    }

    /// Makes the folders that a cell wrote into, and empty stand-ins for files that it never read.
    fn prepare_for(&mut self, entry: &Entry) {
        let inside = |path: &&PathBuf| path.starts_with(&self.layout.root);
        let is_given = |path: &&PathBuf| entry.edits.iter().any(|edit| edit.path == **path);
        let empty: BTreeSet<_> =
            entry.unread.iter().filter(inside).filter(|it| !is_given(it)).collect();
        entry.folders.iter().for_each(|folder| self.has_folder(folder));
        self.folders.extend(entry.folders_made.iter().cloned());
        let files = entry.changed.keys().filter(|_| !writes_source(&entry.code));
        let inside = |path: &&PathBuf| path.starts_with(&self.layout.root);
        let parents =
            files.filter(inside).chain(empty.iter().copied()).filter_map(|it| it.parent());
        let missing: BTreeSet<_> = parents.filter(|it| !self.folders.contains(*it)).collect();
        let words =
            |paths: Vec<&Path>| Vec::from_iter(paths.iter().map(|it| self.spelled(it))).join(" ");
        let commands = [
            ("!mkdir -p", words(missing.iter().copied().collect())),
            ("!touch", words(empty.iter().map(|it| it.as_path()).collect())),
        ];
        let lines = commands.iter().filter(|(_, words)| !words.is_empty());
        let lines: Vec<_> = lines.map(|(command, words)| format!("{command} {words}")).collect();
        entry
            .changed
            .keys()
            .filter_map(|it| it.parent())
            .chain(missing)
            .for_each(|it| self.has_folder(it));
        if !lines.is_empty() {
            self.setup(lines.join("\n"));
        }
    }

    fn tags(&mut self, entry: &Entry) -> Vec<&'static str> {
        let magics = entry.code.lines().map(magic_of);
        let magics: Vec<_> =
            magics.filter(|word| !word.is_empty() && !word.starts_with('#')).collect();
        self.after_interrupt = entry.interrupted
            || (self.after_interrupt && !magics.iter().any(|magic| LAUNCHES.contains(magic)));
        let edits = entry.code.starts_with("%%")
            || magics
                .iter()
                .any(|it| it.starts_with('!') || ["%env", "%lab", "%solution"].contains(it));
        let tags = [
            ("skip-execution", entry.interrupted || (self.after_interrupt && !edits)),
            (SITE_TAG, !magics.is_empty() && magics.iter().all(|it| SITE_MAGICS.contains(it))),
        ];
        tags.into_iter().filter(|(_, applies)| *applies).map(|(tag, _)| tag).collect()
    }

    /// A source's text stays as it is. Only a patch's headers name files.
    fn source_line(&mut self, line: &str, code: &str) -> String {
        let is_header =
            code.starts_with("%%patch") && ["--- ", "+++ "].iter().any(|it| line.starts_with(it));
        if is_header { self.portable(line, None) } else { line.to_owned() }
    }

    /// A line with its paths made relative. `destination` is where it moved to, if it did.
    fn portable(&mut self, line: &str, destination: Option<&PathBuf>) -> String {
        let Some(destination) = destination else {
            return self.layout.scrubber(&self.at).text(line);
        };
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

    fn edit(&mut self, edit: &Edit) {
        let place = self.layout.place(&edit.path);
        let (path, name) = (way(&self.at, &place), self.spelled(&edit.path));
        // Line endings and byte-order marks do not survive in a cell, and change no result.
        let as_text = |content: &Option<Vec<u8>>| {
            let is_text = |it: &&Vec<u8>| !it.contains(&0) && std::str::from_utf8(it).is_ok();
            let text = files::text(content.as_ref().filter(is_text)?);
            Some(text.lines().flat_map(|line| [line, "\n"]).collect::<String>())
        };
        match (as_text(&edit.old), as_text(&edit.new), &edit.new) {
            (_, _, None) => return self.setup(format!("!rm -f {name}")),
            _ if edit.old == edit.new => {}
            (Some(old), Some(new), _) if old == new => {}
            (old, Some(new), _) => {
                let diff = old.and_then(|old| faithful_diff(&path, old, &new));
                self.setup(diff.map_or_else(
                    || format!("%%writefile {name}\n{new}"),
                    |diff| format!("%%patch\n{diff}"),
                ));
            }
            (_, None, Some(bytes)) => {
                let encode = |chunk| base64::engine::general_purpose::STANDARD.encode(chunk);
                self.setup(format!(
                    "%%bash\nmkdir -p \"$(dirname {name})\"\nbase64 -d > {name} <<'END'\n{}\nEND",
                    Vec::from_iter(bytes.chunks(57).map(encode)).join("\n")
                ));
            }
        }
        edit.path.parent().into_iter().for_each(|folder| self.has_folder(folder));
        let place = place.display().to_string();
        if !self.files.contains(&place) {
            self.files.push(place);
        }
        if edit.old.is_none() && edit.executable {
            self.setup(format!("!chmod +x {name}"));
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
