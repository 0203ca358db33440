//! What a magic has to say: one value, from which come its text, its HTML and its JSON.

mod block;
mod findings;
pub mod html;
pub mod text;

use haloscope_analysis::Finding;
use haloscope_toolchain::Host;
use serde::Serialize;
use serde_json::{Map, Value};

pub use block::{Block, Entry, Excerpt, Table, Tone, Tree};

pub const JSON_TYPE: &str = "application/vnd.haloscope+json";
const VERSION: u32 = 1;

/// MIME type to content.
pub type Bundle = Map<String, Value>;

/// Shown as its headline, then its findings, then its blocks. An empty one shows nothing.
#[derive(Clone, Debug, Default)]
pub struct Report {
    pub headline: Option<(Tone, String)>,
    pub findings: Vec<Finding>,
    pub blocks: Vec<Block>,
    /// The JSON's fields beside `version`, `kind` and `findings`.
    pub fields: Map<String, Value>,
    /// Shows diagnoses even in a lab.
    pub unfolded: bool,
}

/// What showing a report depends on, apart from the report.
pub struct View<'a> {
    pub host: &'a Host,
    /// In a lab, diagnoses are folded.
    pub lab: Option<Spoilers>,
}

/// What would give a lab away.
#[derive(Default)]
pub struct Spoilers {
    /// The codes of findings that later stages are about.
    pub ahead: Vec<String>,
}

impl Report {
    pub fn titled(tone: Tone, headline: impl Into<String>) -> Report {
        Report { headline: Some((tone, headline.into())), ..Report::default() }
    }

    pub fn block(mut self, block: impl Into<Block>) -> Report {
        self.blocks.push(block.into());
        self
    }

    pub fn field(mut self, name: &str, value: impl Serialize) -> Report {
        self.fields
            .insert(name.to_owned(), serde_json::to_value(value).expect("fields are plain data"));
        self
    }

    pub fn findings(mut self, findings: impl IntoIterator<Item = Finding>) -> Report {
        self.findings.extend(findings);
        self
    }

    /// Puts `part` below what is here.
    pub fn append(&mut self, part: Report) {
        let headline = part.headline.map(|(tone, text)| Block::Headline(tone, text));
        self.blocks.extend(headline.into_iter().chain(part.blocks));
        self.findings.extend(part.findings);
        self.fields.extend(part.fields);
    }

    pub fn is_empty(&self) -> bool {
        self.headline.is_none() && self.findings.is_empty() && self.blocks.is_empty()
    }

    pub fn bundle(&self, kind: &str, view: &View) -> Bundle {
        let headline = self.headline.clone().map(|(tone, text)| Block::Headline(tone, text));
        let blocks: Vec<_> = headline
            .into_iter()
            .chain(findings::blocks(&self.findings, view))
            .chain(self.blocks.clone())
            .collect();
        let folded = view.lab.is_some() && !self.unfolded;
        let mut json = self.fields.clone();
        json.insert("version".into(), VERSION.into());
        json.insert("kind".into(), kind.into());
        json.insert(
            "findings".into(),
            self.findings.iter().map(|finding| findings::json(finding, view.host)).collect(),
        );
        Bundle::from_iter([
            ("text/plain".into(), text::render(&blocks, folded).into()),
            ("text/html".into(), html::render(&blocks, folded).into()),
            (JSON_TYPE.into(), json.into()),
        ])
    }
}

/// "1 rank", "2 ranks".
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
