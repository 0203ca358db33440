//! A real GPU's memory, which only its vendor's debugger can read.
//!
//! That debugger is also busy finding the array. So a read that comes to such memory gives up with
//! [`Unfetched`], and is tried again once the bytes are here.

use std::ops::Range;

use anyhow::{Context, Result, bail, ensure};
use haloscope_base::Rank;
use haloscope_debugger::{Debugger, SHADOW};

/// A request takes about as long as this many more bytes in one.
const SMALL_GAP: u64 = 64 << 10;
const MOST_AHEAD: u64 = 16 << 20;
const MOST_KEPT: usize = 256 << 20;

#[derive(Debug, thiserror::Error)]
#[error("it has not been fetched from the GPU")]
pub struct Unfetched(Vec<Range<u64>>);

#[derive(Default)]
pub struct Device {
    addresses: Vec<Range<u64>>,
    shadows: Vec<Range<u64>>,
    /// Each with its address.
    pieces: Vec<(u64, Vec<u8>)>,
}

impl Device {
    pub fn of(debugger: &Debugger, rank: Rank) -> Device {
        let (addresses, shadows) = (debugger.device_addresses(rank), debugger.shadows(rank));
        Device { addresses, shadows, pieces: Vec::new() }
    }

    pub fn has(&self, address: u64) -> bool {
        self.addresses.iter().chain(&self.shadows).any(|range| range.contains(&address))
    }

    /// Asks for all of these that are on the device at once.
    pub fn expect(&self, spans: impl Iterator<Item = Range<u64>>) -> Result<()> {
        let missing: Vec<_> =
            spans.filter(|span| self.has(span.start) && self.bytes(span).is_none()).collect();
        match missing.first() {
            None => Ok(()),
            Some(first) if self.shadows.iter().any(|it| it.contains(&first.start)) => bail!(SHADOW),
            Some(_) => bail!(Unfetched(missing)),
        }
    }

    pub fn bytes(&self, span: &Range<u64>) -> Option<&[u8]> {
        self.pieces.iter().rev().find_map(|(start, bytes)| {
            bytes.get(
                span.start.checked_sub(*start)? as usize..span.end.checked_sub(*start)? as usize,
            )
        })
    }

    /// Keeps a pass over a large array from gathering all of it here.
    pub fn make_room(&mut self) {
        if self.pieces.iter().map(|(_, bytes)| bytes.len()).sum::<usize>() > MOST_KEPT {
            self.pieces.clear();
        }
    }

    pub fn fetch(&mut self, debugger: &mut Debugger, rank: Rank, wanted: Unfetched) -> Result<()> {
        let mut spans = wanted.0;
        spans.sort_by_key(|span| span.start);
        let is_near = |end: u64, start: u64| start < end.saturating_add(SMALL_GAP);
        for run in spans.chunk_by(|before, after| is_near(before.end, after.start)) {
            let (start, end) = (run[0].start, run.iter().fold(0, |end, span| span.end.max(end)));
            // A pass takes an array bit by bit, so each piece that follows another is twice as long.
            let mut earlier = self.pieces.iter().rev().map(|(at, bytes)| (*at, bytes.len() as u64));
            let before = earlier.find(|&(at, size)| at <= start && is_near(at + size, start));
            let ahead = start + before.map_or(0, |(_, size)| MOST_AHEAD.min(2 * size));
            let mut fetch = |span| self.fetch_one(debugger, rank, span);
            // Either may run into a hole: past the array, or between rows allocated one by one.
            if !(ahead > end && fetch(start..ahead).is_ok() || fetch(start..end).is_ok()) {
                run.iter().cloned().try_for_each(fetch)?;
            }
        }
        Ok(())
    }

    fn fetch_one(&mut self, debugger: &mut Debugger, rank: Rank, span: Range<u64>) -> Result<()> {
        let (start, size) = (span.start, span.end - span.start);
        ensure!(self.has(span.end - 1), "the shape runs past the GPU's memory");
        let mut bytes = vec![0; size as usize];
        let read = debugger.read_device(rank, start, &mut bytes);
        read.with_context(|| format!("{size} bytes at {start:#x} cannot be read"))?;
        self.pieces.push((start, bytes));
        Ok(())
    }
}
