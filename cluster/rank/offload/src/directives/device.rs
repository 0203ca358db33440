//! What is mapped to one device, by the rules that OpenMP and OpenACC share.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use haloscope_base::Severity;
use haloscope_base::offload::Totals;
use haloscope_runtime::is_checking;
use haloscope_runtime::reports::{Key, draft, report};
use haloscope_trail::service::Use;

use super::directive::{Data, Directive, Entry, Hold, IfAbsent, Link, called};
use super::image::IMAGE;
use super::mapping::{Block, Mapping, Side};
use super::queues::{Queues, Work};
use super::records::{self, bytes, overlap};
use super::{IS_UNIFIED, NODE, RUNNING, copies, ledger};

const UNMAPPED: &str = "offload.unmapped";
/// How many unmapped variables are still watched for stale reads by the host.
const MOST_GONE: usize = 64;
const POINTER: usize = size_of::<usize>();

#[derive(Default)]
pub struct Device {
    /// By the host's address.
    mappings: BTreeMap<usize, Mapping>,
    /// From each copy's address to the host's.
    copies: BTreeMap<usize, usize>,
    gone: VecDeque<Mapping>,
    /// What the program has allocated itself.
    pub blocks: BTreeMap<usize, Block>,
    has_globals: bool,
    is_running: bool,
}

/// A region that is running.
pub struct Launch {
    pub work: Arc<Work>,
    /// The mappings that it can reach.
    reached: BTreeSet<usize>,
    private: Vec<Block>,
}

fn peek(address: usize) -> usize {
    // SAFETY: the compiler has said that a pointer lies there.
    unsafe { (address as *const usize).read_unaligned() }
}

/// GCC's temporaries would fill the table.
fn count(directive: &Directive, data: &Data, neither: &str, change: impl FnOnce(&mut Totals)) {
    if !data.name.is_empty() || data.host.len() > 16 {
        ledger::count(&directive.map(data, neither), change);
    }
}

pub fn count_passes(directive: &Directive, neither: &str) {
    for data in directive.data().filter(|it| !it.host.is_empty() && !directive.is_closing) {
        count(directive, data, neither, |it| {
            (it.passes, it.bytes) = (it.passes + 1, it.bytes.max(data.host.len() as u64))
        });
    }
}

fn complain(
    directive: &Directive,
    data: &Data,
    severity: Severity,
    symptom: String,
    diagnosis: &str,
) {
    if is_checking() {
        let key = Key::new(UNMAPPED, directive.map(data, ""));
        report(key, severity, || {
            draft(symptom, diagnosis).at(directive.place.site()).with("variable", &*data.name)
        });
    }
}

impl Device {
    /// The key of the mapping that has part of a range, or that holds a pointer.
    pub fn find(&self, host: &Range<usize>) -> Option<usize> {
        let (&key, last) = self.mappings.range(..host.end.max(host.start + 1)).next_back()?;
        (last.host.end > host.start).then_some(key)
    }

    pub fn at(&mut self, host: usize) -> Option<&mut Mapping> {
        self.find(&(host..host)).and_then(|key| self.mappings.get_mut(&key))
    }

    /// The one whose copy has this address, or has it in a margin.
    pub fn around(&mut self, address: usize) -> Option<&mut Mapping> {
        let near = self
            .copies
            .range(..=address)
            .next_back()
            .into_iter()
            .chain(self.copies.range(address..).next());
        let holds = |it: &Mapping| {
            it.block.as_ref().map_or(it.range(Side::Device), Block::with_margins).contains(&address)
        };
        let key = near.map(|it| *it.1).find(|key| holds(&self.mappings[key]))?;
        self.mappings.get_mut(&key)
    }

    fn get(&mut self, key: usize) -> &mut Mapping {
        self.mappings.get_mut(&key).expect("keys come from `find`")
    }

    pub fn insert(&mut self, mapping: Mapping) -> usize {
        self.gone.retain(|it| overlap(&it.host, &mapping.host).is_none());
        copies::add(mapping.host.start, mapping.host.len(), mapping.device);
        self.copies.insert(mapping.device, mapping.host.start);
        let key = mapping.host.start;
        self.mappings.insert(key, mapping);
        key
    }

    pub fn remove(&mut self, key: usize, queues: &mut Queues) {
        let Some(mut mapping) = self.mappings.remove(&key) else { return };
        copies::remove(mapping.device);
        self.copies.remove(&mapping.device);
        queues.forget(&mapping.range(Side::Device));
        if mapping.close() {
            self.gone.push_back(mapping);
            self.gone.drain(..self.gone.len().saturating_sub(MOST_GONE));
        }
    }

