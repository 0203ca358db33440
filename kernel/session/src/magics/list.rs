use std::path::PathBuf;

use anyhow::{Result, ensure};
use haloscope_report::{Block, Excerpt, Report};

use super::Magic;
use crate::session::Session;
use crate::syntax::Role;

const MOST_LINES: u32 = 500;

/// Show a file's lines with their numbers
#[derive(clap::Parser)]
#[command(name = "list")]
pub struct List {
    /// `FILE`, `FILE:LINE` or `FILE:FIRST-LAST`
    #[arg(value_name = "FILE[:LINE]")]
    place: PathBuf,
    /// How many lines to show on each side of `LINE`
    #[arg(long, short = 'C', default_value_t = 8, value_name = "N")]
    context: u32,
}

impl Magic for List {
    fn role(&self) -> Role {
        Role::Looks
    }

    fn run(self, session: &mut Session) -> Result<Report> {
        let place = self.place.to_string_lossy();
        let numbered = place.rsplit_once(':').and_then(|(file, lines)| {
            let (first, last) = lines.split_once('-').unwrap_or((lines, lines));
            Some((file, first.parse::<u32>().ok()?, last.parse::<u32>().ok()?))
        });
        let (file, first, last) = numbered.unwrap_or((&place, 1, u32::MAX));
        let text = session.read_text(file.as_ref())?;
        let count = text.lines().count() as u32;
        ensure!(
            (1..=count.max(1)).contains(&first) && first <= last,
            "{file} has lines 1 to {count}"
        );

        let marked = (first == last).then_some(first);
        let context = marked.map_or(0, |_| self.context);
        let (first, last) =
            (first.saturating_sub(context).max(1), last.saturating_add(context).min(count));
        let shown = last.min(first + MOST_LINES - 1);
        let excerpt = Excerpt {
            marked,
            caption: place.to_string(),
            ..Excerpt::of(file.to_owned(), &text, first..=shown)
        };
        let mut report = Report::default()
            .block(excerpt)
            .field("file", file)
            .field("first", first)
            .field("last", shown);
        if shown < last {
            report = report
                .block(Block::Note(format!("`%list {file}:{}-{last}` shows more.", shown + 1)));
        }
        Ok(report)
    }
}
