//! Which loop a line of source lies in, from the text alone.

use std::ops::RangeInclusive;

use haloscope_base::Language;
use haloscope_fortran::Outline;

/// The lines of the innermost loop around `line`, its head and its end included.
pub fn loop_around(source: &str, file: &str, line: u32) -> Option<RangeInclusive<u32>> {
    let loops = match Language::of_file(file) {
        Language::Fortran => Outline::of(file, source).loops(),
        _ => braced_loops(source),
    };
    // An inner loop ends first.
    loops.into_iter().find(|lines| *lines.start() < line && line <= *lines.end())
}

fn braced_loops(source: &str) -> Vec<RangeInclusive<u32>> {
    // For each open brace, the line of its loop's keyword.
    let (mut open, mut loops) = (Vec::new(), Vec::new());
    let (mut number, mut parentheses, mut head) = (1, 0, None);
    let mut rest = source;
    while let Some(first) = rest.chars().next() {
        let through = |end: &str| rest[2..].find(end).map_or(rest.len(), |at| 2 + at + end.len());
        let is_word = |it: char| it.is_alphanumeric() || it == '_';
        let length = match first {
            '/' if rest.starts_with("//") => through("\n"),
            '/' if rest.starts_with("/*") => through("*/"),
            '"' => quoted(rest),
            // A lifetime has no closing quote.
            '\'' if quoted(rest) <= 4 => quoted(rest),
            _ if is_word(first) => rest.find(|it| !is_word(it)).unwrap_or(rest.len()),
            _ => first.len_utf8(),
        };
        match &rest[..length] {
            "for" | "while" | "do" | "loop" if parentheses == 0 => head = Some(number),
            "(" => parentheses += 1,
            ")" => parentheses -= 1,
            ";" if parentheses == 0 => head = None,
            "{" => open.push((std::mem::take(&mut parentheses), head.take())),
            "}" => {
                let start;
                (parentheses, start) = open.pop().unwrap_or_default();
                loops.extend(start.map(|start| start..=number));
            }
            _ => {}
        }
        number += rest[..length].matches('\n').count() as u32;
        rest = &rest[length..];
    }
    loops
}

/// The length of the literal that starts `text`, or of its line if it does not end there.
fn quoted(text: &str) -> usize {
    let mut escaped = false;
    let ends = |it: char| {
        !std::mem::replace(&mut escaped, false) && {
            escaped = it == '\\';
            it == '\n' || text.starts_with(it)
        }
    };
    text[1..].find(ends).map_or(text.len(), |at| at + 2)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_lies_in_its_innermost_loop() {
        let fortran = "do i = 1, 2\n rows: DO j = 1, 2 ! end do\n do = 1\n end do rows\n\nenddo\ndo 10 k = 1, 2\n x = 1\n10 continue\nx = 2";
        let around = |line| loop_around(fortran, "a.f90", line);
        assert_eq!(
            [4, 5, 6, 9, 10].map(around),
            [Some(2..=4), Some(1..=6), Some(1..=6), Some(7..=9), None]
        );

        let c = "for (;;)\n{ puts(\"}\"); // }\n if (a == '}') {\n }\n for (;;) b;\n {\n }\n}\nc;";
        let around = |line| loop_around(c, "a.c", line);
        assert_eq!([4, 7, 8, 9].map(around), [Some(1..=8), Some(1..=8), Some(1..=8), None]);
    }

    #[test]
    fn fuzz_sources() {
        let samples =
            ["a: do 10 i = 1\n10 end do; enddo", "for (a;'\\'') { \"é\\\" /* } */ // x\n}"];
        haloscope_fuzz::text(&samples, |text| {
            ["a.f90", "a.f", "a.c"].map(|file| loop_around(text, file, 2))
        });
    }
}
