//! What a magic has to say: one value, from which come its text, its HTML and its JSON.

mod block;
mod findings;
pub mod html;
pub mod known;
mod output;
pub mod pictures;
mod shell;
pub mod text;

use std::collections::BTreeMap;

use haloscope_base::{Finding, Rank};
use haloscope_host::Host;
use serde::Serialize;
use serde_json::{Map, Value};

pub use block::{Block, Entry, Excerpt, Table, Tone, Tree};
pub use haloscope_base::counted;
pub use output::{Frontend, Output, Publication};
pub use shell::shell;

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
    /// How the job stands, if the cell has let it run.
    pub halt: Option<Halt>,
    /// The JSON's other fields. They can be added to, and never read.
    fields: Map<String, Value>,
    /// Shows diagnoses even in a lab.
    pub unfolded: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Halt {
    pub state: State,
    pub exit_codes: BTreeMap<Rank, i32>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub timed_out: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    Exited,
    Stopped,
    Deadlocked,
    Crashed,
}

/// An error that has a report to show first.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct Failed {
    pub report: Report,
    pub message: String,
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
    /// Those whose very names would answer this stage's question.
    pub withheld: Vec<String>,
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

    pub fn note(self, text: impl Into<String>) -> Report {
        self.block(Block::Note(text.into()))
    }

    pub fn headed(self, tone: Tone, headline: impl Into<String>) -> Report {
        Report { headline: Some((tone, headline.into())), ..self }
    }

    /// The cell shows this, and then fails.
    pub fn fail(self, message: impl Into<String>) -> anyhow::Error {
        Failed { report: self, message: message.into() }.into()
    }

    /// Puts a count in the place of the findings that the user has accepted. A lab has none.
    pub fn without_known(mut self, view: &View) -> Report {
        let (mut known, mut trouble) = (known::Known::new(view.host), None);
        let mut is_known = |it: &mut Finding| {
            view.lab.is_none() && known.has(it).map_err(|error| trouble = Some(error)) == Ok(true)
        };
        let codes = Vec::from_iter(self.findings.extract_if(.., &mut is_known).map(|it| it.code));
        if let Some(error) = trouble {
            self = self.note(format!("No finding counts as known, since {error:#}"));
        }
        if codes.is_empty() {
            return self;
        }
        let kinds = Vec::from_iter(std::collections::BTreeSet::from_iter(
            codes.iter().map(|it| format!("`{it}`")),
        ));
        let verb = if codes.len() == 1 { "is" } else { "are" };
        let line = format!(
            "{} {verb} not shown: {}.",
            counted(codes.len(), "known finding"),
            kinds.join(", ")
        );
        self.note(line).field("known", codes.len())
    }

    pub fn is_stopped(&self) -> bool {
        self.halt.as_ref().is_some_and(|halt| halt.state == State::Stopped)
    }

    /// For a stop that the same cell goes on from.
    pub fn without_listings(mut self) -> Report {
        self.blocks.retain(|block| !matches!(block, Block::Source(_)));
        self
    }

    /// Its fields, to be one field of a larger report.
    pub fn as_field(&self) -> impl Serialize + use<> {
        #[derive(Serialize)]
        struct Fields(Map<String, Value>);
        Fields(self.all_fields())
    }

    fn all_fields(&self) -> Map<String, Value> {
        let halt = serde_json::json!(self.halt).as_object().cloned().unwrap_or_default();
        self.fields.clone().into_iter().chain(halt).collect()
    }

    /// Puts `part` below what is here.
    pub fn append(&mut self, part: Report) {
        let headline = part.headline.map(|(tone, text)| Block::Headline(tone, text));
        self.blocks.extend(headline.into_iter().chain(part.blocks));
        self.findings.extend(part.findings);
        self.fields.extend(part.fields);
        self.halt = part.halt.or(self.halt.take());
    }

    pub fn is_empty(&self) -> bool {
        self.headline.is_none() && self.findings.is_empty() && self.blocks.is_empty()
    }

    pub fn bundle(&self, kind: &str, view: &View) -> Bundle {
        let headline = self.headline.clone().map(|(tone, text)| Block::Headline(tone, text));
        let blocks: Vec<_> = headline
            .into_iter()
            .chain(findings::blocks(&self.findings, view, self.unfolded))
            .chain(self.blocks.clone())
            .collect();
        let folded = view.lab.is_some() && !self.unfolded;
        let mut json = self.all_fields();
        json.insert("version".into(), VERSION.into());
        json.insert("kind".into(), kind.into());
        json.insert(
            "findings".into(),
            self.findings.iter().map(|finding| findings::json(finding, view.host)).collect(),
        );
        Bundle::from_iter([
            ("text/plain".into(), text::render(&blocks, folded).into()),
            ("text/html".into(), html::render(&blocks, folded, &view.host.way_to(".")).into()),
            (JSON_TYPE.into(), json.into()),
        ])
    }
}
