//! Decides what goes before and after each instruction of a function.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use haloscope_binary::frames::{Frame, Shape};
use haloscope_trail::site::{Effect, FLOAT, GIVEN, JUDGED, KEPT, Kind, PRIVATE, RESULT, THROUGH};
use iced_x86::Register;

use crate::code::{self, Address, Bits, Edits, HOLDERS, Site, Sites, saving};
use crate::flow::{self, Flow, Value};
use crate::function::{Function, Op, R10, R11};
use crate::guards::{self, Guard};
use crate::listing::Listing;
use crate::slots::{Place, Slots};
use crate::{Unit, calls, ticks};

/// A larger local is not marked as unset, since that would be done at every call.
const LARGEST_MARKED: u64 = 4096;

pub fn weave(
    function: &Function,
    guards: &[Guard],
    listing: &Listing,
    own: &HashSet<&str>,
    unit: Unit,
    edits: &mut Edits,
) {
    let mut sites = Sites::new(edits.label());
    if let Some(frame) = &function.frame {
        let slots = Slots::new(function, frame);
        let flow = flow::follow(function, &slots);
        let (starts, sources) = Default::default();
        let mut weaver = Weaver {
            function,
            frame,
            slots: &slots,
            flow: &flow,
            own,
            unit,
            edits,
            sites: &mut sites,
            starts,
            sources,
        };
        weaver.all(listing);
    }
    guards.iter().for_each(|guard| guards::divert(guard, function, listing, &mut sites, edits));
    let cold = std::mem::take(&mut edits.cold);
    for op in function.ops.iter().filter(|op| op.is_dropped) {
        edits.replace(op.text.last, String::new());
    }
    if !cold.is_empty() {
        edits.before(function.text.end, &format!(".cfi_def_cfa 6, 16\n.cfi_offset 6, -16\n{cold}"));
    }
    if sites.count > 0 {
        edits.before(function.text.end, &format!("{}_end:\n", sites.label));
        edits.after(function.text.end, &sites.table());
    }
}

/// A value on its way to a place that has a record.
struct Put<'a> {
    to: Address<'a>,
    bits: Bits<'a>,
    size: u8,
    value: Value,
    /// `PRIVATE` and `FLOAT`.
    flags: u8,
}

struct Weaver<'a> {
    function: &'a Function<'a>,
    frame: &'a Frame,
    slots: &'a Slots<'a>,
    flow: &'a Flow,
    own: &'a HashSet<&'a str>,
    unit: Unit,
    edits: &'a mut Edits,
    sites: &'a mut Sites,
    /// How many sites come before each instruction's.
    starts: Vec<usize>,
    /// The loads and calls whose values are copied, each with its holder if it needs one.
    sources: BTreeMap<usize, Option<usize>>,
}

impl<'a> Weaver<'a> {
    fn all(&mut self, listing: &Listing) {
        let Weaver { function, flow, .. } = *self;
        self.find_sources();
        let [heads, exits] = match function.text.is_users && !self.unit.is_device {
            true => function.outer_loops(),
            false => Default::default(),
        };
        let (marks, ticks) = (self.enter(listing), ticks::find(function, self.unit));
        self.edits.after(function.ops[function.body - 1].text.last, &marks);
        for (index, op) in function.ops.iter().enumerate() {
            self.starts.push(self.sites.count);
            if op.is_dropped || index < function.body {
                continue;
            }
            self.edits.source = (op.text.source.0.into(), op.text.source.1.into());
            let (here, known) = (self.edits.label(), self.sites.count);
            let (mut before, mut after) = (String::new(), String::new());
            before.extend(ticks.contains(&index).then(|| self.edits.tick()));
            for (places, kind) in [(&heads, Kind::LoopHead), (&exits, Kind::LoopExit)] {
                if places.contains(&index) {
                    let site = self.sites.add(kind, &here, Site::default());
                    before +=
                        &saving(op.live & !R11, &code::if_outermost(&site, &self.edits.label()));
                }
            }
            if op.is_call()
                || op.instruction.has_rep_prefix() && op.instruction.is_string_instruction()
            {
                self.call(index, &here, &mut before, &mut after);
            } else if op.reads_memory {
                before += &self.load(index, &here);
            }
            if let Some(&value) = flow.stored.get(&index) {
                self.store(index, value, &here, &mut before, &mut after);
            }
            if let Some(put) = flow.returned.get(&index).and_then(|&values| self.result(values)) {
                before += &saving(op.live, &self.put(index, put, &here));
            }
            if self.sites.count > known {
                before += &format!("{here}:\n");
            }
            self.edits.before(op.text.first, &before);
            self.edits.after(op.text.last, &after);
        }
    }

