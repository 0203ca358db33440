//! The device of OpenMP offload and OpenACC, and a watcher of SYCL's runtime.

mod directives;
mod sycl;

use std::collections::BTreeSet;
use std::ffi::{CStr, c_char};
use std::sync::Mutex;

use haloscope_base::offload::Fact;

/// The definition that comes after this library's own, as a function of the given type.
macro_rules! next {
    ($name:expr, $signature:ty) => {{
        // SAFETY: each user of this macro gives the type that the runtime's header does.
        unsafe { haloscope_runtime::hidden!($name, $signature) }.expect("the runtime has it")
    }};
}
pub(crate) use next;

fn tell(fact: Fact) {
    haloscope_runtime::reports::tell(haloscope_base::Fact::Offload(fact));
}

fn tell_device(name: String, is_gpu: bool) {
    static TOLD: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
    if TOLD.lock().expect("holders do not panic").insert(name.clone()) {
        tell(Fact::Device { name, is_gpu });
    }
}

/// # Safety
/// `start` must be null or a C string.
unsafe fn text(start: *const c_char) -> String {
    // SAFETY: the caller vouches for it.
    let text = (!start.is_null()).then(|| unsafe { CStr::from_ptr(start) });
    text.unwrap_or_default().to_string_lossy().into_owned()
}
