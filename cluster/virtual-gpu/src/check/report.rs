//! Turns what a checker has seen into an observation, once, and counts repeats.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};

use haloscope_gpu_abi::code::Access;
use haloscope_record::{Event, Observation, Severity, Site, emit, rank_dir};
use serde_json::{Value, json};

use super::Checker;
use super::shadow::Stamp;
use crate::memory::RegionRef;
use crate::trace::Trace;

/// A program that is wrong in more places than this has enough to mend.
const MOST_FINDINGS: usize = 200;

/// An access by the running thread.
pub struct Touch {
    pub address: usize,
    pub bytes: usize,
    pub access: Access,
    pub stamp: Stamp,
}

pub fn writes(access: Access) -> bool {
    !matches!(access, Access::Read | Access::VolatileRead | Access::BulkRead | Access::AtomicRead)
}

pub fn is_atomic(access: Access) -> bool {
    use Access::*;
    matches!(access, AtomicRead | AtomicWrite | AtomicUpdate | AtomicRetry)
}

pub fn is_volatile(access: Access) -> bool {
    matches!(access, Access::VolatileRead | Access::VolatileWrite)
}

pub fn verb(writes: bool) -> &'static str {
    if writes { "writes" } else { "reads" }
}

pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

impl Touch {
    pub fn writes(&self) -> bool {
        writes(self.access)
    }

    pub fn reads(&self) -> bool {
        !self.writes() || matches!(self.access, Access::AtomicUpdate | Access::AtomicRetry)
    }

    /// Whether it may be how the thread learns that another has finished.
    pub fn synchronises(&self) -> bool {
        is_atomic(self.access) || is_volatile(self.access)
    }

    pub fn offset(&self, region: RegionRef) -> isize {
        self.address.wrapping_sub(region.base) as isize
    }

    /// Such as "writes 4 bytes at offset 40 (index 10) of a device allocation of 40 bytes".
    pub fn action(&self, region: RegionRef) -> String {
        let (offset, bytes) = (self.offset(region), self.bytes as isize);
        let index =
            if offset % bytes == 0 { format!(" (index {})", offset / bytes) } else { "".into() };
        let verb = if self.reads() && self.writes() { "updates" } else { verb(self.writes()) };
        let bytes = counted(self.bytes, "byte");
        format!("{verb} {bytes} at offset {offset}{index} of {}", region.description())
    }
}

/// An observation in the making.
pub struct Draft(Observation);

impl Draft {
    /// `trace` is where it happened.
    pub fn new(symptom: String, diagnosis: impl Into<String>, trace: &Trace) -> Draft {
        let (key, code, sites, details) = Default::default();
        let (severity, diagnosis) = (Severity::Error, diagnosis.into());
        Draft(Observation { key, code, severity, symptom, diagnosis, sites, details })
            .site("here", trace)
    }

    pub fn site(mut self, label: &str, trace: &Trace) -> Draft {
        let stack = trace.locate();
        if !stack.is_empty() || self.0.sites.is_empty() {
            self.0.sites.push(Site { label: label.into(), stack });
        }
        self
    }

    pub fn detail(mut self, name: &str, value: impl Into<Value>) -> Draft {
        self.0.details.insert(name.into(), value.into());
        self
    }

    pub fn region(self, region: RegionRef, offset: isize) -> Draft {
        let freed = region.freed.borrow().clone().unwrap_or_default();
        let draft = self.site("allocated here", &region.allocated).site("freed here", &freed);
        let draft = draft.detail("size", region.bytes.get()).detail("offset", offset);
        if region.name.is_empty() { draft } else { draft.detail("variable", &*region.name) }
    }
}

impl Checker {
    /// A draft that names the running thread, which does `action`.
    pub fn in_kernel(&self, touch: &Touch, action: &str, diagnosis: impl Into<String>) -> Draft {
        let (block, thread) = self.place(touch.stamp);
        let symptom = format!("In {}, {} {action}.", self.work().name, self.who(touch.stamp));
        Draft::new(symptom, diagnosis, &Trace::here())
            .detail("kernel", self.work().name)
            .detail("block", json!(block))
            .detail("thread", json!(thread))
            .detail("bytes", touch.bytes)
            .detail("access", if touch.writes() { "write" } else { "read" })
    }

