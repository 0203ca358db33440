//! One expression's values on many ranks.

use std::collections::BTreeMap;
use std::fmt;

use haloscope_base::{Rank, RankSet};
use serde::{Deserialize, Serialize};

use crate::group_ranks;

const BARS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
const FEWEST_ADDRESS_DIGITS: usize = 6;
const WIDEST_PLOT: usize = 64;

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Reading {
    Value(String),
    /// With the cause.
    Unreadable(String),
}

impl Reading {
    pub fn value(&self) -> Option<&str> {
        match self {
            Reading::Value(text) => Some(text),
            Reading::Unreadable(_) => None,
        }
    }

    /// With `0x…` for every address but null. Each rank has its own layout of memory, so pointers
    /// differ between ranks without that meaning anything.
    pub fn without_addresses(&self) -> Reading {
        let Reading::Value(text) = self else { return self.clone() };
        let mut pieces = text.split("0x");
        let mut masked = pieces.next().unwrap_or_default().to_owned();
        for piece in pieces {
            let rest = piece.trim_start_matches(|letter: char| letter.is_ascii_hexdigit());
            let is_address =
                piece.len() - rest.len() >= FEWEST_ADDRESS_DIGITS && !masked.ends_with("nan(");
            masked.extend(if is_address { ["0x…", rest] } else { ["0x", piece] });
        }
        Reading::Value(masked)
    }

    fn number(&self) -> Option<f64> {
        // gdb writes a NaN with its payload, as in `-nan(0x8000000000000)`.
        let text = self.value()?;
        text.split_once("nan(")
            .map_or_else(|| text.parse().ok(), |(sign, _)| (sign.len() < 2).then_some(f64::NAN))
    }
}

