//! From statements to tokens, and the brackets among those.

use crate::lines::{Dialect, FixedForm, LineKind, read};

const PAIRS: [&str; 8] = ["**", "//", "==", "/=", "<=", ">=", "=>", "::"];

/// In lower case, without comments, and with its continuation lines joined.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Sentence {
    /// Empty for the source itself; otherwise as the preprocessor names it.
    pub file: String,
    pub line: u32,
    pub last_line: u32,
    pub label: Option<u32>,
    /// Nothing but a label comes before it on its line.
    pub starts_its_line: bool,
    pub tokens: Vec<String>,
}

pub fn sentences(source: &str, fixed: FixedForm) -> Vec<Sentence> {
    let lines = read("", source, Dialect::Standard(fixed)).into_iter();
    let all = lines.filter(|line| line.kind == LineKind::Code).map(|line| {
        let mut tokens = tokens(&line.text.to_ascii_lowercase());
        let label = tokens.first().and_then(|first| first.parse().ok());
        tokens.drain(..usize::from(label.is_some()));
        let (file, last_line, starts_its_line) =
            (line.place.file.to_string(), line.last_line, line.starts_its_line);
        Sentence { file, line: line.place.line, last_line, label, starts_its_line, tokens }
    });
    all.filter(|sentence| !sentence.tokens.is_empty()).collect()
}

pub fn is_name(token: &str) -> bool {
    token.starts_with(|c: char| c.is_ascii_alphabetic())
}

pub fn is_word(letter: char) -> bool {
    letter.is_ascii_alphanumeric() || letter == '_' || letter == '$'
}

/// The length of `.and.` or the like at the start of `text`.
fn dotted(text: &str) -> Option<usize> {
    let (word, _) = text.strip_prefix('.')?.split_once('.')?;
    (!word.is_empty() && word.chars().all(|it| it.is_ascii_alphabetic())).then_some(word.len() + 2)
}

fn number_length(text: &str) -> usize {
    let ends = |&(at, letter): &(usize, char)| match letter {
        '.' => dotted(&text[at..]).is_some(),
        '+' | '-' => {
            !text[..at].ends_with(['e', 'E', 'd', 'D', 'q', 'Q']) || text[..at].contains('_')
        }
        _ => !is_word(letter),
    };
    text.char_indices().find(ends).map_or(text.len(), |(at, _)| at)
}

/// A doubled quote stays inside the string.
fn string_length(text: &str) -> Option<usize> {
    let quote = &text[..1];
    let mut end = 0;
    while text[end..].starts_with(quote) {
        end += text[end + 1..].find(quote)? + 2;
    }
    Some(end)
}

/// The length of the token at the start of `text`. `None` for a string that does not end.
pub fn length(text: &str) -> Option<usize> {
    let word = text.find(|it| !is_word(it)).unwrap_or(text.len());
    // As in `z'ff'` and `c_char_"a"`, but not `print'(a)'`.
    let prefix = if word == 1 || text[..word].ends_with('_') { word } else { 0 };
    Some(if text[prefix..].starts_with(['\'', '"']) {
        prefix + string_length(&text[prefix..])?
    } else if text.trim_start_matches('.').starts_with(|it: char| it.is_ascii_digit()) {
        number_length(text).max(1)
    } else if word > 0 {
        word
    } else if let Some(length) = dotted(text) {
        length + if text[length..].starts_with('_') { number_length(&text[length..]) } else { 0 }
    } else if PAIRS.iter().any(|pair| text.starts_with(pair)) {
        2
    } else {
        text.chars().next()?.len_utf8()
    })
}

