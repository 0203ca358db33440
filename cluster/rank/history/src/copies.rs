//! A copy takes over its source's record, with one more step on its path.

use bytemuck::Pod;
use haloscope_trail::record::{CLEAN, CLOCKS, COPY, Extra, REMOTE, Record, WIDE, is_non_finite};
use haloscope_trail::site::{FLOAT, PRIVATE, Site, THROUGH};
use haloscope_trail::table::{UNSEEN, UNSET_LOCAL, What};
use haloscope_trail::transcript::{BULK, PASSING};
use haloscope_trail::{Memory, Source};

use crate::memory::{self, Own, exactly, value, words};
use crate::unset::{self, Here};
use crate::{blocks, clock, frames, ghosts, guards, paths, shortcuts, sought, transcript};

/// One instruction or call that copies.
pub struct Copier {
    here: Here,
    is_passing: bool,
    /// The last path that it copied, and its successor.
    last: (u32, u32),
}

impl Copier {
    pub fn new(here: Here, is_passing: bool) -> Copier {
        Copier { here, is_passing, last: (0, 0) }
    }

    fn successor(
        &mut self,
        source: Option<Source>,
        from: u64,
        bits: u64,
        size: u64,
    ) -> (Record, Extra) {
        let parent = source.map_or(UNSEEN, |it| it.record.path());
        if self.last.0 != parent {
            self.last = (parent, paths::copied(parent, self.here.pc, self.is_passing));
        }
        let kept = source.map_or(CLEAN, |it| it.record.0 & (CLEAN | REMOTE));
        let flags = kept | COPY | if size == 8 { WIDE } else { 0 };
        let stamp = sought::number(self.here.pc, Some(bits)).or(source.map(|it| it.stamp()));
        let stamp = stamp.unwrap_or_else(clock::now);
        let spare = if kept & REMOTE != 0 { stamp / CLOCKS } else { clock::now() };
        (Record::new(flags, self.last.1, stamp, bits), Extra::new(from, spare))
    }

    /// After the bytes have been copied.
    pub fn block(&mut self, to: u64, from: u64, bytes: u64) {
        if !(to | from).is_multiple_of(4) || bytes < 4 {
            return partial(to, bytes, self.here.pc);
        }
        // Where the two overlap the source has gone, but its records are still those of the values.
        let is_overlapping = to.abs_diff(from) < bytes;
        let mut made = Vec::new();
        let mut offset = 0;
        while offset + 4 <= bytes {
            let (to, from) = (to + offset, from + offset);
            let size = if memory::record(from).has(WIDE) && offset + 8 <= bytes { 8 } else { 4 };
            let bits = value(to, size);
            if transcript::is_whole()
                && (size == 8 && f64::from_bits(bits).is_normal()
                    || !transcript::is_librarys_local(self.here.pc, to))
            {
                transcript::copied([self.here.pc, self.here.frame], [to, from], bits, size, BULK);
            }
            let source = if is_overlapping {
                exactly(from, bits, size).filter(|it| !unset::is_unset(it.record))
            } else {
                unset::source(from, self.here)
            };
            let (record, extra) = self.successor(source, from, bits, size);
            match is_overlapping {
                true => made.push((to, record, extra)),
                false => ghosts::set(to, record, extra, self.here),
            }
            offset += size;
        }
        made.into_iter().for_each(|(to, record, extra)| ghosts::set(to, record, extra, self.here));
        partial(to + offset, bytes - offset, self.here.pc);
    }
}

/// Memory around a value that has been loaded. A call may have freed its place since.
struct Loaded {
    address: u64,
    size: u64,
    bits: u64,
    here: Here,
}

impl Memory for Loaded {
    fn read<T: Pod>(&self, address: u64) -> Option<T> {
        Own.read(address)
    }

    fn value(&self, address: u64, size: u64) -> Option<u64> {
        if let Some(offset) = address.checked_sub(self.address).filter(|it| it + size <= self.size)
        {
            return Some(self.bits >> (8 * offset) & u64::MAX >> (64 - 8 * size));
        }
        let exists = self.here.is_on_stack(address)
            || blocks::around(address).is_some()
            || frames::in_statics(address).is_some();
        exists.then(|| value(address, size))
    }
}

