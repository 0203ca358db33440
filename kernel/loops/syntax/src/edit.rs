//! Adds directives and probes to a source's text. All other bytes stay as they are.

use std::ops::Range;
use std::path::Path;

use haloscope_scoping::program::{Anchors, Language, Loop};

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();
const FIXED_WIDTH: usize = 72;
const FREE_WIDTH: usize = 100;

/// The calls that a probed source makes. `haloscope-loop-probes` has what they call.
const C_PRELUDE: &str = r#"#ifndef HALOSCOPE_PROBES
#define HALOSCOPE_PROBES
extern int haloscope_loop_region(int, long) __asm__("haloscope_loop_region");
extern int haloscope_loop_enter(int, long) __asm__("haloscope_loop_enter");
extern int haloscope_loop_step(int, long) __asm__("haloscope_loop_step");
extern long haloscope_loop_steps[] __asm__("haloscope_loop_steps");
static __inline__ int haloscope_loop_count(int loop, long trips) {
  haloscope_loop_steps[loop] += trips;
  return 0;
}
#endif
"#;

/// A source, and the changes to be made to it.
pub struct Text<'a> {
    path: &'a Path,
    bytes: &'a [u8],
    /// Where each line starts, and then where the text ends.
    starts: Vec<usize>,
    changes: Vec<(Range<usize>, String)>,
    needs_prelude: bool,
}

/// An OpenMP directive that is in the source already.
pub struct Directive {
    pub lines: Range<u32>,
    /// What follows `omp`, in lower case, with single spaces.
    pub words: String,
}

impl Directive {
    pub fn has(&self, word: &str) -> bool {
        self.words.split([' ', '(', ',']).any(|own| own == word)
    }

    /// How many loops it binds.
    pub fn collapse(&self) -> usize {
        let count =
            self.words.split_once("collapse").map(|(_, rest)| rest.trim_start_matches([' ', '(']));
        count.map_or(1, |count| {
            count.split([' ', ')']).next().and_then(|n| n.parse().ok()).unwrap_or(2)
        })
    }
}

/// The lines of a directive with these clauses, as a person would write it.
pub fn directive(
    clauses: &[String],
    language: Language,
    is_fixed_form: bool,
    indent: &str,
) -> Vec<String> {
    let (opening, more, next) = match (language, is_fixed_form) {
        (Language::C, _) => ("#pragma omp parallel for".to_owned(), " \\", "   ".to_owned()),
        (_, true) => ("!$omp parallel do".to_owned(), "", "!$omp&".to_owned()),
        (_, false) => (format!("{indent}!$omp parallel do"), " &", format!("{indent}!$omp  ")),
    };
    let width = if is_fixed_form { FIXED_WIDTH } else { FREE_WIDTH } - more.len();
    let mut lines = vec![opening];
    let pieces = clauses.iter().flat_map(|clause| match clause.len() + next.len() < width {
        true => vec![clause.as_str()],
        false => clause.split(' ').collect(),
    });
    for piece in pieces {
        let last = lines.len() - 1;
        if lines[last].len() + 1 + piece.len() > width {
            lines[last] += more;
            lines.push(format!("{next} {piece}"));
        } else {
            lines[last] += &format!(" {piece}");
        }
    }
    lines
}

