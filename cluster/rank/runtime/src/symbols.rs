//! Finding the function that a preloaded library stands in front of.

use std::collections::BTreeSet;
use std::ffi::{CStr, CString};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, PoisonError};

use crate::modules::{describe, naming};

const OURS: &str = "libhaloscope_";

/// To open a library after its destructors have run would run its constructors again.
static IS_ENDING: AtomicBool = AtomicBool::new(false);

/// The libraries in which something has been found. They stay open.
static KEPT: Mutex<BTreeSet<CString>> = Mutex::new(BTreeSet::new());

#[used]
#[unsafe(link_section = ".fini_array")]
static AT_END: extern "C" fn() = note_end;

extern "C" fn note_end() {
    IS_ENDING.store(true, Relaxed);
}

/// The definition of `name` that the calling library hides.
///
/// That is usually the next in the loader's order. A library that was opened privately, as Python
/// and plugins do, is not in that order, so those are searched too: first from the code at `caller`.
/// Once the process is ending, the only others are those that have served before.
#[inline(always)]
pub fn next(name: &CStr, caller: Option<usize>) -> Option<usize> {
    in_plain_sight(name).or_else(|| {
        // Under gdb, each library that is opened costs milliseconds.
        let mut others = naming(name);
        others.retain(|it| !it.to_string_lossy().contains(OURS));
        let own = caller.filter(|_| !others.is_empty());
        let own = own.and_then(|address| CString::new(describe(address)[0]).ok());
        let kept = || KEPT.lock().unwrap_or_else(PoisonError::into_inner);
        if IS_ENDING.load(Relaxed) {
            others = kept().iter().cloned().collect();
        }
        let found = |file: CString| Some((defined_from(&file, name)?, file));
        let (address, file) = own.into_iter().chain(others).find_map(found)?;
        kept().insert(file);
        Some(address)
    })
}

/// As [`next`], without the libraries that were opened privately. It allocates nothing.
#[inline(always)]
pub fn in_plain_sight(name: &CStr) -> Option<usize> {
    // SAFETY: the name is a C string.
    Some(unsafe { libc::dlsym(libc::RTLD_NEXT, name.as_ptr()) } as usize).filter(|&it| it != 0)
}

/// Whether any library in the loader's order defines it.
pub fn is_loaded(name: &CStr) -> bool {
    // SAFETY: the name is a C string, and the result is not used.
    !unsafe { libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr()) }.is_null()
}

/// The function in plain sight that the calling library hides, if there is one; looked up once.
/// It must be used in an `unsafe` block, which vouches for the type.
#[macro_export]
macro_rules! hidden {
    ($name:expr, $signature:ty) => {{
        use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
        static ADDRESS: AtomicUsize = AtomicUsize::new(0);
        if ADDRESS.load(Relaxed) == 0 {
            let name =
                std::ffi::CStr::from_bytes_with_nul_unchecked(concat!($name, "\0").as_bytes());
            ADDRESS.store($crate::symbols::in_plain_sight(name).unwrap_or(0), Relaxed);
        }
        std::mem::transmute::<usize, Option<$signature>>(ADDRESS.load(Relaxed))
    }};
}

/// In a library that is loaded, or in one that it needs. It then stays loaded.
fn defined_from(file: &CStr, name: &CStr) -> Option<usize> {
    // SAFETY: both are C strings, and nothing new is loaded.
    unsafe {
        let scope = libc::dlopen(file.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD).as_mut()?;
        let address = libc::dlsym(scope, name.as_ptr()) as usize;
        let is_found = address != 0 && !describe(address)[0].contains(OURS);
        if !is_found {
            libc::dlclose(scope);
        }
        is_found.then_some(address)
    }
}