    /// The device's copies start as the program's file has them.
    fn add_globals(&mut self, directive: &Directive) {
        if std::mem::replace(&mut self.has_globals, true) {
            return;
        }
        for global in &IMAGE.globals {
            let data = Data { name: global.name.clone(), ..Data::default() };
            let map = directive.map(&data, "declare");
            let mut mapping = Mapping::new(global.host.clone(), None, map, directive.place.clone());
            (mapping.is_global, mapping.counts) = (true, [u32::MAX / 2; 2]);
            mapping.patch(global.host.start, &global.initial);
            mapping.differ_from(&global.initial);
            self.insert(mapping);
        }
    }

    fn copy(
        &mut self,
        directive: &Directive,
        data: &Data,
        to: Side,
        neither: &str,
        queues: &mut Queues,
    ) {
        let Some(key) = self.find(&data.host) else { return };
        self.get(key).copy(&data.host, to, queues);
        count(directive, data, neither, |it| {
            *(if to == Side::Host { &mut it.copies_from } else { &mut it.copies_to }) += 1;
            it.bytes_copied += data.host.len() as u64;
        });
    }

    /// Whether it is all mapped. If not, it may be a fault.
    fn check_present(&mut self, directive: &Directive, data: &Data) -> bool {
        let found = self.find(&data.host).map(|key| self.get(key).host.clone());
        let name = called(&data.name, data.host.len());
        match found {
            Some(mapped)
                if data.is_implicit
                    || mapped.start <= data.host.start && data.host.end <= mapped.end =>
            {
                return true;
            }
            Some(mapped) => {
                let symptom = format!(
                    "Only part of {name} is on the device: {} bytes were mapped there.",
                    mapped.len()
                );
                complain(
                    directive,
                    data,
                    Severity::Error,
                    symptom,
                    "A GPU's runtime ends the program for this. Map the whole section the first time.",
                );
            }
            None if data.if_absent == IfAbsent::Fail => {
                let symptom =
                    format!("The directive needs {name} on the device, and it is not mapped.");
                complain(
                    directive,
                    data,
                    Severity::Error,
                    symptom,
                    "A GPU's runtime ends the program for this. Enter it first; after an allocation or a swap of arrays, it is other memory.",
                );
            }
            None => {}
        }
        false
    }

    /// A pointer's value for the device. One just past the data counts as its own.
    fn translated(&mut self, host: usize, bias: usize) -> usize {
        let key = [0, 1].into_iter().find_map(|back| {
            let at = host.wrapping_add(bias).wrapping_sub(back);
            self.find(&(at..at)).filter(|_| host != 0)
        });
        key.map_or(host, |key| self.get(key).in_region(host))
    }

    /// The pointers and descriptors that lie in mapped data.
    fn link(&mut self, directive: &Directive) {
        for entry in &directive.entries {
            match *entry {
                Entry::Descriptor(ref host) => {
                    // Its first word is the pointer, which has an entry of its own.
                    let rest = host.start + POINTER..host.end;
                    let holder = self.at(host.start).filter(|it| it.host.end >= host.end);
                    // SAFETY: the compiler has said that it lies there.
                    holder.into_iter().for_each(|it| it.patch(rest.start, unsafe { bytes(&rest) }));
                }
                Entry::Pointer { at, bias, link: link @ (Link::Set | Link::Attach) } => {
                    let value = self.translated(peek(at), bias);
                    if let Some(holder) = self.at(at) {
                        let count = holder.attached.entry(at).or_default();
                        *count = if link == Link::Attach { *count + 1 } else { (*count).max(1) };
                        holder.patch(at, &value.to_ne_bytes());
                    }
                }
                _ => {}
            }
        }
    }

    pub fn enter(&mut self, directive: &Directive, hold: Hold, queues: &mut Queues) -> Vec<usize> {
        if !*IS_UNIFIED {
            self.add_globals(directive);
            count_passes(directive, "alloc");
            self.map(directive, hold, queues);
            self.link(directive);
        }
        let address = |entry: &Entry| match entry {
            Entry::Data(Data { host, .. }) => {
                self.find(host).map_or(host.start, |key| self.mappings[&key].on_device(host.start))
            }
            Entry::Private(host) | Entry::Descriptor(host) => host.start,
            Entry::Pointer { at, .. } | Entry::Value(at) => *at,
        };
        directive.entries.iter().map(address).collect()
    }

