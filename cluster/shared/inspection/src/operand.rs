//! Finds an operand in an expression that is still being read or typed.

/// Where the operand that ends `text` starts, with its subscripts and members.
pub fn start_of_operand(text: &str) -> usize {
    let (mut depth, mut start) = (0, text.len());
    for (at, letter) in text.char_indices().rev() {
        let is_arrow =
            text[..at + letter.len_utf8()].ends_with("->") || text[at..].starts_with("->");
        depth += i32::from(")]".contains(letter)) - i32::from("([".contains(letter));
        if depth < 0
            || depth == 0 && !(letter.is_alphanumeric() || "_.%:([".contains(letter) || is_arrow)
        {
            break;
        }
        start = at;
    }
    start
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_operand_keeps_its_subscripts_and_members() {
        for (text, operand) in
            [("a+f(b[i+1].c", "b[i+1].c"), ("2*p->q", "p->q"), ("x>g(1)%h", "g(1)%h")]
        {
            assert_eq!(&text[start_of_operand(text)..], operand);
        }
    }
}
