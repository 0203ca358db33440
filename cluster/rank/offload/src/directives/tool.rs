//! Counts the allocations and copies of LLVM's own runtime, through OpenMP's tools interface, OMPT.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ffi::{c_char, c_int, c_void};
use std::sync::Mutex;

use haloscope_base::offload::Totals;

use super::device::count_passes;
use super::directive::Directive;
use super::{IS_OURS, copies, ledger};
use crate::{tell_device, text};

const DEVICE_INITIALIZE: c_int = 12;
const TARGET_DATA_OP_EMI: c_int = 34;
const BEGIN: c_int = 1;
const END: c_int = 2;
const ALLOCATE: c_int = 1;
const COPY_TO: c_int = 2;
const COPY_FROM: c_int = 3;
const DELETE: c_int = 4;

/// The name of each device.
static DEVICES: Mutex<BTreeMap<c_int, String>> = Mutex::new(BTreeMap::new());

thread_local! {
    /// The directive that this thread is carrying out, and its kind of map that copies nothing.
    static CURRENT: RefCell<Option<(Directive, &'static str)>> = const { RefCell::new(None) };
}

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
    let offloads =
        !*IS_OURS && haloscope_runtime::symbols::in_plain_sight(c"__tgt_target_kernel").is_some();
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

pub fn observe<T>(directive: Directive, neither: &'static str, real: impl FnOnce() -> T) -> T {
    haloscope_runtime::unchecked!(
        "maps were only counted, since the program has LLVM's offload runtime. `%build` makes one that is checked."
    );
    count_passes(&directive, neither);
    let outer = CURRENT.replace(Some((directive, neither)));
    let result = real();
    CURRENT.set(outer);
    result
}

/// For the tightest of the current directive's maps around `host`.
fn count(host: usize, change: impl FnOnce(&mut Totals)) {
    // The runtime also frees memory while the thread's own is being torn down.
    _ = CURRENT.try_with(|current| {
        let current = current.borrow();
        let (directive, neither) = current.as_ref()?;
        let data =
            directive.data().filter(|it| it.host.contains(&host)).min_by_key(|it| it.host.len())?;
        ledger::count(&directive.map(data, neither), change);
        Some(())
    });
}

unsafe extern "C" fn on_data(
    endpoint: c_int,
    _task: usize,
    _target: usize,
    _id: usize,
    operation: c_int,
    source: usize,
    _source_device: c_int,
    target: usize,
    target_device: c_int,
    bytes: usize,
) {
    let copied = |host, to_device: bool| {
        count(host, |totals| {
            *(if to_device { &mut totals.copies_to } else { &mut totals.copies_from }) += 1;
            totals.bytes_copied += bytes as u64;
        })
    };
    match (operation, endpoint) {
        (ALLOCATE, END) => {
            count(source, |totals| totals.allocations += 1);
            let name = DEVICES
                .lock()
                .expect("holders do not panic")
                .get(&target_device)
                .cloned()
                .unwrap_or_default();
            // Only the memory of LLVM's host device can be read from here.
            let is_gpu = name != "generic-64bit";
            (!is_gpu && source != 0).then(|| copies::add(source, bytes, target));
            tell_device(format!("OpenMP device {target_device} ({name})"), is_gpu);
        }
        (COPY_TO, END) => copied(source, true),
        (COPY_FROM, END) => copied(target, false),
        (DELETE, BEGIN) => copies::remove(source),
        _ => {}
    }
}
