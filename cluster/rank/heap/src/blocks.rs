//! The blocks that are watched, alive and recently freed.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;

use haloscope_runtime::Stack;

use crate::arena::{self, Arena, PAGE};
use crate::lock::Lock;

/// Each costs two of the 65,530 mappings that Linux allows a process.
pub const MOST_GUARDED: usize = 16_000;
/// Freed blocks are kept from reuse until there are this many, or this much.
const QUARANTINE_BLOCKS: usize = 8_000;
const QUARANTINE_BYTES: usize = 256 << 20;
/// Marked bytes beside a block, where no guard page can be.
const MARGIN: usize = 32;
const MARK: u8 = 0xA7;

pub static BLOCKS: Lock<Blocks> = Lock::new(Blocks {
    all: BTreeMap::new(),
    quarantine: VecDeque::new(),
    quarantined_bytes: 0,
    guarded: 0,
    arena: Arena::new(),
});

#[derive(Clone)]
pub struct Block {
    pub start: usize,
    pub size: usize,
    /// The memory that holds it: pages of the arena, or a block of the C library's.
    pub room: Range<usize>,
    pub allocated: Stack,
    /// How deep the stack was then, if the code was optimised.
    pub frame: Option<usize>,
    pub freed: Option<Stack>,
    /// A fault has been reported, so its marks prove nothing new.
    pub reported: bool,
}

pub struct Blocks {
    /// By the start of their room.
    all: BTreeMap<usize, Block>,
    quarantine: VecDeque<usize>,
    quarantined_bytes: usize,
    /// How many live blocks are in the arena.
    guarded: usize,
    arena: Arena,
}

impl Block {
    pub fn is_guarded(&self) -> bool {
        arena::contains(self.start)
    }

    fn margins(&self) -> impl Iterator<Item = usize> {
        let end = self.start + self.size;
        (end..self.room.end.min(end + MARGIN)).chain((self.start - MARGIN..self.start).rev())
    }

    /// The offset of the nearest byte beside the block that was written to.
    pub fn damage(&self) -> Option<isize> {
        // SAFETY: the margins lie in the room, which is accessible while the block lives.
        let changed = |&address: &usize| unsafe { *(address as *const u8) != MARK };
        self.margins()
            .find(changed)
            .filter(|_| !self.reported)
            .map(|address| address.wrapping_sub(self.start) as isize)
    }
}

impl Blocks {
    /// A block of zeroes, or `None` if there is no memory.
    pub fn allocate(
        &mut self,
        size: usize,
        alignment: usize,
        allocated: Stack,
        frame: Option<usize>,
    ) -> Option<&Block> {
        let needed =
            size.checked_add(MARGIN + alignment).filter(|&needed| needed < isize::MAX as usize)?;
        let pages = (self.guarded < MOST_GUARDED).then(|| self.arena.take(needed)).flatten();
        let (start, room) = match pages {
            Some(pages) => {
                self.guarded += 1;
                ((pages.end - size) & !(alignment - 1), pages)
            }
            None => {
                // SAFETY: any size may be asked for.
                let base =
                    std::ptr::NonNull::new(unsafe { crate::__libc_calloc(1, needed + MARGIN) })?
                        .as_ptr() as usize;
                ((base + MARGIN).next_multiple_of(alignment), base..base + needed + MARGIN)
            }
        };
        let block = Block { start, size, room, allocated, frame, freed: None, reported: false };
        // SAFETY: the margins lie in the room, which is ours.
        block.margins().for_each(|address| unsafe { *(address as *mut u8) = MARK });
        Some(self.all.entry(block.room.start).or_insert(block))
    }

    /// The block whose room, or whose guard pages, hold `address`.
    pub fn around(&mut self, address: usize) -> Option<&mut Block> {
        let guard = if arena::contains(address) { PAGE } else { 0 };
        let (_, block) = self.all.range_mut(..=address.checked_add(guard)?).next_back()?;
        (address < block.room.end + guard).then_some(block)
    }

    pub fn live(&self) -> impl Iterator<Item = &Block> {
        self.all.values().filter(|block| block.freed.is_none())
    }

    /// Frees the live block that starts at `start`.
    pub fn free(&mut self, start: usize, freed: Stack) {
        let Some(block) = self.around(start) else { return };
        block.freed = Some(freed);
        let (room, guarded) = (block.room.clone(), block.is_guarded());
        if guarded {
            arena::protect(&room, false);
            self.guarded -= 1;
        }
        self.quarantine.push_back(room.start);
        self.quarantined_bytes += room.len();
        // The newest stays however large it is: it is the likeliest to be used again.
        while self.quarantine.len() > QUARANTINE_BLOCKS
            || (self.quarantined_bytes > QUARANTINE_BYTES && self.quarantine.len() > 1)
        {
            let Some(oldest) = self.quarantine.pop_front().and_then(|key| self.all.remove(&key))
            else {
                return;
            };
            self.quarantined_bytes -= oldest.room.len();
            if oldest.is_guarded() {
                self.arena.give_back(&oldest.room);
            } else {
                // SAFETY: the room came from the C library, and is freed once.
                unsafe { crate::__libc_free(oldest.room.start as *mut _) };
            }
        }
    }
}
