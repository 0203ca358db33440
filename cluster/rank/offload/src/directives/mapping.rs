//! One variable's copy on a device, and which side has the newer values.
//!
//! Each side keeps what it held when it was last looked at. Where one has changed since and the two
//! differ, the other's words are marked, until something stores to them.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, LazyLock};

use haloscope_base::Severity;
use haloscope_base::offload::Map;
use haloscope_runtime::reports::{Finding, Key, draft, report};
use haloscope_runtime::{Stack, is_checking, unchecked};
use haloscope_trail::service::Use;

use super::directive::{Place, called};
use super::queues::Queues;
use super::records::{self, HISTORY, bytes, differences, is_watching, overlap};

const NOT_COPIED_BACK: &str = "offload.not-copied-back";
/// A watched variable takes up to six more copies of itself.
const LARGEST: usize = 256 << 20;
const ALIGNMENT: usize = 256;
/// How much of each margin is looked at for stray stores.
const WATCHED_MARGIN: usize = 256;

/// The bit of LLVM's variable that asks for a line for each copy.
static LISTS_COPIES: LazyLock<bool> = LazyLock::new(|| {
    std::env::var("LIBOMPTARGET_INFO").is_ok_and(|it| it.parse().is_ok_and(|it: i64| it & 32 != 0))
});

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Side {
    Host,
    Device,
}

/// Memory of the device, with room on both sides for indices that overshoot.
pub struct Block {
    whole: Vec<u8>,
    pub start: usize,
    bytes: usize,
}

impl Block {
    /// It is aligned as `like` is.
    pub fn new(bytes: usize, like: usize, pc: u64) -> Block {
        let margin = bytes.clamp(2 * ALIGNMENT, 1 << 20);
        let mut whole = vec![0u8; bytes + 2 * (margin + ALIGNMENT)];
        let first = whole.as_mut_ptr() as usize;
        let start = (first + margin) / ALIGNMENT * ALIGNMENT + like % ALIGNMENT;
        let [own, all] =
            [[start, start + bytes], [first, first + whole.len()]].map(|it| it.map(|it| it as u64));
        HISTORY.inspect(|it| (it.on_device)(&own, &all, pc));
        Block { whole, start, bytes }
    }

    pub fn range(&self) -> Range<usize> {
        self.start..self.start + self.bytes
    }

    pub fn with_margins(&self) -> Range<usize> {
        let first = self.whole.as_ptr() as usize;
        first..first + self.whole.len()
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        HISTORY.inspect(|it| (it.freed)(self.start as u64));
    }
}

#[derive(Default)]
struct Watch {
    then: Vec<u8>,
    /// For each word, its record when it was marked stale, or 0.
    stale: Vec<u64>,
}

pub struct Mapping {
    pub host: Range<usize>,
    /// Where the device's copy starts, and its memory unless that is the program's to free.
    pub device: usize,
    pub block: Option<Block>,
    /// Regions reach it by its name, so the two copies change places while one runs.
    pub is_global: bool,
    pub counts: [u32; 2],
    /// The pointers in it that lead to the device's memory, by address, with their counts.
    pub attached: BTreeMap<usize, u32>,
    pub map: Map,
    pub place: Arc<Place>,
    /// By side. Empty if it is not checked.
    watches: Vec<Watch>,
    was_copied: [bool; 2],
    has_changed: bool,
}

/// Zeros where it cannot be read: a program may map `alloc` what the host does not have.
pub fn snapshot(range: &Range<usize>) -> Vec<u8> {
    let mut copy = vec![0u8; range.len()];
    let local = libc::iovec { iov_base: copy.as_mut_ptr().cast(), iov_len: copy.len() };
    let remote = libc::iovec { iov_base: range.start as _, iov_len: copy.len() };
    // SAFETY: it writes no more than the buffer holds, and reports a bad address in place of a fault.
    unsafe { libc::process_vm_readv(libc::getpid(), &local, 1, &remote, 1, 0) };
    copy
}

impl Mapping {
    /// With no `given` copy it gets one, which nothing has written.
    pub fn new(host: Range<usize>, given: Option<usize>, map: Map, place: Arc<Place>) -> Mapping {
        let block = given.is_none().then(|| Block::new(host.len(), host.start, place.pc()));
        let device = given.or(block.as_ref().map(|it| it.start)).unwrap_or_default();
        if host.len() > LARGEST && is_checking() {
            unchecked!(
                "variables of over {} MiB were not checked for stale copies.",
                LARGEST >> 20
            );
        }
        let sides = [host.clone(), device..device + host.len()].into_iter();
        let watch = |it| Watch { then: snapshot(&it), stale: vec![0; host.len().div_ceil(4)] };
        let watches = sides.filter(|_| is_checking() && host.len() <= LARGEST).map(watch).collect();
        let (is_global, counts, attached, was_copied, has_changed) = Default::default();
        Mapping {
            host,
            device,
            block,
            is_global,
            counts,
            attached,
            map,
            place,
            watches,
            was_copied,
            has_changed,
        }
    }

