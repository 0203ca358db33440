//! Which of the code and the variables that are loaded are the user's.

use std::ops::Range;
use std::path::{Path, PathBuf};

use haloscope_base::heap::{EXACT_VARIABLE, read_ranges};
use haloscope_base::process;
use haloscope_base::whose::is_user_module;
use haloscope_runtime::modules::{Segment, segments};

/// The code of the executable and of libraries built beside it, unless it is one of the system's.
pub fn user_code() -> Vec<Range<usize>> {
    let program = std::env::current_exe().unwrap_or_default();
    if !process::is_users() {
        return Vec::new();
    }
    let is_near = |library: &Path| {
        let folders = [program.parent().map(Path::to_owned), std::env::current_dir().ok()];
        let near = |folder: PathBuf| {
            library.canonicalize().is_ok_and(|library| {
                library.starts_with(&folder) && library.iter().count() <= folder.iter().count() + 3
            })
        };
        // Run in the home folder, all that the user has installed is below it too.
        is_user_module(library)
            && folders.into_iter().flatten().filter(|folder| folder.parent().is_some()).any(near)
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
