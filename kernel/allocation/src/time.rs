//! Times as people write them, in a cell or in a site profile.

use std::time::Duration;

use anyhow::{Context, Result};
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serializer};

/// A year. Far longer times would overflow the clock.
const LONGEST: Duration = Duration::from_secs(366 * 86_400);
/// humantime can panic on a sum of numbers with more.
const MOST_DIGITS: usize = 9;

/// Reads `1h30m`, or a number of seconds.
pub fn read(text: &str) -> Result<Duration> {
    let seconds = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    let is_sane = text.split(|c: char| !c.is_ascii_digit()).all(|it| it.len() <= MOST_DIGITS);
    seconds
        .or_else(|| humantime::parse_duration(is_sane.then_some(text)?).ok())
        .filter(|time| !time.is_zero() && *time <= LONGEST)
        .context("give a time above zero and up to a year, such as 30s, 5m or 1h30m")
}

pub(crate) fn serialize<S: Serializer>(time: &Duration, to: S) -> Result<S::Ok, S::Error> {
    to.collect_str(&humantime::format_duration(*time))
}

pub(crate) fn deserialize<'a, D: Deserializer<'a>>(from: D) -> Result<Duration, D::Error> {
    let text = String::deserialize(from)?;
    // Slurm would take a bare number for minutes, and PBS for seconds.
    if text.parse::<f64>().is_ok() {
        return Err(D::Error::custom(format!("give a unit, as in {text}m")));
    }
    read(&text).map_err(D::Error::custom)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_is_at_most_a_year() {
        assert_eq!(read("1h30m").unwrap(), read("5400").unwrap());
        assert!(read("1year").is_ok());
        for text in ["0", "-1", "nan", "1e18", "2years", "18446744073709551615s 1000ms"] {
            assert!(read(text).is_err(), "{text}");
        }
    }

    #[test]
    fn fuzz_times() {
        let samples = ["30", "1.5", "1h30m", "2days 3.5s 4ns 1000ms"];
        haloscope_fuzz::text(&samples, |text| {
            read(text).map(|time| std::time::Instant::now() + time)
        });
    }
}
