//! Shows the compiler's errors against the lines of a cell.

use haloscope_report::{Block, Report, Tone};
use haloscope_rust_protocol::{Diagnostic, Span};
use serde_json::json;

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct NotCompiled(String);

pub fn report(errors: &[Diagnostic], code: &str) -> (Report, NotCompiled) {
    let mut report = Report::default();
    let mut fields = Vec::new();
    for error in errors {
        let kind = error.code.as_ref().map(|code| format!("[{code}]")).unwrap_or_default();
        let (title, rest) = error.message.split_once('\n').unwrap_or((&error.message, ""));
        let mut blocks = vec![Block::Headline(Tone::Bad, format!("error{kind}: {title}"))];
        let help = error.help.iter().map(|help| format!("help: {}", help.replace("\n\n", ": ")));
        let details = [underlined(&error.spans, code), rest.to_owned()].into_iter().chain(help);
        let details: Vec<_> = details.filter(|text| !text.is_empty()).collect();
        blocks.extend((!details.is_empty()).then(|| Block::Code(details.join("\n"))));
        report = report.block(Block::Panel(Tone::Bad, blocks));
        let (line, column) = error.spans.first().map(|span| (span.line, span.column)).unzip();
        fields.push(
            json!({"message": error.message, "code": error.code, "line": line, "column": column}),
        );
    }
    let first = errors.first().map_or("the cell does not compile".into(), |error| {
        let place = error.spans.first().map(|span| format!("line {}: ", span.line));
        place.unwrap_or_default() + &error.message
    });
    (report.field("errors", fields), NotCompiled(first))
}

/// The number of the only line of the cell that evcxr can have made `compiled` from.
pub fn line_of(compiled: &str, code: &str) -> Option<usize> {
    let lines = || (1..).zip(code.lines().map(str::trim));
    let mut found =
        lines().filter(|(_, line)| !compiled.trim().is_empty() && line.contains(compiled.trim()));
    found.next().filter(|_| found.next().is_none()).map(|(number, _)| number)
}

fn underlined(spans: &[Span], code: &str) -> String {
    let width = code.lines().count().to_string().len();
    let mut rows = Vec::new();
    for (number, line) in (1..).zip(code.lines()) {
        let mut here = spans.iter().enumerate().filter(|(_, span)| span.line == number).peekable();
        if here.peek().is_some() {
            rows.push(format!("{number:>width$} | {}", line.replace('\t', " ")));
        }
        for (index, span) in here {
            let length = span.end.unwrap_or(line.chars().count() + 1).saturating_sub(span.column);
            let marks = if index == 0 { "^" } else { "-" }.repeat(length.max(1));
            let indent = " ".repeat(span.column.saturating_sub(1));
            rows.push(
                format!("{:width$} | {indent}{marks} {}", "", span.label).trim_end().to_owned(),
            );
        }
    }
    rows.join("\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spans_are_marked_in_characters_and_in_the_order_of_lines() {
        let span = |line, column, end, label: &str| Span { line, column, end, label: label.into() };
        let spans = [span(3, 2, None, "used"), span(1, 5, Some(6), "moved")];
        let expected = "1 | let é = 1;\n  |     - moved\n3 |  f(é,\n  |  ^^^^ used";
        assert_eq!(underlined(&spans, "let é = 1;\n\n\tf(é,\n2)"), expected);
    }

    #[test]
    fn a_line_is_named_only_when_it_is_certain() {
        assert_eq!(line_of("  a[9];", "let a = [1];\nf(); a[9];"), Some(2));
        assert_eq!(line_of("a[9];", "a[9];\na[9];"), None);
    }
}
