//! Where a call's buffer lies, for comparison with the variable that the program declared there.

use haloscope_base::Address;
use serde::{Deserialize, Serialize};

use crate::{Basic, SiteId};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct BufferUse {
    pub site: SiteId,
    /// Such as "send buffer".
    pub role: String,
    /// How far past the buffer's address the call reaches, in bytes. Not for a datatype that is
    /// built from addresses, which may rightly join several variables.
    pub reach: Option<u64>,
    /// The first few stretches of the datatype.
    pub parts: Vec<Part>,
    pub homes: Vec<Home>,
    /// If it lies in an allocation: how far into it, and its size. Pointers lead to its start.
    pub block: Option<(u64, u64)>,
}

/// Elements of one basic type, side by side.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Part {
    pub offset: i64,
    pub basic: Basic,
    pub count: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Home {
    Static(Address),
    Stack(FrameSlot),
    /// The buffer is elsewhere, and this word of the stack points at it.
    PointedAt(FrameSlot),
    /// The same, with a word of static data.
    PointedAtBy(Address),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FrameSlot {
    /// Where the frame's function is executing.
    pub code: Address,
    /// Bytes from the frame's canonical frame address.
    pub offset: i64,
}
