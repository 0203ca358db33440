//! The calls that clang makes for `target` directives. Our compiler has made each region's id its function.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::ffi::{c_char, c_int};
use std::sync::Mutex;

use haloscope_base::Location;

use super::directive::{Data, Directive, Entry, Hold, IfAbsent, Link};
use super::{IS_OURS, chosen, compute, enter, exit, image, openmp, tool, update};
use crate::{next, text};

const TO: u64 = 0x1;
const FROM: u64 = 0x2;
const ALWAYS: u64 = 0x4;
const DELETE: u64 = 0x8;
const POINTER_AND_OBJECT: u64 = 0x10;
const PARAMETER: u64 = 0x20;
const RETURNED: u64 = 0x40;
const PRIVATE: u64 = 0x80;
const LITERAL: u64 = 0x100;
const IMPLICIT: u64 = 0x200;
const PRESENT: u64 = 0x1000;
const STRIDED: u64 = 1 << 44;

/// `ident_t`.
#[repr(C)]
struct Source {
    reserved: [i32; 4],
    /// `;file;function;line;column;;`
    place: *const c_char,
}

/// One item of a clause. The name is as a [`Source`]'s place, and null without debug information.
#[derive(Clone, Copy)]
struct Item {
    base: usize,
    start: usize,
    bytes: usize,
    kind: u64,
    name: *const c_char,
}

type Mapper = extern "C" fn(&mut Vec<Item>, usize, usize, usize, u64, *const c_char);

/// The start of `KernelArgsTy`.
#[repr(C)]
#[derive(Clone, Copy)]
struct Arguments {
    version: u32,
    count: u32,
    bases: *mut usize,
    starts: *const usize,
    sizes: *const usize,
    kinds: *const u64,
    names: *const *const c_char,
    mappers: *const Option<Mapper>,
    trips: u64,
    /// The lowest bit is `nowait`.
    flags: u64,
}

thread_local! {
    /// Whether the task that is running has a `depend` clause.
    pub static HAS_DEPEND: Cell<bool> = const { Cell::new(false) };
}

#[unsafe(no_mangle)]
extern "C" fn __tgt_push_mapper_component(
    items: &mut Vec<Item>,
    base: usize,
    start: usize,
    bytes: usize,
    kind: u64,
    name: *const c_char,
) {
    match *IS_OURS {
        true => items.push(Item { base, start, bytes, kind, name }),
        false => {
            next!("__tgt_push_mapper_component", Mapper)(items, base, start, bytes, kind, name)
        }
    }
}

#[unsafe(no_mangle)]
extern "C" fn __tgt_mapper_num_components(items: &Vec<Item>) -> usize {
    if *IS_OURS {
        items.len()
    } else {
        next!("__tgt_mapper_num_components", extern "C" fn(&Vec<Item>) -> usize)(items)
    }
}

impl Item {
    /// The address that its clause's variable has, or points to.
    fn origin(&self) -> usize {
        if self.kind & POINTER_AND_OBJECT != 0 {
            // SAFETY: the base of such an item is a pointer's address.
            unsafe { *(self.base as *const usize) }
        } else {
            self.base
        }
    }

    fn entry(&self, start: usize, bytes: usize) -> Entry {
        let (host, has) = (start..start.saturating_add(bytes), |flag| self.kind & flag != 0);
        // SAFETY: clang passes it.
        let name = unsafe { text(self.name) };
        let name = name.split(';').nth(1).filter(|it| *it != "unknown").unwrap_or_default().into();
        let if_absent = if has(PRESENT) { IfAbsent::Fail } else { IfAbsent::Allocate };
        let [to, from, always, delete, is_implicit] = [TO, FROM, ALWAYS, DELETE, IMPLICIT].map(has);
        match () {
            _ if has(LITERAL) => Entry::Value(start),
            _ if has(PRIVATE) => Entry::Private(host),
            _ => Entry::Data(Data { host, to, from, always, delete, is_implicit, if_absent, name }),
        }
    }

