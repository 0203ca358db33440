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
    /// A whole line between statements.
    Comment,
}

/// One statement on one line, placed where it began.
#[derive(Clone, Debug)]
pub struct Line {
    pub place: Place,
    pub last_line: u32,
    /// No other statement comes before it on its line.
    pub starts_its_line: bool,
    pub kind: LineKind,
    pub text: String,
}

impl Line {
    fn new(place: &Place, kind: LineKind, text: &str, starts_its_line: bool) -> Line {
        Line {
            place: place.clone(),
            last_line: place.line,
            starts_its_line,
            kind,
            text: text.into(),
        }
    }
}

/// Gives the path and text of an included file, if it is to be expanded.
pub type Includer<'a> = &'a dyn Fn(&str) -> Option<(String, String)>;

/// The last column of fixed form, if the source is in that form.
pub type FixedForm = Option<usize>;

#[derive(Clone, Copy)]
pub enum Dialect<'a> {
    /// Lines behind `!$` are code, as they are once there are threads.
    Standard(FixedForm),
    /// Lines behind `!@cuf` are code, and those behind `!$cuf` are directives.
    Cuda(Includer<'a>),
}

pub fn read(file: &str, text: &str, dialect: Dialect) -> Vec<Line> {
    let mut reader = Reader { lines: Vec::new(), open: None, quote: None, dialect };
    reader.file(file, text, 0);
    reader.close();
    reader.lines
}

struct Reader<'a> {
    lines: Vec<Line>,
    /// The statement that is being continued.
    open: Option<Line>,
    quote: Option<char>,
    dialect: Dialect<'a>,
}

impl Reader<'_> {
    fn file(&mut self, file: &str, text: &str, depth: usize) {
        let mut next = Place { file: file.into(), line: 1 };
        for line in text.trim_start_matches('\u{feff}').lines() {
            let (place, code) = (next.clone(), line.trim());
            next.line += 1;
            match (line_marker(code), self.dialect) {
                (Some(marked), _) => next = marked,
                (_, Dialect::Standard(_)) if line.starts_with('#') => {}
                (_, Dialect::Standard(Some(width))) => self.fixed_line(place, line, width),
                (_, Dialect::Cuda(includer)) if self.open.is_none() && depth < DEEPEST_INCLUDE => {
                    match included(code).and_then(includer) {
                        Some((path, text)) => self.file(&path, &text, depth + 1),
                        None => self.free_line(place, line),
                    }
                }
                _ => self.free_line(place, line),
            }
        }
    }

    fn free_line(&mut self, place: Place, line: &str) {
        let code = line.trim_start();
        let (directive, live) = match self.dialect {
            Dialect::Cuda(_) => (after(code, "!$cuf"), after(code, "!@cuf")),
            Dialect::Standard(_) => {
                (None, after(code, "!$").filter(|it| it.starts_with([' ', '&'])))
            }
        };
        let kind = if directive.is_some() { LineKind::Directive } else { LineKind::Code };
        let line = directive.or(live).unwrap_or(line);
        let code = line.trim_start();
        if code.is_empty() || code.starts_with('!') {
            let comment = Line::new(&place, LineKind::Comment, code, true);
            return self.lines.extend((self.open.is_none() && !code.is_empty()).then_some(comment));
        }
        match code.strip_prefix('&') {
            Some(rest) if self.open.is_some() => self.take(&place, kind, rest),
            _ if self.quote.is_some() => self.take(&place, kind, line),
            _ => self.take(&place, kind, &format!(" {line}")),
        }
        let Some(Line { text, .. }) = &mut self.open else { return };
        match text.trim_end().strip_suffix('&').map(str::len) {
            // Nothing but the mark is left after `a = 1; &`, where the next line begins afresh.
            Some(length) if text[..length].trim().is_empty() => self.open = None,
            Some(length) => text.truncate(length),
            None => self.close(),
        }
    }

    fn fixed_line(&mut self, place: Place, line: &str, width: usize) {
        let live = line.strip_prefix(['!', 'c', 'C', '*']).and_then(|rest| rest.strip_prefix('$'));
        let live = live.filter(|rest| rest.starts_with([' ', '&']));
        let line = match (live, line.split_once('\t').filter(|(label, _)| label.len() < 6)) {
            (Some(rest), _) => format!("  {rest}"),
            (_, Some((label, rest))) if rest.starts_with(|it| ('1'..='9').contains(&it)) => {
                format!("{label:5}{rest}")
            }
            (_, Some((label, rest))) => format!("{label:6}{rest}"),
            _ => line.to_owned(),
        };
        let columns: Vec<_> = line.chars().take(width).collect();
        let Some(first) = columns.iter().position(|it| !it.is_whitespace()) else { return };
        if "cCdD*".contains(columns[0]) || (columns[first] == '!' && first != 5) {
            return;
        }
        let continues = columns.get(5).is_some_and(|mark| !" 0".contains(*mark));
        if !continues {
            self.close();
        }
        let label = columns.iter().take(5).chain(&[' ']).filter(|_| !continues);
        self.take(&place, LineKind::Code, &String::from_iter(label.chain(columns.iter().skip(6))));
    }

    fn take(&mut self, place: &Place, kind: LineKind, text: &str) {
        let mut is_first = true;
        for letter in text.chars() {
            match (self.quote, letter) {
                (None, '!') => break,
                (None, ';') => {
                    self.close();
                    is_first = false;
                    continue;
                }
                (None, '\'' | '"') => self.quote = Some(letter),
                (Some(quote), _) if quote == letter => self.quote = None,
                _ => {}
            }
            let open = self.open.get_or_insert_with(|| Line::new(place, kind, "", is_first));
            open.text.push(if self.quote.is_none() && letter == '\t' { ' ' } else { letter });
            open.last_line = place.line;
        }
    }

    fn close(&mut self) {
        self.quote = None;
        let line = self.open.take().map(|line| Line { text: line.text.trim().into(), ..line });
        self.lines.extend(line.filter(|line| !line.text.is_empty()));
    }
}

/// What follows `start`, in any letter case.
pub fn after<'a>(code: &'a str, start: &str) -> Option<&'a str> {
    code.get(..start.len())?.eq_ignore_ascii_case(start).then(|| &code[start.len()..])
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
        let lines = read("a", text, Dialect::Cuda(&includer));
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
