//! Names from C++, cut down to what a person reads.

const LONGEST: usize = 60;

/// Puts `instead` in the place of each outermost pair of brackets that is no operator's name.
fn without(name: &str, [open, close]: [char; 2], instead: &str) -> String {
    let (mut kept, mut depth) = (String::new(), 0usize);
    for (at, letter) in name.char_indices() {
        let before = &name[..at];
        let is_operator = match letter {
            '(' => before.ends_with("operator"),
            ')' => before.ends_with("operator("),
            _ => before.trim_end_matches(['<', '>', '-', '=']).ends_with("operator"),
        };
        match letter {
            _ if letter == open && !is_operator => {
                kept += if depth == 0 { instead } else { "" };
                depth += 1;
            }
            _ if letter == close && depth > 0 && !is_operator && !before.ends_with('-') => {
                depth -= 1
            }
            _ if depth == 0 => kept.push(letter),
            _ => {}
        }
    }
    kept
}

/// A long name loses the arguments of its templates.
pub fn brief(name: &str) -> String {
    if name.len() <= LONGEST { name.to_owned() } else { without(name, ['<', '>'], "<…>") }
}

/// A long function loses its parameters too, and a lambda is named for where it is written.
pub fn brief_function(name: &str) -> String {
    let bare = without(
        &without(&name.replace("(anonymous namespace)::", ""), ['<', '>'], "<…>"),
        ['(', ')'],
        "",
    );
    let bare = bare.trim_end_matches(" const");
    let closure = ["::{lambda", "::$_"].into_iter().filter_map(|it| bare.find(it)).min();
    match closure.filter(|_| bare.contains("::operator()")) {
        // A template's name begins with the type that it returns.
        Some(at) => format!(
            "lambda in {}",
            bare[..at].trim_end_matches(" const").rsplit(' ').next().unwrap_or_default()
        ),
        None if name.len() <= LONGEST => name.to_owned(),
        None => bare.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_long_names_lose_their_arguments() {
        assert_eq!(brief("saxpy<float>"), "saxpy<float>");
        let long = format!("a::b<{}c<&d::operator< >, e<int> >::operator<<", "int, ".repeat(12));
        assert_eq!(brief(&long), "a::b<…>::operator<<");
    }

    #[test]
    fn a_lambda_is_named_for_its_place() {
        let named = |it| brief_function(it);
        assert_eq!(
            named("main::{lambda(int, int)#1}::operator()(int, int) const"),
            "lambda in main"
        );
        assert_eq!(
            named("Heat::step(double) const::$_3::operator()(int) const"),
            "lambda in Heat::step"
        );
        let taker = "lib::each<lib::Range<long>, main::{lambda(int)#1}>(lib::Range<long> const&, main::{lambda(int)#1})";
        assert_eq!(named(taker), "lib::each<…>");
        assert_eq!(named("Body::operator()(int) const"), "Body::operator()(int) const");
    }
}
