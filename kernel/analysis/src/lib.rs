//! Pure logic on plain data. Nothing here does I/O, so all of it can be tested on made-up ranks.

mod finding;
mod ranks;

pub use finding::{Finding, Location, Related, Severity, merge_across_ranks};
pub use ranks::{MOST_RANKS, Rank, RankSet, RankSetError};
