//! `value.uninitialized`: a value that nothing has written is used.
//!
//! Code without history can write unseen. So a word counts as unset only while it holds what it did
//! when it was allocated, and while no such code has been given the way to it.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use haloscope_base::{Severity, counted};
use haloscope_runtime::reports::{Key, draft, report};
use haloscope_trail::record::{CLEAN, Extra, Record, place};
use haloscope_trail::site::{JUDGED, PRIVATE, Site};
use haloscope_trail::table::{UNSEEN, UNSET_LOCAL, What};
use haloscope_trail::{Memory, Source, source_at};

use crate::blocks::{self, Block};
use crate::frames::{self, OnStack};
use crate::memory::{self, Own, text, value, words};
use crate::{clock, locked, non_finite, paths};

/// How much of what a library is given is searched for further pointers.
const SEARCHED: u64 = 4096;
const SEARCHED_BLINDLY: u64 = 256;

/// Part of the program has no history, and may write any allocation through a global.
pub static IS_MIXED: AtomicBool = AtomicBool::new(false);

/// The instruction that is running, and its frame.
#[derive(Clone, Copy)]
pub struct Here {
    pub pc: u64,
    pub frame: u64,
}

impl Here {
    /// For calls from other libraries.
    pub const OUTSIDE: Here = Here { pc: 0, frame: 0 };

    pub fn is_on_stack(self, address: u64) -> bool {
        let below = &raw const self as u64;
        let is_main = clock::MAIN_STACK.contains(&below);
        (below..if is_main { clock::MAIN_STACK.end } else { below + (8 << 20) }).contains(&address)
    }
}

pub fn is_unset(record: Record) -> bool {
    !record.has(CLEAN)
        && record.path() != 0
        && paths::root(record.path()).what() == What::NeverWritten
}

/// As `source_at`, with what is known of allocations and of the frames that still exist.
pub fn source(address: u64, here: Here) -> Option<Source> {
    source_in(&Own, address, here)
}

pub fn source_in(held: &impl Memory, address: u64, here: Here) -> Option<Source> {
    let record = memory::record(address);
    if record.0 != 0 && !is_unset(record) {
        return source_at(held, address);
    }
    let block = blocks::around(address);
    let is_watched = block.is_some_and(|it| !it.has_escaped && !IS_MIXED.load(Relaxed));
    match block {
        Some(Block { path, .. }) if record.0 == 0 => {
            let flags = if paths::node(path).what() == What::NeverWritten { 0 } else { CLEAN };
            let record = Record::new(flags, path, 0, 0);
            (is_watched && held.value(address & !3, 4) == Some(0)).then_some(Source {
                record,
                extra: Extra(0),
                offset: 0,
            })
        }
        _ if record.0 == 0 || record.path() == UNSET_LOCAL => None,
        Some(_) => is_watched.then(|| source_at(held, address))?,
        None => {
            let found =
                here.is_on_stack(address).then(|| frames::find(address, here.pc, here.frame));
            matches!(found, Some(OnStack::Variable(_))).then(|| source_at(held, address))?
        }
    }
}

/// A record that is not clean has been met by a load whose value is used.
pub fn used(site: &'static Site, address: u64, frame: u64) {
    let (here, record) = (Here { pc: site.pc(), frame }, memory::record(address));
    if record.0 != 0 && !is_unset(record) {
        return non_finite::used(site, address, frame);
    }
    let found = match site.has(PRIVATE) {
        true => Some(record).filter(|it| it.0 != 0),
        false => source(address & !3, here).map(|it| it.record),
    };
    // A library that stores a small number may change only half of eight bytes.
    let is_whole = site.has(PRIVATE)
        || site.size < 8
        || found.is_none()
        || source(address + 4, here).is_some();
    let mut known = found.filter(|_| is_whole).unwrap_or(Record::new(0, UNSEEN, 0, 0));
    if is_unset(known) {
        if !site.has(JUDGED) {
            return;
        }
        accuse(
            known,
            address,
            site.size.into(),
            text(site.name()).to_str().unwrap_or_default(),
            here,
        );
    }
    // Once is enough, and what is computed from it is not accused again.
    known.0 |= CLEAN;
    memory::word(place(address)).store(known.0, Relaxed);
}