    fn find_sources(&mut self) {
        let flow = self.flow;
        let returned =
            flow.returned.values().filter_map(|&it| self.result(it)).map(|put| put.value);
        let passed = flow.passed.values().flat_map(|it| it.0.iter().copied());
        let loads =
            flow.stored.values().copied().chain(passed).chain(returned).filter_map(|value| {
                match value {
                    Value::Loaded { at, .. } => Some(at),
                    _ => None,
                }
            });
        let (mut holders, direct) = (0.., self.direct_loads());
        for at in BTreeSet::from_iter(loads) {
            let op = &self.function.ops[at];
            self.sources.insert(
                at,
                (!op.is_call() && !Slots::is_fixed(op) && !direct.contains(&at))
                    .then(|| holders.next())
                    .flatten(),
            );
        }
    }

    /// The loads whose only copy is a store that can still form their address.
    fn direct_loads(&self) -> BTreeSet<usize> {
        let (ops, flow, before) = (&self.function.ops, self.flow, self.function.predecessors());
        let passed = flow.passed.values().flat_map(|it| &it.0);
        let all = Vec::from_iter(
            flow.stored.values().chain(passed).chain(flow.returned.values().flatten()),
        );
        let direct = |(&index, &value): (&usize, &Value)| {
            let Value::Loaded { at, .. } = value else { return None };
            let parts = [ops[at].instruction.memory_base(), ops[at].instruction.memory_index()];
            let keeps = |it: usize| {
                before[it + 1] == [it]
                    && !ops[it].is_call()
                    && ops[it]
                        .registers
                        .iter()
                        .all(|(register, _, writes)| !writes || !parts.contains(register))
            };
            let is_direct = at < index
                && (at..index).all(keeps)
                && !parts.iter().any(|it| [Register::R10, Register::R11].contains(it))
                && all.iter().filter(|&&&it| it == value).count() == 1;
            is_direct.then_some(at)
        };
        flow.stored.iter().filter_map(direct).collect()
    }

    /// Names the function, and returns the code that marks its locals as unset.
    fn enter(&mut self, listing: &Listing) -> String {
        let (text, ops) = (self.function.text, &self.function.ops);
        let (start, end) = (self.edits.label(), format!("{}_end", self.sites.label));
        self.edits.before(ops[0].text.first, &format!("{start}:\n"));
        let site = Site {
            name: Some(text.name),
            flags: flag(text.is_users, JUDGED),
            number: format!("{end} - {start}"),
            ..Site::default()
        };
        self.sites.add(Kind::Function, &start, site);
        for &alias in listing.aliases.get(text.name).into_iter().flatten() {
            self.sites.add(Kind::Alias, &start, Site { name: Some(alias), ..Site::default() });
        }
        let mut marks = String::new();
        for &(local, is_private) in self.slots.distinct.iter().filter(|_| text.is_users) {
            if is_private && !local.is_parameter && self.is_recorded(local.offset, local.shape) {
                marks += &code::unset_private(local.offset);
            } else if !is_private && !self.unit.is_device && local.size <= LARGEST_MARKED {
                let (number, cache) = (local.offset.to_string(), local.size as i64);
                let site = self.sites.add(
                    Kind::Variable,
                    &start,
                    Site { name: Some(&local.name), number, cache, ..Site::default() },
                );
                if !local.is_parameter && local.size >= 4 && local.offset % 4 == 0 {
                    marks += &code::unset_variable(local.offset, &site);
                }
            }
        }
        if calls::is_teams_work(text.name) {
            marks += &code::hook(&self.sites.add(Kind::Share, &start, Site::default()));
        }
        if marks.is_empty() {
            marks
        } else {
            saving(self.function.live_after(self.function.body - 1), &marks)
        }
    }

    /// A pointer needs a record only if it may be used before it is set, or be copied to memory.
    fn is_recorded(&self, offset: i64, shape: Shape) -> bool {
        let doubts = |at: &usize| {
            !self.flow.certain.contains(at)
                && matches!(self.slots.place(&self.function.ops[*at]), Place::Private(it) if it.offset == offset)
        };
        shape != Shape::Address || self.flow.used.keys().any(doubts)
    }

