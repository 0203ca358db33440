//! The table of paths. A path is made once, so it does not grow with the number of steps.

use std::iter::successors;
use std::sync::Mutex;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU32, AtomicU64};

use haloscope_runtime::unchecked;
use haloscope_trail::Memory;
use haloscope_trail::record::{MIX, PATHS};
use haloscope_trail::table::{Node, UNSEEN, UNSET_LOCAL, What, node_address};
use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::locked;
use crate::memory::Own;

/// More copies than this are left out of a path.
const LONGEST: usize = 24;

type Key = (What, u64, u64, u32);

static COUNT: AtomicU32 = AtomicU32::new(1);
static KNOWN: Mutex<FxHashMap<Key, u32>> = Mutex::new(FxHashMap::with_hasher(FxBuildHasher));

pub fn begin() {
    assert_eq!(
        [What::Unseen, What::NeverWritten].map(|it| add(Node::new(it, 0))),
        [UNSEEN, UNSET_LOCAL]
    );
}

pub fn node(path: u32) -> Node {
    Own.node(path)
}

pub fn root(path: u32) -> Node {
    node(node(path).root)
}

pub fn add(mut new: Node) -> u32 {
    let Ok(path) = COUNT.fetch_update(Relaxed, Relaxed, |it| (it < PATHS).then_some(it + 1)) else {
        unchecked!(
            "values have taken more than {PATHS} different ways, and the rest have no history."
        );
        return UNSEEN;
    };
    new.root = if new.parent == 0 { path } else { node(new.parent).root };
    // SAFETY: the table has room for every path, and this one is ours alone.
    unsafe { (node_address(path) as *mut Node).write(new) };
    path
}

/// The one path that ends with this step.
pub fn find(step: Node) -> u32 {
    *locked(&KNOWN)
        .entry((step.what(), step.pc, step.detail, step.parent))
        .or_insert_with(|| add(step))
}

pub fn of(what: What, pc: u64) -> u32 {
    find(Node::new(what, pc))
}

pub fn after(parent: u32, what: What, pc: u64, is_passing: bool) -> u32 {
    let mut step = Node::new(what, pc);
    (step.parent, step.is_passing) = (parent, is_passing.into());
    find(step)
}

/// An instruction that copies values of several paths in turn comes here each time.
#[inline]
pub fn copied(parent: u32, pc: u64, is_passing: bool) -> u32 {
    const BITS: u32 = 12;
    /// A parent in the upper half, and its successor in the lower.
    static RECENT: [AtomicU64; 1 << BITS] = [const { AtomicU64::new(0) }; 1 << BITS];
    let key = u64::from(parent) << 32;
    let slot = &RECENT[((key ^ pc).wrapping_mul(MIX) >> (64 - BITS)) as usize];
    let recent = u32::try_from(slot.load(Acquire) ^ key).ok();
    let fits = |&path: &u32| (node(path).pc, node(path).is_passing) == (pc, is_passing.into());
    recent.filter(|&path| path != 0).filter(fits).unwrap_or_else(|| {
        let path = successor(parent, pc, is_passing);
        slot.store(key | u64::from(path), Release);
        path
    })
}

/// A value that is only ever copied would have a longer path at each step.
fn successor(parent: u32, pc: u64, is_passing: bool) -> u32 {
    let (mut length, mut repeats) = (0, 0);
    let mut has_gap = false;
    for step in successors(Some(node(parent)), |it| (it.parent != 0).then(|| node(it.parent))) {
        length += 1;
        repeats += usize::from(step.pc == pc && !is_passing);
        has_gap |= step.what() == What::Gap;
    }
    let is_circular = length >= LONGEST || repeats >= 2 - usize::from(has_gap);
    let parent = if is_circular { after(node(parent).root, What::Gap, 0, false) } else { parent };
    after(parent, What::Copied, pc, is_passing)
}
