//! Messages of the debugger.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Query {}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Answer {}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Notice {}
