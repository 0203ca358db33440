//! Which loop a line of source lies in, from the text alone.

use std::ops::RangeInclusive;

use haloscope_base::Language;

/// The lines of the innermost loop around `line`, its head and its end included.
pub fn loop_around(source: &str, language: Language, line: u32) -> Option<RangeInclusive<u32>> {
    let loops = if language == Language::Fortran { do_loops(source) } else { braced_loops(source) };
    // An inner loop ends first.
    loops.into_iter().find(|lines| *lines.start() < line && line <= *lines.end())
}

fn do_loops(source: &str) -> Vec<RangeInclusive<u32>> {
    // Each with the label that ends it, if it has one.
    let (mut open, mut loops) = (Vec::<(u32, Option<String>)>::new(), Vec::new());
    for (number, line) in (1..).zip(source.lines()) {
        let code = line.split('!').next().unwrap_or_default().to_ascii_lowercase();
        for statement in code.split(';') {
            let mut words =
                statement.split([' ', '\t', ',', '(']).filter(|it| !it.is_empty()).peekable();
            let is_label = |word: &&str| word.bytes().all(|byte| byte.is_ascii_digit());
            let label = words.next_if(is_label);
            words.next_if(|word| word.ends_with(':'));
            let ends = match (words.next(), words.next()) {
                (Some("do"), next) if next != Some("=") => {
                    open.push((number, next.filter(is_label).map(str::to_owned)));
                    continue;
                }
                (Some("enddo"), _) | (Some("end"), Some("do")) => 1,
                _ => open
                    .iter()
                    .rev()
                    .take_while(|it| label.is_some() && it.1.as_deref() == label)
                    .count(),
            };
            loops.extend(
                std::iter::from_fn(|| open.pop()).take(ends).map(|(head, _)| head..=number),
            );
        }
    }
    loops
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
        let around = |line| loop_around(fortran, Language::Fortran, line);
        assert_eq!(
            [4, 5, 6, 9, 10].map(around),
            [Some(2..=4), Some(1..=6), Some(1..=6), Some(7..=9), None]
        );

        let c = "for (;;)\n{ puts(\"}\"); // }\n if (a == '}') {\n }\n for (;;) b;\n {\n }\n}\nc;";
        let around = |line| loop_around(c, Language::C, line);
        assert_eq!([4, 7, 8, 9].map(around), [Some(1..=8), Some(1..=8), Some(1..=8), None]);
    }

    #[test]
    fn fuzz_sources() {
        let samples =
            ["a: do 10 i = 1\n10 end do; enddo", "for (a;'\\'') { \"é\\\" /* } */ // x\n}"];
        haloscope_fuzz::text(&samples, |text| {
            [Language::Fortran, Language::C].map(|language| loop_around(text, language, 2))
        });
    }
}