    fn map(&mut self, directive: &Directive, hold: Hold, queues: &mut Queues) {
        // A structure comes before its members.
        let mut all = Vec::from_iter(directive.data());
        all.sort_by_key(|it| std::cmp::Reverse(it.host.len()));
        let (mut held, mut new) = (BTreeSet::new(), BTreeSet::new());
        for data in all.into_iter().filter(|it| !it.host.is_empty() && it.host.start != 0) {
            if !self.check_present(directive, data) && self.find(&data.host).is_none() {
                if data.if_absent != IfAbsent::Allocate {
                    continue;
                }
                let map = directive.map(data, "alloc");
                new.insert(self.insert(Mapping::new(
                    data.host.clone(),
                    None,
                    map,
                    directive.place.clone(),
                )));
                count(directive, data, "alloc", |it| it.allocations += 1);
            }
            let key = self.find(&data.host).expect("it is mapped");
            self.get(key).counts[hold as usize] += u32::from(held.insert(key));
            if data.to && (data.always || new.contains(&key)) {
                self.copy(directive, data, Side::Device, "alloc", queues);
            }
        }
    }

    pub fn exit(&mut self, directive: &Directive, hold: Hold, queues: &mut Queues) {
        let is_dynamic = matches!(hold, Hold::Dynamic);
        if is_dynamic {
            count_passes(directive, "release");
        }
        let mut held = BTreeSet::new();
        // A bare pointer holds nothing, but `delete(p[0:0])` lets go of what it leads to.
        for data in directive.data().filter(|it| !it.host.is_empty() || it.delete) {
            let Some(key) = self.find(&data.host) else { continue };
            let mapping = self.get(key);
            let less =
                if data.delete && !mapping.is_global { u32::MAX } else { held.insert(key).into() };
            mapping.counts[hold as usize] = mapping.counts[hold as usize].saturating_sub(less);
            held.insert(key);
        }
        for data in directive.data().filter(|it| it.from) {
            if self
                .find(&data.host)
                .is_some_and(|key| data.always || self.mappings[&key].counts == [0; 2])
            {
                self.copy(
                    directive,
                    data,
                    Side::Host,
                    if is_dynamic { "release" } else { "alloc" },
                    queues,
                );
            }
        }
        for entry in &directive.entries {
            if let Entry::Pointer { at, link: Link::Attach | Link::Detach, .. } = *entry
                && let Some(holder) = self.at(at)
                && let Some(count) = holder.attached.remove(&at)
            {
                match count {
                    1 => holder.patch(at, &peek(at).to_ne_bytes()),
                    _ => drop(holder.attached.insert(at, count - 1)),
                }
            }
        }
        held.retain(|key| self.mappings[key].counts == [0; 2]);
        held.into_iter().for_each(|key| self.remove(key, queues));
    }

    pub fn update(&mut self, directive: &Directive, queues: &mut Queues) {
        if *IS_UNIFIED {
            return;
        }
        self.add_globals(directive);
        count_passes(directive, "update");
        for data in directive.data().filter(|it| !it.host.is_empty()) {
            if self.check_present(directive, data) {
                self.copy(
                    directive,
                    data,
                    if data.to { Side::Device } else { Side::Host },
                    "update",
                    queues,
                );
            }
        }
    }

    fn check_pointer(&mut self, directive: &Directive, data: &Data) {
        let address = data.host.start;
        let is_known = address == 0
            || *IS_UNIFIED
            || NODE.as_ref().is_some_and(|it| it.reaches_pageable())
            || haloscope_gpu_abi::ARENA.contains(&(address as u64))
            || self.translated(address, 0) != address
            || self.at(address).is_some()
            || self.around(address).is_some()
            || self
                .blocks
                .range(..=address)
                .next_back()
                .is_some_and(|it| address <= it.1.range().end);
        if !is_known {
            let name = if data.name.is_empty() {
                "a pointer".into()
            } else {
                format!("the pointer `{}`", data.name)
            };
            let symptom =
                format!("The target region uses {name}, and what it points to is not mapped.");
            complain(
                directive,
                data,
                Severity::Warning,
                symptom,
                "That works on this device, and on a GPU only with unified shared memory. Map the data, as in `map(tofrom: p[0:n])` or `copy(p[0:n])`.",
            );
        }
    }

