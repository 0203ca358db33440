//! Messages of MPI checking.

use haloscope_mpi_analysis::News;
use serde::{Deserialize, Serialize};

/// Asks for one round of readings.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Query {
    pub round: u64,
    /// The last round that the kernel took in. An interrupt may have cut later ones short, and a
    /// ledger with a hole would be worse than none, so those are sent again.
    pub absorbed: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Answer {
    /// Oldest first, each as [`News::pack`] gives it.
    pub news: Vec<serde_bytes::ByteBuf>,
    /// Some rank's record is filling fast.
    pub crowded: bool,
}

impl Answer {
    pub fn unpack(&self) -> impl Iterator<Item = Option<News>> {
        self.news.iter().map(|bytes| News::unpack(bytes))
    }
}
