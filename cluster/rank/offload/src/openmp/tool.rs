//! A tool for OpenMP's tools interface, OMPT, which hears of each allocation and copy.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{c_char, c_int, c_void};
use std::sync::{LazyLock, Mutex};

use super::directive::item_at;
use super::{ledger, stale};
use crate::{tell_device, text};

const DEVICE_INITIALIZE: c_int = 12;
const TARGET_DATA_OP_EMI: c_int = 34;
const BEGIN: c_int = 1;
const END: c_int = 2;
const ALLOCATE: c_int = 1;
const COPY_TO: c_int = 2;
const COPY_FROM: c_int = 3;
const DELETE: c_int = 4;
/// How LLVM's host device names itself. Only its memory can be read from here.
const HOST_DEVICE: &str = "generic-64bit";

/// The name of each device.
static DEVICES: Mutex<BTreeMap<c_int, String>> = Mutex::new(BTreeMap::new());
/// The start and end of what `omp_target_alloc` has given.
static UNMAPPED: Mutex<BTreeMap<usize, usize>> = Mutex::new(BTreeMap::new());

type Lookup = unsafe extern "C" fn(
    *const c_char,
) -> Option<unsafe extern "C" fn(c_int, *const c_void) -> c_int>;

#[repr(C)]
struct Tool {
    initialize: unsafe extern "C" fn(Lookup) -> c_int,
    finalize: extern "C" fn(),
    data: u64,
}

/// The runtime asks this of every library. Without offloading, another tool may have the turn.
#[unsafe(no_mangle)]
extern "C" fn ompt_start_tool() -> Option<Box<Tool>> {
    extern "C" fn finalize() {}
    let offloads = haloscope_runtime::symbols::in_plain_sight(c"__tgt_target_kernel").is_some();
    offloads.then(|| Box::new(Tool { initialize, finalize, data: 0 }))
}

unsafe extern "C" fn initialize(lookup: Lookup) -> c_int {
    // SAFETY: the standard gives these functions their types, and each callback its number.
    unsafe {
        let Some(set_callback) = lookup(c"ompt_set_callback".as_ptr()) else { return 0 };
        set_callback(DEVICE_INITIALIZE, on_device as *const c_void);
        set_callback(TARGET_DATA_OP_EMI, on_data as *const c_void);
    }
    1
}

unsafe extern "C" fn on_device(number: c_int, name: *const c_char) {
    // SAFETY: the runtime passes a C string.
    DEVICES.lock().expect("holders do not panic").insert(number, unsafe { text(name) });
}

fn is_host_device(number: c_int) -> bool {
    DEVICES
        .lock()
        .expect("holders do not panic")
        .get(&number)
        .is_some_and(|name| name == HOST_DEVICE)
}

/// Tells that a device is in use. True if it is a host device.
pub fn announce(number: c_int) -> bool {
    static TOLD: Mutex<BTreeSet<c_int>> = Mutex::new(BTreeSet::new());
    // The runtime starts its devices even when it is told not to use them.
    static IS_DISABLED: LazyLock<bool> = LazyLock::new(|| {
        std::env::var_os("OMP_TARGET_OFFLOAD").is_some_and(|it| it.eq_ignore_ascii_case("disabled"))
    });
    if *IS_DISABLED {
        return false;
    }
    let is_host = is_host_device(number);
    if let Some(name) = DEVICES.lock().expect("holders do not panic").get(&number)
        && TOLD.lock().expect("holders do not panic").insert(number)
    {
        let name = if is_host { "virtual: the CPU, with memory of its own" } else { name };
        tell_device(format!("OpenMP device {number} ({name})"), !is_host);
    }
    is_host
}

pub fn is_device_memory(address: usize) -> bool {
    let unmapped = UNMAPPED.lock().expect("holders do not panic");
    let is_own = unmapped.range(..=address).next_back().is_some_and(|(_, &end)| address < end);
    is_own || stale::is_device_copy(address)
}

unsafe extern "C" fn on_data(
    endpoint: c_int,
    _task: usize,
    _target: usize,
    _id: usize,
    operation: c_int,
    source: usize,
    source_device: c_int,
    target: usize,
    target_device: c_int,
    bytes: usize,
) {
    let count_copy = |host, to_device: bool| {
        if let Some(item) = item_at(host) {
            ledger::count(&item.map, |totals| {
                *(if to_device { &mut totals.copies_to } else { &mut totals.copies_from }) += 1;
                totals.bytes_copied += bytes as u64;
            });
        }
    };
    match (operation, endpoint) {
        (ALLOCATE, END) => match item_at(source) {
            Some(item) => {
                ledger::count(&item.map, |totals| totals.allocations += 1);
                super::copies::add(source, bytes, target);
                if announce(target_device)
                    && haloscope_runtime::is_checking()
                    && item.host == (source..source + bytes)
                {
                    // SAFETY: the runtime has just allocated the copy, and tells before it frees it.
                    unsafe { stale::watch(item, target) };
                }
            }
            None => {
                _ = UNMAPPED.lock().expect("holders do not panic").insert(target, target + bytes)
            }
        },
        (COPY_TO, END) => {
            count_copy(source, true);
            stale::copied(target..target + bytes, true);
        }
        (COPY_FROM, END) => {
            count_copy(target, false);
            stale::copied(source..source + bytes, false);
        }
        (DELETE, BEGIN) => {
            super::copies::remove(source);
            if is_host_device(source_device) {
                UNMAPPED.lock().expect("holders do not panic").remove(&source);
                stale::release(source);
            }
        }
        _ => {}
    }
}
