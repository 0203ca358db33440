//! Suggestions for a mistyped name.

/// The candidate whose name is most like `typed`, unless none is near.
pub fn nearest<T>(typed: &str, candidates: impl Iterator<Item = (String, T)>) -> Option<T> {
    let scored = candidates.map(|(name, candidate)| {
        let abbreviated =
            !typed.is_empty() && (name.starts_with(typed) || typed.starts_with(&name));
        let distance = strsim::damerau_levenshtein(typed, &name);
        (if abbreviated { distance.min(2) } else { distance }, candidate)
    });
    scored
        .filter(|(distance, _)| *distance <= 2)
        .min_by_key(|(distance, _)| *distance)
        .map(|(_, candidate)| candidate)
}
