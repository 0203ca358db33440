//! The pieces that reports are made of. All text in them is plain, and the renderers escape it.

use std::path::Path;

use haloscope_base::Location;
use haloscope_host::{Host, files};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Tone {
    #[default]
    Plain,
    Good,
    Warning,
    Bad,
}

/// In sentences, text between backticks is set as code.
#[derive(Clone, Debug)]
pub enum Block {
    Headline(Tone, String),
    Text(String),
    /// An aside, set smaller.
    Note(String),
    /// Set as it is, in a fixed width.
    Code(String),
    Diff(String),
    /// Prose from a lab or the help. HTML in it stays text.
    Markdown(String),
    /// A sentence that ends in a link to a file, which is named from the notebook's folder.
    Link {
        text: String,
        path: std::path::PathBuf,
    },
    Table(Table),
    Source(Excerpt),
    Tree(Vec<Tree>),
    /// `width` is in CSS pixels; `description` stands in where pictures cannot be shown.
    Image {
        mime: &'static str,
        bytes: Vec<u8>,
        width: u32,
        description: String,
    },
    /// A picture that a front end may replace with a viewer of the scene that has this name.
    Scene(String, Box<Block>),
    /// Closed until it is opened; plain text shows the summary alone.
    Fold {
        summary: String,
        blocks: Vec<Block>,
    },
    /// What gives a bug away: folded inside a lab, and open elsewhere.
    Spoiler {
        name: &'static str,
        blocks: Vec<Block>,
    },
    /// Set off by a coloured bar.
    Panel(Tone, Vec<Block>),
}

#[derive(Clone, Debug, Default)]
pub struct Table {
    /// May be empty.
    pub header: Vec<String>,
    pub rows: Vec<Vec<Entry>>,
}

#[derive(Clone, Debug, Default)]
pub struct Entry {
    pub text: String,
    /// Anything but plain is also set in bold.
    pub tone: Tone,
    pub form: Form,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Form {
    #[default]
    Literal,
    Code,
    /// With code in backticks.
    Sentence,
}

#[derive(Clone, Debug, Default)]
pub struct Tree {
    pub label: Vec<Entry>,
    pub children: Vec<Tree>,
}

/// Lines of a source file, one of them marked.
#[derive(Clone, Debug)]
pub struct Excerpt {
    /// As the user would name it.
    pub file: String,
    pub caption: String,
    pub lines: Vec<(u32, String)>,
    pub marked: Option<u32>,
}

impl Table {
    pub fn new<T: Into<String>>(header: impl IntoIterator<Item = T>) -> Table {
        Table { header: header.into_iter().map(Into::into).collect(), rows: Vec::new() }
    }

    pub fn row<T: Into<Entry>>(&mut self, entries: impl IntoIterator<Item = T>) {
        self.rows.push(entries.into_iter().map(Into::into).collect());
    }

    /// Removes a column in which all rows agree, and gives what they say.
    pub fn take_if_constant(&mut self, name: &str) -> Option<String> {
        let column = self.header.iter().position(|header| header == name)?;
        let text = self.rows.first()?[column].text.clone();
        self.rows.iter().all(|row| row[column].text == text).then(|| {
            self.header.remove(column);
            self.rows.iter_mut().for_each(|row| drop(row.remove(column)));
            text
        })
    }
}

impl Entry {
    pub fn code(text: impl Into<String>) -> Entry {
        Entry { form: Form::Code, ..Entry::from(text.into()) }
    }

    pub fn sentence(text: impl Into<String>) -> Entry {
        Entry { form: Form::Sentence, ..Entry::from(text.into()) }
    }

    pub fn toned(self, tone: Tone) -> Entry {
        Entry { tone, ..self }
    }
}

impl From<String> for Entry {
    fn from(text: String) -> Entry {
        Entry { text, ..Entry::default() }
    }
}

impl From<&str> for Entry {
    fn from(text: &str) -> Entry {
        text.to_owned().into()
    }
}

impl Excerpt {
    /// The line with `context` lines on each side. A file that cannot be read leaves the caption.
    pub fn around(place: &Location, context: u32, host: &Host) -> Excerpt {
        let text = files::read_text(&host.path(&place.file)).unwrap_or_default();
        let file = host.shorten(Path::new(&place.file)).display().to_string();
        let caption = format!("{file}:{}", place.line);
        let wanted = place.line.saturating_sub(context)..=place.line.saturating_add(context);
        Excerpt { caption, marked: Some(place.line), ..Excerpt::of(file, &text, wanted) }
    }

    pub fn of(file: String, text: &str, wanted: std::ops::RangeInclusive<u32>) -> Excerpt {
        const LONGEST_LINE: usize = 240;
        let lines = (1..).zip(text.lines()).filter(|(number, _)| wanted.contains(number));
        let lines = lines.map(|(number, line)| (number, line.chars().take(LONGEST_LINE).collect()));
        Excerpt { caption: file.clone(), file, lines: lines.collect(), marked: None }
    }

    pub fn labelled(self, label: &str) -> Excerpt {
        Excerpt { caption: format!("{}: {label}", self.caption), ..self }
    }

    /// Each line behind its number, with whether it is the marked one.
    pub(super) fn numbered(&self) -> impl Iterator<Item = (bool, String, &str)> {
        let width = self.lines.last().map_or(0, |(number, _)| number.to_string().len());
        self.lines.iter().map(move |(number, line)| {
            let marked = self.marked == Some(*number);
            (
                marked,
                format!("{} {number:>width$}  ", if marked { '>' } else { ' ' }),
                line.as_str(),
            )
        })
    }
}

impl Tree {
    /// Each node with the lines that lead to it. An only child goes straight below its parent.
    pub(super) fn outline(trees: &[Tree]) -> Vec<(String, &[Entry])> {
        fn walk<'a>(trees: &'a [Tree], indent: &str, rows: &mut Vec<(String, &'a [Entry])>) {
            for (index, tree) in trees.iter().enumerate() {
                let (branch, below) = match trees.len() {
                    1 => ("", ""),
                    count if index + 1 == count => ("└─ ", "   "),
                    _ => ("├─ ", "│  "),
                };
                rows.push((format!("{indent}{branch}"), &tree.label));
                walk(&tree.children, &format!("{indent}{below}"), rows);
            }
        }
        let mut rows = Vec::new();
        walk(trees, "", &mut rows);
        rows
    }
}

impl From<Table> for Block {
    fn from(table: Table) -> Block {
        Block::Table(table)
    }
}

impl From<Excerpt> for Block {
    fn from(excerpt: Excerpt) -> Block {
        Block::Source(excerpt)
    }
}