    /// A strided one has an offset, a count and a stride for each dimension, and the element last.
    fn entries(&self, all: &mut Vec<Entry>) {
        if self.kind & STRIDED != 0 {
            // SAFETY: clang passes so many.
            let axes =
                unsafe { std::slice::from_raw_parts(self.start as *const [usize; 3], self.bytes) };
            let Some((&[_, _, element], axes)) = axes.split_last() else { return };
            let starts =
                axes.iter().fold(vec![self.origin()], |starts, &[first, count, stride]| {
                    starts
                        .iter()
                        .flat_map(|start| (first..first + count).map(move |it| start + it * stride))
                        .collect()
                });
            return all.extend(starts.into_iter().map(|it| self.entry(it, element)));
        }
        all.push(self.entry(self.start, self.bytes));
        if self.kind & POINTER_AND_OBJECT != 0 {
            all.push(Entry::Pointer {
                at: self.base,
                bias: self.start.wrapping_sub(self.origin()),
                link: Link::Set,
            });
        }
    }
}

/// A call's directive, and each item with the place of its first entry.
struct Call {
    directive: Directive,
    items: Vec<(Item, usize)>,
}

impl Call {
    /// `neither` is the kind of a map that copies nothing.
    fn new(source: &Source, device: usize, given: &Arguments, neither: &str) -> Call {
        // SAFETY: clang passes it.
        let place = unsafe { text(source.place) };
        let fields: Vec<_> = place.split(';').collect();
        let line = fields.get(3).and_then(|it| it.parse().ok()).filter(|&it| it != 0);
        let location = line.map(|line| Location { file: fields[1].into(), line });
        // Both ends of a region have one line, which no `exit data` shares with an `enter data`.
        static OPENED: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
        let mut opened = OPENED.lock().expect("holders do not panic");
        let is_closing = neither == "release" && opened.contains(&place);
        if neither == "alloc" {
            opened.insert(place.clone());
        }
        let (mut items, mut entries) = (Vec::new(), Vec::new());
        for index in 0..given.count as usize {
            // SAFETY: each table that there is has `count` entries.
            let (item, mapper) = unsafe {
                let name =
                    given.names.as_ref().map_or(std::ptr::null(), |_| *given.names.add(index));
                let (base, start) = (*given.bases.add(index), *given.starts.add(index));
                let item = Item {
                    base,
                    start,
                    bytes: *given.sizes.add(index),
                    kind: *given.kinds.add(index),
                    name,
                };
                (item, given.mappers.as_ref().and_then(|_| *given.mappers.add(index)))
            };
            items.push((item, entries.len()));
            let mut parts = vec![item];
            if let Some(mapper) = mapper.filter(|_| *IS_OURS) {
                parts[0].kind &= !(TO | FROM);
                mapper(&mut parts, item.base, item.start, item.bytes, item.kind, item.name);
            }
            parts.iter().for_each(|it| it.entries(&mut entries));
        }
        let order = openmp::order(given.flags & 1 != 0, HAS_DEPEND.get());
        Call {
            directive: Directive {
                place: image::place(location),
                device,
                entries,
                order,
                is_closing,
            },
            items,
        }
    }

    /// For each item that has this flag, its place among all, and its variable's address on the device.
    fn addresses(&self, flag: u64, of_entries: &[usize]) -> Vec<(usize, usize)> {
        let address = |(item, first): &(Item, usize)| match item.kind & LITERAL {
            0 => of_entries[*first].wrapping_sub(item.start).wrapping_add(item.origin()),
            _ => item.start,
        };
        self.items
            .iter()
            .enumerate()
            .filter(|it| it.1.0.kind & flag != 0)
            .map(|it| (it.0, address(it.1)))
            .collect()
    }
}

fn number(device: i64) -> i32 {
    if device == -1 { openmp::default_device() } else { device as i32 }
}

