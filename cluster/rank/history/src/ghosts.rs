//! In a debugged rank: where ghosts land, which are used, and which cells are computed from them.
//!
//! A ghost's record is not clean, so each use of it comes here. The next few stores are then diverted
//! here too. A local that is computed from ghosts passes them on, and memory ends the matter.

use std::cell::Cell as Own;
use std::collections::BTreeMap;
use std::iter::successors;
use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{LazyLock, Mutex};

use haloscope_base::settings;
use haloscope_gpu_abi::guarded;
use haloscope_trail::cells::{
    CELLS, Cell, HEADER, Header, MOST_CELLS, MOST_PEERS, MOST_WORDS, PASSED_ON, USED,
};
use haloscope_trail::record::{CLEAN, Extra, Record, WIDE, place};
use haloscope_trail::site::{KEPT, PRIVATE, Site};
use haloscope_trail::source_at;
use haloscope_trail::table::{Node, What};
use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::frames::{self, OnStack};
use crate::operands::Operands;
use crate::unset::Here;
use crate::{blocks, locked, memory, modules, paths, sought};

/// In the detail of a receive's step, beside the sender, for values that are finite and followed.
pub const FOLLOWED: u64 = 1 << 32;
/// Results are followed from the first messages of each shape. Later, only a ghost's first use is seen.
const MESSAGES_EACH: u32 = 16;
const USES_EACH: u64 = 32;
const MOST_USES: u64 = 1 << 24;
/// A sum over all cells is no result of the few ghosts among them.
const FURTHEST: u32 = 64;
const STORES_DIVERTED: u32 = 16;

pub static ARE_FOLLOWED: LazyLock<bool> =
    LazyLock::new(|| haloscope_runtime::is_set(settings::FOLLOW_GHOSTS));

struct Book {
    /// By address and line.
    places: BTreeMap<(u64, u64), u64>,
    vacant: Vec<u64>,
    peers: Vec<u32>,
    messages: FxHashMap<(u64, u32, u64), u32>,
    uses: u64,
    uses_allowed: u64,
    stores_left: u32,
}

static BOOK: Mutex<Book> = Mutex::new(Book {
    places: BTreeMap::new(),
    vacant: Vec::new(),
    peers: Vec::new(),
    messages: FxHashMap::with_hasher(FxBuildHasher),
    uses: 0,
    uses_allowed: 0,
    stores_left: 0,
});

thread_local! {
    static OPERANDS: Operands = Operands::default();
    /// How many results have been used since a ghost itself was.
    static DISTANCE: Own<u32> = const { Own::new(0) };
}

impl Book {
    fn header(&mut self) -> &mut Header {
        // SAFETY: it has been reserved, and the book's lock guards it.
        unsafe { &mut *(HEADER as *mut Header) }
    }

    fn nth(&mut self, index: u64) -> &mut Cell {
        // SAFETY: as above, and callers stay below `MOST_CELLS`.
        unsafe { &mut *(CELLS as *mut Cell).add(index as usize) }
    }

    fn cell(&mut self, address: u64, pc: u64, here: Here) -> Option<&mut Cell> {
        let address = guarded(address);
        if let Some(&index) = self.places.get(&(address, pc)) {
            return Some(self.nth(index));
        }
        let count = self.header().count;
        let index = self.vacant.pop().or((count < MOST_CELLS).then_some(count))?;
        *self.nth(index) = Cell { address, within: within(address, here), pc, ..Cell::default() };
        self.places.insert((address, pc), index);
        self.header().count = count.max(index + 1);
        Some(self.nth(index))
    }

    /// Marks a ghost, and those that it is a copy of. One buffer may serve many, so none is skipped.
    fn mark(&mut self, address: u64, how: u32) {
        let trail = successors(Some(guarded(address)), |&it| Some(memory::copied_from(it)));
        for (place, how) in trail.zip([how, PASSED_ON, PASSED_ON, PASSED_ON, PASSED_ON]) {
            let Some(&index) = self.places.get(&(place, 0)) else { break };
            self.nth(index).fate |= how;
        }
    }

    /// As the bits of [`Cell::peers`].
    fn peers_of(&self, root: Node) -> u64 {
        match root.what() {
            What::Received => {
                self.peers.iter().position(|&it| it == root.detail as u32).map_or(0, |it| 1 << it)
            }
            _ => root.detail,
        }
    }
}

fn within(address: u64, here: Here) -> [u64; 2] {
    let on_stack = here.is_on_stack(address).then(|| frames::find(address, here.pc, here.frame));
    match (blocks::around(address), on_stack) {
        (Some(block), _) => [block.start, block.end],
        (None, Some(OnStack::Variable(range))) => [range.start, range.end],
        _ => [0; 2],
    }
}

