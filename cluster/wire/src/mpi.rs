//! Messages of MPI checking.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Query {}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Answer {}
