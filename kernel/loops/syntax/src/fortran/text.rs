//! From lines of Fortran to statements, and from statements to tokens.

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

/// The last column of fixed form, if the source is in that form.
pub type FixedForm = Option<usize>;

pub fn sentences(source: &str, fixed: FixedForm) -> Vec<Sentence> {
    let mut reader = Reader::default();
    let (mut file, mut number) = (String::new(), 0);
    for line in source.trim_start_matches('\u{feff}').lines() {
        number = u32::saturating_add(number, 1);
        if let Some(marker) = line.strip_prefix('#') {
            if let Some((Ok(next), name)) =
                marker.trim().split_once(' ').map(|(n, name)| (n.parse::<u32>(), name))
            {
                (number, file) =
                    (next.saturating_sub(1), name.split('"').nth(1).unwrap_or_default().to_owned());
            }
            continue;
        }
        let Some((continues, text)) = reader.content(&with_openmp(line, fixed), fixed) else {
            continue;
        };
        if !continues {
            reader.finish();
            reader.open = Sentence {
                file: file.clone(),
                line: number,
                starts_its_line: true,
                ..Sentence::default()
            };
        }
        reader.open.last_line = number;
        reader.take(&text, fixed.is_none());
    }
    reader.finish();
    reader.done
}

/// A line behind `!$` is a comment only as long as there are no threads.
fn with_openmp(line: &str, fixed: FixedForm) -> String {
    let (text, marks) = if fixed.is_some() { (line, "!cC*") } else { (line.trim_start(), "!") };
    let rest =
        text.strip_prefix(|mark| marks.contains(mark)).and_then(|rest| rest.strip_prefix('$'));
    rest.filter(|rest| rest.starts_with([' ', '&']))
        .map_or(line.to_owned(), |rest| format!("  {rest}"))
}

#[derive(Default)]
struct Reader {
    done: Vec<Sentence>,
    open: Sentence,
    text: String,
    quote: Option<char>,
    is_continued: bool,
}

impl Reader {
    /// Whether the line continues a statement, and its text; nothing for a comment.
    fn content(&self, line: &str, fixed: FixedForm) -> Option<(bool, String)> {
        let trimmed = line.trim_start();
        let Some(width) = fixed else {
            let text = trimmed.strip_prefix('&').filter(|_| self.is_continued).unwrap_or(line);
            return (!trimmed.is_empty() && !trimmed.starts_with('!'))
                .then(|| (self.is_continued, text.to_owned()));
        };
        let line = match line.split_once('\t').filter(|(label, _)| label.len() < 6) {
            Some((label, rest)) if rest.starts_with(|c: char| ('1'..='9').contains(&c)) => {
                format!("{label:5}{rest}")
            }
            Some((label, rest)) => format!("{label:6}{rest}"),
            None => line.to_owned(),
        };
        let columns: Vec<_> = line.chars().take(width).collect();
        let first = columns.iter().position(|c| !c.is_whitespace())?;
        if "cCdD*".contains(columns[0]) || (columns[first] == '!' && first != 5) {
            return None;
        }
        let continues = columns.get(5).is_some_and(|mark| !" 0".contains(*mark));
        let label = columns.iter().take(5).chain(&[' ']).filter(|_| !continues);
        Some((continues, label.chain(columns.iter().skip(6)).collect()))
    }

    fn take(&mut self, text: &str, is_free: bool) {
        self.is_continued = false;
        for (at, character) in text.char_indices() {
            let rest = text[at + character.len_utf8()..].trim_start();
            match (character, self.quote) {
                ('&', quote)
                    if is_free
                        && (rest.is_empty() || (quote.is_none() && rest.starts_with('!'))) =>
                {
                    self.is_continued = true;
                    return;
                }
                // What a string says never matters here.
                (_, Some(quote)) => self.quote = (character != quote).then_some(quote),
                ('\'' | '"', None) => {
                    self.quote = Some(character);
                    self.text.push('"');
                }
                ('!', None) => return,
                (';', None) => {
                    let next = Sentence {
                        line: self.open.last_line,
                        starts_its_line: false,
                        ..self.open.clone()
                    };
                    self.finish();
                    self.open = next;
                }
                _ => self.text.push(character.to_ascii_lowercase()),
            }
        }
    }

    fn finish(&mut self) {
        let mut sentence = std::mem::take(&mut self.open);
        sentence.tokens = tokens(&std::mem::take(&mut self.text));
        self.quote = None;
        sentence.label = sentence.tokens.first().and_then(|first| first.parse().ok());
        sentence.tokens.drain(..usize::from(sentence.label.is_some()));
        self.done.extend((!sentence.tokens.is_empty()).then_some(sentence));
    }
}

pub fn is_name(token: &str) -> bool {
    token.starts_with(|c: char| c.is_ascii_alphabetic())
}

fn tokens(mut text: &str) -> Vec<String> {
    let is_word = |c: char| c.is_ascii_alphanumeric() || c == '_' || c == '$';
    let run = |text: &str, belongs: &dyn Fn(char) -> bool| {
        text.find(|c| !belongs(c)).unwrap_or(text.len())
    };
    // The length of `.and.` or its like.
    let dotted = |text: &str| {
        let letters = run(text.strip_prefix('.')?, &|c| c.is_ascii_alphabetic());
        (letters > 0 && text[letters + 1..].starts_with('.')).then_some(letters + 2)
    };
    let mut found = Vec::new();
    while let Some(first) = {
        text = text.trim_start();
        text.chars().next()
    } {
        let length = if let Some(length) = dotted(text) {
            length
                + if text[length..].starts_with('_') { run(&text[length..], &is_word) } else { 0 }
        } else if first.is_ascii_digit() || first == '.' {
            let mut end = run(text, &|c| c.is_ascii_digit());
            end += usize::from(text[end..].starts_with('.') && dotted(&text[end..]).is_none());
            end += run(&text[end..], &is_word);
            let has_sign = text[..end].ends_with(['e', 'd', 'q'])
                && !text[..end].contains('_')
                && text[end..].starts_with(['+', '-']);
            if has_sign { end + 1 + run(&text[end + 1..], &is_word) } else { end }
        } else if is_word(first) {
            run(text, &is_word)
        } else if first == '"' {
            run(text, &|c| c == '"')
        } else {
            let pairs = ["**", "//", "==", "/=", "<=", ">=", "=>", "::", "(/", "/)"];
            if pairs.iter().any(|pair| text.starts_with(pair)) { 2 } else { first.len_utf8() }
        };
        found.push(text[..length].to_owned());
        text = &text[length..];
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
