//! The executable and the libraries that are loaded.

use std::ffi::{CStr, OsStr, c_int, c_void};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use haloscope_record::heap::{EXACT_VARIABLE, read_ranges};
use haloscope_record::process;

struct Segment {
    module: PathBuf,
    /// What the loader added to the module's own addresses.
    shift: usize,
    addresses: Range<usize>,
    flags: u32,
}

fn segments() -> Vec<Segment> {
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

/// The code of the executable and of libraries built beside it, unless it is one of the system's.
pub fn user_code() -> Vec<Range<usize>> {
    let program = std::env::current_exe().unwrap_or_default();
    if !process::is_users() {
        return Vec::new();
    }
    let is_near = |library: &Path| {
        let name = library.file_name().unwrap_or_default().to_string_lossy();
        let folders = [program.parent().map(Path::to_owned), std::env::current_dir().ok()];
        let near = |folder: PathBuf| {
            library.canonicalize().is_ok_and(|library| {
                library.starts_with(&folder) && library.iter().count() <= folder.iter().count() + 3
            })
        };
        // Run in the home folder, all that the user has installed is below it too.
        let ours = name.contains("haloscope")
            || name.contains("amdhip")
            || name.contains("mpi")
            || name.starts_with("libc.so")
            || name.starts_with("libstdc++");
        !ours && folders.into_iter().flatten().filter(|folder| folder.parent().is_some()).any(near)
    };
    // The loader gives the executable no name.
    let is_user = |segment: &Segment| {
        segment.flags & libc::PF_X != 0
            && (segment.module.as_os_str().is_empty() || is_near(&segment.module))
    };
    segments().into_iter().filter(is_user).map(|segment| segment.addresses).collect()
}

/// As the kernel read it from the executable, which the loader lists first.
pub fn unoptimised_code() -> Vec<Range<usize>> {
    let shift = segments().first().map_or(0, |segment| segment.shift);
    let told = std::env::var(EXACT_VARIABLE).ok().filter(|_| process::is_named() == Some(true));
    let told = told.unwrap_or_default();
    read_ranges(&told).map(|code| code.start + shift..code.end + shift).collect()
}

/// Where global and thread-local variables are. MPI's and ours remember buffers that they do not own.
pub fn variables() -> impl Iterator<Item = Range<usize>> {
    let owns = |segment: &Segment| {
        let name = segment.module.file_name().unwrap_or_default().to_string_lossy();
        !["haloscope", "mpi", "open-pal", "mca_", "amdhip"].iter().any(|part| name.contains(part))
    };
    segments()
        .into_iter()
        .filter(move |segment| segment.flags & libc::PF_W != 0 && owns(segment))
        .map(|segment| segment.addresses)
}
