//! A magic's arguments, split as a shell would split them.

use std::iter::Peekable;
use std::ops::Range;
use std::str::CharIndices;

use anyhow::{Result, bail};
use haloscope_host::Host;
use haloscope_host::text::check_expression;

use super::pasted;

const SHELL_OPERATORS: [&str; 10] = ["|", "||", "&", "&&", ";", ">", ">>", "2>", "2>&1", "&>"];

/// Splits `line`, and expands `~`, `$NAME` and wildcards outside quotes.
pub fn split(line: &str, host: &Host) -> Result<Vec<String>> {
    let mut words = Vec::new();
    let mut rest = line.trim_start();
    while !rest.is_empty() && !rest.starts_with('#') {
        let word = Word::read(rest, host)?;
        let typed = &rest[..word.length];
        if SHELL_OPERATORS.contains(&typed) {
            bail!(
                "a magic is not run by a shell, so `{typed}` does nothing here. Use a !command, or put it in quotes."
            );
        }
        rest = rest[word.length..].trim_start();
        let vanishes = word.text.is_empty() && typed.starts_with('$');
        words.extend(
            word.matches(host).unwrap_or_else(|| vec![word.text]).into_iter().filter(|_| !vanishes),
        );
    }
    Ok(words)
}

/// For a magic that takes an expression: its options as words, and all else as typed.
pub fn split_around_expression(
    line: &str,
    command: &clap::Command,
    host: &Host,
) -> Result<Vec<String>> {
    let mut words = Vec::new();
    let mut expression = String::new();
    // Before anything but an option, a long dash is a minus.
    let line = pasted::with_hyphens(line, |name| Some(1 + usize::from(has_option(command, name))))?;
    let mut rest = line.as_str();
    while let Some((span, values)) = next_option(rest, command) {
        expression += &rest[..span.start];
        rest = &rest[span.start..];
        for _ in 0..=values {
            if !rest.is_empty() {
                let word = Word::read(rest, host)?;
                rest = rest[word.length..].trim_start();
                words.push(word.text);
            }
        }
    }
    expression += rest;
    check_expression(&expression)?;
    if !expression.trim().is_empty() {
        words.extend(["--".to_owned(), expression.trim().to_owned()]);
    }
    Ok(words)
}

pub fn has_option(command: &clap::Command, long: &str) -> bool {
    let mut names =
        command.get_arguments().flat_map(clap::Arg::get_long_and_visible_aliases).flatten();
    long == "help"
        || names.any(|name| name == long)
        || command.get_subcommands().any(|inner| has_option(inner, long))
}

/// The first word outside quotes that is an option, with the number of values that follow it.
fn next_option(line: &str, command: &clap::Command) -> Option<(Range<usize>, usize)> {
    let mut quote = None;
    let mut after_space = true;
    for (at, character) in line.char_indices() {
        if quote.is_none() && after_space && character == '-' {
            let word = line[at..].split_whitespace().next()?;
            let name = word.split('=').next()?;
            let known = command.get_arguments().find(|argument| {
                argument.get_long().is_some_and(|long| name.strip_prefix("--") == Some(long))
                    || argument
                        .get_short()
                        .is_some_and(|short| short != 'h' && word == format!("-{short}"))
            });
            // An unknown long option is more likely a typo than a decrement, and clap suggests.
            let misspelt = name.strip_prefix("--").is_some_and(|long| {
                long.len() > 2 && long.chars().all(|c| c.is_ascii_lowercase() || c == '-')
            });
            if known.is_some() || misspelt {
                let takes_value =
                    known.is_some_and(|argument| argument.get_action().takes_values());
                return Some((at..at + word.len(), usize::from(takes_value && name == word)));
            }
        }
        if "\"'".contains(character) && quote.is_none_or(|open| open == character) {
            quote = quote.xor(Some(character));
        }
        after_space = character.is_whitespace();
    }
    None
}

#[derive(Default)]
struct Word {
    text: String,
    /// The text with everything but its unquoted wildcards escaped.
    pattern: String,
    has_wildcard: bool,
    /// Bytes of the line that it took.
    length: usize,
}