    fn load(&mut self, index: usize, here: &str) -> String {
        let op = &self.function.ops[index];
        let Some(address) = op.text.place().map(Address::Operand) else { return String::new() };
        let mut text = String::new();
        let (is_users, size) = (self.function.text.is_users, op.memory_size());
        let used = self.flow.used.get(&index).copied().filter(|it| it.is_some() || is_users);
        let is_judged = is_users && used.is_some();
        let used = used.or(self.flow.chosen.contains(&index).then_some(Some(size)));
        if let Some(float) = used.filter(|_| !self.flow.certain.contains(&index) && size <= 8) {
            let name = match self.slots.place(op) {
                Place::Private(local) => Some(&*local.name),
                _ => None,
            };
            // gfortran itself reads the bounds of arrays that are not allocated.
            let may_be_descriptor =
                self.unit.is_fortran && size == 8 && float.is_none() && name.is_none();
            let flags = flag(float.is_some(), FLOAT)
                | flag(name.is_some(), PRIVATE)
                | flag(is_judged, JUDGED);
            // A kernel's unset memory is the virtual GPU's to find.
            let is_theirs = self.unit.is_device && float.is_none() && name.is_none();
            if !may_be_descriptor && !is_theirs {
                let site =
                    self.sites.add(Kind::Use, here, Site { size, flags, name, ..Site::default() });
                text += &code::check(address, &site, float.is_some(), op.live, self.edits);
            }
        }
        if let Some(Some(holder)) = self.sources.get(&index) {
            text += &saving(op.live, &code::hold(address, holder % HOLDERS));
        }
        text
    }

    fn store(
        &mut self,
        index: usize,
        value: Value,
        here: &str,
        before: &mut String,
        after: &mut String,
    ) {
        let op = &self.function.ops[index];
        let Some(to) = op.text.place().map(Address::Operand) else { return };
        let (size, is_move) = (op.memory_size(), flow::is_move(op));
        let mut flags =
            flag(op.text.mnemonic.ends_with("movsd") || op.text.mnemonic.ends_with("movss"), FLOAT);
        if let Place::Private(local) = self.slots.place(op) {
            if !self.is_recorded(local.offset, local.shape) {
                return;
            }
            flags = PRIVATE | flag(local.shape == Shape::Float, FLOAT);
        }
        let live_after = self.function.live_after(index) | op.live & (R10 | R11);
        match size {
            4 | 8 if is_move => {
                let number = op.text.operands.split(',').next().unwrap_or_default();
                let bits = op.register(1).map_or(Bits::Text(number), Bits::Register);
                *before +=
                    &saving(op.live, &self.put(index, Put { to, bits, size, value, flags }, here));
            }
            4 | 8 if keeps_address(op) && !op.instruction.has_lock_prefix() => {
                *after += &saving(
                    live_after,
                    &self.put(index, Put { to, bits: Bits::Text(""), size, value, flags }, here),
                );
            }
            16 if is_move => {
                let from = self.source(index, value, size).map(|(from, _)| from);
                let site =
                    self.sites.add(Kind::Copy, here, Site { size, cache: -1, ..Site::default() });
                *after += &saving(live_after, &code::copy_block(to, from, &site));
            }
            _ => {
                let site = self.sites.add(Kind::Partial, here, Site { flags, ..Site::default() });
                *before +=
                    &saving(op.live, &code::record_words(to, size.div_ceil(4).max(1), &site));
            }
        }
    }

    /// Where a value was copied from, and whether that is a passing place.
    fn source(&self, index: usize, value: Value, size: u8) -> Option<(Address<'a>, bool)> {
        let at = match value {
            Value::FloatArgument(slot) if size <= 8 => return Some((Address::Passing(slot), true)),
            Value::Loaded { at, size: loaded } if loaded == size || loaded == 0 && size <= 8 => at,
            _ => return None,
        };
        let op = &self.function.ops[at];
        match (self.sources[&at], self.slots.place(op)) {
            _ if op.is_call() => Some((Address::Passing(RESULT), true)),
            (Some(holder), _) => {
                let later = self.sources.range(at..index.max(at)).filter(|(_, it)| it.is_some());
                (later.count() <= HOLDERS).then_some((Address::Held(holder % HOLDERS), false))
            }
            (None, Place::Private(local)) if local.shape == Shape::Address => None,
            (None, place) => {
                Some((Address::Operand(op.text.place()?), matches!(place, Place::Private(_))))
            }
        }
    }

    fn put(
        &mut self,
        index: usize,
        Put { to, bits, size, value, mut flags }: Put,
        here: &str,
    ) -> String {
        if let Some((from, is_passing)) = self.source(index, value, size) {
            flags |= flag(is_passing, THROUGH);
            let site = self.sites.add(
                Kind::Copy,
                here,
                Site { size, flags, cache: -1, ..Site::default() },
            );
            return match (to, bits, from) {
                (Address::Operand(to), Bits::Register(value), Address::Operand(from))
                    if size == 8
                        && flags == FLOAT
                        && ![to, from]
                            .iter()
                            .any(|it| it.contains("%r10") || it.contains("%r11")) =>
                {
                    code::copy_double(to, value, from, &site, self.edits)
                }
                _ => code::copy(to, bits, size, from, &site),
            };
        }
        let (kind, first) = match value {
            Value::Float { first, size: made } if made == size => (Kind::Computed, Some(first)),
            Value::Chosen { first, .. } if size == 8 || flags & FLOAT != 0 => {
                (Kind::Assigned, Some(first))
            }
            Value::Integer => (Kind::Computed, None),
            Value::IntegerArgument => (Kind::Passed, None),
            _ => (Kind::Assigned, None),
        };
        let is_given = matches!(value, Value::Given(_));
        // A constant is of interest only to a transcript, and only in memory.
        let may_divert =
            first.is_some() || flags & FLOAT != 0 && !(is_given && flags & PRIVATE != 0);
        flags |= flag(is_given, GIVEN);
        let reach = first.map_or(0, |first| self.sites.count - self.starts[first.min(index)]);
        let site = self.sites.add(
            kind,
            here,
            Site { size, flags, number: reach.to_string(), cache: -1, ..Site::default() },
        );
        code::record(to, bits, size, &site, may_divert.then_some(self.edits))
    }