    /// Turns the addresses of `enter` into those that the region is given.
    pub fn begin_region(
        &mut self,
        directive: &Directive,
        addresses: &mut [usize],
        queues: &mut Queues,
    ) -> Launch {
        let (mut private, mut wanted) = (Vec::<(Range<usize>, Block)>::new(), Vec::new());
        let pc = directive.place.pc();
        for (entry, address) in directive.entries.iter().zip(addresses) {
            let host = match *entry {
                Entry::Data(ref data) => {
                    if data.host.is_empty() && data.is_implicit {
                        self.check_pointer(directive, data);
                    }
                    wanted.extend(
                        self.find(&data.host)
                            .or(self.around(data.host.start).map(|it| it.host.start)),
                    );
                    *address =
                        self.find(&data.host).map_or(self.translated(data.host.start, 0), |key| {
                            self.mappings[&key].in_region(data.host.start)
                        });
                    continue;
                }
                Entry::Value(value) => {
                    wanted.extend(self.around(value).map(|it| it.host.start));
                    continue;
                }
                Entry::Pointer { link: Link::Attach | Link::Detach, .. } => continue,
                Entry::Private(ref host) | Entry::Descriptor(ref host) => host.clone(),
                Entry::Pointer { at, .. } => at..at + POINTER,
            };
            if let Some(holder) =
                self.at(host.start).filter(|_| !matches!(entry, Entry::Private(_)))
            {
                *address = holder.in_region(host.start);
                continue;
            }
            if !private.iter().any(|it| it.0.start <= host.start && host.end <= it.0.end) {
                let block = Block::new(host.len(), host.start, pc);
                // SAFETY: the compiler has said that it lies there.
                unsafe { records::copy(block.start, host.start, host.len(), pc) };
                private.push((host.clone(), block));
            }
            let (whole, block) = private
                .iter()
                .rfind(|it| it.0.start <= host.start && host.end <= it.0.end)
                .expect("it has one");
            *address = block.start + (host.start - whole.start);
            if let Entry::Pointer { at, bias, .. } = *entry {
                let value = self.translated(peek(at), bias);
                // SAFETY: it is part of the block.
                unsafe { records::copy(*address, &raw const value as usize, POINTER, pc) };
            }
        }
        wanted.extend(self.mappings.values().filter(|it| it.is_global).map(|it| it.host.start));
        let mut reached = BTreeSet::new();
        while let Some(key) = wanted.pop() {
            if reached.insert(key) {
                let holder = self.get(key);
                let targets =
                    Vec::from_iter(holder.attached.keys().map(|&at| peek(holder.on_device(at))));
                wanted
                    .extend(targets.into_iter().filter_map(|it| Some(self.around(it)?.host.start)));
                records::is_watching().then(|| self.get(key).look_at(Side::Host));
            }
        }
        queues.mark_unordered();
        self.swap_globals();
        Launch {
            work: queues.current(),
            reached,
            private: private.into_iter().map(|it| it.1).collect(),
        }
    }

    fn swap_globals(&mut self) {
        self.is_running ^= true;
        for global in self.mappings.values().filter(|it| it.is_global) {
            copies::show(global.device, !self.is_running, global.host.len());
            // SAFETY: both are whole, and apart.
            unsafe { records::swap(global.host.start, global.device, global.host.len()) };
        }
    }

    pub fn end_region(&mut self, launch: Launch, queues: &mut Queues) {
        self.swap_globals();
        drop(launch.private);
        for mapping in
            self.mappings.values_mut().filter(|it| launch.reached.contains(&it.host.start))
        {
            mapping.check_margins();
            let changed = mapping.look_at(Side::Device);
            queues.wrote(mapping.device, changed, &mapping.name());
        }
    }

    pub fn check_read(&mut self, read: &Range<usize>, pc: u64, how: Use) {
        let is_running = self.is_running && RUNNING.load(Relaxed) >= 0;
        if let Some(key) = self.find(read) {
            let mapping = self.get(key);
            let side = if mapping.is_global && is_running { Side::Device } else { Side::Host };
            mapping.check_read(side, key, read, pc, how);
        } else if let Some(mapping) = self.around(read.start) {
            match mapping.range(Side::Device).contains(&read.start) {
                true => mapping.check_read(Side::Device, mapping.device, read, pc, how),
                false => mapping.report_stray(read.start, "reads", pc),
            }
        } else {
            self.gone
                .iter_mut()
                .for_each(|it| it.check_read(Side::Host, it.host.start, read, pc, how));
        }
    }

    pub fn finish(&mut self) {
        if !self.is_running {
            self.mappings.values_mut().for_each(Mapping::warn_if_forgotten);
        }
    }
}
