//! Finding the function that a preloaded library stands in front of.

use std::ffi::{CStr, CString, c_int, c_void};

/// The definition of `name` that the calling library hides.
///
/// That is usually the next in the loader's order. A library that was opened privately, as Python
/// and plugins do, is not in that order, so those are searched too: first from the code at `caller`.
#[inline(always)]
pub fn next(name: &CStr, caller: Option<usize>) -> Option<usize> {
    in_plain_sight(name).or_else(|| {
        let own = caller.and_then(file_of).into_iter();
        own.chain(loaded()).find_map(|file| defined_from(&file, name))
    })
}

/// As [`next`], without the libraries that were opened privately.
#[inline(always)]
pub fn in_plain_sight(name: &CStr) -> Option<usize> {
    // SAFETY: the name is a C string.
    Some(unsafe { libc::dlsym(libc::RTLD_NEXT, name.as_ptr()) } as usize).filter(|&it| it != 0)
}

/// The path by which the module that holds an address was loaded.
pub fn file_of(address: usize) -> Option<CString> {
    // SAFETY: `dladdr` accepts any address, and on success gives a valid name.
    unsafe {
        let mut info: libc::Dl_info = std::mem::zeroed();
        (libc::dladdr(address as *const c_void, &mut info) != 0)
            .then(|| CStr::from_ptr(info.dli_fname).to_owned())
    }
}

/// In a library that is loaded, or in one that it needs. It then stays loaded.
fn defined_from(file: &CStr, name: &CStr) -> Option<usize> {
    // SAFETY: both are C strings, and nothing new is loaded.
    unsafe {
        let scope = libc::dlopen(file.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD).as_mut()?;
        let address = libc::dlsym(scope, name.as_ptr()) as usize;
        let found = file_of(address).filter(|it| !it.to_string_lossy().contains("libhaloscope_"));
        if found.is_none() {
            libc::dlclose(scope);
        }
        found.map(|_| address)
    }
}

fn loaded() -> Vec<CString> {
    unsafe extern "C" fn visit(info: *mut libc::dl_phdr_info, _: usize, to: *mut c_void) -> c_int {
        // SAFETY: the loader passes a valid record with a name, and our own pointer.
        unsafe { (*to.cast::<Vec<CString>>()).push(CStr::from_ptr((*info).dlpi_name).into()) };
        0
    }
    let mut files: Vec<CString> = Vec::new();
    // SAFETY: `visit` gets the vector that it expects, which outlives the call.
    unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut files).cast()) };
    files
}
