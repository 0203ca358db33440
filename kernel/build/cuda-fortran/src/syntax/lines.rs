//! From the lines of a file to statements: comments, continuations, semicolons and line markers.

use std::fmt;
use std::rc::Rc;

/// An `include` that includes itself is left for gfortran to report.
const DEEPEST_INCLUDE: usize = 16;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Place {
    pub file: Rc<str>,
    pub line: u32,
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.file, self.line)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LineKind {
    Code,
    /// What follows `!$cuf`.
    Directive,
    /// An OpenMP line or the like, which gfortran gets as it is.
    Verbatim,
}

/// One statement on one line, placed where it began.
#[derive(Clone, Debug)]
pub struct Line {
    pub place: Place,
    pub kind: LineKind,
    pub text: String,
}

/// Gives the path and text of an included file, if it is to be expanded.
pub type Includer<'a> = &'a dyn Fn(&str) -> Option<(String, String)>;

pub fn read(file: &str, text: &str, includer: Includer) -> Vec<Line> {
    let mut reader = Reader { lines: Vec::new(), open: None, quote: None, includer };
    reader.file(file, text, 0);
    reader.close();
    reader.lines
}

struct Reader<'a> {
    lines: Vec<Line>,
    /// The statement that is being continued.
    open: Option<Line>,
    quote: Option<char>,
    includer: Includer<'a>,
}

impl Reader<'_> {
    fn file(&mut self, file: &str, text: &str, depth: usize) {
        let mut next = Place { file: file.into(), line: 1 };
        for line in text.trim_start_matches('\u{feff}').lines() {
            let (place, code) = (next.clone(), line.trim());
            next.line += 1;
            if let Some(marked) = line_marker(code) {
                next = marked;
            } else if let Some((path, text)) = included(code)
                .filter(|_| self.open.is_none() && depth < DEEPEST_INCLUDE)
                .and_then(self.includer)
            {
                self.file(&path, &text, depth + 1);
            } else {
                self.line(place, line);
            }
        }
    }

    fn line(&mut self, place: Place, line: &str) {
        let code = line.trim_start();
        if let Some(rest) = after(code, "!$cuf") {
            self.take(place, LineKind::Directive, rest);
        } else if let Some(rest) = after(code, "!@cuf") {
            self.take(place, LineKind::Code, rest);
        } else if !code.is_empty() && !code.starts_with('!') {
            self.take(place, LineKind::Code, line);
        } else if let (None, Some(text)) = (&self.open, for_gfortran(code)) {
            self.lines.push(Line { place, kind: LineKind::Verbatim, text });
        }
    }

    fn take(&mut self, place: Place, kind: LineKind, line: &str) {
        let line = match line.trim_start().strip_prefix('&') {
            Some(rest) if self.open.is_some() => rest.to_owned(),
            _ if self.quote.is_some() => line.to_owned(),
            _ => format!(" {line}"),
        };
        let fresh = || Line { place: place.clone(), kind, text: String::new() };
        for letter in line.chars() {
            match (self.quote, letter) {
                (None, '!') => break,
                (None, ';') => {
                    self.close();
                    continue;
                }
                (None, '\'' | '"') => self.quote = Some(letter),
                (Some(quote), _) if quote == letter => self.quote = None,
                _ => {}
            }
            let letter = if self.quote.is_none() && letter == '\t' { ' ' } else { letter };
            self.open.get_or_insert_with(fresh).text.push(letter);
        }
        let text = &mut self.open.get_or_insert_with(fresh).text;
        match text.trim_end().strip_suffix('&').map(str::len) {
            // Nothing but the mark is left after `a = 1; &`, where the next line begins afresh.
            Some(length) if text[..length].trim().is_empty() => self.open = None,
            Some(length) => text.truncate(length),
            None => self.close(),
        }
    }

    fn close(&mut self) {
        self.quote = None;
        let line = self.open.take().map(|line| Line { text: line.text.trim().into(), ..line });
        self.lines.extend(line.filter(|line| !line.text.is_empty()));
    }
}

fn after<'a>(code: &'a str, start: &str) -> Option<&'a str> {
    code.get(..start.len())?.eq_ignore_ascii_case(start).then(|| &code[start.len()..])
}

/// The comments that mean something to gfortran, or can be made to.
fn for_gfortran(comment: &str) -> Option<String> {
    let vendors = after(comment, "!dir$").or(after(comment, "!pgi$"));
    if let Some(names) = vendors.and_then(|rest| after(rest.trim_start(), "ignore_tkr")) {
        // `(d)` alone waives only the device attribute, which the translation has dropped.
        let (what, names) = names.trim().rsplit_once(')').unwrap_or(("", names));
        let waives_more = !what.eq_ignore_ascii_case("(d") && !names.trim().is_empty();
        return waives_more.then(|| format!("!GCC$ ATTRIBUTES NO_ARG_CHECK :: {names}"));
    }
    after(comment, "!$").or(after(comment, "!gcc$")).map(|_| comment.to_owned())
}

/// The preprocessor's `# 12 "file"`. C allows no line beyond 2³¹, which leaves room to count on.
fn line_marker(code: &str) -> Option<Place> {
    let (line, rest) = code.strip_prefix("# ")?.split_once(" \"")?;
    let file = rest.rsplit_once('"')?.0.replace("\\\"", "\"").replace("\\\\", "\\");
    Some(Place { file: file.into(), line: line.parse::<i32>().ok()?.try_into().ok()? })
}

fn included(code: &str) -> Option<&str> {
    after(code, "include")?.trim_start().strip_prefix(['\'', '"'])?.split(['\'', '"']).next()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn statements(text: &str) -> Vec<String> {
        let includer = |name: &str| (name == "x.inc").then(|| (name.into(), "\nx = 1".into()));
        let squeezed = |line: &Line| line.text.split_whitespace().collect::<Vec<_>>().join(" ");
        let lines = read("a", text, &includer);
        lines.iter().map(|line| format!("{} {}", line.place, squeezed(line))).collect()
    }

    #[test]
    fn a_continued_statement_is_placed_at_its_first_line() {
        let text = "\u{feff}call k<<<1, & ! grid\r\n! between\r\n\r\n\t& 2>>>(a); b = 1\r\n";
        assert_eq!(statements(text), ["a:1 call k<<<1, 2>>>(a)", "a:4 b = 1"]);
    }

    #[test]
    fn strings_hide_comments_and_semicolons_and_may_be_continued() {
        assert_eq!(statements("print *, 'a!;\"&\n  &b''c' ! d"), ["a:1 print *, 'a!;\"b''c'"]);
    }

    #[test]
    fn markers_and_includes_move_the_place() {
        let text = "# 7 \"b.CUF\" 2\ninclude 'x.inc'\ninclude 'mpif.h'\n!@CUF y = 2";
        assert_eq!(
            statements(text),
            ["x.inc:2 x = 1", "b.CUF:8 include 'mpif.h'", "b.CUF:9 y = 2"]
        );
    }
}