    /// The same, with the region and the launch.
    pub fn in_region(
        &self,
        touch: &Touch,
        region: RegionRef,
        sequel: &str,
        diagnosis: &str,
    ) -> Draft {
        let offset = touch.offset(region);
        let draft = self.in_kernel(touch, &(touch.action(region) + sequel), diagnosis);
        let draft = draft.detail("index", offset.div_euclid(touch.bytes as isize));
        draft.region(region, offset).site("launched here", &self.work().trace)
    }
}

struct Entry {
    observation: Observation,
    count: u64,
    /// The count that the agent knows.
    told: u64,
}

#[derive(Default)]
pub struct Reports {
    entries: HashMap<u64, Entry>,
    has_news: bool,
}

/// Tells findings apart: those with one key are repeats.
#[derive(Clone, Copy)]
pub struct Key {
    code: &'static str,
    hash: u64,
}

impl Key {
    pub fn new(code: &'static str, identity: impl Hash) -> Key {
        let mut hasher = DefaultHasher::new();
        (code, identity).hash(&mut hasher);
        Key { code, hash: hasher.finish() }
    }
}

impl Entry {
    fn tell(&mut self) {
        let mut observation = self.observation.clone();
        observation.details.insert("count".into(), self.count.into());

        self.told = self.count;
        emit(&Event::Observation(observation));
    }
}

impl Reports {
    /// Counts a repeat, or returns false if the finding is new, or graver than before.
    fn repeat(&mut self, key: Key, severity: Severity) -> bool {
        match self.entries.get_mut(&key.hash) {
            Some(entry) if entry.observation.severity <= severity => {
                entry.count += u64::from(entry.observation.severity == severity);
                self.has_news = true;
                true
            }
            _ => false,
        }
    }

    /// Takes a finding back, if it has happened only once.
    pub fn withdraw(&mut self, key: Key) {
        if let Some(entry) = self.entries.get_mut(&key.hash) {
            entry.count -= 1;
            self.has_news = true;
            if entry.count == 0 {
                emit(&Event::Withdraw { key: entry.observation.key.clone() });
                self.entries.remove(&key.hash);
            }
        }
    }

    /// Updates counts: all of them, or only those that have doubled.
    pub fn flush(&mut self, all: bool) {
        if (std::mem::take(&mut self.has_news) || all) && rank_dir().is_some() {
            let is_stale =
                |e: &&mut Entry| if all { e.count != e.told } else { e.count >= 2 * e.told };
            self.entries.values_mut().filter(is_stale).for_each(Entry::tell);
        }
    }
}

impl Checker {
    /// Reports at once, since the program may not live to the end.
    pub fn report(&mut self, key: Key, severity: Severity, draft: impl FnOnce(&Checker) -> Draft) {
        let entries = &self.reports.entries;
        if entries.len() >= MOST_FINDINGS && !entries.contains_key(&key.hash) {
            let symptom = || haloscope_record::too_many(MOST_FINDINGS, "faults on the GPU");
            let key = Key::new(haloscope_record::TRUNCATED, ());
            return self.enter(key, severity, |_| Draft::new(symptom(), "", &Trace::default()));
        }
        self.enter(key, severity, draft)
    }

    fn enter(&mut self, key: Key, severity: Severity, draft: impl FnOnce(&Checker) -> Draft) {
        if !self.reports.repeat(key, severity) {
            let (code, name) = (key.code.into(), format!("gpu-{:x}", key.hash));
            let observation = Observation { key: name, code, severity, ..draft(self).0 };
            let mut entry = Entry { observation, count: 1, told: 0 };
            entry.tell();
            self.reports.entries.insert(key.hash, entry);
        }
    }
}