/// `name` is that of the private local which holds it, if one does.
pub fn accuse(record: Record, address: u64, size: u64, name: &str, here: Here) {
    let (last, root) = (paths::node(record.path()), paths::root(record.path()));
    if root.detail == 0 && locked(&ALLOCATORS).contains(&root.pc) {
        return report(Key::new("gpu.uninitialized", here.pc), Severity::Error, || {
            let symptom =
                "A value is used that lay in the device's memory, where nothing had written it.";
            let diagnosis = "A map of `alloc`, `from`, `create` or `copyout` sends nothing to the device. Map it `to`, update the device after the host has filled it, or have a region write every element first.";
            draft(symptom, diagnosis)
                .at(crate::place(here.pc))
                .see("mapped here", crate::place(root.pc))
        });
    }
    report(Key::new("value.uninitialized", here.pc), Severity::Error, || {
        let is_copy = last.parent != 0;
        let variable = text(root.detail).to_string_lossy();
        let subject = match blocks::around(address).filter(|_| !is_copy) {
            _ if !name.is_empty() => format!("`{name}`"),
            Some(Block { start, end, .. }) => format!(
                "Element {} (counted from 0) of an allocation of {}",
                (address - start) / size.max(1),
                counted((end - start) as usize, "byte")
            ),
            None if !is_copy && !variable.is_empty() => format!("`{variable}`"),
            None => "A value".into(),
        };
        let symptom = match (is_copy, &*variable) {
            (false, _) => format!("{subject} is used, and nothing has written it."),
            (true, "") => {
                format!("{subject} is used, and is a copy of one that nothing had written.")
            }
            (true, _) => format!(
                "{subject} is used, and is a copy from `{variable}`, which nothing had written."
            ),
        };
        let diagnosis = "It holds whatever was in that memory before, which is often zero here and not elsewhere. Give it a value on every way to this line.";
        let allocation = (root.detail == 0 && root.pc != 0).then(|| crate::place(root.pc));
        draft(symptom, diagnosis)
            .at(crate::place(here.pc))
            .see("allocated here", allocation)
            .see("copied here", is_copy.then(|| crate::place(last.pc)))
    });
}

/// Code without history has been given `pointer`, and may write all that it leads to.
pub fn escape(pointer: u64, here: Here) {
    let is_address = |it: &u64| (1 << 16..1 << 47).contains(it);
    let (mut next, mut open) = (Some(pointer).filter(is_address).map(|it| (it, 0)), Vec::new());
    while let Some((pointer, depth)) = next.take().or_else(|| open.pop()) {
        let Reach { searched, forgotten, is_block } = reach(pointer, here);
        // An allocation is searched only once, so only other memory can lead round in a circle.
        if is_block || depth < 2 {
            let end = searched.end.min(searched.start + SEARCHED).saturating_sub(7);
            // What the program has not stored is no pointer of its own.
            let is_stored =
                |&at: &u64| memory::record(at).has(CLEAN) && source_at(&Own, at).is_some();
            let places = (searched.start.next_multiple_of(8)..end).step_by(8).filter(is_stored);
            open.extend(places.map(|at| value(at, 8)).filter(is_address).map(|it| (it, depth + 1)));
        }
        for at in words(forgotten) {
            let record = memory::record(at);
            if record.path() != UNSET_LOCAL && is_unset(record) {
                memory::set(at, Record(0), Extra(0));
            }
        }
    }
}

#[derive(Default)]
struct Reach {
    /// For further pointers.
    searched: Range<u64>,
    /// No longer counts as unset.
    forgotten: Range<u64>,
    is_block: bool,
}

fn reach(pointer: u64, here: Here) -> Reach {
    if let Some(block) = blocks::escape(pointer) {
        let forgotten = if blocks::is_marked(&block) { block.clone() } else { 0..0 };
        return Reach { searched: block, forgotten, is_block: true };
    }
    let near = pointer..pointer + SEARCHED_BLINDLY;
    let (searched, forgotten) = match frames::in_statics(pointer) {
        Some(rest) => (pointer..rest.end.min(near.end), 0..0),
        None if !here.is_on_stack(pointer) || blocks::around(pointer).is_some() => (0..0, 0..0),
        None => match frames::find(pointer, here.pc, here.frame) {
            OnStack::Variable(range) => (range.clone(), range),
            OnStack::Elsewhere => (near, 0..0),
            OnStack::Beyond => (
                if clock::MAIN_STACK.contains(&near.end) { near } else { 0..0 },
                pointer..pointer + SEARCHED,
            ),
        },
    };
    Reach { searched, forgotten, is_block: false }
}

/// The calls that have allocated device memory.
pub static ALLOCATORS: Mutex<BTreeSet<u64>> = Mutex::new(BTreeSet::new());
