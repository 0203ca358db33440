//! The executable and the libraries that are loaded.

use std::ffi::{CStr, OsStr, c_int, c_void};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

pub struct Segment {
    /// Empty for the executable, to which the loader gives no name.
    pub module: PathBuf,
    /// What the loader added to the module's own addresses.
    pub shift: usize,
    pub addresses: Range<usize>,
    pub flags: u32,
}

/// With the calling thread's thread-local variables. The executable's come first.
pub fn segments() -> Vec<Segment> {
    unsafe extern "C" fn visit(
        info: *mut libc::dl_phdr_info,
        _: usize,
        found: *mut c_void,
    ) -> c_int {
        // SAFETY: the loader passes a valid record with its headers and name, and our own pointer.
        let (info, headers, name, found) = unsafe {
            let info = &*info;
            (
                info,
                std::slice::from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into()),
                CStr::from_ptr(info.dlpi_name),
                &mut *found.cast::<Vec<Segment>>(),
            )
        };
        for header in headers {
            let (start, flags) = match header.p_type {
                libc::PT_LOAD => ((info.dlpi_addr + header.p_vaddr) as usize, header.p_flags),
                libc::PT_TLS if !info.dlpi_tls_data.is_null() => {
                    (info.dlpi_tls_data as usize, libc::PF_W)
                }
                _ => continue,
            };
            found.push(Segment {
                module: OsStr::from_bytes(name.to_bytes()).into(),
                shift: info.dlpi_addr as usize,
                addresses: start..start + header.p_memsz as usize,
                flags,
            });
        }
        0
    }
    let mut found: Vec<Segment> = Vec::new();
    // SAFETY: `visit` gets the vector that it expects, which outlives the call.
    unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut found).cast()) };
    found
}

/// The file and the exported symbol that hold a code address; empty where unknown.
pub fn describe(address: usize) -> [&'static str; 2] {
    // SAFETY: `dladdr` fills in a record of pointers, for which zero is valid, with strings that
    // live as long as their library; ours are used at once.
    unsafe {
        let mut info: libc::Dl_info = std::mem::zeroed();
        libc::dladdr(address as *const c_void, &mut info);
        [info.dli_fname, info.dli_sname].map(|text| {
            if text.is_null() { "" } else { CStr::from_ptr(text).to_str().unwrap_or("") }
        })
    }
}
