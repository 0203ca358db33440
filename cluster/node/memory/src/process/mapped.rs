//! Host memory that OpenMP has mapped to a device. The device's copy is the one that kernels see.

use std::ops::Range;
use std::path::Path;

use anyhow::Result;
use haloscope_base::offload::{COPIES_FILE, MOST_COPIES};

use super::Process;

/// Each stretch of the host's, with where its copy starts.
#[derive(Clone, Debug, Default)]
pub struct Mapped(Vec<(Range<u64>, u64)>);

impl Mapped {
    pub fn of(process: &Process, pid: u32, rank_dir: &Path) -> Mapped {
        let read = || {
            let place = std::fs::read_to_string(rank_dir.join(COPIES_FILE)).ok()?;
            let table = place.strip_prefix(&format!("{pid} "))?.parse().ok()?;
            let words: [u64; 3 * MOST_COPIES] = process.peek(table)?;
            let live = words.chunks(3).filter(|it| it[1] > 0);
            Some(live.map(|it| (it[0]..it[0] + it[1], it[2])).collect())
        };
        Mapped(read().unwrap_or_default())
    }

    pub fn meets(&self, span: Range<u64>) -> bool {
        self.0.iter().any(|(host, _)| host.start < span.end && span.start < host.end)
    }

    /// Puts the device's values into `bytes`, which has the host's spans that start at `starts`.
    pub fn overlay(&self, process: &Process, starts: &[u64], bytes: &mut [u8]) -> Result<()> {
        let length = bytes.len() / starts.len();
        for (host, device) in &self.0 {
            for (&start, span) in starts.iter().zip(bytes.chunks_mut(length)) {
                let (from, to) = (start.max(host.start), (start + length as u64).min(host.end));
                if from < to {
                    let part = &mut span[(from - start) as usize..(to - start) as usize];
                    process.gather(&[device + (from - host.start)], part)?;
                }
            }
        }
        Ok(())
    }
}
