//! Code addresses in a form that still means something after the process has gone.

use std::ffi::{CStr, OsStr, c_int, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

const DEEPEST_STACK: usize = 48;

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Address {
    /// The executable or shared library.
    pub module: PathBuf,
    /// The address as the module's debug information has it.
    pub offset: u64,
}

struct Search {
    target: u64,
    found: Option<Address>,
}

impl Address {
    /// Locates the call that will return to `return_address` in this process.
    pub fn of_call(return_address: usize) -> Option<Address> {
        // The return address itself may belong to the next source line.
        let target = (return_address as u64).checked_sub(1)?;
        let mut search = Search { target, found: None };
        // SAFETY: `visit` gets the `Search` that it expects, which outlives the call.
        unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut search).cast()) };
        search.found
    }

    /// The calling thread's stack, innermost first.
    pub fn stack() -> Vec<Address> {
        let mut frames = [std::ptr::null_mut(); DEEPEST_STACK];
        // SAFETY: the length given is the buffer's.
        let depth = unsafe { libc::backtrace(frames.as_mut_ptr(), DEEPEST_STACK as c_int) };
        frames[..depth as usize].iter().filter_map(|&frame| Self::of_call(frame as usize)).collect()
    }
}

unsafe extern "C" fn visit(info: *mut libc::dl_phdr_info, _: usize, search: *mut c_void) -> c_int {
    // SAFETY: the loader passes a valid record with its headers and name, and our own pointer.
    let (base, headers, name, search) = unsafe {
        let info = &*info;
        let headers = std::slice::from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into());
        (info.dlpi_addr, headers, CStr::from_ptr(info.dlpi_name), &mut *search.cast::<Search>())
    };
    let offset = search.target.wrapping_sub(base);
    let inside = headers.iter().any(|header| {
        header.p_type == libc::PT_LOAD && offset.wrapping_sub(header.p_vaddr) < header.p_memsz
    });
    if inside {
        // The loader gives the executable no name.
        let module = match name.to_bytes() {
            [] => std::env::current_exe().ok(),
            name => std::path::absolute(OsStr::from_bytes(name)).ok(),
        };
        search.found = module.map(|module| Address { module, offset });
    }
    inside.into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stack_runs_from_the_executable_into_libc() {
        let stack = Address::stack();
        assert_eq!(stack[0].module, std::env::current_exe().unwrap());
        assert!(stack.iter().any(|frame| frame.module.to_string_lossy().contains("libc")));
    }

    #[test]
    fn the_heap_is_in_no_module() {
        let block = Box::new(0u64);
        assert_eq!(Address::of_call(&raw const *block as usize), None);
    }
}
