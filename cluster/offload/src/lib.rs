//! Stands between a program and the runtime of SYCL or of OpenMP offload, and tells what it sees.

mod openmp;
mod sycl;

use std::collections::BTreeSet;
use std::ffi::{CStr, c_char};
use std::sync::Mutex;

use haloscope_record::Event;
use haloscope_record::offload::Fact;

/// The definition that comes after this library's own, as a function of the given type.
macro_rules! next {
    ($name:expr, $signature:ty) => {{
        static ADDRESS: std::sync::LazyLock<usize> = std::sync::LazyLock::new(|| {
            let name = concat!($name, "\0").as_ptr().cast();
            // SAFETY: the name ends with a NUL.
            let found = unsafe { libc::dlsym(libc::RTLD_NEXT, name) };
            assert!(!found.is_null(), "the runtime has no {}", $name);
            found as usize
        });
        // SAFETY: each user of this macro gives the type that the runtime's header does.
        unsafe { std::mem::transmute::<usize, $signature>(*ADDRESS) }
    }};
}
pub(crate) use next;

fn tell(fact: Fact) {
    haloscope_record::emit(&Event::Offload(fact));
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