    fn result(&self, [integer, float]: [Value; 2]) -> Option<Put<'a>> {
        let (shape, size) = self.frame.result.filter(|it| it.1 >= 4)?;
        let (register, value, flags) = match shape {
            Shape::Float => (Register::XMM0, float, PRIVATE | FLOAT),
            Shape::Integer if self.function.text.is_users => (Register::RAX, integer, PRIVATE),
            _ => return None,
        };
        Some(Put {
            to: Address::Passing(RESULT),
            bits: Bits::Register(register),
            size: size as u8,
            value,
            flags,
        })
    }

    fn call(&mut self, index: usize, here: &str, before: &mut String, after: &mut String) {
        let op = &self.function.ops[index];
        let callee = op.callee().filter(|_| op.is_call());
        let (effect, size) = match op.text.mnemonic.get(..4) {
            Some("movs") => (Effect::RepeatMove, op.memory_size()),
            Some("stos") => (Effect::RepeatFill, op.memory_size()),
            _ if !op.is_call() || callee.is_some_and(|name| self.own.contains(name)) => {
                (Effect::None, 0)
            }
            _ => calls::effect(callee.unwrap_or_default()),
        };
        let (floats, given) =
            self.flow.passed.get(&index).map_or((&[][..], 0), |it| (&it.0[..], it.1));
        let mut text = String::new();
        for (slot, &value) in (0..).zip(floats) {
            let (to, bits) =
                (Address::Passing(slot), Bits::Register(Register::XMM0 + u32::from(slot)));
            text += &match value {
                Value::Loaded { size: size @ (4 | 8), .. }
                | Value::Float { size, .. }
                | Value::Chosen { size, .. }
                | Value::Given(size @ (4 | 8)) => {
                    let flags =
                        PRIVATE | FLOAT | flag(self.flow.kept.contains(&(index, slot)), KEPT);
                    self.put(index, Put { to, bits, size, value, flags }, here)
                }
                _ => code::forget(to),
            };
        }
        let used = self.flow.used.get(&index).copied().flatten();
        if used.is_some() || self.sources.contains_key(&index) {
            text += &code::forget(Address::Passing(RESULT));
        }
        *before += &if text.is_empty() { text } else { saving(op.live, &text) };
        let flags = flag(self.function.text.is_users, JUDGED);
        let site = || Site {
            size,
            flags,
            effect,
            number: given.to_string(),
            name: callee,
            ..Site::default()
        };
        if effect != Effect::None {
            let site = self.sites.add(Kind::Before, here, site());
            let text = match callee {
                None if op.is_call() => {
                    format!("movq {}, %r11\n{}", &op.text.operands[1..], code::hook(&site))
                }
                _ => code::unless_quiet(&site, &code::hook(&site), &self.edits.label()),
            };
            // A target on the stack would be missed after a push.
            *before += &if op.text.operands.contains("%rsp") {
                String::new()
            } else {
                saving(op.live, &text)
            };
        }
        let live = self.function.live_after(index);
        if callee.is_some_and(calls::starts_team) {
            let [fork, join] =
                [Kind::Fork, Kind::Join].map(|it| self.sites.add(it, here, Site::default()));
            *before += &saving(op.live, &code::hook(&fork));
            *after += &saving(live, &code::hook(&join));
        }
        if effect.has_sequel() {
            *after += &saving(live, &code::hook(&self.sites.add(Kind::After, here, site())));
        }
        if let Some(size) = used {
            let site = self.sites.add(
                Kind::Use,
                here,
                Site { size, flags: flags | FLOAT | PRIVATE, ..Site::default() },
            );
            *after += &code::check(Address::Passing(RESULT), &site, true, live, self.edits);
        }
    }
}

fn flag(is_set: bool, flag: u8) -> u8 {
    if is_set { flag } else { 0 }
}

fn keeps_address(op: &Op) -> bool {
    let parts = [op.instruction.memory_base(), op.instruction.memory_index()];
    op.registers.iter().all(|&(register, _, writes)| !writes || !parts.contains(&register))
}