    pub fn range(&self, side: Side) -> Range<usize> {
        if side == Side::Host {
            self.host.clone()
        } else {
            self.device..self.device + self.host.len()
        }
    }

    pub fn on_device(&self, host: usize) -> usize {
        host.wrapping_sub(self.host.start).wrapping_add(self.device)
    }

    /// The address by which a region knows it.
    pub fn in_region(&self, host: usize) -> usize {
        if self.is_global { host } else { self.on_device(host) }
    }

    pub fn name(&self) -> String {
        called(&self.map.variable, self.host.len())
    }

    /// Takes these offsets of one side as they now are.
    fn accept(&mut self, side: Side, part: Range<usize>) {
        let start = self.range(side).start;
        if let Some(watch) = self.watches.get_mut(side as usize) {
            // SAFETY: they have just been read or written.
            watch.then[part.clone()]
                .copy_from_slice(unsafe { bytes(&(start + part.start..start + part.end)) });
            watch.stale[part.start / 4..part.end.div_ceil(4)].fill(0);
        }
    }

    /// For a global, whose host's copy started as the device's does and may have changed since.
    pub fn differ_from(&mut self, initial: &[u8]) {
        self.watches.iter_mut().for_each(|it| it.then.copy_from_slice(initial));
    }

    /// Writes into the device's copy what is no value of the host's.
    pub fn patch(&mut self, host: usize, with: &[u8]) {
        // SAFETY: callers pass a part of the mapping.
        unsafe {
            records::copy(self.on_device(host), with.as_ptr() as usize, with.len(), self.place.pc())
        };
        self.accept(Side::Device, host - self.host.start..host - self.host.start + with.len());
    }

    /// Copies a part, given by the host's addresses, around its attached pointers.
    pub fn copy(&mut self, part: &Range<usize>, to: Side, queues: &mut Queues) {
        let Some(part) = overlap(part, &self.host) else { return };
        self.was_copied[to as usize] = true;
        if *LISTS_COPIES {
            let way = if to == Side::Host { "device to host" } else { "host to device" };
            eprintln!("Copying data from {way}, Size={}, Name={}", part.len(), self.map.variable);
        }
        let pointers = Vec::from_iter(self.attached.range(part.clone()).map(|it| *it.0));
        let starts =
            [part.start].into_iter().chain(pointers.iter().map(|it| it + size_of::<usize>()));
        for (start, &end) in
            starts.zip(pointers.iter().chain([&part.end])).filter(|it| it.0 < *it.1)
        {
            let (host, device) = (start..end, self.on_device(start)..self.on_device(end));
            let is_lasting = self.counts != [1, 0];
            let (target, source) = if to == Side::Host { (host, device) } else { (device, host) };
            queues.copy(target, source, to, is_lasting, &self.name());
            let offsets = start - self.host.start..end - self.host.start;
            [Side::Host, Side::Device].into_iter().for_each(|it| self.accept(it, offsets.clone()));
        }
    }

    /// Marks what a side's stores have made stale on the other. Gives the offsets that they changed.
    pub fn look_at(&mut self, side: Side) -> Vec<Range<usize>> {
        let (own, other) =
            (self.range(side), if side == Side::Host { Side::Device } else { Side::Host });
        let others = self.range(other).start;
        let Ok([watch, opposite]) = self.watches.get_disjoint_mut([side as usize, other as usize])
        else {
            return Vec::new();
        };
        // SAFETY: the device's copy is ours. The host's may have been freed while it was mapped.
        let now = if side == Side::Host { &snapshot(&own) } else { unsafe { bytes(&own) } };
        let changed = differences(now, &watch.then);
        for run in &changed {
            watch.then[run.clone()].copy_from_slice(&now[run.clone()]);
            for at in run.clone().step_by(4).filter(|_| is_watching()) {
                let word = at..run.end.min(at + 4);
                let is_stale = now[word.clone()] != opposite.then[word];
                watch.stale[at / 4] = 0;
                opposite.stale[at / 4] = if is_stale { records::mark(others + at).0 } else { 0 };
            }
        }
        self.has_changed |= side == Side::Device && !changed.is_empty();
        changed
    }

    fn report(&self, code: &'static str, severity: Severity, describe: impl FnOnce() -> Finding) {
        report(Key::new(code, &self.map), severity, || {
            describe().with("variable", &*self.map.variable)
        });
    }