impl<'a> Text<'a> {
    pub fn new(path: &'a Path, bytes: &'a [u8]) -> Text<'a> {
        let first = if bytes.starts_with(BYTE_ORDER_MARK) { BYTE_ORDER_MARK.len() } else { 0 };
        let later = (1..bytes.len()).filter(|&at| bytes[at - 1] == b'\n');
        let starts = [first].into_iter().chain(later).chain([bytes.len()]).collect();
        Text { path, bytes, starts, changes: Vec::new(), needs_prelude: false }
    }

    pub fn finish(mut self) -> Vec<u8> {
        if self.needs_prelude {
            let prelude = format!("{C_PRELUDE}{}", self.line_marker(1));
            self.changes.insert(0, (self.start(1)..self.start(1), prelude));
        }
        self.changes.sort_by_key(|(range, _)| (range.start, range.end));
        let (mut result, mut copied) = (Vec::new(), 0);
        for (range, text) in &self.changes {
            result.extend(&self.bytes[copied..range.start.clamp(copied, self.bytes.len())]);
            result.extend(text.bytes());
            copied = range.end.clamp(copied, self.bytes.len());
        }
        [&result, &self.bytes[copied..]].concat()
    }

    fn start(&self, line: u32) -> usize {
        self.starts[(line as usize).clamp(1, self.starts.len()) - 1]
    }

    fn line(&self, line: u32) -> String {
        String::from_utf8_lossy(&self.bytes[self.start(line)..self.start(line + 1)])
            .trim_end()
            .to_owned()
    }

    /// The compiler's offsets need not fit, if the file was saved again meanwhile.
    fn is_blank(&self, range: Range<usize>) -> bool {
        self.bytes.get(range).is_some_and(|bytes| bytes.trim_ascii().is_empty())
    }

    fn insert(&mut self, at: usize, text: String) {
        self.changes.push((at..at, text));
    }

    /// Makes the next line count as this line of the original.
    fn line_marker(&self, line: u32) -> String {
        let path = self.path.display().to_string().replace('\\', "\\\\").replace('"', "\\\"");
        format!("# {line} \"{path}\"\n")
    }

    /// What follows the sentinel, if the line is part of an OpenMP directive's start or Fortran's rest.
    fn after_sentinel(&self, line: u32) -> Option<String> {
        let text = self.line(line).to_lowercase();
        let in_c = text
            .trim_start()
            .strip_prefix('#')
            .and_then(|rest| rest.trim_start().strip_prefix("pragma"));
        let in_c = in_c.and_then(|rest| rest.trim_start().strip_prefix("omp"));
        let in_fortran = text
            .trim_start()
            .strip_prefix("!$omp")
            .or(text.strip_prefix("c$omp"))
            .or(text.strip_prefix("*$omp"));
        in_c.or(in_fortran).map(str::to_owned)
    }

    pub fn directives(&self) -> Vec<Directive> {
        let mut found: Vec<Directive> = Vec::new();
        for line in 1..self.starts.len() as u32 {
            let own = self.after_sentinel(line);
            let is_continued = line > 1 && self.line(line - 1).ends_with(['\\', '&']);
            let continues = is_continued
                || own.as_ref().is_some_and(|rest| rest.starts_with(['&', '+', '*', '1']));
            let words = |text: &str| {
                text.replace(['\\', '&'], " ").split_whitespace().collect::<Vec<_>>().join(" ")
            };
            match (found.last_mut().filter(|last| continues && last.lines.end == line), own) {
                (Some(last), own) => {
                    last.lines.end += 1;
                    last.words += &format!(" {}", words(&own.unwrap_or_else(|| self.line(line))));
                }
                (None, Some(own)) => {
                    found.push(Directive { lines: line..line + 1, words: words(&own) })
                }
                (None, None) => {}
            }
        }
        found
    }

    fn is_filler(&self, line: u32) -> bool {
        let text = self.line(line);
        let is_comment =
            ["//", "!", "#endif"].iter().any(|start| text.trim_start().starts_with(start));
        text.is_empty() || (is_comment && self.after_sentinel(line).is_none())
    }

    /// The directive that applies to the loop.
    pub fn directive_of(&self, target: &Loop) -> Option<Directive> {
        let above = (1..target.line.number).rev().find(|&line| !self.is_filler(line))?;
        let applies = |each: &Directive| {
            !each.has("end")
                && ["for", "do", "simd", "loop", "taskloop", "distribute"]
                    .iter()
                    .any(|word| each.has(word))
        };
        let is_first = match target.anchors {
            Some(Anchors::C { start, .. }) => self.is_blank(self.start(target.line.number)..start),
            _ => true,
        };
        self.directives()
            .into_iter()
            .find(|each| is_first && each.lines.contains(&above) && applies(each))
    }

    /// The first of the pragmas and directives that must stay next to the loop.
    fn head(&self, target: &Loop) -> u32 {
        let mut head = self.directive_of(target).map_or(target.line.number, |own| own.lines.start);
        let is_bound = |line: String| {
            let line = line.trim_start().to_lowercase();
            ["#pragma", "!gcc$", "!dir$"].iter().any(|start| line.starts_with(start))
                && !line.contains("barrier")
        };
        while head > 1 && is_bound(self.line(head - 1)) {
            head -= 1;
        }
        head
    }

    /// For keeps, in the file's own line endings.
    pub fn add_directive(&mut self, target: &Loop, clauses: &[String]) {
        let ending = if self.bytes.windows(2).any(|pair| pair == b"\r\n") { "\r\n" } else { "\n" };
        let (line, mut at) = (self.line(target.line.number), self.start(target.line.number));
        let indent = &line[..line.len() - line.trim_start().len()];
        let mut text = directive(clauses, language(target), is_fixed_form(target), indent)
            .join(ending)
            + ending;
        if let Some(Anchors::C { start, .. }) = target.anchors
            && !self.is_blank(at..start)
        {
            (at, text) = (start, format!("{ending}{text}{indent}"));
        }
        self.insert(at, text);
    }

    /// Counts the loop's calls and iterations under this number.
    pub fn add_counter(&mut self, target: &Loop, number: usize) {
        match &target.anchors {
            Some(Anchors::Fortran { trips: Some(trips), .. }) => {
                self.call_before(
                    target,
                    self.head(target),
                    "enter",
                    &format!("{number},int({trips},8)"),
                );
            }
            _ => {
                self.call_before(
                    target,
                    self.head(target),
                    "enter",
                    &format!("{number},{}", whole(target, 0)),
                );
                self.call_inside(target, "count", number);
            }
        }
    }

    /// Marks the start of each iteration, with these clauses in place of any directive it has.
    pub fn add_trace(&mut self, target: &Loop, clauses: &[String]) {
        let old = self.directive_of(target);
        let head = old.as_ref().map_or(target.line.number, |old| old.lines.start);
        let closing = self
            .directives()
            .into_iter()
            .find(|each| each.lines.start == target.last_line + 1 && each.has("end"));
        for gone in old.iter().chain(closing.iter().filter(|_| old.is_some())) {
            self.changes.push((
                self.start(gone.lines.start)..self.start(gone.lines.end),
                "\n".repeat(gone.lines.len()),
            ));
        }
        for probe in ["region", "enter"] {
            self.call_before(target, head, probe, &format!("0,{}", whole(target, 0)));
        }
        let lines = directive(clauses, language(target), is_fixed_form(target), "").join("\n");
        let at = match target.anchors {
            Some(Anchors::C { start, .. }) => start,
            _ => self.start(target.line.number),
        };
        self.insert(at, format!("\n{lines}\n{}", self.line_marker(target.line.number)));
        self.call_inside(target, "step", 0);
    }

    /// Marks the iterations of a loop under its own directive. `innermost` is the last that it binds.
    /// Fails if no `parallel` directive comes before it.
    pub fn add_trace_as_written(&mut self, target: &Loop, innermost: &Loop) -> Option<()> {
        let own = self.directive_of(target)?;
        let opens = |each: &Directive| {
            each.has("parallel") && !each.has("end") && each.lines.start <= own.lines.start
        };
        let region = self.directives().into_iter().rfind(opens)?;
        let is_combined = region.has("for") || region.has("do");
        (is_combined == (region.lines == own.lines)).then_some(())?;
        let arguments = format!("0,{}", whole(target, 0));
        self.call_before(target, region.lines.start, "region", &arguments);
        self.call_before(target, own.lines.start, "enter", &arguments);
        self.call_inside(innermost, "step", 0);
        Some(())
    }

    fn call_before(&mut self, target: &Loop, line: u32, probe: &str, arguments: &str) {
        let call = self.call(target, probe, arguments);
        match target.anchors {
            Some(Anchors::C { start, .. }) if line == target.line.number => {
                self.insert(start, call)
            }
            _ => self.insert(self.start(line), format!("{call}\n{}", self.line_marker(line))),
        }
    }

    fn call_inside(&mut self, target: &Loop, probe: &str, number: usize) {
        let call = self.call(target, probe, &format!("{number},{}", whole(target, 1)));
        match target.anchors {
            Some(Anchors::C { body, .. }) => {
                // A body that is a loop may have a pragma above it, which must stay next to it.
                let inner = haloscope_scoping::loops(&target.body).into_iter().find(|inner| matches!(inner.anchors, Some(Anchors::C { start, .. }) if start == body));
                let line = self.starts.partition_point(|&start| start <= body) as u32;
                let above = self
                    .directives()
                    .into_iter()
                    .find(|each| each.lines.end == line && line > target.line.number);
                match inner
                    .map(|inner| self.head(inner))
                    .or(above.map(|each| each.lines.start))
                    .filter(|&head| head < line && head > target.line.number)
                {
                    Some(head) => {
                        self.insert(self.start(head), format!("{call}\n{}", self.line_marker(head)))
                    }
                    None => self.insert(body, call),
                }
            }
            Some(Anchors::Fortran { header_end, .. }) => {
                let line = self.line(header_end);
                let (at, next) = match line.split('!').next().and_then(|code| code.find(';')) {
                    Some(semicolon) => (
                        self.start(header_end) + semicolon..self.start(header_end) + semicolon + 1,
                        header_end,
                    ),
                    None => {
                        (self.start(header_end + 1)..self.start(header_end + 1), header_end + 1)
                    }
                };
                let indent = if next == header_end { "      " } else { "" };
                self.changes.push((at, format!("\n{call}\n{}{indent}", self.line_marker(next))));
            }
            None => {}
        }
    }

    /// In C, a prefix to a statement, so that where the statement ends need not be known.
    fn call(&mut self, target: &Loop, probe: &str, arguments: &str) -> String {
        if language(target) == Language::C {
            self.needs_prelude = true;
            return format!("if (haloscope_loop_{probe}({arguments})) {{}} else ");
        }
        // Declared pure, as it may be called from what is.
        let name = format!("haloscope_loop_{probe}");
        let statements = [
            "block".to_owned(),
            "interface".to_owned(),
            format!("pure subroutine {name}(loop,trips) bind(c)"),
            "integer(4),value::loop".to_owned(),
            "integer(8),value::trips".to_owned(),
            "end subroutine".to_owned(),
            "end interface".to_owned(),
            format!("call {name}({arguments})"),
            "end block".to_owned(),
        ];
        let joint = if is_fixed_form(target) { "\n     &" } else { "&\n&" };
        let wrapped = |statement: &String| {
            let pieces: Vec<_> =
                statement.as_bytes().chunks(FIXED_WIDTH - 6).map(String::from_utf8_lossy).collect();
            format!("      {}", pieces.join(joint))
        };
        statements.iter().map(wrapped).collect::<Vec<_>>().join("\n")
    }
}

pub fn language(target: &Loop) -> Language {
    if matches!(target.anchors, Some(Anchors::Fortran { .. })) {
        Language::Fortran
    } else {
        Language::C
    }
}

pub fn is_fixed_form(target: &Loop) -> bool {
    matches!(target.anchors, Some(Anchors::Fortran { is_fixed_form: true, .. }))
}

/// A constant of eight bytes.
fn whole(target: &Loop, value: u32) -> String {
    format!("{value}{}", if language(target) == Language::C { "L" } else { "_8" })
}
