//! What a debugged rank has seen become of its ghosts, at a fixed address for its agent.

use bytemuck::{Pod, Zeroable};

use crate::journal;
use crate::walk::Memory;

/// A longer message is data that is dealt out, and no halo.
pub const MOST_WORDS: u64 = 200_000;
pub const MOST_CELLS: u64 = 1 << 20;
pub const MOST_PEERS: usize = 64;

pub const HEADER: u64 = journal::END;
pub const CELLS: u64 = HEADER + size_of::<Header>() as u64;
pub const END: u64 = CELLS + MOST_CELLS * size_of::<Cell>() as u64;

#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Header {
    /// 0 if the rank follows no ghosts.
    pub is_kept: u64,
    pub count: u64,
    /// The rank that each bit of [`Cell::peers`] stands for.
    pub peers: [u32; MOST_PEERS],
}

/// A place where ghosts land, or one where a line has stored what it computed from them.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
pub struct Cell {
    pub address: u64,
    /// The ends of its allocation or local; zeros if that is not known.
    pub within: [u64; 2],
    /// Of that line, and 0 for a ghost.
    pub pc: u64,
    /// Whose ghosts went into it.
    pub peers: u64,
    pub fills: u32,
    pub fate: u32,
}

/// The bits of [`Cell::fate`]. A ghost is passed on if it is sent, or if a copy of it is used or sent.
pub const USED: u32 = 1;
pub const PASSED_ON: u32 = 2;

pub fn read(memory: &impl Memory) -> Option<(Header, Vec<Cell>)> {
    let header = memory.read::<Header>(HEADER).filter(|it| it.is_kept != 0)?;
    let cell = |index| memory.read(CELLS + index * size_of::<Cell>() as u64);
    Some((header, (0..header.count).map_while(cell).filter(|it: &Cell| it.address != 0).collect()))
}