impl Word {
    fn read(line: &str, host: &Host) -> Result<Word> {
        let mut word = Word { length: line.len(), ..Word::default() };
        let mut characters = line.char_indices().peekable();
        let mut quote = None;
        while let Some((at, character)) = characters.next() {
            let next = characters.peek().map(|&(_, next)| next);
            match (quote, character) {
                (Some(open), _) if open == character => quote = None,
                (None, '\'' | '"') => quote = Some(character),
                (None, _) if character.is_whitespace() => {
                    word.length = at;
                    break;
                }
                (None, '~')
                    if at == 0 && next.is_none_or(|next| next == '/' || next.is_whitespace()) =>
                {
                    word.push(host.variable("HOME").unwrap_or("~"));
                }
                (None | Some('"'), '\\')
                    if next.is_some_and(|next| quote.is_none() || "\"\\$".contains(next)) =>
                {
                    word.push(&String::from_iter(characters.next().map(|(_, escaped)| escaped)));
                }
                (None | Some('"'), '$')
                    if next
                        .is_some_and(|next| next.is_ascii_alphabetic() || "_{".contains(next)) =>
                {
                    word.push(host.variable(&variable_name(&mut characters)).unwrap_or_default());
                }
                (None, '*' | '?') => {
                    word.has_wildcard = true;
                    word.text.push(character);
                    word.pattern.push(character);
                }
                _ => word.push(character.encode_utf8(&mut [0; 4])),
            }
        }
        if let Some(open) = quote {
            bail!("the quote {open} is never closed in: {line}");
        }
        Ok(word)
    }

    fn push(&mut self, literal: &str) {
        self.text += literal;
        self.pattern += &glob::Pattern::escape(literal);
    }

    /// As in a shell, a wildcard that matches nothing stands for itself.
    fn matches(&self, host: &Host) -> Option<Vec<String>> {
        self.has_wildcard.then_some(())?;
        let folder = glob::Pattern::escape(&host.directory.to_string_lossy());
        let pattern = std::path::Path::new(&folder).join(&self.pattern);
        let options =
            glob::MatchOptions { require_literal_leading_dot: true, ..glob::MatchOptions::new() };
        let paths = glob::glob_with(&pattern.to_string_lossy(), options).ok()?.flatten();
        let found: Vec<_> = paths.map(|path| host.shorten(&path).display().to_string()).collect();
        (!found.is_empty()).then_some(found)
    }
}

fn variable_name(characters: &mut Peekable<CharIndices>) -> String {
    let braced = characters.next_if(|&(_, c)| c == '{').is_some();
    let name =
        std::iter::from_fn(|| characters.next_if(|&(_, c)| c.is_ascii_alphanumeric() || c == '_'));
    let name = name.map(|(_, character)| character).collect();
    characters.next_if(|&(_, c)| braced && c == '}');
    name
}

#[cfg(test)]
mod tests {
    use super::*;

    fn host(directory: &std::path::Path) -> Host {
        let environment =
            [("HOME", "/h"), ("N", "4 5")].map(|(name, value)| (name.into(), value.into())).into();
        Host { environment, ..haloscope_host::Host::default().in_folder(directory) }
    }

    #[test]
    fn quotes_escapes_and_variables() {
        let words =
            split(r#"a\ b "c $N" '$N' ~/x ${N}y $UNSET "" 5$ # no"#, &host("/".as_ref())).unwrap();
        assert_eq!(words, ["a b", "c 4 5", "$N", "/h/x", "4 5y", "", "5$"]);
        assert!(split("'open", &host("/".as_ref())).is_err());
        assert!(split("./a > out", &host("/".as_ref())).is_err());
    }

    #[test]
    fn wildcards_match_only_outside_quotes() {
        let folder = tempfile::Builder::new().prefix("a [b]").tempdir().unwrap();
        ["b.c", "a.c", ".c"]
            .iter()
            .for_each(|name| std::fs::write(folder.path().join(name), "").unwrap());
        assert_eq!(
            split("*.c '*.c' *.f", &host(folder.path())).unwrap(),
            ["a.c", "b.c", "*.c", "*.f"]
        );
    }

    #[test]
    fn an_expression_is_left_as_typed() {
        let command =
            clap::Command::new("print").arg(clap::arg!(--ranks <R>)).arg(clap::arg!(--log));
        let words = |line| split_around_expression(line, &command, &host("/".as_ref())).unwrap();
        assert_eq!(
            words(r#"--log m["a --log"] * -x --ranks '0, 1'"#),
            ["--log", "--ranks", "0, 1", "--", r#"m["a --log"] * -x"#]
        );
        assert_eq!(words("--i + $pc --ranks=2"), ["--ranks=2", "--", "--i + $pc"]);
    }
}
