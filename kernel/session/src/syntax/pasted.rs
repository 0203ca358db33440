//! Undoes what word processors do to a command in a handout. Straight quotes protect their content,
//! so that a name with such characters can still be typed.

use anyhow::{Context, Result};
use haloscope_host::text::typeset;

/// Word makes the first of one hyphen, and LaTeX of two. The second is always two.
const LONG_DASHES: [char; 2] = ['\u{2013}', '\u{2014}'];

pub fn is_blank(character: char) -> bool {
    character.is_whitespace() || typeset(character).is_some_and(|(_, typed)| typed.is_empty())
}

/// Leaves a long dash that starts a word for [`with_hyphens`].
pub fn as_typed(pasted: &str) -> String {
    let mut typed = String::new();
    for (bare, quoted) in pieces(pasted) {
        for (at, character) in bare.char_indices() {
            let after = &bare[at + character.len_utf8()..];
            let is_apostrophe = character == '\u{2019}'
                && typed.ends_with(char::is_alphabetic)
                && after.starts_with(char::is_alphabetic);
            let is_doubtful = LONG_DASHES.contains(&character)
                && (typed.is_empty() || typed.ends_with(char::is_whitespace))
                && option_name(after).len() > 1;
            match typeset(character).filter(|_| !is_apostrophe && !is_doubtful) {
                Some((_, plain)) => typed += plain,
                None => typed.push(character),
            }
        }
        typed += quoted;
    }
    typed
}

/// `hyphens` tells how many go before a name, if it knows.
pub fn with_hyphens(typed: &str, hyphens: impl Fn(&str) -> Option<usize>) -> Result<String> {
    let mut settled = String::new();
    for (bare, quoted) in pieces(typed) {
        let mut copied = 0;
        for (at, dash) in bare.match_indices(LONG_DASHES) {
            let name = option_name(&bare[at + dash.len()..]);
            let count = hyphens(name).or(dash.ends_with(LONG_DASHES[1]).then_some(2));
            let count = count.with_context(|| {
                format!("`{dash}{name}` starts with a long dash, as text pasted from a handout does. Type -{name} or --{name}.")
            })?;
            settled.extend([&bare[copied..at], &"--"[..count]]);
            copied = at + dash.len();
        }
        settled.extend([&bare[copied..], quoted]);
    }
    Ok(settled)
}

fn option_name(text: &str) -> &str {
    let rest = text.trim_start_matches(|c: char| c.is_ascii_lowercase() || c == '-');
    if text.starts_with('-') { "" } else { &text[..text.len() - rest.len()] }
}

/// Each stretch outside straight quotes, with the quotation that follows it.
fn pieces(mut rest: &str) -> impl Iterator<Item = (&str, &str)> {
    std::iter::from_fn(move || {
        let quotation = rest
            .match_indices(['\'', '"'])
            .find_map(|(open, quote)| Some((open, open + rest[open + 1..].find(quote)? + 2)));
        let (open, end) = quotation.unwrap_or((rest.len(), rest.len()));
        let piece = (&rest[..open], &rest[open..end]);
        rest = &rest[end..];
        (end > 0).then_some(piece)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(pasted: &str) -> Result<String> {
        with_hyphens(&as_typed(pasted), |name| (name == "ranks").then_some(2))
    }

    #[test]
    fn a_handouts_punctuation_is_undone() {
        let pasted = "–n\u{a0}4 –ranks 0–3 —own –-x ‑‑ab „a b“ ‘c’ –O2\u{200b}";
        assert_eq!(read(pasted).unwrap(), "-n 4 --ranks 0-3 --own --x --ab \"a b\" 'c' -O2");
    }

    #[test]
    fn names_keep_their_punctuation() {
        for text in ["Bob’s", "'a –bc “d”' \"e\u{202f}f\""] {
            assert_eq!(read(text).unwrap(), text);
        }
    }

    #[test]
    fn one_hyphen_or_two_is_not_guessed() {
        assert!(read("a.c –lm").unwrap_err().to_string().ends_with("Type -lm or --lm."));
    }
}
