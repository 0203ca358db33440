//! What a replay will lack, in words.

use std::collections::{BTreeMap, BTreeSet};

use haloscope_report::counted;

use super::journal::{Entry, Gap};
use super::layout::Layout;

const MOST_NAMED: usize = 5;

fn list<'a>(names: impl ExactSizeIterator<Item = &'a String>) -> String {
    let more = names.len().saturating_sub(MOST_NAMED);
    let named = Vec::from_iter(names.take(MOST_NAMED).map(|name| format!("`{name}`"))).join(", ");
    if more > 0 { format!("{named} and {more} more") } else { named }
}

pub fn describe(entries: &[Entry], layout: &Layout) -> Vec<String> {
    let mut files: BTreeMap<&Gap, BTreeSet<String>> = BTreeMap::new();
    for (path, gap) in entries.iter().flat_map(|entry| &entry.gaps) {
        files.entry(gap).or_default().insert(layout.name(path));
    }
    let mut gaps: Vec<_> =
        files.iter().map(|(gap, names)| sentence(gap, &list(names.iter()))).collect();
    let variables: BTreeSet<_> = entries.iter().flat_map(|entry| &entry.variables).collect();
    if !variables.is_empty() {
        gaps.push(format!(
            "The values of inherited variables are not exported, and the work may read {}. Set one with `%env` to pass it on.",
            list(variables.into_iter())
        ));
    }
    if entries.iter().any(|entry| entry.code.contains(super::scrub::HIDDEN)) {
        gaps.push(
            "A secret that was typed in a cell is `[hidden]`; a replay needs its own.".into(),
        );
    }
    if entries.iter().any(|entry| entry.interrupted) {
        gaps.push("An interrupt cannot be replayed: those cells, and the looks that follow them, are shown but skipped.".into());
    }
    let outside: BTreeSet<_> = entries.iter().flat_map(|entry| layout.outside(entry)).collect();
    if !outside.is_empty() {
        let names: Vec<_> = outside.iter().map(|path| layout.name(path)).collect();
        gaps.push(format!(
            "Cells that change files outside the work's folder are shown, and not run: {}.",
            list(names.iter())
        ));
    }
    gaps
}

fn sentence(gap: &Gap, names: &str) -> String {
    let left_out = |why: &str| format!("Left out, because {why}: {names}.");
    match gap {
        Gap::PrivateName => left_out("the name says that it may hold a secret"),
        Gap::HasSecret(variable) => left_out(&format!("the value of `{variable}` is in it")),
        Gap::TooLarge => left_out("it is too large"),
        Gap::Compiled => left_out("it is compiled, and no recorded cell has built it"),
        Gap::Overwritten => left_out("the cell that read it also changed it"),
        Gap::Elsewhere => left_out("it lies outside the work's folder, and nothing names it"),
        Gap::Browsed(tool) => left_out(&format!("only `{tool}` read it, and nothing names it")),
        Gap::Unread => left_out("only a wildcard names it, and nothing read it"),
        Gap::Unseen => {
            format!("Not all that was read could be seen, so inputs may be missing: {names}.")
        }
        Gap::AbsolutePath => format!(
            "Your folder's full path is in {names}. It is exported unchanged, so a replay will use that folder."
        ),
        Gap::EarlierStages(passed) => format!(
            "The record of the lab in {names} starts after {}. The export has the files as they were then, without the cells.",
            counted(*passed, "passed stage")
        ),
    }
}
