//! Whether a threaded run gave the results of an unthreaded one.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};

use regex_lite::Regex;

/// What a run printed on each rank, and the files that it wrote, by a name for each.
pub type Results = BTreeMap<String, Vec<u8>>;

#[derive(Debug, Default, PartialEq)]
pub struct Comparison {
    /// Lines, or whole binary files.
    pub compared: usize,
    /// Lines that differ, but tell of time or threads, or also differ between unthreaded runs.
    pub set_aside: Vec<String>,
    /// The largest relative difference that was within the tolerance.
    pub largest: f64,
    pub difference: Option<Difference>,
}

#[derive(Debug, PartialEq)]
pub struct Difference {
    pub name: String,
    pub unthreaded: String,
    pub threaded: String,
}

/// With a `tolerance` above zero, numbers may also differ by one in their last printed digit.
pub fn compare([first, second]: [&Results; 2], threaded: &Results, tolerance: f64) -> Comparison {
    let pattern = |text| Regex::new(text).expect("the patterns are constants");
    let number = pattern(r"[-+]?(\d+\.?\d*|\.\d+)([eEdD][-+]?\d+)?");
    let clock = pattern(r"(?i)\bthreads?\b|seconds|elapsed|wall|\bsecs?\b|flops|B/s");
    let mut outcome = Comparison::default();
    for name in first.keys().chain(threaded.keys().filter(|name| !first.contains_key(*name))) {
        let [before, again, after] =
            [first, second, threaded].map(|results| lines(results.get(name)));
        for at in 0..before.len().max(after.len()) {
            let [old, repeated, new] = [&before, &again, &after]
                .map(|lines| lines.get(at).map_or("(nothing)", String::as_str));
            let tells_the_time = clock.is_match(old) && clock.is_match(new);
            if old != repeated || tells_the_time {
                outcome.set_aside.extend((old != new).then(|| old.to_owned()));
            } else if let Some(distance) = distance(&number, old, new, tolerance) {
                outcome.compared += 1;
                outcome.largest = outcome.largest.max(distance);
            } else {
                outcome.difference = Some(Difference {
                    name: name.clone(),
                    unthreaded: old.into(),
                    threaded: new.into(),
                });
                return outcome;
            }
        }
    }
    outcome
}

/// A binary file is one line, which stands for all its bytes.
fn lines(content: Option<&Vec<u8>>) -> Vec<String> {
    let content = content.map_or(&[][..], Vec::as_slice);
    if content.contains(&0) {
        let mut hasher = DefaultHasher::new();
        content.hash(&mut hasher);
        // In letters, so that it is not taken for a number.
        let letter = |digit: u8| char::from(digit - b'0' + b'a');
        let letters: String = hasher.finish().to_string().bytes().map(letter).collect();
        return vec![format!("binary data, checksum {letters}")];
    }
    String::from_utf8_lossy(content).lines().map(str::to_owned).collect()
}

/// The largest relative difference between the lines' numbers, if the lines agree.
fn distance(number: &Regex, old: &str, new: &str, tolerance: f64) -> Option<f64> {
    let words = |line| number.replace_all(line, "#").split_whitespace().collect::<String>();
    if old == new {
        return Some(0.0);
    } else if words(old) != words(new) {
        return None;
    }
    number.find_iter(old).zip(number.find_iter(new)).try_fold(0.0, |largest: f64, (old, new)| {
        let [old, new] = [old, new].map(|found| found.as_str().to_lowercase().replace('d', "e"));
        let (a, b) = (old.parse::<f64>().ok()?, new.parse::<f64>().ok()?);
        let (digits, exponent) = old.split_once('e').unwrap_or((&old, "0"));
        let exponent: f64 = exponent.parse().ok()?;
        let last_digit = digits
            .split_once('.')
            .map(|(_, decimals)| 10f64.powf(exponent - decimals.len() as f64));
        let (gap, size) = ((a - b).abs(), a.abs().max(b.abs()));
        // A count must be exact.
        let is_close = tolerance > 0.0
            && gap.is_finite()
            && last_digit.is_some_and(|unit| gap <= (tolerance * size).max(1.5 * unit));
        (gap == 0.0 && old.len() < 16 || old == new || is_close)
            .then(|| largest.max(if gap == 0.0 { 0.0 } else { gap / size }))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn outcome(first: &str, second: &str, threaded: &str, tolerance: f64) -> Comparison {
        let results = |text: &str| Results::from([("out".to_owned(), text.as_bytes().to_vec())]);
        compare([&results(first), &results(second)], &results(threaded), tolerance)
    }

    #[test]
    fn only_fractions_may_differ_and_only_with_a_tolerance() {
        let agrees = |old, new, tolerance| outcome(old, old, new, tolerance).difference.is_none();
        assert!(agrees("sum 1.2345D+02", "sum  1.2346D+02", 1e-9));
        assert!(!agrees("sum 1.2345D+02", "sum 1.2346D+02", 0.0));
        assert!(!agrees("sum 1.2345", "sum 1.2348", 1e-9));
        assert!(!agrees("n 1000000000001", "n 1000000000002", 1e-6));
        assert!(!agrees("x 1.0", "x nan", 1.0));
        assert!(!agrees("x 1.0", "x 1.0e999", 1e-9));
        assert!(!agrees("x 1.0e-2147483648", "x 1.0", 1e-9));
        assert!(!agrees("a\nb", "a", 1.0));
        assert!(!agrees("\0\u{1}", "\0\u{2}", 1.0));
    }

    #[test]
    fn lines_that_tell_the_time_are_set_aside_and_named() {
        let found = outcome(
            "took 1.5\n2 seconds\nx 1",
            "took 1.7\n2 seconds\nx 1",
            "took 0.8\n1 seconds\nx 1",
            0.0,
        );
        assert_eq!((found.compared, found.set_aside.len(), found.difference), (1, 2, None));
    }

    #[test]
    fn fuzz_results() {
        let samples = ["step 1 sum 1.000e+02\ntime 0.31 s\n-.5D-3 7\n"];
        haloscope_fuzz::text(&samples, |text| {
            [outcome(text, text, samples[0], 1e-6), outcome(samples[0], samples[0], text, 1e-6)]
        });
    }
}
