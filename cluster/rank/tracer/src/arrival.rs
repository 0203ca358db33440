//! What history is to be told when an operation completes.

use crate::buffers::Region;

/// What an operation will have put in memory when it completes.
pub struct Arrival {
    pub region: Region,
    pub pc: u64,
    pub source: Source,
}

pub enum Source {
    /// With its number on its channel, if that is known already.
    Message(Option<u64>),
    Collective {
        peer: u32,
        identity: u64,
        /// It has a root, or every rank gets the same.
        is_for_all: bool,
    },
    Reduction,
}

impl Arrival {
    pub fn needs_status(&self) -> bool {
        matches!(self.source, Source::Message(_))
    }
}
