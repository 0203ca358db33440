//! Preloaded into builds, shell lines and ranks, to log the files that they really use.
//!
//! An export takes what was read, and a build knows what each product was made from. In a rank it also
//! keeps what a second run needs: old files, times and seeds. These functions may be called in a signal
//! handler or just after a fork, so nothing here uses `malloc`.

mod allocator;
mod calls;
mod chance;
mod inputs;
mod log;
mod undo;

use std::ffi::{CStr, CString};
use std::sync::OnceLock;

use haloscope_base::files::{LIBRARY, VARIABLE};

/// They take the environment to other machines or into containers, where this library may not be;
/// `ldd` would list it.
const NOT_FOLLOWED: [&str; 8] =
    ["sbatch", "salloc", "srun", "qsub", "bsub", "apptainer", "singularity", "ldd"];
const BUILD_SYSTEMS: [&str; 4] = ["make", "gmake", "cmake", "ninja"];

/// Unset where there is no log, which makes every call a plain one.
static SETTINGS: OnceLock<Settings> = OnceLock::new();

struct Settings {
    log: CString,
    log_inode: u64,
    name: String,
    is_build_system: bool,
    /// In a run that is to be taken back.
    undo: Option<undo::Undo>,
    inputs: Option<inputs::Copies>,
    is_recorded: bool,
}

#[used]
#[unsafe(link_section = ".init_array")]
static AT_LOAD: extern "C" fn() = start;

extern "C" fn start() {
    calls::find_real();
    let mut name = [0; 17];
    // SAFETY: the call writes at most 16 bytes.
    unsafe { libc::prctl(libc::PR_GET_NAME, name.as_mut_ptr()) };
    let name = CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy();
    if NOT_FOLLOWED.contains(&&*name) {
        return leave_environment();
    }
    let settings = std::env::var(VARIABLE).ok().and_then(|value| {
        let (inode, log) = value.split_once(':')?;
        Some(Settings {
            log: CString::new(log).ok()?,
            log_inode: inode.parse().ok()?,
            is_build_system: BUILD_SYSTEMS.contains(&&*name),
            name: name.into_owned(),
            undo: undo::Undo::find(),
            inputs: inputs::find(),
            is_recorded: haloscope_runtime::is_set(haloscope_base::tape::VARIABLE),
        })
    });
    settings.map(|settings| SETTINGS.set(settings));
}

/// Takes this library out of `LD_PRELOAD`, in place: bash has a `setenv` of its own.
fn leave_environment() {
    const NAME: &[u8] = b"LD_PRELOAD=";
    unsafe extern "C" {
        static environ: *mut *mut libc::c_char;
    }
    // SAFETY: no other thread runs before `main`. The list ends in null, and holds C strings.
    unsafe {
        let entries = (0..).map(|index| environ.add(index)).take_while(|it| !(**it).is_null());
        for entry in entries {
            if let Some(list) = CStr::from_ptr(*entry).to_bytes().strip_prefix(NAME) {
                let others = list.split(|&byte| byte == b':');
                let others = Vec::from_iter(others.filter(|it| !it.ends_with(LIBRARY.as_bytes())));
                let line = [NAME, &others.join(&b':')].concat();
                *entry = CString::from_vec_unchecked(line).into_raw();
            }
        }
    }
}