impl fmt::Display for Reading {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Reading::Value(text) => f.write_str(text),
            Reading::Unreadable(cause) => write!(f, "<unreadable: {cause}>"),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Variable {
    pub name: String,
    /// Names it from the selected frame, where `name` is only a member or an index.
    pub expression: String,
    /// With the true bounds of an array. Empty if it is not known.
    pub type_name: String,
    pub reading: Reading,
    /// Whether it has members or elements.
    pub has_parts: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ValueGroup {
    pub ranks: RankSet,
    pub reading: Reading,
    /// These few ranks differ from what the others agree on.
    pub odd: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Comparison {
    /// In the order of their lowest ranks.
    pub groups: Vec<ValueGroup>,
    /// For numbers that differ: a bar for each rank, or `!` where it is not finite.
    pub plot: Option<String>,
}

pub fn compare(readings: &BTreeMap<Rank, Reading>) -> Comparison {
    let ranks_of = group_ranks(readings.iter().map(|(&rank, reading)| (rank, reading)));
    // Two ranks of three are a consensus, and from then on three quarters.
    let dissent = (readings.len() / 4).max(1);
    let is_consensus = |ranks: &RankSet| ranks.len() > 1 && ranks.len() + dissent >= readings.len();
    let agreed = ranks_of.iter().any(|(seen, ranks)| seen.value().is_some() && is_consensus(ranks));
    let group = |(reading, ranks): (&Reading, RankSet)| ValueGroup {
        odd: agreed && !is_consensus(&ranks) && reading.value().is_some(),
        reading: reading.clone(),
        ranks,
    };
    let groups: Vec<_> = ranks_of.into_iter().map(group).collect();
    let numbers: Option<Vec<f64>> = readings.values().map(Reading::number).collect();
    Comparison { plot: numbers.filter(|_| groups.len() > 1).map(|numbers| plot(&numbers)), groups }
}

/// Where ranks share a bar it shows the one farthest from the mean, so that an outlier survives.
fn plot(numbers: &[f64]) -> String {
    let finite = || numbers.iter().copied().filter(|number| number.is_finite());
    let low = finite().fold(f64::INFINITY, f64::min);
    let high = finite().fold(f64::NEG_INFINITY, f64::max);
    let mean = finite().sum::<f64>() / finite().count() as f64;
    let bar = |ranks: &[f64]| {
        if ranks.iter().any(|number| !number.is_finite()) {
            return '!';
        }
        let by_distance = |a: &&f64, b: &&f64| (*a - mean).abs().total_cmp(&(*b - mean).abs());
        let number = ranks.iter().max_by(by_distance).unwrap_or(&low);
        BARS[((number - low) / (high - low) * 7.0).round() as usize]
    };
    numbers.chunks(numbers.len().div_ceil(WIDEST_PLOT)).map(bar).collect()
}

/// Writes each double in gdb's text with the fewest digits that give the same number: 0.2 for
/// 0.20000000000000001. Strings are left alone.
pub fn shorten_floats(text: &str) -> String {
    let mut short = String::with_capacity(text.len());
    let mut quote = None;
    let mut escaped = false;
    for piece in text.split_inclusive([' ', ',', '(', ')', '{', '}', '[', ']']) {
        let word = piece.trim_end_matches([' ', ',', '(', ')', '{', '}', '[', ']']);
        match shorter_double(word).filter(|_| quote.is_none()) {
            Some(number) => short.extend([&number, &piece[word.len()..]]),
            None => short.push_str(piece),
        }
        for letter in piece.chars() {
            match quote {
                None if "\"'".contains(letter) => quote = Some(letter),
                Some(open) if open == letter && !escaped => quote = None,
                _ => {}
            }
            escaped = letter == '\\' && !escaped;
        }
    }
    short
}

fn shorter_double(word: &str) -> Option<String> {
    let (mantissa, _) = word.split_once('e').unwrap_or((word, ""));
    let digits = mantissa.trim_start_matches(['-', '0', '.']).replace('.', "").len();
    // More digits than 17 belong to a longer type, whose precision a double would lose.
    let number: f64 =
        word.parse().ok().filter(|_| word.contains('.') && (16..=17).contains(&digits))?;
    Some(if word.contains('e') { format!("{number:e}") } else { number.to_string() })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn compared<T: ToString>(values: impl IntoIterator<Item = T>) -> Comparison {
        compare(&(0..).zip(values.into_iter().map(|v| Reading::Value(v.to_string()))).collect())
    }

    fn odd_ranks(values: &[u32]) -> Vec<String> {
        let groups = compared(values).groups;
        groups.iter().filter(|group| group.odd).map(|group| group.ranks.to_string()).collect()
    }

    #[test]
    fn the_odd_one_out_needs_a_consensus() {
        assert_eq!(odd_ranks(&[5, 5, 9, 5]), ["2"]);
        assert_eq!(odd_ranks(&[1, 5, 5]), ["0"]);
        assert_eq!(odd_ranks(&[1, 5, 5, 5, 5, 5, 5, 2]), ["0", "7"]);
        for values in [&[1, 2][..], &[1, 1, 2, 2], &[0, 1, 2, 3], &[1, 2, 2, 3], &[4, 4, 4]] {
            assert!(odd_ranks(values).is_empty(), "{values:?}");
        }
    }

    #[test]
    fn only_numbers_that_differ_are_plotted() {
        assert_eq!(compared(0..8).plot.as_deref(), Some("▁▂▃▄▅▆▇█"));
        assert_eq!(compared(["1", "-nan(0x8000000000000)", "2"]).plot.as_deref(), Some("▁!█"));
        assert_eq!(compared([3, 3]).plot, None);
        assert_eq!(compared(["0x10", "0x20"]).plot, None);
    }

    #[test]
    fn one_outlier_shows_among_many_ranks() {
        let plot = compared((0..6400).map(|rank| if rank == 3333 { -1 } else { 7 })).plot.unwrap();
        assert_eq!((plot.chars().count(), plot.matches('▁').count()), (64, 1));
    }

    #[test]
    fn null_is_the_only_address_that_counts() {
        let masked =
            Reading::Value("{p = 0x55c0a38488b0, q = 0x0, x = nan(0x8000000000000)}".into());
        assert_eq!(
            masked.without_addresses().to_string(),
            "{p = 0x…, q = 0x0, x = nan(0x8000000000000)}"
        );
    }

    #[test]
    fn doubles_lose_only_their_noise() {
        assert_eq!(
            shorten_floats("{x = 0.20000000000000001, y = (9.9999999999999995e-08)}"),
            "{x = 0.2, y = (1e-7)}"
        );
        for text in [
            "0.30000000000000004",
            "12345678901234567",
            "\"a 0.20000000000000001 b\"",
            "0.100000000000000000001",
        ] {
            assert_eq!(shorten_floats(text), text);
        }
    }

    #[test]
    fn fuzz_printed_values() {
        let samples = [
            "{a = 0.10000000000000001, p = 0x7ffc1234 \"1.50000000000000002\", f = 1.00000001e-07}",
        ];
        haloscope_fuzz::text(&samples, shorten_floats);
    }
}
