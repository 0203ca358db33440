//! Blocks as HTML that survives JupyterLab's sanitiser: inline styles only, and colours that read
//! on both light and dark pages.

use std::path::Path;
use std::sync::LazyLock;

use base64::Engine;
use html_escape::{encode_double_quoted_attribute, encode_text};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};
use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};
use regex_lite::Regex;

use super::block::Form;
use crate::block::{Block, Entry, Excerpt, Table, Tone, Tree};

const IN_PATHS: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-');
const GREY: &str = "128,128,128";
const LISTING: &str = "margin:2px 0 6px 0;padding:4px 8px;line-height:1.35;overflow:auto;background-color:rgba(128,128,128,0.08)";

/// `folder` leads from the notebook's folder to the one that file names start from.
pub fn render(blocks: &[Block], folded: bool, folder: &Path) -> String {
    // The classes keep MathJax away from dollar signs in a program's text.
    format!(
        r#"<div class="haloscope tex2jax_ignore mathjax_ignore" style="width:100%" data-folder="{}">{}</div>"#,
        encode_double_quoted_attribute(&folder.to_string_lossy()),
        all(blocks, folded)
    )
}

/// Without what ties a report to the kernel and the folder that made it.
pub fn detached(html: &str) -> String {
    // Outside a tag, a report has no bare `<` or `>`.
    static TIES: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"(<div[^<>]*) data-(?:folder|scene)="[^"]*">"#).expect("it is valid")
    });
    TIES.replace_all(html, "$1>").into_owned()
}

fn all(blocks: &[Block], folded: bool) -> String {
    blocks.iter().map(|block| one(block, folded)).collect()
}

fn rgb(tone: Tone) -> &'static str {
    match tone {
        Tone::Plain => GREY,
        Tone::Good => "36,150,90",
        Tone::Warning => "196,128,0",
        Tone::Bad => "226,72,62",
    }
}