fn tokens(mut text: &str) -> Vec<String> {
    let mut found = Vec::new();
    while !text.trim_start().is_empty() {
        text = text.trim_start();
        let is_bracket = text.starts_with("(/") || text.starts_with("/)");
        let (token, rest) =
            text.split_at(if is_bracket { 2 } else { length(text).unwrap_or(text.len()) });
        // What a string says never matters here.
        found.push(if token.contains(['\'', '"']) { "\"\"" } else { token }.to_owned());
        text = rest;
    }
    // `enddo` and `end do` are the same, also behind a label.
    let at = usize::from(found.first().is_some_and(|word| word.parse::<u32>().is_ok()));
    let joined = ["end", "else", "go", "select", "error"].into_iter().find_map(|word| {
        let rest = found.get(at)?.strip_prefix(word)?;
        let follows = "do if to case type where select subroutine function program module interface associate block forall stop procedure";
        let is_assigned = found.get(at + 1).is_some_and(|next| next == "=");
        (follows.split(' ').any(|known| known == rest) && !is_assigned).then(|| [word.to_owned(), rest.to_owned()])
    });
    if let Some(words) = joined {
        found.splice(at..=at, words);
    }
    found
}

/// How a token changes the depth of brackets.
fn nesting(token: &str) -> i32 {
    match token {
        "(" | "[" | "(/" => 1,
        ")" | "]" | "/)" => -1,
        _ => 0,
    }
}

/// How deeply its brackets nest.
pub fn depth(tokens: &[String]) -> i32 {
    let mut depth = 0;
    let after = |token: &String| {
        depth += nesting(token);
        depth
    };
    tokens.iter().map(after).max().unwrap_or(0)
}

/// The places of the tokens that no bracket encloses, brackets left out.
pub fn outer(tokens: &[String]) -> impl DoubleEndedIterator<Item = usize> + use<> {
    let mut depth = 0;
    let is_outer = |&at: &usize| {
        depth += nesting(&tokens[at]);
        depth == 0 && nesting(&tokens[at]) == 0
    };
    (0..tokens.len()).filter(is_outer).collect::<Vec<_>>().into_iter()
}

pub fn find(tokens: &[String], wanted: &str) -> Option<usize> {
    outer(tokens).find(|&at| tokens[at] == wanted)
}

pub fn split<'a>(mut tokens: &'a [String], separator: &str) -> Vec<&'a [String]> {
    let mut parts = Vec::new();
    while let Some(at) = find(tokens, separator) {
        parts.push(&tokens[..at]);
        tokens = &tokens[at + 1..];
    }
    parts.extend((!tokens.is_empty() || !parts.is_empty()).then_some(tokens));
    parts
}

/// What the bracket at the start encloses, and what follows it.
pub fn bracketed(tokens: &[String]) -> Option<(&[String], &[String])> {
    let mut depth = 0;
    let close = tokens.iter().position(|token| {
        depth += nesting(token);
        depth <= 0
    })?;
    (close > 0).then(|| (&tokens[1..close], &tokens[close + 1..]))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(source: &str, fixed: FixedForm) -> Vec<String> {
        let show = |each: Sentence| {
            format!("{}-{} {:?} {}", each.line, each.last_line, each.label, each.tokens.join(" "))
        };
        sentences(source, fixed).into_iter().map(show).collect()
    }

    #[test]
    fn free_form_joins_lines_and_splits_statements() {
        let source = "\u{feff}X = 1.e-3_dp + & ! why\r\n! aside\r\n  & y; IF (1.EQ.k) s = 'a;''!&\n &b'\n# 40 \"b.h\"\n10 ENDDO\n";
        let expected = [
            "1-3 None x = 1.e-3_dp + y",
            "3-4 None if ( 1 .eq. k ) s = \"\"",
            "40-40 Some(10) end do",
        ];
        assert_eq!(read(source, None), expected);
    }

    #[test]
    fn fixed_form_goes_by_columns() {
        let source = format!("C note\n{:72}SEQ00010\n     & + 2\n20\tCONTINUE\n", "      A = 1");
        assert_eq!(read(&source, Some(72)), ["2-3 None a = 1 + 2", "4-4 Some(20) continue"]);
    }
}
