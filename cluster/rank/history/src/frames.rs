//! The functions that have history, and the locals in their frames.

use std::collections::BTreeMap;
use std::ffi::CStr;
use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{PoisonError, RwLock, RwLockReadGuard};

use haloscope_runtime::modules::segments;
use haloscope_trail::site::{Kind, Site};
use rustc_hash::{FxBuildHasher, FxHashSet};

use crate::memory::{text, value};

struct Known {
    /// By first address: the function's own site, and those that follow it.
    functions: BTreeMap<u64, &'static [Site]>,
    names: FxHashSet<&'static CStr>,
    /// The variables of their modules.
    statics: Vec<Range<u64>>,
}

static KNOWN: RwLock<Known> = RwLock::new(Known {
    functions: BTreeMap::new(),
    names: FxHashSet::with_hasher(FxBuildHasher),
    statics: Vec::new(),
});

fn known() -> RwLockReadGuard<'static, Known> {
    KNOWN.read().unwrap_or_else(PoisonError::into_inner)
}

pub fn learn(sites: &'static [Site]) {
    let mut known = KNOWN.write().unwrap_or_else(PoisonError::into_inner);
    for own in sites.chunk_by(|_, next| next.kind != Kind::Function) {
        known.functions.insert(own[0].pc(), own);
    }
    let named = sites.iter().filter(|it| matches!(it.kind, Kind::Function | Kind::Alias));
    known.names.extend(named.map(|it| text(it.name())));
    let ours =
        segments().into_iter().filter(|it| it.addresses.contains(&(sites.as_ptr() as usize)));
    known.statics.extend(ours.map(|it| it.addresses.start as u64..it.addresses.end as u64));
}

pub fn has_history(name: &CStr) -> bool {
    known().names.contains(name)
}

pub fn starts_at(address: u64) -> bool {
    known().functions.contains_key(&address)
}

/// From `address` to the end of the static data that holds it.
pub fn in_statics(address: u64) -> Option<Range<u64>> {
    known().statics.iter().find(|it| it.contains(&address)).map(|it| address..it.end)
}

pub enum OnStack {
    Variable(Range<u64>),
    /// In a frame, but in no local that is known.
    Elsewhere,
    /// The frames lead into code without history before they reach it.
    Beyond,
}

pub fn function_at(pc: u64) -> Option<&'static [Site]> {
    let known = known();
    let (start, sites) = known.functions.range(..=pc).next_back()?;
    (pc - start < sites[0].number as u64).then_some(sites)
}

/// From inside a library: the innermost call that has history, and its frame.
pub fn caller() -> (u64, u64) {
    let (mut pc, mut frame) = (0, 0);
    haloscope_runtime::walk(&mut |next| {
        if function_at(pc).is_some() {
            frame = next.stack_pointer as u64 - 16;
        } else {
            pc = next.return_address as u64 - 1;
        }
        frame == 0
    });
    if frame == 0 { (0, 0) } else { (pc, frame) }
}

/// Looks for `address` in the frame of the code at `pc`, and in its callers'. Without a frame, it
/// starts at the program's call of a library.
pub fn find(address: u64, pc: u64, frame: u64) -> OnStack {
    let (mut pc, mut frame) = if frame == 0 { caller() } else { (pc, frame) };
    loop {
        let Some(sites) = function_at(pc) else { return OnStack::Beyond };
        if address < frame + 16 {
            let listed =
                sites[1..].iter().take_while(|it| matches!(it.kind, Kind::Alias | Kind::Variable));
            let mut extents = listed.map(|it| {
                let start = frame.wrapping_add_signed(it.number.into());
                start..start + it.cache.load(Relaxed)
            });
            return extents
                .find(|it| it.contains(&address))
                .map_or(OnStack::Elsewhere, OnStack::Variable);
        }
        (pc, frame) = (value(frame + 8, 8).wrapping_sub(1), value(frame, 8));
    }
}