/// A store that is about to be made, which the short way could not record.
pub fn by_code(site: &'static Site, to: u64, from: u64, bits: u64, frame: u64) {
    let (here, size) = (Here { pc: site.pc(), frame }, u64::from(site.size));
    let mut copier = Copier::new(here, site.has(PRIVATE));
    match (size, from) {
        (16, 0) => return filled(to, 16, What::Assigned, here.pc),
        (16, _) => return copier.block(to, from, 16),
        _ => {}
    }
    let is_transcribed = transcript::wants_copies(site);
    if is_transcribed && (site.has(FLOAT) || !transcript::is_bookkeeping(here.pc, to, bits, frame))
    {
        transcript::copied(
            [here.pc, frame],
            [to, from],
            bits,
            size,
            if site.has(PRIVATE) { PASSING } else { 0 },
        );
    }
    let mut source = exactly(from, bits, size);
    if site.has(THROUGH) {
        let record = memory::record(from);
        let unset =
            (record.path() == UNSET_LOCAL).then_some(Source { record, extra: Extra(0), offset: 0 });
        source = unset.or(source);
    } else if source.is_none_or(|it| unset::is_unset(it.record)) {
        let loaded = Loaded { address: from, size, bits, here };
        source = unset::source_in(&loaded, from, here).filter(|_| from.is_multiple_of(4));
        if size == 8 && source.is_none_or(|it| !it.record.has(WIDE)) {
            let upper = unset::source_in(&loaded, from + 4, here);
            let is_one = source
                .zip(upper)
                .is_some_and(|(a, b)| a.record.path() == b.record.path() && a.offset == b.offset);
            if !is_one && !site.has(PRIVATE) && from.is_multiple_of(4) {
                // Two members of a structure.
                for (offset, half) in [(0, source), (4, upper)] {
                    let (record, extra) = copier.successor(
                        half,
                        from + offset,
                        (bits >> (8 * offset)) as u32 as u64,
                        4,
                    );
                    ghosts::set(to + offset, record, extra, here);
                }
                return;
            }
            source = source.filter(|_| is_one);
            widen(from, source, bits);
        }
    }
    let origin = if site.has(THROUGH) { source.map_or(0, |it| it.from()) } else { from };
    let (mut record, extra) = copier.successor(source, origin, bits, size);
    // Else the next operation on it would be taken to have made it.
    if source.is_none() && site.has(FLOAT) && is_non_finite(bits, size) {
        record.0 &= !CLEAN;
    }
    let old = memory::record(from).0;
    let is_plain = source
        .is_some_and(|it| it.record.0 == old && it.offset == 0 && old & (CLEAN | REMOTE) == CLEAN);
    if is_plain && (old ^ record.0) & WIDE == 0 && !sought::is_at(here.pc) && !is_transcribed {
        shortcuts::learn(site, Record(old), record);
    }
    ghosts::set(to, record, extra, here);
}

/// Joins two words that were filled or read alike, so that the next copy goes the short way.
fn widen(address: u64, source: Option<Source>, bits: u64) {
    if let Some(Source { record, .. }) =
        source.filter(|it| it.record.0 & (CLEAN | COPY | REMOTE) == CLEAN)
    {
        memory::set(
            address,
            Record::new(CLEAN | WIDE, record.path(), record.clock(), bits),
            Extra::new(0, 0),
        );
    }
}

pub fn moved(to: u64, from: u64, bytes: u64, here: Here) {
    guards::loading(from..from + bytes, here.pc, || {
        Copier::new(here, false).block(to, from, bytes)
    });
}

/// Memory that has just got its values from one step.
pub fn filled(to: u64, bytes: u64, what: What, pc: u64) {
    let (path, now) = (paths::of(what, pc), sought::clock(pc, None));
    let whole = to.next_multiple_of(4).min(to + bytes)..((to + bytes) & !3).max(to);
    partial(to, whole.start - to, pc);
    words(whole.clone())
        .for_each(|at| memory::set(at, Record::new(CLEAN, path, now, value(at, 4)), Extra(0)));
    partial(whole.end, to + bytes - whole.end, pc);
}

pub fn partial(to: u64, bytes: u64, pc: u64) {
    if bytes > 0 {
        let record = Record::new(CLEAN, paths::of(What::Partial, pc), sought::clock(pc, None), 0);
        words(to..to + bytes).for_each(|at| memory::set(at, record, Extra(0)));
    }
}
