//! Taking apart what is typed after `%break`, `%watch` and `%trace`.

/// The characters of `text` that are in no quotes or brackets, with their offsets.
fn outermost(text: &str) -> impl Iterator<Item = (usize, char)> {
    let (mut quote, mut depth) = (None, 0usize);
    text.char_indices().filter(move |&(_, letter)| {
        let is_outside = quote.is_none() && depth == 0;
        match (quote, letter) {
            (Some(open), _) if open == letter => quote = None,
            (None, '"' | '\'') => quote = Some(letter),
            (None, '(' | '[' | '{') => depth += 1,
            (None, ')' | ']' | '}') => depth = depth.saturating_sub(1),
            _ => {}
        }
        is_outside
    })
}

/// Splits `WHAT if CONDITION`.
pub fn split_condition(text: &str) -> Result<(&str, Option<&str>), String> {
    let condition_at = |(at, letter): (usize, char)| {
        let (word, rest) = text[at + letter.len_utf8()..].split_at_checked(2)?;
        let ends_word = !rest.starts_with(|it: char| it.is_alphanumeric() || it == '_');
        (letter.is_whitespace() && word.eq_ignore_ascii_case("if") && ends_word)
            .then_some((at, rest.trim()))
    };
    let Some((at, condition)) = outermost(text).find_map(condition_at) else {
        return Ok((text.trim(), None));
    };
    // gdb would carry an assignment out, at every hit.
    let comparisons = ["==", "!=", "<=", ">=", "/=", "'='"];
    let bare = comparisons.iter().fold(condition.to_owned(), |text, it| text.replace(it, ""));
    if bare.split('"').step_by(2).any(|code| code.contains('=')) {
        return Err(format!("the condition `{condition}` would assign; to compare, write `==`"));
    }
    match condition {
        "" => Err("a condition must follow `if`".into()),
        _ => Ok((text[..at].trim(), Some(condition))),
    }
}

/// Splits off the first word, which may have spaces in quotes.
pub fn split_place(text: &str) -> (&str, &str) {
    let end = outermost(text).find(|&(_, letter)| letter.is_whitespace() || letter == ',');
    text.split_at(end.map_or(text.len(), |(at, _)| at))
}

/// Splits at commas, and at spaces where one expression clearly ends and another begins.
pub fn split_expressions(text: &str) -> Vec<String> {
    let is_name = |letter: char| letter.is_alphanumeric() || letter == '_';
    let has_rust_cast = text.contains(" as ");
    let divides = |&(at, letter): &(usize, char)| {
        let (before, after) = (text[..at].trim_end(), &text[at + letter.len_utf8()..]);
        // A cast, as in `(double) n`, also has a bracket before a space.
        let head = before.strip_suffix(')').and_then(|inside| inside.rsplit_once('('));
        let is_cast = head.is_some_and(|(head, _)| !head.ends_with(is_name));
        let ends = before.ends_with(|it| is_name(it) || "])".contains(it)) && !is_cast;
        letter == ','
            || (letter.is_whitespace() && ends && after.starts_with(is_name) && !has_rust_cast)
    };
    let mut start = 0;
    let ends = outermost(text).filter(divides).map(|(at, _)| at).chain([text.len()]);
    let parts = ends
        .map(|end| text[std::mem::replace(&mut start, end)..end].trim_start_matches(',').trim());
    parts.filter(|part| !part.is_empty()).map(str::to_owned).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_condition_follows_the_word_if() {
        assert_eq!(split_condition("a.c:3 if i == 2"), Ok(("a.c:3", Some("i == 2"))));
        assert_eq!(split_condition("work IF(n>=2)"), Ok(("work", Some("(n>=2)"))));
        for text in ["\"what if .c\":3", "a.c:3 iflag", "größe é"] {
            assert_eq!(split_condition(text), Ok((text, None)));
        }
        assert!(split_condition("a.c:3 if i = 2").unwrap_err().contains("=="));
        assert!(split_condition("a.c:3 if").is_err());
    }

    #[test]
    fn expressions_part_at_commas_or_plain_spaces() {
        let (place, rest) = split_place("'my dir/a.c':3 i, u(i, j) * 2,(double) n / 2");
        assert_eq!(place, "'my dir/a.c':3");
        assert_eq!(split_expressions(rest), ["i", "u(i, j) * 2", "(double) n / 2"]);
        assert_eq!(split_expressions("step u[0] a(1)  b + 1"), ["step", "u[0]", "a(1)", "b + 1"]);
        assert_eq!(split_expressions("a .and. b"), ["a .and. b"]);
    }

    #[test]
    fn fuzz_places_and_conditions() {
        let samples =
            ["'my dir/a.c':3 i, u(i, j) * 2,(double) n if s[0] == '=' && t != \"a\"", "ns::f x y"];
        haloscope_fuzz::text(&samples, |text| {
            (
                split_condition(text).is_ok(),
                split_place(text).0.parse::<crate::Site>(),
                split_expressions(text),
            )
        });
    }
}
