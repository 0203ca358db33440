//! Sets of ranks, written as people write them: `0,2-3`.

use std::cmp::Ordering;
use std::fmt;
use std::ops::RangeInclusive;
use std::str::FromStr;

use range_set_blaze::RangeSetBlaze;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

pub type Rank = u32;

/// Keeps a mistyped range from filling memory.
pub const MOST_RANKS: u32 = 1_000_000;
const HIGHEST_RANK: Rank = MOST_RANKS - 1;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct RankSet(RangeSetBlaze<Rank>);

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum RankSetError {
    #[error("`{0}` is not a rank or a range of ranks; write them as in 0,2-3")]
    Malformed(String),
    #[error("rank {0} is above the highest that can be named, {HIGHEST_RANK}")]
    TooHigh(Rank),
}

impl RankSet {
    pub fn all(size: u32) -> Self {
        RankSet(size.checked_sub(1).map(|last| 0..=last).into_iter().collect())
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = Rank> + '_ {
        self.0.ranges().flatten()
    }

    pub fn len(&self) -> usize {
        self.0.len() as usize
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn first(&self) -> Option<Rank> {
        self.0.first()
    }

    pub fn contains(&self, rank: Rank) -> bool {
        self.0.contains(rank)
    }

    pub fn insert(&mut self, rank: Rank) -> bool {
        self.0.insert(rank)
    }

    pub fn remove(&mut self, rank: Rank) -> bool {
        self.0.remove(rank)
    }

    /// "rank 2" or "ranks 0-3".
    pub fn named(&self) -> String {
        format!("{} {self}", if self.len() == 1 { "rank" } else { "ranks" })
    }
}

impl From<Rank> for RankSet {
    fn from(rank: Rank) -> Self {
        RankSet(RangeSetBlaze::from_iter([rank]))
    }
}

impl FromIterator<Rank> for RankSet {
    fn from_iter<I: IntoIterator<Item = Rank>>(ranks: I) -> Self {
        RankSet(ranks.into_iter().collect())
    }
}

impl Extend<Rank> for RankSet {
    fn extend<I: IntoIterator<Item = Rank>>(&mut self, ranks: I) {
        self.0.extend(ranks);
    }
}

impl fmt::Display for RankSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let spelled = self.0.ranges().map(|range| match range.into_inner() {
            (first, last) if first == last => first.to_string(),
            (first, last) => format!("{first}-{last}"),
        });
        f.write_str(&Vec::from_iter(spelled).join(","))
    }
}

impl Ord for RankSet {
    fn cmp(&self, other: &Self) -> Ordering {
        self.iter().cmp(other.iter())
    }
}

impl PartialOrd for RankSet {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

/// JSON lists every rank. On the wire, a large job's ranks are a few ranges.
impl Serialize for RankSet {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        match to.is_human_readable() {
            true => to.collect_seq(self.iter()),
            false => Vec::from_iter(self.0.ranges().map(RangeInclusive::into_inner)).serialize(to),
        }
    }
}

impl<'a> Deserialize<'a> for RankSet {
    fn deserialize<D: Deserializer<'a>>(from: D) -> Result<Self, D::Error> {
        if from.is_human_readable() {
            return Ok(Vec::<Rank>::deserialize(from)?.into_iter().collect());
        }
        let ranges = Vec::<(Rank, Rank)>::deserialize(from)?.into_iter();
        Ok(RankSet(ranges.map(|(first, last)| first..=last.min(HIGHEST_RANK)).collect()))
    }
}

impl FromStr for RankSet {
    type Err = RankSetError;

    fn from_str(text: &str) -> Result<Self, RankSetError> {
        let mut ranges = Vec::new();
        for part in text.split(',') {
            let (first, last) = part.split_once('-').unwrap_or((part, part));
            match (first.trim().parse::<Rank>(), last.trim().parse::<Rank>()) {
                (_, Ok(last)) if last > HIGHEST_RANK => return Err(RankSetError::TooHigh(last)),
                (Ok(first), Ok(last)) if first <= last => ranges.push(first..=last),
                _ => return Err(RankSetError::Malformed(part.to_owned())),
            }
        }
        Ok(RankSet(ranges.into_iter().collect()))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn neighbours_become_ranges() {
        assert_eq!(RankSet::from_iter([7, 0, 2, 3, 4]).named(), "ranks 0,2-4,7");
        assert_eq!(RankSet::from(3).named(), "rank 3");
    }

    #[test]
    fn bad_lists_are_refused() {
        for text in ["", "1,", "3-1", "-1", "a"] {
            assert!(matches!(text.parse::<RankSet>(), Err(RankSetError::Malformed(_))), "{text}");
        }
        assert_eq!("0-4000000000".parse::<RankSet>(), Err(RankSetError::TooHigh(4_000_000_000)));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn what_is_written_reads_back(ranks in prop::collection::vec(0u32..60, 1..40)) {
            let ranks = RankSet::from_iter(ranks);
            prop_assert_eq!(ranks.to_string().parse(), Ok(ranks));
        }
    }

    #[test]
    fn fuzz_rank_sets() {
        let samples = ["0,2-3", "7, 1 - 4,2"];
        haloscope_fuzz::text(&samples, str::parse::<RankSet>);
    }

    #[test]
    fn ranges_may_overlap_any_number_of_times() {
        let text = "0-99999,".repeat(10_000) + "100001,5-7";
        assert_eq!(text.parse::<RankSet>().unwrap().to_string(), "0-99999,100001");
    }
}
