//! From the journal to a notebook that needs nothing beside it.

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use haloscope_host::Host;
use haloscope_report::Publication;
use serde_json::json;

use super::journal::{Entry, Gap, Journal};
use super::layout::Layout;
use super::prose::Prose;
use super::writer::Writer;
use super::{VERSION, environment, gaps, magic_of, writes_source};
use crate::notebook::{self, Notebook};

pub struct Export {
    pub notebook: Notebook,
    /// The cells that the user ran.
    pub cells: usize,
    /// Those of them that earlier kernels ran.
    pub before_restart: usize,
    pub files: Vec<String>,
    /// What a replay will lack, each as a sentence.
    pub gaps: Vec<String>,
}

/// `shown` is what the running cell has published, and `hosts` are where the work has run.
pub fn assemble(
    journal: &Journal,
    shown: Vec<Publication>,
    hosts: Vec<String>,
    title: &str,
    host: &Host,
) -> Result<Export> {
    let so_far = |code: &str| {
        Vec::from_iter(code.lines().take_while(|line| magic_of(line) != "%export")).join("\n")
    };
    let mut entries = journal.entries(so_far, notebook::outputs(shown, 0, &Ok(())), host)?;
    entries.iter_mut().for_each(tidy);
    let count = |entries: &[Entry]| entries.iter().filter(|entry| !entry.code.is_empty()).count();
    let cells = count(&entries);
    ensure!(cells > 0, "no cell has run yet, so there is nothing to export");
    let restart = entries.iter().rposition(|entry| entry.follows_restart).unwrap_or(0);

    let layout = Layout::of(&entries, host.variable("HOME").map(PathBuf::from));
    entries.iter_mut().for_each(|entry| note_gaps(entry, &layout));
    let record = layout.scrubber("".as_ref()).json(&json!(environment::record(host)));
    let mut writer = Writer::new(&layout, title, &record);
    let mut prose = Prose::of(host);
    for entry in &entries {
        prose.before(&entry.code).iter().for_each(|text| writer.prose(&journal.scrubbed(text)));
        writer.add(entry);
    }

    let hosts = BTreeSet::from_iter(hosts);
    let notebook = Notebook(json!({
        "nbformat": 4, "nbformat_minor": 5, "cells": writer.cells,
        "metadata": {
            "kernelspec": {"name": notebook::KERNEL_NAME, "display_name": notebook::DISPLAY_NAME, "language": "rust"},
            "language_info": notebook::language_info(),
            "haloscope": {"version": VERSION, "environment": record, "hosts": hosts},
        },
    }));
    let (before_restart, gaps) = (count(&entries[..restart]), gaps::describe(&entries, &layout));
    Ok(Export { notebook, cells, before_restart, files: writer.files, gaps })
}

/// Drops ties to this kernel, earlier exports, and the `%cd` lines that only lead to where the work is.
fn tidy(entry: &mut Entry) {
    for html in entry.outputs.iter_mut().filter_map(|it| it.pointer_mut("/data/text~1html")) {
        *html = haloscope_report::html::detached(&notebook::joined(html)).into();
    }
    if entry.code.trim_start().starts_with("%%") {
        return;
    }
    if magic_of(&entry.code) == "%replay" {
        entry.follows_restart = true;
        (entry.code, entry.outputs) = Default::default();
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
        .retain(|output| !dropped.contains(&output["data"][haloscope_report::JSON_TYPE]["kind"]));
}

/// Adds those that only show once the whole work is known.
fn note_gaps(entry: &mut Entry, layout: &Layout) {
    // An empty file can stand in for one whose name the cell has given away already.
    let shown = format!("{}{}", entry.code, json!(entry.outputs));
    let is_unshown = |path: &mut PathBuf| {
        !shown.contains(&*path.file_name().unwrap_or_default().to_string_lossy())
            && !entry.touched.contains(path)
    };
    let unshown = entry.unread.extract_if(.., is_unshown).map(|path| (path, Gap::Unread));
    entry.gaps.extend(unshown);

    let has_path = |content: &[u8]| layout.is_named_in(&String::from_utf8_lossy(content));
    let edits = entry.edits.iter().filter(|edit| edit.new.as_deref().is_some_and(has_path));
    let body = entry.code.split_once('\n').filter(|_| writes_source(&entry.code));
    let typed = entry.changed.keys().filter(|_| body.is_some_and(|it| has_path(it.1.as_bytes())));
    let paths: Vec<_> = edits.map(|edit| &edit.path).chain(typed).cloned().collect();
    entry.gaps.extend(paths.into_iter().map(|path| (path, Gap::AbsolutePath)));
}