/// Calls a function with any number of words. There must be an even number, and at least six.
#[unsafe(naked)]
unsafe extern "C-unwind" fn call_with(function: usize, words: *const usize, count: usize) {
    std::arch::naked_asm!(
        ".cfi_startproc",
        "push rbp",
        ".cfi_def_cfa_offset 16",
        ".cfi_offset rbp, -16",
        "mov rbp, rsp",
        ".cfi_def_cfa_register rbp",
        "mov rax, rdi",
        "2: push qword ptr [rsi + 8 * rdx - 8]",
        "dec rdx",
        "jnz 2b",
        "pop rdi",
        "pop rsi",
        "pop rdx",
        "pop rcx",
        "pop r8",
        "pop r9",
        "call rax",
        "leave",
        ".cfi_def_cfa rsp, 8",
        "ret",
        ".cfi_endproc",
    );
}

type Launch = extern "C" fn(&Source, i64, i32, i32, usize, &Arguments) -> c_int;

/// A result other than 0 has the program run the region itself.
#[unsafe(no_mangle)]
extern "C-unwind" fn __tgt_target_kernel(
    source: &Source,
    device: i64,
    teams: i32,
    threads: i32,
    region: usize,
    given: &Arguments,
) -> c_int {
    if !*IS_OURS {
        let real =
            || next!("__tgt_target_kernel", Launch)(source, device, teams, threads, region, given);
        return tool::observe(
            Call::new(source, number(device) as usize, given, "alloc").directive,
            "alloc",
            real,
        );
    }
    let Some(device) = chosen(number(device)) else { return 1 };
    let call = Call::new(source, device, given, "alloc");
    compute(&call.directive, |addresses| {
        let mut words =
            Vec::from_iter(call.addresses(PARAMETER, &addresses).into_iter().map(|it| it.1));
        words.resize(words.len().next_multiple_of(2).max(6), 0);
        // SAFETY: the region takes a word for each parameter.
        unsafe { call_with(region, words.as_ptr(), words.len()) }
    });
    0
}

/// The `nowait` forms take four more arguments, which the others never look at.
type Mover = extern "C" fn(
    &Source,
    i64,
    u32,
    *mut usize,
    *const usize,
    *const usize,
    *const u64,
    *const *const c_char,
    *const Option<Mapper>,
    usize,
    usize,
    usize,
    usize,
);

macro_rules! movers {
    ($($neither:literal $now:ident $later:ident |$call:ident, $bases:pat_param| $body:expr;)+) => {
        $(movers!(@ $neither $now 0 |$call, $bases| $body); movers!(@ $neither $later 1 |$call, $bases| $body);)+
    };
    (@ $neither:literal $name:ident $flags:literal |$call:ident, $bases:pat_param| $body:expr) => {
        #[unsafe(no_mangle)]
        extern "C" fn $name(
            source: &Source, device: i64, count: u32, bases: *mut usize, starts: *const usize,
            sizes: *const usize, kinds: *const u64, names: *const *const c_char,
            mappers: *const Option<Mapper>, a: usize, b: usize, c: usize, d: usize,
        ) {
            let given = Arguments { version: 0, count, bases, starts, sizes, kinds, names, mappers, trips: 0, flags: $flags };
            if !*IS_OURS {
                let real = || next!(stringify!($name), Mover)(source, device, count, bases, starts, sizes, kinds, names, mappers, a, b, c, d);
                tool::observe(Call::new(source, number(device) as usize, &given, $neither).directive, $neither, real)
            } else if let Some(device) = chosen(number(device)) {
                let ($call, $bases) = (Call::new(source, device, &given, $neither), bases);
                $body
            }
        }
    };
}

movers! {
    "alloc" __tgt_target_data_begin_mapper __tgt_target_data_begin_nowait_mapper |call, bases| {
        for (index, address) in call.addresses(RETURNED, &enter(&call.directive, Hold::Dynamic)) {
            // SAFETY: the program reads its answer from that table.
            unsafe { *bases.add(index) = address };
        }
    };
    "release" __tgt_target_data_end_mapper __tgt_target_data_end_nowait_mapper |call, _| exit(&call.directive, Hold::Dynamic);
    "update" __tgt_target_data_update_mapper __tgt_target_data_update_nowait_mapper |call, _| update(&call.directive);
}
