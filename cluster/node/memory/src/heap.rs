//! What a bare pointer has behind it.
//!
//! glibc's `malloc` keeps a chunk's size in the word before it. A pointer into the middle of an
//! array has data there, so the word is believed only if it leads to a chain of further chunks.

use anyhow::{Result, bail, ensure};
use haloscope_gpu_abi::arena;

use crate::process::Process;

const PAGE: u64 = 4096;
const HEADER: u64 = 16;
const PREVIOUS_IN_USE: u64 = 1;
const MAPPED_ALONE: u64 = 2;
/// How far before a pointer its allocation's start is looked for: a few rows of ghosts.
const FURTHEST_START: u64 = 256 << 10;
const CHAIN: usize = 4;
const LARGEST_CACHED: u64 = 1040;
const CHUNKS_CACHED: usize = 7;

/// How many bytes from `pointer` on are allocated, if that can be told.
pub fn room(process: &Process, pointer: u64) -> Result<Option<u64>> {
    ensure!(pointer != 0, "it is a null pointer; has it been allocated yet?");
    let found = on_virtual_gpu(process, pointer).or_else(|| chunk(process, pointer));
    match found {
        Some(Chunk::Freed) => bail!("it is a dangling pointer: {pointer:#x} has been freed"),
        Some(Chunk::Live(bytes)) => Ok(Some(bytes)),
        None => process.gather(&[pointer], &mut [0]).map(|()| None),
    }
}

/// For a pointer some way into an allocation: how far, and how many bytes are left, if that can be told.
pub fn around(process: &Process, pointer: u64) -> Option<(u64, u64)> {
    if let Some(entry) = arena::entry_address(pointer) {
        let [base, bytes] = process.peek(entry)?;
        let offset = pointer.checked_sub(base)?;
        return Some((offset, bytes.checked_sub(offset)?));
    }
    let last = pointer & !15;
    let first =
        last.saturating_sub(FURTHEST_START).max(process.mapping(pointer)?.range.start + HEADER);
    let mut words = vec![[0; 8]; (last + 8).checked_sub(first)? as usize / 8];
    process.gather(&[first - 8], words.as_flattened_mut()).ok()?;
    let sizes = words.iter().step_by(2).map(|word| size_in(u64::from_ne_bytes(*word)));
    let mut starts = (0..sizes.len() as u32).map(|n| first + 16 * u64::from(n)).zip(sizes).rev();
    starts.find_map(|(start, size)| {
        let offset = size.filter(|&size| start + size > pointer).map(|_| pointer - start)?;
        let Chunk::Live(bytes) = chunk(process, start)? else { return None };
        Some((offset, bytes.checked_sub(offset)?))
    })
}

#[derive(Debug, PartialEq)]
enum Chunk {
    Live(u64),
    Freed,
}

fn on_virtual_gpu(process: &Process, pointer: u64) -> Option<Chunk> {
    let [base, bytes, freed] = process.peek(arena::entry_address(pointer)?)?;
    let inside = (base..base + bytes).contains(&pointer);
    Some(if freed == 0 {
        Chunk::Live(if inside { base + bytes - pointer } else { 0 })
    } else {
        Chunk::Freed
    })
}

fn size_in(word: u64) -> Option<u64> {
    let size = word & !7;
    (size.is_multiple_of(16) && (32..1 << 44).contains(&size)).then_some(size)
}

fn chunk(process: &Process, pointer: u64) -> Option<Chunk> {
    let start = pointer.checked_sub(HEADER).filter(|start| start % 16 == 0)?;
    let [padding, word, link, key] = process.peek(start)?;
    let size = size_in(word)?;
    if word & MAPPED_ALONE != 0 {
        // An aligned allocation records how far into its pages it starts.
        let whole_pages = start.checked_sub(padding)? % PAGE == 0 && (start + size) % PAGE == 0;
        return (whole_pages && word & 7 == MAPPED_ALONE).then_some(Chunk::Live(size - HEADER));
    }
    let is_top = |end: u64| {
        end.is_multiple_of(PAGE)
            && process.peek::<1>(end - 8).is_some()
            && header(process, end).is_none()
    };
    if is_top(start + size) {
        return Some(Chunk::Freed);
    }
    let mut next = start;
    for _ in 0..CHAIN {
        next += size_in(header(process, next)?)?;
        if is_top(next) {
            break;
        }
    }
    // A small chunk waits in a cache, still marked as in use, and with a key that `malloc` clears.
    let cached = size <= LARGEST_CACHED && key != 0 && is_cached(process, pointer, link, size);
    let released = header(process, start + size)? & PREVIOUS_IN_USE == 0;
    Some(if cached || released { Chunk::Freed } else { Chunk::Live(size - 8) })
}

/// Whether the main thread's cache, which is the heap's first chunk, lists `pointer`.
fn is_cached(process: &Process, pointer: u64, link: u64, size: u64) -> bool {
    let unmasked = |at: u64, link: u64| link ^ (at >> 12);
    // Data rarely passes for a link, which spares most arrays the search.
    if ![0, pointer >> 32].contains(&(unmasked(pointer, link) >> 32)) {
        return false;
    }
    let Some(heap) = process.mapping(pointer) else { return false };
    // The lists' heads follow 64 counts of two bytes each.
    let head = process.peek(heap.range.start + HEADER + 128 + (size - 32) / 2).map(|[head]| head);
    let next = |&at: &u64| process.peek(at).map(|[link]| unmasked(at, link));
    std::iter::successors(head, next).take(CHUNKS_CACHED).any(|listed| listed == pointer)
}

/// The size and flags of a chunk that starts at `start`, if it looks like one in a heap.
fn header(process: &Process, start: u64) -> Option<u64> {
    let [word] = process.peek(start + 8)?;
    (size_in(word).is_some() && word & MAPPED_ALONE == 0).then_some(word)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_and_frees_are_read_from_this_process() {
        let process = Process::new(std::process::id());
        for count in [1000, 5_000_000] {
            let (array, _after) = (vec![1.5f64; count], vec![0u8; count * 8]);
            let (address, bytes) = (array.as_ptr() as u64, count as u64 * 8);
            let found = room(&process, address).unwrap().unwrap();
            assert!((bytes..bytes + PAGE).contains(&found), "{found} for {bytes}");
            assert_eq!(room(&process, address + 32).unwrap(), None);
            drop(array);
            assert!(
                room(&process, address).unwrap_err().to_string().contains("dangling"),
                "{count}"
            );
        }
    }
}