pub fn begin() {
    locked(&BOOK).header().is_kept = (*ARE_FOLLOWED).into();
}

/// Whether the values of a message that has come are to be followed.
pub fn admit(pc: u64, peer: u32, words: u64) -> bool {
    if !*ARE_FOLLOWED || words > MOST_WORDS {
        return false;
    }
    let mut book = locked(&BOOK);
    let known = book.peers.len();
    if !book.peers.contains(&peer) && known < MOST_PEERS {
        book.header().peers[known] = peer;
        book.peers.push(peer);
    }
    if book.uses_allowed < MOST_USES {
        let count = *book.messages.entry((pc, peer, words)).and_modify(|it| *it += 1).or_default();
        book.uses_allowed += if count < MESSAGES_EACH { USES_EACH * words } else { 0 };
    }
    true
}

/// Whether a record is that of a ghost, or of a local that was computed from one.
pub fn is_followed(record: Record) -> bool {
    !record.has(CLEAN) && *ARE_FOLLOWED && {
        let root = paths::root(record.path());
        match root.what() {
            What::Received => root.detail & FOLLOWED != 0,
            What::Computed | What::Assigned => root.detail != 0,
            _ => false,
        }
    }
}

/// Records a value, whether it is followed or not.
pub fn set(address: u64, mut record: Record, extra: Extra, here: Here) {
    if is_followed(record) && paths::node(record.path()).is_passing == 0 {
        let (root, mut book) = (paths::root(record.path()), locked(&BOOK));
        if root.what() == What::Received {
            book.cell(address, 0, here)
                .into_iter()
                .for_each(|it| it.fills = it.fills.saturating_add(1));
        } else {
            book.cell(address, root.pc, here).into_iter().for_each(|it| it.peers |= root.detail);
            record.0 |= CLEAN;
        }
    }
    memory::set(address, record, extra);
}

/// It is sent on, as a corner is.
pub fn leaves(address: u64) {
    locked(&BOOK).mark(address, PASSED_ON);
}

/// The memory may become another array.
pub fn forget(range: Range<u64>) {
    if *ARE_FOLLOWED {
        let mut book = locked(&BOOK);
        let all = book.places.range((range.start, 0)..(range.end, 0));
        for (key, index) in Vec::from_iter(all.map(|(&key, &index)| (key, index))) {
            book.places.remove(&key);
            *book.nth(index) = Cell::default();
            book.vacant.push(index);
        }
    }
}

pub fn used(site: &'static Site, address: u64, frame: u64) {
    let (record, mut book) = (memory::record(address), locked(&BOOK));
    let root = paths::node(record.path()).root;
    let is_followed = if !site.has(PRIVATE) && source_at(&memory::Own, address).is_none() {
        false
    } else if paths::node(root).what() == What::Received {
        book.mark(if site.has(PRIVATE) { memory::copied_from(address) } else { address }, USED);
        DISTANCE.set(0);
        book.uses = book.uses_allowed.min(book.uses + 1);
        book.uses < book.uses_allowed
    } else {
        DISTANCE.replace(DISTANCE.get().saturating_add(1)) < FURTHEST
    };
    if !is_followed {
        memory::word(place(address)).fetch_or(CLEAN, Relaxed);
        return;
    }
    OPERANDS.with(|it| it.note(site, frame, root));
    if std::mem::replace(&mut book.stores_left, STORES_DIVERTED) == 0 {
        modules::divert_stores(true);
    }
}

/// A finite value that is about to be stored has been diverted.
pub fn stored(site: &'static Site, address: u64, bits: u64, frame: u64) {
    let mut book = locked(&BOOK);
    let roots = OPERANDS.with(|it| it.take(site, frame));
    let peers = roots.fold(0, |all, root| all | book.peers_of(paths::node(root)));
    let is_over = peers != 0 && !site.has(KEPT);
    book.stores_left = if is_over { 0 } else { book.stores_left.saturating_sub(1) };
    if book.stores_left == 0 {
        modules::divert_stores(false);
    }
    drop(book);
    let plain = Record(site.tag.load(Relaxed));
    let (flags, path) = match peers {
        0 => (CLEAN, plain.path()),
        _ => {
            let mut node = paths::node(plain.path());
            node.detail = peers;
            (0, paths::find(node))
        }
    };
    let record =
        Record::new(flags | plain.0 & WIDE, path, sought::clock(site.pc(), Some(bits)), bits);
    set(address, record, Extra::new(0, 0), Here { pc: site.pc(), frame });
}
