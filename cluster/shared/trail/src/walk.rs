//! From a word of memory to the steps that brought its value there.

use std::iter::successors;

use bytemuck::{Pod, Zeroable};

use crate::record::{
    CLOCKS, COPY, Extra, REMOTE, Record, SPARES, UPPER, WIDE, place, place_of_extra,
};
use crate::table::{
    Node, STRETCH_COUNT, STRETCHES, Stretch, TABLE, UNSET_LOCAL, What, node_address,
};

/// How many of the places that a value has been in are followed.
pub const CELLS: usize = 5;

/// A rank's memory, from inside or from outside.
pub trait Memory {
    fn read<T: Pod>(&self, address: u64) -> Option<T>;

    /// Four or eight bytes of the program's.
    fn value(&self, address: u64, size: u64) -> Option<u64> {
        if size == 8 { self.read(address) } else { self.read::<u32>(address).map(u64::from) }
    }

    fn node(&self, path: u32) -> Node {
        self.read(node_address(path)).unwrap_or_default()
    }

    /// The outermost loop that was running at `clock`, and its pass, counted from 1.
    fn pass(&self, clock: u64) -> Option<(u64, u64)> {
        let all = (0..self.read::<u64>(STRETCH_COUNT)?).rev();
        let mut all = all.filter_map(|index| self.read::<Stretch>(STRETCHES + 16 * index));
        let stretch = all.find(|it| it.start <= clock).filter(|it| it.pc != 0)?;
        Some((stretch.pc, clock - stretch.start + 1))
    }
}

/// What the records say of a value that is still as it was stored.
#[derive(Clone, Copy, Debug)]
pub struct Source {
    pub record: Record,
    pub extra: Extra,
    /// 4 for the upper half of a wide value.
    pub offset: u64,
}

/// `None` if code without history has changed the word, or none has stored to it.
#[inline]
pub fn source_at(memory: &impl Memory, address: u64) -> Option<Source> {
    let source @ Source { record, offset, .. } = recorded_at(memory, address)?;
    let is_intact = record
        .fits(memory.value(address - offset, if record.has(WIDE) { 8 } else { 4 })?)
        || record.path() == UNSET_LOCAL
        || memory.node(record.path()).what() == What::Partial;
    is_intact.then_some(source)
}

/// Without a look at the memory itself, which may have been freed.
#[inline]
fn recorded_at(memory: &impl Memory, address: u64) -> Option<Source> {
    let record_at = |address| memory.read(place(address)).map(Record);
    let offset = if record_at(address)?.has(UPPER) { 4 } else { 0 };
    let start = address - offset;
    let record = record_at(start).filter(|it| it.path() != 0 && !it.has(UPPER))?;
    let is_wide = record.has(WIDE);
    (if is_wide { record_at(start + 4)?.has(UPPER) } else { offset == 0 }).then_some(())?;
    let extra = match record.has(COPY | REMOTE) {
        true => Extra(memory.read(place_of_extra(start, record))?),
        false => Extra::default(),
    };
    Some(Source { record, extra, offset })
}

impl Source {
    /// Its ticket if it came in a message, and else the clock when it was computed.
    pub fn stamp(&self) -> u64 {
        match self.record.has(REMOTE) {
            true => self.extra.spare() * CLOCKS + self.record.clock() + self.offset / 4,
            false => self.record.clock(),
        }
    }

    /// 0 if there is none.
    pub fn from(&self) -> u64 {
        Some(self.extra.source()).filter(|&it| it != 0).map_or(0, |it| it + self.offset)
    }
}

/// All that a value's trail needs, beyond the rank's table.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
pub struct Head {
    pub path: u64,
    pub stamp: u64,
    /// Where it is, where that was copied from, and so on; 0 where that is no longer known.
    pub cells: [u64; CELLS],
    /// One more than the clock when each was stored; 0 where that is not known.
    pub stored: [u64; CELLS],
}

impl Head {
    /// Follows copies for as long as their sources are unchanged.
    pub fn at(memory: &impl Memory, address: u64) -> Head {
        let mut head = Head::default();
        head.cells[0] = address;
        let Some(mut source) = source_at(memory, address) else { return head };
        (head.path, head.stamp) = (source.record.path().into(), source.stamp());
        let now: u64 = memory.read(TABLE).unwrap_or(0);
        for index in 0..CELLS - 1 {
            if !source.record.has(COPY) {
                break;
            }
            let age = now.wrapping_sub(head.stamp);
            if !source.record.has(REMOTE) && age < SPARES {
                head.stored[index] = 1 + now - now.wrapping_sub(source.extra.spare()) % SPARES;
            }
            head.cells[index + 1] = source.from();
            let parent = |&path: &u32| Some(memory.node(path).parent).filter(|&it| it != 0);
            let mut earlier = successors(parent(&source.record.path()), parent);
            let path = earlier.find(|&path| memory.node(path).is_passing == 0);
            let before = (source.from() != 0).then(|| recorded_at(memory, source.from())).flatten();
            match before.filter(|it| Some(it.record.path()) == path && it.stamp() == head.stamp) {
                Some(before) => source = before,
                None => break,
            }
        }
        head
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Hop {
    pub node: Node,
    /// Where it stored the value.
    pub cell: Option<u64>,
    pub clock: Option<u64>,
}

/// Newest first. Empty if nothing is known.
pub fn hops(memory: &impl Memory, head: &Head) -> Vec<Hop> {
    let path = Some(head.path as u32).filter(|&it| it != 0);
    let parent = |node: &Node| (node.parent != 0).then(|| memory.node(node.parent));
    let mut places = head.cells.into_iter().zip(head.stored);
    let mut is_own_value = true;
    let mut all = Vec::new();
    for node in successors(path.map(|path| memory.node(path)), parent) {
        let has_place = is_own_value && (all.is_empty() || node.is_passing == 0);
        let (cell, stored) = has_place.then(|| places.next()).flatten().unwrap_or_default();
        let clock = match node.what() {
            What::Copied => stored.checked_sub(1),
            What::Made => Some(node.clock.into()),
            What::Received | What::Gap | What::Unseen | What::NeverWritten => None,
            _ => is_own_value.then_some(head.stamp),
        };
        all.push(Hop { node, cell: Some(cell).filter(|&it| it != 0), clock });
        is_own_value &= node.what() != What::Spread;
    }
    all
}
