//! Suggestions for a mistyped name.

/// The candidate whose name is most like `typed`, unless none is near.
pub fn nearest<T>(typed: &str, candidates: impl Iterator<Item = (String, T)>) -> Option<T> {
    let length = typed.chars().count();
    let scored = candidates.map(|(name, candidate)| {
        let abbreviated =
            !typed.is_empty() && (name.starts_with(typed) || typed.starts_with(&name));
        // The lengths alone rule out a huge word, which would be slow to compare with every name.
        let distance = match length.abs_diff(name.chars().count()) {
            0..=2 => strsim::damerau_levenshtein(typed, &name),
            least => least,
        };
        (if abbreviated { distance.min(2) } else { distance }, candidate)
    });
    scored
        .filter(|(distance, _)| *distance <= 2)
        .min_by_key(|(distance, _)| *distance)
        .map(|(_, candidate)| candidate)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_huge_word_is_near_only_to_its_start() {
        let find = |typed: &str| nearest(typed, ["view"].into_iter().map(|it| (it.into(), it)));
        let huge = "x".repeat(10 << 20);
        assert_eq!([find("veiw"), find(&format!("view{huge}"))], [Some("view"); 2]);
        assert_eq!([find("halo"), find(&huge)], [None; 2]);
    }
}
