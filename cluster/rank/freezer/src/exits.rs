//! Ways to fail without a signal: `MPI_Abort`, an error in the Fortran runtime, and an early `exit`.

use std::ffi::{CStr, c_int, c_void};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;
use std::{mem, ptr};

use haloscope_base::Fact;
use haloscope_base::crash::{Cause, LEAVING_FILE, STAY_FILE};
use haloscope_runtime::modules::describe;
use haloscope_runtime::{Stack, hidden, reports, symbols};

use crate::{RANK, exceptions, freeze};

/// One of these exits after it has refused a call, or has lost its launcher.
const MPI_LIBRARIES: [&str; 5] = ["/libmpi", "/libopen-", "/libpmi", "/mca_", "/libuc"];

const EXIT_PATH: [&str; 3] = ["/libc.so", "/ld-", "libhaloscope_"];

unsafe extern "C" {
    fn on_exit(handler: extern "C" fn(c_int, *mut c_void), argument: *mut c_void) -> c_int;
}

/// The first handler is the last to run, so one of the program's own may still call `MPI_Finalize`.
pub fn install() {
    // SAFETY: a preloaded library is never unloaded, so the handler stays valid.
    unsafe { on_exit(exiting, ptr::null_mut()) };
}

pub fn is_amid_mpi() -> bool {
    let has = |name: &CStr| {
        let mut answer = 0;
        // SAFETY: both functions have this type, and may be called at any time.
        let ask = symbols::next(name, None)
            .map(|it| unsafe { mem::transmute::<usize, extern "C" fn(&mut c_int)>(it) });
        ask.inspect(|ask| ask(&mut answer));
        answer != 0
    };
    has(c"PMPI_Initialized") && !has(c"PMPI_Finalized")
}

/// The tracer calls it sooner, before it declares the rank gone, and says if MPI is in use: by now a
/// library that was opened privately cannot be found from here.
#[unsafe(export_name = "haloscope_exiting")]
extern "C" fn exiting(code: c_int, is_in_use: *mut c_void) {
    static IS_JUDGED: AtomicBool = AtomicBool::new(false);
    if IS_JUDGED.swap(true, Ordering::Relaxed) {
        return;
    }
    // These calls do not return, so a return address may lie just past the end of its function.
    let mut callers = Vec::from_iter(Stack::here().0.iter().map(|frame| describe(frame - 1)));
    callers.retain(|[file, _]| !EXIT_PATH.iter().any(|it| file.contains(it)));
    let how = match callers.iter().map(|it| it[1]).rfind(|name| name.starts_with("_gfortran_")) {
        Some(name) if name.contains("error_stop_") => "ERROR STOP",
        Some(name) if name.contains("stop_") => "STOP",
        Some(name) if code != 0 && !name.contains("_exit_") => {
            return freeze(Cause::FortranError { code }, b"");
        }
        _ => "exit",
    };
    // Once `main` has returned, only `_start` is left.
    let is_called = callers.len() > 1 && !MPI_LIBRARIES.iter().any(|it| callers[0][0].contains(it));
    let is_rank = RANK.get().is_some_and(|it| it.pid as u32 == std::process::id());
    if is_called && is_rank && (!is_in_use.is_null() || is_amid_mpi()) && must_stay() {
        exceptions::tell_if_handling();
        freeze(Cause::Exit { code }, how.as_bytes());
    }
}

/// Only the kernel can tell whether the other ranks are leaving too.
pub fn must_stay() -> bool {
    let Some(folder) = haloscope_runtime::rank_dir() else { return false };
    let [leaving, stay] = [LEAVING_FILE, STAY_FILE].map(|it| folder.join(it));
    // SAFETY: null asks for all streams, which `exit` is about to flush anyway.
    unsafe { libc::fflush(ptr::null_mut()) };
    if std::fs::write(&leaving, "").is_ok() {
        reports::tell(Fact::Leaving);
    }
    while leaving.exists() && !stay.exists() {
        std::thread::sleep(Duration::from_millis(2));
    }
    stay.exists()
}

/// A communicator is a pointer or an `int`; either comes in a register.
///
/// # Safety
/// As for MPI's function.
#[unsafe(export_name = "PMPI_Abort")]
unsafe extern "C" fn abort_job(communicator: usize, code: c_int) -> c_int {
    type Abort = Option<unsafe extern "C" fn(usize, c_int) -> c_int>;
    // SAFETY: the symbols are null or have these types, and null asks both to flush everything.
    unsafe {
        // A program says why it aborts just before it does.
        libc::fflush(ptr::null_mut());
        if let Some(flush) = hidden!("_gfortran_flush_i4", unsafe extern "C" fn(*const i32)) {
            flush(ptr::null());
        }
        exceptions::tell_if_handling();
        freeze(Cause::MpiAbort { code }, b"");
        match mem::transmute::<usize, Abort>(symbols::next(c"PMPI_Abort", None).unwrap_or(0)) {
            Some(abort) => abort(communicator, code),
            None => libc::_exit(code),
        }
    }
}

/// # Safety
/// As for MPI's function.
#[unsafe(export_name = "MPI_Abort")]
unsafe extern "C" fn abort_job_by_its_usual_name(communicator: usize, code: c_int) -> c_int {
    // SAFETY: the caller's arguments are passed on.
    unsafe { abort_job(communicator, code) }
}
