//! What the device of OpenMP and OpenACC needs to know of loads, stores and messages.

use std::ops::Range;
use std::sync::OnceLock;

use haloscope_trail::record::{CLEAN, UPPER};
use haloscope_trail::service::{Piece, Use, Watcher};
use haloscope_trail::table::What;

use crate::unset::{self, Here};
use crate::{blocks, ghosts, locked, memory, paths};

static WATCHER: OnceLock<Watcher> = OnceLock::new();

pub extern "C" fn watch(watcher: Watcher) {
    WATCHER.get_or_init(|| watcher);
}

#[inline]
pub fn loads(range: &Range<u64>, pc: u64) {
    if let Some(watcher) = WATCHER.get()
        && (range.end - range.start > 8 || !memory::record(range.start).has(CLEAN))
    {
        watcher(range.start, range.end, pc, Use::Loaded);
    }
}

pub fn passes(pieces: &[Piece], pc: u64, how: Use) {
    if let Some(watcher) = WATCHER.get() {
        pieces.iter().for_each(|it| watcher(it.address, it.address + it.bytes, pc, how));
    }
}

pub extern "C" fn allocated(own: &[u64; 2], all: &[u64; 2], pc: u64) {
    memory::clear(all[0]..all[1]);
    blocks::allocated(own[0]..own[1], Some((What::NeverWritten, pc)));
    locked(&unset::ALLOCATORS).insert(pc);
}

pub extern "C" fn freed(start: u64) {
    blocks::freed(start).into_iter().for_each(ghosts::forget);
}

pub extern "C" fn is_unset(address: u64) -> bool {
    unset::source(address & !3, Here::OUTSIDE).is_some_and(|it| unset::is_unset(it.record))
}

pub extern "C" fn writer(address: u64) -> u64 {
    let record = memory::record(address);
    let record = if record.has(UPPER) { memory::record(address - 4) } else { record };
    if record.0 == 0 { 0 } else { paths::node(record.path()).pc }
}
