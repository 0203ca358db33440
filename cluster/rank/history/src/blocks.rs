//! The allocations that the user's code has made, and that no library has been given.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Mutex;

use haloscope_trail::record::{CLEAN, Extra, Record};
use haloscope_trail::table::What;

use crate::memory::{self, value, words};
use crate::{locked, paths, sought};

/// The words of a larger block get no records until they are touched, since many never are.
const LARGEST_MARKED: u64 = 1 << 20;
/// glibc takes larger blocks from the system, as zeros.
const LARGEST_READ: u64 = 128 << 10;

#[derive(Clone, Copy)]
pub struct Block {
    pub start: u64,
    pub end: u64,
    /// Of the words that have no record of their own.
    pub path: u32,
    pub has_escaped: bool,
}

static BLOCKS: Mutex<BTreeMap<u64, Block>> = Mutex::new(BTreeMap::new());

pub fn around(address: u64) -> Option<Block> {
    locked(&BLOCKS).range(..=address).next_back().map(|it| *it.1).filter(|it| address < it.end)
}

/// With no `origin`, it is a library's header that has allocated it.
pub fn allocated(range: Range<u64>, origin: Option<(What, u64)>) {
    let Range { start, end } = range;
    let mut blocks = locked(&BLOCKS);
    // A library may have freed some.
    while let Some((&old, _)) = blocks.range(..end).next_back().filter(|it| it.1.end > start) {
        blocks.remove(&old);
    }
    let path = origin.map_or(0, |(what, pc)| paths::of(what, pc));
    blocks.insert(start, Block { start, end, path, has_escaped: origin.is_none() });
    drop(blocks);
    if origin.is_none() || end - start > LARGEST_MARKED {
        return memory::clear(range);
    }
    let flags = if origin.is_some_and(|it| it.0 == What::NeverWritten) { 0 } else { CLEAN };
    let (is_read, now) = (end - start < LARGEST_READ, sought::clock(paths::node(path).pc, None));
    for at in words(range) {
        let held = if is_read && at + 4 <= end { value(at, 4) } else { 0 };
        memory::set(at, Record::new(flags, path, now, held), Extra(0));
    }
}

/// Returns its extent, if it was known.
pub fn freed(start: u64) -> Option<Range<u64>> {
    let Block { start, end, .. } = locked(&BLOCKS).remove(&start)?;
    if end - start > LARGEST_MARKED {
        memory::clear(start..end);
    }
    Some(start..end)
}

/// Returns the block's extent the first time.
pub fn escape(address: u64) -> Option<Range<u64>> {
    let mut blocks = locked(&BLOCKS);
    let block = blocks.range_mut(..=address).next_back()?.1;
    let is_new = address < block.end && !std::mem::replace(&mut block.has_escaped, true);
    is_new.then_some(block.start..block.end)
}

pub fn is_marked(range: &Range<u64>) -> bool {
    range.end - range.start <= LARGEST_MARKED
}
