//! The question that a scouting run answers: which pass of a store left a value?
//!
//! Its records get the number of a candidate in place of the clock. That travels with the value as the
//! clock would have, so the value's trail leads to the candidate's tick.

use haloscope_base::Rank;
use haloscope_base::maps::InFile;
use serde::{Deserialize, Serialize};

/// Holds a [`Sought`], as JSON.
pub const VARIABLE: &str = "HALOSCOPE_SOUGHT";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Sought {
    pub rank: Rank,
    pub code: InFile,
    /// The clock at the store. That of a copy is not kept.
    pub clock: Option<u64>,
    pub bits: u64,
}