    /// `read` is where `side` now has its values, which for a global depends on who runs.
    pub fn check_read(&mut self, side: Side, start: usize, read: &Range<usize>, pc: u64, how: Use) {
        let Some(read) = overlap(read, &(start..start + self.host.len())) else { return };
        let [host, device] = &self.watches[..] else { return };
        let (own, other) = if side == Side::Host { (host, device) } else { (device, host) };
        let is_stale = |at: usize| {
            let (offset, marked) = (at - start, own.stale[(at - start) / 4]);
            // SAFETY: the program is reading it. A library may have written it unseen.
            marked != 0
                && marked == records::of(at).0
                && unsafe { *(at as *const u8) } == own.then[offset]
                && own.then[offset] != other.then[offset]
        };
        // What nothing has written there has a finding of its own.
        let is_unset =
            |at: usize| side == Side::Device && HISTORY.is_some_and(|it| (it.is_unset)(at as u64));
        if read.into_iter().find(|&it| is_stale(it)).is_none_or(is_unset) {
            return;
        }
        let (name, kind, here) =
            (self.name(), &self.map.kind, Stack::of_return(pc as usize + 1).site());
        let reader = match (how, side) {
            (Use::Loaded, Side::Host) => "The host reads".into(),
            (Use::Loaded, Side::Device) => "The device reads".into(),
            _ => format!(
                "MPI reads the {}'s copy of",
                if side == Side::Host { "host" } else { "device" }
            ),
        };
        let (code, symptom, remedy) = match side {
            Side::Host => (
                NOT_COPIED_BACK,
                format!(
                    "{reader} {name}, which the device has changed and which was not copied back."
                ),
                "Bring it back with `target update from` or `acc update self`, or map it `from` (`copyout`) where its life on the device ends.",
            ),
            Side::Device => (
                "offload.not-copied-in",
                format!(
                    "{reader} {name}, which the host has changed since it was copied to the device."
                ),
                "Send it with `target update to` or `acc update device`.",
            ),
        };
        let found = draft(
            symptom,
            format!(
                "It is mapped `{kind}`. {remedy} Inside an enclosing data region, an inner map copies nothing."
            ),
        );
        self.report(code, Severity::Error, || match (how, side) {
            (Use::Loaded, Side::Host) if !self.is_global => {
                found.at(self.place.site()).see("the host reads the old value here", here)
            }
            _ => found.at(here).see("mapped here", (!self.is_global).then(|| self.place.site())),
        });
        self.watches[side as usize].stale.fill(0);
    }

    pub fn report_stray(&self, address: usize, verb: &str, pc: u64) {
        report(Key::new("gpu.out-of-bounds", &self.map), Severity::Error, || {
            let (offset, name) = (address.wrapping_sub(self.device) as isize, self.name());
            let symptom = format!(
                "The device {verb} offset {offset} of {name}, of which {} bytes are mapped.",
                self.host.len()
            );
            draft(symptom, "Compare the index with the section in the map. In C its second number is a length.")
                .at(Stack::of_return(pc as usize + 1).site())
                .see("mapped here", self.place.site())
                .with("offset", offset)
                .with("variable", &*self.map.variable)
        });
    }

    pub fn check_margins(&self) {
        let Some(own) = self.block.as_ref().map(Block::range).filter(|_| is_watching()) else {
            return;
        };
        let (before, after) = (own.start & !3, own.end.next_multiple_of(4));
        for at in (before - WATCHED_MARGIN..before).chain(after..after + WATCHED_MARGIN).step_by(4)
        {
            let pc = HISTORY.map_or(0, |it| (it.writer)(at as u64));
            if pc != 0 {
                return self.report_stray(at, "writes", pc);
            }
        }
    }

    /// Its life on the device ends. Returns whether the host is left with stale values.
    pub fn close(&mut self) -> bool {
        self.warn_if_forgotten();
        self.block = None;
        self.watches.first().is_some_and(|it| it.stale.iter().any(|&it| it != 0))
    }

    pub fn warn_if_forgotten(&mut self) {
        // What is only allocated is scratch space, what was fetched is not forgotten, and GCC maps
        // private scalars as it does arrays.
        if self.has_changed
            && self.was_copied == [false, true]
            && self.host.len() > 16
            && !self.is_global
        {
            self.report(NOT_COPIED_BACK, Severity::Warning, || {
                let symptom = format!("The device changed {}, and it was never copied back.", self.name());
                let diagnosis = format!("It is mapped `{}` here. If the host does not need the new values, nothing is wrong.", self.map.kind);
                draft(symptom, diagnosis).at(self.place.site())
            });
        }
    }
}
