//! What gcc, gfortran and clang say about loops, in plain words.

use std::path::PathBuf;

use regex_lite::Regex;

use crate::Spot;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Remark {
    pub spot: Spot,
    pub words: String,
    /// It tells of something that was done, and not of something missed.
    pub is_gain: bool,
}

/// Patterns, and what they mean.
const GAINS: [(&str, &str); 11] = [
    (r"^loop vectorized using (\d+) byte vectors", "vectorised, $1 bytes at a time"),
    (r"^loop vectorized", "vectorised"),
    (r"^vectorized loop \(vectorization width: ([^,]+)", "vectorised, $1 values at a time"),
    (r"^interleaved loop \(interleaved count: (\d+)", "$1 iterations interleaved"),
    (
        r"^loop versioned for vectorization because of possible aliasing",
        "checks at run time that its arrays do not overlap",
    ),
    (r"completely unrolled|loop turned into non-loop", "unrolled completely"),
    (r"^loop unrolled (\d+) times|^unrolled loop by a factor of (\d+)", "unrolled $1$2 times"),
    (
        r"and [1-9]\d* library calls|^Transformed loop-strided",
        "replaced by a call of memset or memcpy",
    ),
    (r"^loops interchanged", "swapped with the loop inside it"),
    (r"^applying unroll and jam", "unrolled, and its inner loops merged"),
    (r"^Unswitching loop", "a test was moved out of it"),
];

const REASONS: [(&str, &str); 12] = [
    (
        "would need to be peeled",
        "the last few iterations would need code of their own, which gcc adds only at `-O3`",
    ),
    (
        "control flow|switch statement|latch block|multiple exits|cannot be substituted for a select",
        "it has a branch or an early exit inside",
    ),
    (
        "nested loops|inner.loop|outer.loop",
        "it has loops inside, and the innermost is the one that counts",
    ),
    ("number of (loop )?iterations", "its number of iterations is not known when it starts"),
    (
        "clobbers memory|call instruction|library call|function call",
        "it calls a function that is not inlined",
    ),
    (
        "alias|cannot identify array bounds|reorder memory",
        "its arrays may overlap; `restrict` says that they do not",
    ),
    ("dependence|dependent memory", "an iteration may need what an earlier one wrote"),
    (
        "floating.point|unsafe fp",
        "reordering its sum would change the rounding; `-ffast-math` or `omp simd reduction` allows that",
    ),
    (
        "unsupported use in stmt|identified as reduction|reduction",
        "a value is carried from one iteration to the next, in a way that the compiler cannot reorder",
    ),
    (
        "access pattern|data.ref|gather|scatter|strided|interleav",
        "it does not go through memory in even steps",
    ),
    (
        "vectype|not supported|unsupported|cannot be vectorized",
        "it has an operation or a type with no vector instruction here; `-march=native` may have one",
    ),
    ("profitable|cost|beneficial|worthwhile|iteration count", "the compiler expects no gain"),
];

/// `said` is what a compiler printed; `original` gives the user's path for one in it.
pub fn read(said: &str, original: impl Fn(&str) -> PathBuf) -> Vec<Remark> {
    let compiled = |(text, words): &(&str, &'static str)| {
        (Regex::new(text).expect("the patterns are constants"), *words)
    };
    let [gains, reasons] =
        [&GAINS[..], &REASONS].map(|list| list.iter().map(compiled).collect::<Vec<_>>());
    let missed = |messages: &[&str]| {
        let known = messages
            .iter()
            .find_map(|message| reasons.iter().find(|(pattern, _)| pattern.is_match(message)));
        match (known, messages.last()) {
            (Some((_, words)), _) => format!("not vectorised: {words}"),
            (None, Some(message)) => format!("not vectorised: the compiler says \"{message}\""),
            (None, None) => "not vectorised".to_owned(),
        }
    };
    let (mut found, mut attempts) = (Vec::new(), Vec::new());
    for line in said.lines() {
        let parts = [": optimized:", ": missed:", ": remark:"]
            .iter()
            .find_map(|mark| Some((line.split_once(mark)?, *mark)));
        let Some(((place, message), mark)) = parts else { continue };
        let message = message.split(" [-Rpass").next().unwrap_or_default().trim();
        let gain = gains.iter().filter(|_| mark != ": missed:").find_map(|(pattern, words)| {
            let mut text = String::new();
            pattern.captures(message)?.expand(words, &mut text);
            Some(text)
        });
        let words = match (&gain, message.strip_prefix("loop not vectorized: ")) {
            (Some(gain), _) => gain.clone(),
            (_, Some(reason)) => missed(&[reason]),
            _ if message.contains("vectorization is not beneficial") => missed(&[message]),
            // gcc tries ever shorter vectors. Its summary has the last failure, but the first tells why.
            _ if message == "couldn't vectorize loop" => missed(&attempts),
            _ => {
                // What belongs to one attempt is indented.
                match line.contains(": missed:  ") && !message.contains("basic block") {
                    true => attempts.push(message),
                    false => attempts.clear(),
                }
                continue;
            }
        };
        attempts.clear();
        let [_column, number, file] = place.rsplitn(3, ':').collect::<Vec<_>>()[..] else {
            continue;
        };
        let spot = Spot { file: original(file), line: number.parse().unwrap_or(0) };
        let remark = Remark { spot, words, is_gain: gain.is_some() };
        found.extend((!found.contains(&remark)).then_some(remark));
    }
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fuzz_remarks() {
        let samples = [
            "a.c:3:5: optimized: loop vectorized using 16 byte vectors\na.c:7:1: missed:   alias\na.c:7:1: missed: couldn't vectorize loop\nb.c:2:3: remark: loop not vectorized: cost [-Rpass=x]\n",
        ];
        haloscope_fuzz::text(&samples, |text| read(text, |file| file.into()));
    }
}
