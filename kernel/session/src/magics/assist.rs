//! Help while typing: Tab, Shift-Tab, and whether a console's input is finished.

use haloscope_report::Bundle;

use crate::magics;
use crate::magics::completion::{arguments, files, is_in_name};
use crate::session::Session;
use crate::syntax::{Cell, Statement};

/// The cursor's line up to the cursor, with where it starts.
fn line_before(code: &str, cursor: usize) -> (usize, &str) {
    let line = code[..cursor].rsplit('\n').next().unwrap_or_default().trim_start();
    (cursor - line.len(), line)
}

/// Where the text to replace starts, and what could replace it.
pub fn complete(session: &mut Session, code: &str, cursor: usize) -> (usize, Vec<String>) {
    if matches!(Cell::parse(code), Ok(Cell::Rust)) {
        return session.rust.complete(code, cursor, &session.output);
    }
    let (start, line) = line_before(code, cursor);
    // A backslash keeps a space inside a file's name.
    let gap = line.rmatch_indices(' ').map(|(at, _)| at).find(|&at| !line[..at].ends_with('\\'));
    let word = &line[gap.map_or(0, |at| at + 1)..];
    let first = line.split(' ').next().unwrap_or_default();
    let (word, mut matches) = match magics::find(first) {
        _ if line.starts_with('!') => (word, files(session, word)),
        _ if gap.is_none() && (line.starts_with('%') || code.is_empty()) => {
            let names = magics::all().map(|definition| definition.name.clone());
            // `%wri` finds `%%writefile` too.
            return (
                start,
                names
                    .filter(|name| name.starts_with(word) || name[1..].starts_with(word))
                    .collect(),
            );
        }
        Ok(definition) => arguments(session, definition, line, word),
        Err(_) => (word, Vec::new()),
    };
    matches.retain(|candidate| candidate.starts_with(word));
    matches.sort();
    matches.dedup();
    (cursor - word.len(), matches)
}

pub fn inspect(session: &mut Session, code: &str, cursor: usize) -> Option<Bundle> {
    let (start, before) = line_before(code, cursor);
    let first_word = |text: &'_ str| {
        text.split_whitespace().next().map(|word| word.trim_end_matches('?').to_owned())
    };
    let on_line = first_word(&code[start..]).filter(|word| word.starts_with('%'));
    let name = on_line.or_else(|| first_word(code).filter(|word| word.starts_with("%%")))?;
    let word_start = start + before.trim_end_matches(is_in_name).len();
    let word = code[word_start..]
        .split(|c| !is_in_name(c))
        .next()
        .filter(|word| !word.is_empty() && before.contains(' '));
    let particular = word
        .zip(magics::find(&name).ok())
        .and_then(|(word, definition)| (definition.inspect)(word, session));
    let report = particular.or_else(|| magics::help::describe(&name).ok())?;
    Some(report.bundle("help", &session.view()))
}

/// `None` where more typing cannot mend it.
pub fn is_complete(code: &str) -> Option<bool> {
    match Cell::parse(code).ok()? {
        // As in IPython, an empty line ends a cell magic.
        Cell::Statements(statements) => Some(match statements.as_slice() {
            [Statement::Magic(call)] if call.body.is_some() => code.ends_with("\n\n"),
            _ => !code.trim_end().ends_with('\\'),
        }),
        Cell::Rust => {
            let count = |brackets: [char; 3]| code.matches(brackets).count();
            Some(count(['(', '[', '{']) <= count([')', ']', '}']))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fuzz_completion_and_help() {
        let folder = tempfile::tempdir().unwrap();
        let host = haloscope_host::Host::default().in_folder(folder.path());
        let mut session =
            crate::open(host, haloscope_report::Output::new(Box::new(drop), Default::default()));
        let samples =
            ["%view --ranks 0 u\n%%writefile a\\ b", "!ls é\n%lab start sax", "%build --gpu v"];
        haloscope_fuzz::text(&samples, |text| {
            // Rust is for a worker to complete.
            if !matches!(Cell::parse(text), Ok(Cell::Rust)) {
                let middle = text.char_indices().map(|(at, _)| at).find(|at| 2 * at >= text.len());
                for cursor in middle.into_iter().chain([text.len()]) {
                    let (start, _) = complete(&mut session, text, cursor);
                    assert!(start <= cursor && text.is_char_boundary(start));
                    inspect(&mut session, text, cursor);
                }
            }
        });
    }
}
