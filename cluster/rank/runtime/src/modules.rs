//! The executable and the libraries that are loaded.

use std::ffi::{CStr, CString, OsStr, c_int, c_void};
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

type Visit<'a> = &'a mut dyn FnMut(&libc::dl_phdr_info, &[libc::Elf64_Phdr]);

fn name_of(module: &libc::dl_phdr_info) -> &CStr {
    // SAFETY: the loader has made the record.
    unsafe { CStr::from_ptr(module.dlpi_name) }
}

fn each_module(mut visit: Visit) {
    unsafe extern "C" fn one(info: *mut libc::dl_phdr_info, _: usize, visit: *mut c_void) -> c_int {
        // SAFETY: the loader passes a valid record with its headers, and our own pointer.
        unsafe {
            let info = &*info;
            let headers = std::slice::from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into());
            (*visit.cast::<Visit>())(info, headers);
        }
        0
    }
    // SAFETY: `one` gets the function that it expects, which outlives the call.
    unsafe { libc::dl_iterate_phdr(Some(one), (&raw mut visit).cast()) };
}

/// With the calling thread's thread-local variables. The executable's come first.
pub fn segments() -> Vec<Segment> {
    let mut found = Vec::new();
    each_module(&mut |module, headers| {
        for header in headers {
            let (start, flags) = match header.p_type {
                libc::PT_LOAD => ((module.dlpi_addr + header.p_vaddr) as usize, header.p_flags),
                libc::PT_TLS if !module.dlpi_tls_data.is_null() => {
                    (module.dlpi_tls_data as usize, libc::PF_W)
                }
                _ => continue,
            };
            found.push(Segment {
                module: OsStr::from_bytes(name_of(module).to_bytes()).into(),
                shift: module.dlpi_addr as usize,
                addresses: start..start + header.p_memsz as usize,
                flags,
            });
        }
    });
    found
}

/// The modules that may define or need a symbol, since it is among their dynamic strings.
pub fn naming(symbol: &CStr) -> Vec<CString> {
    const STRINGS: u64 = 5;
    const THEIR_LENGTH: u64 = 10;
    let (mut found, symbol) = (Vec::new(), symbol.to_bytes_with_nul());
    each_module(&mut |module, headers| {
        let Some(dynamic) = headers.iter().find(|it| it.p_type == libc::PT_DYNAMIC) else { return };
        let (shift, count) = (module.dlpi_addr, dynamic.p_memsz as usize / size_of::<[u64; 2]>());
        // SAFETY: a loaded module's dynamic section and its strings are mapped.
        let is_named = unsafe {
            let tags =
                std::slice::from_raw_parts((shift + dynamic.p_vaddr) as *const [u64; 2], count);
            let value = |tag| tags.iter().find(|it| it[0] == tag).map_or(0, |it| it[1]);
            // The loader has not shifted the address where the section is read-only.
            let start = value(STRINGS) + if value(STRINGS) < shift { shift } else { 0 };
            let length = value(THEIR_LENGTH) as usize;
            !libc::memmem(start as _, length, symbol.as_ptr().cast(), symbol.len()).is_null()
        };
        found.extend(is_named.then(|| name_of(module).to_owned()));
    });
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_modules_that_name_a_symbol_are_found() {
        let found = naming(c"__libc_start_main");
        assert!(found.iter().any(|it| it.to_string_lossy().contains("/libc.so")), "{found:?}");
        assert!(!found.iter().any(|it| it.to_string_lossy().contains("vdso")), "{found:?}");
        assert!(naming(c"__libc_start_ma").is_empty());
        assert_eq!(
            naming(c"__vdso_time")
                .iter()
                .filter(|it| it.to_string_lossy().contains("vdso"))
                .count(),
            1
        );
    }
}
