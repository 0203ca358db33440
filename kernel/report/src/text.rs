//! Blocks as plain text.

use crate::block::{Block, Table, Tree};

pub fn render(blocks: &[Block], folded: bool) -> String {
    let parts: Vec<_> = blocks.iter().map(|block| one(block, folded)).collect();
    parts.iter().map(|part| part.trim_end()).collect::<Vec<_>>().join("\n")
}

fn one(block: &Block, folded: bool) -> String {
    match block {
        Block::Headline(_, text)
        | Block::Text(text)
        | Block::Note(text)
        | Block::Code(text)
        | Block::Diff(text)
        | Block::Markdown(text) => text.clone(),
        Block::Link { text, path } => format!("{text} {}.", path.display()),
        Block::Table(table) => columns(table),
        Block::Source(excerpt) => {
            let lines = excerpt.numbered().map(|(_, margin, line)| format!("\n{margin}{line}"));
            excerpt.caption.clone() + &lines.collect::<String>()
        }
        Block::Tree(trees) => Tree::outline(trees)
            .into_iter()
            .map(|(lead, label)| {
                lead + &label.iter().map(|entry| &*entry.text).collect::<Vec<_>>().join("  ") + "\n"
            })
            .collect(),
        Block::Image { description, .. } => format!("[{description}]"),
        Block::Scene(_, still) => one(still, folded),
        Block::Fold { summary, .. } => format!("({summary}: folded)"),
        Block::Spoiler { name, .. } if folded => {
            format!("(Look first; %explain shows the {}.)", name.to_lowercase())
        }
        Block::Spoiler { blocks, .. } => render(blocks, folded),
        Block::Panel(_, blocks) => format!("\n{}", render(blocks, folded).replace('\n', "\n  ")),
    }
}

fn columns(table: &Table) -> String {
    let header = Some(table.header.iter().map(String::as_str).collect::<Vec<_>>())
        .filter(|header| !header.is_empty());
    let body = table.rows.iter().map(|row| row.iter().map(|entry| entry.text.as_str()).collect());
    let rows: Vec<Vec<&str>> = header.into_iter().chain(body).collect();
    // A formatting width must fit in 16 bits, and a long entry should not push the others away.
    let width = |column: usize| {
        rows.iter()
            .filter_map(|row| row.get(column))
            .map(|text| text.chars().count())
            .max()
            .unwrap_or(0)
            .min(60)
    };
    let widths: Vec<_> = (0..rows.iter().map(Vec::len).max().unwrap_or(0)).map(width).collect();
    let line = |row: &Vec<&str>| {
        let padded: String =
            row.iter().zip(&widths).map(|(text, &width)| format!("{text:width$}  ")).collect();
        format!("{}\n", padded.trim_end())
    };
    rows.iter().map(line).collect()
}
