//! Text files as people save them: reads them, or says what about the saving is in the way.

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};

/// A text file is read whole.
const LARGEST_FILE: u64 = 256 << 20;

/// The bytes of the text file that the user calls `shown`.
pub fn read(path: &Path, shown: &Path) -> Result<Vec<u8>> {
    let attempt = || {
        let file = path.metadata()?;
        // A pipe or a device may never end.
        ensure!(file.is_file(), "it is not a plain file");
        ensure!(
            file.len() <= LARGEST_FILE,
            "it has {} MiB, and the limit for text is {} MiB. Cut out the part that matters, with `!grep` or `!tail`.",
            file.len().div_ceil(1 << 20),
            LARGEST_FILE >> 20
        );
        let bytes = std::fs::read(path)?;
        refuse_utf16(&bytes).map(|()| bytes)
    };
    attempt().with_context(|| format!("cannot read {}{}", shown.display(), other_case(path)))
}

/// PowerShell's `>` writes it, and Notepad calls it Unicode.
pub fn refuse_utf16(bytes: &[u8]) -> Result<()> {
    let is_marked = matches!(bytes, [0xff, 0xfe, ..] | [0xfe, 0xff, ..]);
    ensure!(!is_marked, "it is saved as UTF-16. Save it as UTF-8.");
    Ok(())
}

/// For a file that is not there, an aside about one that Windows or macOS would take for it.
pub fn other_case(path: &Path) -> String {
    let lower = |path: &Path| path.to_string_lossy().to_lowercase();
    let folder = path.parent().filter(|_| !path.exists()).and_then(|folder| folder.read_dir().ok());
    let mut neighbours = folder.into_iter().flatten().flatten();
    neighbours
        .find(|other| other.path() != path && lower(&other.path()) == lower(path))
        .map_or(String::new(), |other| {
            format!(" (there is {}, but letter case counts)", other.file_name().display())
        })
}

/// What a word processor has made of a space, a quote or a hyphen, with what to type for it.
pub fn typeset(character: char) -> Option<(&'static str, &'static str)> {
    Some(match character {
        '\u{2018}'..='\u{201b}' => ("a curly quote", "'"),
        '\u{201c}'..='\u{201f}' => ("a curly quote", "\""),
        '\u{2010}'..='\u{2015}' | '\u{2212}' => ("a long dash", "-"),
        '\u{a0}' | '\u{2000}'..='\u{200a}' | '\u{202f}' => ("a non-breaking space", " "),
        '\u{ad}' | '\u{200b}' | '\u{2060}' | '\u{feff}' => ("an invisible character", ""),
        _ => return None,
    })
}

/// Names the first such character in a line of code that has failed.
pub fn blame_pasting(line: &str) -> Option<String> {
    let mut columns = (1..).zip(line.trim_start_matches('\u{feff}').chars());
    let (column, (name, _)) = columns.find_map(|(column, it)| Some((column, typeset(it)?)))?;
    Some(format!(
        "has {name} in column {column}, as text pasted from a handout does. Type it again."
    ))
}

/// For a tool whose messages are parsed. gettext heeds `LANGUAGE` even under `C.UTF-8`.
pub fn untranslated(command: &mut Command) -> &mut Command {
    command.env("LC_ALL", "C.UTF-8").env_remove("LANGUAGE")
}

/// gdb parses and evaluates by recursion, with no bound of its own.
const LONGEST_EXPRESSION: usize = 4096;

pub fn check_expression(expression: &str) -> Result<()> {
    let length = expression.trim().chars().count();
    ensure!(
        length <= LONGEST_EXPRESSION,
        "the expression has {length} characters, and the limit is {LONGEST_EXPRESSION}"
    );
    Ok(())
}
