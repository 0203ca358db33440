//! What the heap checker shares with the kernel and the debugger.

use std::ops::Range;

/// Where guarded blocks live. The checker reports a fault in here, and survives it.
pub const ARENA: Range<u64> = 0x3000_0000_0000..0x3100_0000_0000;

/// The executable's code that is not optimised, and so does not count on `malloc` aligning every
/// block to 16 bytes.
pub const EXACT_VARIABLE: &str = "HALOSCOPE_HEAP_EXACT";

/// Linux takes 128 KiB for one variable. A range that is left out is only checked less closely.
const MOST_RANGES: usize = 2_000;

pub fn spell_ranges(ranges: &[Range<u64>]) -> String {
    ranges.iter().take(MOST_RANGES).map(|it| format!("{}-{} ", it.start, it.end)).collect()
}

pub fn read_ranges(text: &str) -> impl Iterator<Item = Range<usize>> {
    text.split(' ').filter_map(|range| {
        let (start, end) = range.split_once('-')?;
        Some(start.parse().ok()?..end.parse().ok()?)
    })
}
