//! The layout of the mapped file. It is all atomic words, so no content can harm a reader.

use std::fs::File;
use std::io;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU8, AtomicU32, AtomicU64};

use bytemuck::{CheckedBitPattern, NoUninit};
use memmap2::MmapRaw;
use serde::{Deserialize, Serialize};

use crate::{Entry, InCall, Op, Record, Ticket};

pub const FILE: &str = "mpi";
pub const MOST_THREADS: usize = 64;
pub const MOST_OPS: usize = 1 << 17;
pub const RING_BYTES: usize = 1 << 20;
/// How many runs of entries can be growing at once.
pub const OPEN_RUNS: usize = 256;
/// A ticket's low bits count within its run, and the rest number the run.
pub const RUN_BITS: u32 = 24;

#[repr(C)]
pub struct Shared {
    /// Odd while the rank is writing.
    pub version: AtomicU64,
    /// Grows with every call but a poll that finds nothing.
    pub progress: AtomicU64,
    pub pid: AtomicU32,
    pub phase: AtomicU32,
    pub phase_site: AtomicU32,
    /// With more threads than this, a second one could call MPI. 0 if the thread level forbids it.
    pub lone_threads: AtomicU32,
    pub overflowed: AtomicU32,
    /// No operation lies beyond this place.
    pub ops_used: AtomicU32,
    /// Bytes ever written to the ring, and ever taken from it.
    pub head: AtomicU64,
    pub tail: AtomicU64,
    pub thread_ids: [AtomicU32; MOST_THREADS],
    /// Those that the library has started.
    pub library_threads: [AtomicU32; MOST_THREADS],
    pub calls: [Words<{ size_of::<InCall>() / 8 }>; MOST_THREADS],
    /// The next ticket of each open run. Repeating an entry costs one store here.
    pub runs: [AtomicU64; OPEN_RUNS],
    /// Notes, each after its length in four bytes.
    pub ring: [AtomicU8; RING_BYTES],
    pub ops: [Words<{ size_of::<Op>() / 8 }>; MOST_OPS],
}

#[derive(Serialize, Deserialize)]
pub enum Note<R = Record, E = Entry> {
    Record(R),
    /// The run in `slot` ended before the ticket `ended`, and a new one starts at `ticket`.
    Open {
        slot: u8,
        ended: Ticket,
        ticket: Ticket,
        entry: E,
    },
}

#[repr(C)]
pub struct Words<const N: usize>([AtomicU64; N]);

impl<const N: usize> Words<N> {
    #[inline]
    pub fn store<T: NoUninit>(&self, value: T) {
        for (word, value) in self.0.iter().zip(bytemuck::cast::<T, [u64; N]>(value)) {
            word.store(value, Relaxed);
        }
    }

    pub fn load<T: CheckedBitPattern>(&self) -> Option<T> {
        bytemuck::checked::try_cast(self.0.each_ref().map(|word| word.load(Relaxed))).ok()
    }
}

pub struct Mapping(MmapRaw);

impl Mapping {
    pub fn of(file: &File) -> io::Result<Mapping> {
        let map = MmapRaw::map_raw(file)?;
        if map.len() != size_of::<Shared>() {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        Ok(Mapping(map))
    }
}

impl std::ops::Deref for Mapping {
    type Target = Shared;

    #[inline]
    fn deref(&self) -> &Shared {
        // SAFETY: the mapping has the right size and is page-aligned, and atomics take any bits.
        unsafe { &*self.0.as_ptr().cast() }
    }
}
