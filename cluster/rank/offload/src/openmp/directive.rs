//! The calls that clang makes for `target` directives, with their maps.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::ffi::{c_char, c_int, c_void};
use std::ops::Range;
use std::sync::Mutex;

use haloscope_base::Severity;
use haloscope_base::offload::Map;
use haloscope_runtime::reports::draft;
use haloscope_runtime::{Stack, is_checking};

use super::{ledger, report, tool};
use crate::{next, tell_device, text};

const TO: u64 = 0x1;
const FROM: u64 = 0x2;
const DELETE: u64 = 0x8;
const PRIVATE: u64 = 0x80;
const LITERAL: u64 = 0x100;
const IMPLICIT: u64 = 0x200;

/// `ident_t`.
#[repr(C)]
struct Source {
    reserved: [i32; 4],
    /// `;file;function;line;column;;`
    place: *const c_char,
}

/// The start of `KernelArgsTy`, from its count on.
#[repr(C)]
#[derive(Clone, Copy)]
struct Arguments {
    version: u32,
    count: u32,
    bases: *const usize,
    starts: *const usize,
    sizes: *const usize,
    kinds: *const u64,
    /// Each `;name;file;line;column;;`. Null without debug information.
    names: *const *const c_char,
}

#[derive(Clone)]
pub struct Item {
    pub map: Map,
    pub host: Range<usize>,
    pub callers: Stack,
    /// It is the end of a `target data` region, whose start has been counted.
    is_closing: bool,
}

thread_local! {
    /// The maps of the directive that this thread is carrying out.
    static ITEMS: RefCell<Vec<Item>> = const { RefCell::new(Vec::new()) };
}

/// The tightest of the current directive's maps around `host`.
pub fn item_at(host: usize) -> Option<Item> {
    // The runtime also frees memory while the thread's own is being torn down.
    let found = ITEMS.try_with(|items| {
        items
            .borrow()
            .iter()
            .filter(|it| it.host.contains(&host))
            .min_by_key(|it| it.host.len())
            .cloned()
    });
    found.ok().flatten()
}

fn kind_name(kind: u64, neither: &str) -> String {
    let name = match (kind & TO != 0, kind & FROM != 0) {
        (true, true) => "tofrom",
        (true, false) => "to",
        (false, true) => "from",
        _ if kind & DELETE != 0 => "delete",
        _ => neither,
    };
    format!("{name}{}", if kind & IMPLICIT != 0 { " (implicit)" } else { "" })
}

/// # Safety
/// The pointers must be as clang passes them.
unsafe fn items(source: *const Source, arguments: Arguments, neither: &str) -> Vec<Item> {
    // SAFETY: the caller vouches for it.
    let place = unsafe { source.as_ref().map(|source| text(source.place)) }.unwrap_or_default();
    let fields: Vec<_> = place.split(';').collect();
    let (file, line) = (fields.get(1).unwrap_or(&""), fields.get(3).and_then(|it| it.parse().ok()));
    let callers = Stack::innermost(8);
    // Both ends of a region have one line, which no `exit data` shares with an `enter data`.
    static OPENED: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
    let mut opened = OPENED.lock().expect("holders do not panic");
    let is_closing = neither == "release" && opened.contains(&place);
    if neither == "alloc" {
        opened.insert(place.clone());
    }
    let neither = if is_closing { "alloc" } else { neither };
    let item = |index: usize| {
        // SAFETY: each table has `count` entries.
        let (start, bytes, kind, name) = unsafe {
            let Arguments { starts, sizes, kinds, names, .. } = arguments;
            let name = if names.is_null() { String::new() } else { text(*names.add(index)) };
            (*starts.add(index), *sizes.add(index), *kinds.add(index), name)
        };
        let variable = name.split(';').nth(1).unwrap_or("unknown").to_owned();
        let (file, line) = (file.to_string(), line.unwrap_or(0));
        let map = Map { file, line, variable, kind: kind_name(kind, neither) };
        let host = start..start.saturating_add(bytes);
        (kind & (PRIVATE | LITERAL) == 0).then_some(Item {
            map,
            host,
            callers: callers.clone(),
            is_closing,
        })
    };
    (0..arguments.count as usize).filter_map(item).collect()
}

