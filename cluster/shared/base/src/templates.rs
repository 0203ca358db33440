//! Names from C++, cut down to what a person reads.

const LONGEST: usize = 60;

/// A long name loses the arguments of its templates.
pub fn brief(name: &str) -> String {
    if name.len() <= LONGEST {
        return name.to_owned();
    }
    let (mut kept, mut depth) = (String::new(), 0usize);
    for (at, letter) in name.char_indices() {
        let is_operator =
            || name[..at].trim_end_matches(['<', '>', '-', '=']).ends_with("operator");
        match letter {
            '<' if !is_operator() => {
                kept += if depth == 0 { "<…>" } else { "" };
                depth += 1;
            }
            '>' if depth > 0 && !is_operator() && !name[..at].ends_with('-') => depth -= 1,
            _ if depth == 0 => kept.push(letter),
            _ => {}
        }
    }
    kept
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_long_names_lose_their_arguments() {
        assert_eq!(super::brief("saxpy<float>"), "saxpy<float>");
        let long = format!("a::b<{}c<&d::operator< >, e<int> >::operator<<", "int, ".repeat(12));
        assert_eq!(super::brief(&long), "a::b<…>::operator<<");
    }
}