fn one(block: &Block, folded: bool) -> String {
    match block {
        Block::Headline(Tone::Plain, text) => {
            format!(r#"<div style="margin:2px 0">{}</div>"#, sentence(text))
        }
        Block::Headline(tone, text) => {
            format!(r#"<div style="margin:2px 0">{}</div>"#, toned(*tone, sentence(text)))
        }
        Block::Text(text) => {
            format!(r#"<div style="margin:4px 0;white-space:pre-wrap">{}</div>"#, sentence(text))
        }
        Block::Note(text) => note(&sentence(text)),
        Block::Code(text) => listing(&encode_text(text.trim_end())),
        Block::Diff(text) => wide_listing("", &text.lines().map(diff_line).collect::<String>()),
        Block::Markdown(text) => markdown(text),
        Block::Link { text, path } => format!(
            r#"<div style="margin:4px 0">{} <a href="./{}">{}</a>.</div>"#,
            sentence(text),
            percent_encode(path.as_os_str().as_encoded_bytes(), IN_PATHS),
            encode_text(&path.to_string_lossy())
        ),
        Block::Table(rows) => table(rows),
        Block::Source(excerpt) => source(excerpt),
        Block::Tree(trees) => {
            let line = |(lead, label): (String, &[Entry])| {
                lead + &label.iter().map(styled).collect::<Vec<_>>().join("  ") + "\n"
            };
            listing(&Tree::outline(trees).into_iter().map(line).collect::<String>())
        }
        Block::Image { mime, bytes, width, description } => format!(
            r#"<div style="margin:4px 0"><img src="data:{mime};base64,{}" width="{width}" alt="{}"></div>"#,
            base64::engine::general_purpose::STANDARD.encode(bytes),
            encode_double_quoted_attribute(description)
        ),
        Block::Scene(name, still) => format!(
            r#"<div data-scene="{}">{}</div>"#,
            encode_double_quoted_attribute(name),
            one(still, folded)
        ),
        Block::Fold { summary, blocks } => fold(&sentence(summary), &all(blocks, folded)),
        Block::Spoiler { name, blocks } if folded => {
            fold(&format!("{name} (look for yourself first)"), &all(blocks, folded))
        }
        Block::Spoiler { blocks, .. } => all(blocks, folded),
        Block::Panel(tone, blocks) => format!(
            r#"<div style="margin:8px 0;padding:2px 0 2px 12px;border-left:4px solid rgb({})">{}</div>"#,
            rgb(*tone),
            all(blocks, folded)
        ),
    }
}

fn sentence(text: &str) -> String {
    // The linker's `name' has no closing backtick, and is left alone.
    if text.matches('`').count() % 2 == 1 {
        return encode_text(text).into_owned();
    }
    let part = |(index, part): (usize, &str)| match index % 2 {
        0 => encode_text(part).into_owned(),
        _ => format!("<code>{}</code>", encode_text(part)),
    };
    text.split('`').enumerate().map(part).collect()
}

fn toned(tone: Tone, html: String) -> String {
    if tone == Tone::Plain {
        html
    } else {
        format!(r#"<b style="color:rgb({})">{html}</b>"#, rgb(tone))
    }
}

fn note(html: &str) -> String {
    format!(r#"<div style="margin:4px 0 2px 0;font-size:90%;color:rgb({GREY})">{html}</div>"#)
}

fn listing(html: &str) -> String {
    format!(r#"<pre style="{LISTING};white-space:pre-wrap;word-break:normal">{html}</pre>"#)
}

/// For code, which scrolls: wrapped, its indentation and numbers would be lost.
fn wide_listing(attributes: &str, html: &str) -> String {
    format!(r#"<pre style="{LISTING};white-space:pre"{attributes}>{html}</pre>"#)
}

fn fold(summary: &str, html: &str) -> String {
    format!(
        r#"<details style="margin:4px 0"><summary style="color:rgb({GREY})">{summary}</summary>{html}</details>"#
    )
}

fn shaded(tone: Tone, html: &str) -> String {
    format!("<span style=\"background-color:rgba({},0.25)\">{html}</span>\n", rgb(tone))
}

fn diff_line(line: &str) -> String {
    let html = encode_text(line);
    match line.chars().next() {
        _ if ["--- ", "+++ ", "@@"].iter().any(|start| line.starts_with(start)) => {
            format!("<span style=\"color:rgb({GREY})\">{html}</span>\n")
        }
        Some('+') => shaded(Tone::Good, &html),
        Some('-') => shaded(Tone::Bad, &html),
        _ => format!("{html}\n"),
    }
}

fn source(excerpt: &Excerpt) -> String {
    let line = |(marked, margin, text): (bool, String, &str)| {
        let html = format!(
            r#"<span style="color:rgb({GREY})">{}</span><span class="haloscope-code">{}</span>"#,
            encode_text(&margin),
            encode_text(text)
        );
        if marked { shaded(Tone::Warning, &html) } else { html + "\n" }
    };
    let lines: String = excerpt.numbered().map(line).collect();
    let file = format!(r#" data-file="{}""#, encode_double_quoted_attribute(&excerpt.file));
    note(&encode_text(&excerpt.caption))
        + &if lines.is_empty() { lines } else { wide_listing(&file, &lines) }
}

fn styled(entry: &Entry) -> String {
    let html = match entry.form {
        Form::Sentence => sentence(&entry.text),
        _ => encode_text(&entry.text).into_owned(),
    };
    toned(entry.tone, html)
}

fn table(table: &Table) -> String {
    const CELL: &str =
        "text-align:left;vertical-align:top;padding:3px 10px;white-space:pre-wrap;max-width:60em";
    let header: String = table
        .header
        .iter()
        .map(|text| format!(r#"<th style="{CELL}">{}</th>"#, encode_text(text)))
        .collect();
    let entry = |entry: &Entry| {
        let font = if entry.form == Form::Code { ";font-family:monospace" } else { "" };
        // In a wide table, even `y = 2` would be broken.
        let unbroken = if entry.text.len() <= 12 { ";white-space:pre" } else { "" };
        format!(r#"<td style="{CELL}{font}{unbroken}">{}</td>"#, styled(entry))
    };
    let rows: String = table
        .rows
        .iter()
        .map(|row| format!("<tr>{}</tr>", row.iter().map(entry).collect::<String>()))
        .collect();
    let header =
        if header.is_empty() { header } else { format!("<thead><tr>{header}</tr></thead>") };
    format!(
        r#"<table style="margin:4px 0;table-layout:auto">{header}<tbody>{rows}</tbody></table>"#
    )
}

/// Raw HTML comes out as text, and only web and relative links stay links.
pub fn markdown(text: &str) -> String {
    let events = Parser::new_ext(text, Options::ENABLE_TABLES).map(|event| match event {
        Event::Html(html) | Event::InlineHtml(html) => Event::Text(html),
        Event::Start(Tag::HtmlBlock) => Event::Start(Tag::Paragraph),
        Event::End(TagEnd::HtmlBlock) => Event::End(TagEnd::Paragraph),
        Event::Start(Tag::Link { link_type, dest_url, title, id })
            if dest_url.contains(':') && !dest_url.starts_with("http") =>
        {
            Event::Start(Tag::Link { link_type, dest_url: "".into(), title, id })
        }
        event => event,
    });
    let mut html = String::new();
    pulldown_cmark::html::push_html(&mut html, events);
    html
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_block_lets_markup_through() {
        let evil = || "<script>x</script>\"".to_owned();
        let mut rows = Table::new([evil()]);
        rows.row([evil()]);
        let blocks = [
            Block::Headline(Tone::Bad, format!("`{}`", evil())),
            Block::Text(evil()),
            Block::Note(evil()),
            Block::Code(evil()),
            Block::Diff(format!("+{}", evil())),
            Block::Markdown(format!("{}\n\n[a](javascript:x)", evil())),
            rows.into(),
            Excerpt::of(evil(), &evil(), 1..=1).into(),
            Block::Tree(vec![Tree { label: vec![evil().into()], children: Vec::new() }]),
            Block::Image { mime: "image/png", bytes: Vec::new(), width: 1, description: evil() },
            Block::Fold { summary: evil(), blocks: Vec::new() },
        ];
        let html = render(&blocks, true, evil().as_ref());
        assert!(!html.contains("<script") && !html.contains("javascript:"), "{html}");
        assert_eq!(html.matches("&lt;script").count(), 15);
        assert_eq!(detached(&html).matches("&lt;script").count(), 14);
    }
}