fn carry_out<T>(items: &[Item], real: impl FnOnce() -> T) -> T {
    for item in items.iter().filter(|item| !item.host.is_empty() && !item.is_closing) {
        ledger::count(&item.map, |totals| {
            (totals.passes, totals.bytes) =
                (totals.passes + 1, totals.bytes.max(item.host.len() as u64));
        });
    }
    let outer = ITEMS.replace(items.to_vec());
    let result = real();
    ITEMS.set(outer);
    result
}

type Launch = unsafe extern "C" fn(*const Source, i64, i32, i32, usize, *const Arguments) -> c_int;

#[unsafe(no_mangle)]
unsafe extern "C" fn __tgt_target_kernel(
    source: *const Source,
    device: i64,
    teams: i32,
    threads: i32,
    region: usize,
    arguments: *const Arguments,
) -> c_int {
    let real = next!("__tgt_target_kernel", Launch);
    // SAFETY: clang passes them.
    let items = unsafe { items(source, *arguments, "alloc") };
    let default_device = next!("omp_get_default_device", extern "C" fn() -> c_int);
    let number = if device < 0 { default_device() } else { device as c_int };
    if tool::announce(number) && is_checking() {
        items.iter().for_each(|item| check_pointer(item, &items, number));
    }
    // SAFETY: these are the caller's own arguments.
    let status =
        carry_out(&items, || unsafe { real(source, device, teams, threads, region, arguments) });
    if status != 0 {
        tell_device("the host itself: target regions were not offloaded".into(), false);
    }
    status
}

/// The host device can follow a pointer that nothing maps. A GPU cannot.
fn check_pointer(item: &Item, all: &[Item], device: c_int) {
    let is_present = next!("omp_target_is_present", extern "C" fn(*const c_void, c_int) -> c_int);
    let (address, name) = (item.host.start, &item.map.variable);
    let is_pointer = item.host.is_empty() && address != 0 && item.map.kind.ends_with("(implicit)");
    let is_mapped = || {
        all.iter().any(|other| other.host.contains(&address))
            || is_present(address as *const c_void, device) != 0
            || tool::is_device_memory(address)
    };
    if is_pointer && !is_mapped() {
        let symptom = format!(
            "The target region uses the pointer `{name}`, and what it points to is not mapped."
        );
        let diagnosis = format!(
            "That works on this host device, and on a GPU only with unified shared memory. Map the data, as in `map(tofrom: {name}[0:n])`."
        );
        report("offload.unmapped", Severity::Warning, item, || draft(symptom, diagnosis));
    }
}

/// The `nowait` forms take four more arguments, which the others never look at.
type Mapper = unsafe extern "C" fn(
    *const Source,
    i64,
    u32,
    *const usize,
    *const usize,
    *const usize,
    *const u64,
    *const *const c_char,
    usize,
    usize,
    usize,
    usize,
    usize,
);

macro_rules! mappers {
    ($neither:literal: $($name:ident),+) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name(
            source: *const Source, device: i64, count: u32, bases: *const usize, starts: *const usize,
            sizes: *const usize, kinds: *const u64, names: *const *const c_char,
            a: usize, b: usize, c: usize, d: usize, e: usize,
        ) {
            let real = next!(stringify!($name), Mapper);
            let arguments = Arguments { version: 0, count, bases, starts, sizes, kinds, names };
            // SAFETY: clang passes them, and they go on unchanged.
            unsafe {
                let call = || real(source, device, count, bases, starts, sizes, kinds, names, a, b, c, d, e);
                carry_out(&items(source, arguments, $neither), call);
            }
        }
    )+};
}

mappers!("alloc": __tgt_target_data_begin_mapper, __tgt_target_data_begin_nowait_mapper);
mappers!("release": __tgt_target_data_end_mapper, __tgt_target_data_end_nowait_mapper);
mappers!("update": __tgt_target_data_update_mapper, __tgt_target_data_update_nowait_mapper);
