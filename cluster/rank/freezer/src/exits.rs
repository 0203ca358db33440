//! Ways to fail without a signal: `MPI_Abort`, and an error in the Fortran runtime.

use std::ffi::{c_int, c_void};
use std::{mem, ptr};

use haloscope_base::crash::Cause;
use haloscope_runtime::modules::describe;
use haloscope_runtime::{Stack, hidden, symbols};

use crate::freeze;

unsafe extern "C" {
    fn on_exit(handler: extern "C" fn(c_int, *mut c_void), argument: *mut c_void) -> c_int;
}

pub fn install() {
    if symbols::is_loaded(c"_gfortran_runtime_error") {
        // SAFETY: a preloaded library is never unloaded, so the handler stays valid.
        unsafe { on_exit(exiting, ptr::null_mut()) };
    }
}

extern "C" fn exiting(code: c_int, _: *mut c_void) {
    if code == 0 {
        return;
    }
    let stack = Stack::here();
    // These calls do not return, so a return address may lie just past the end of its function.
    let callers = stack.0.iter().map(|frame| describe(frame - 1)[1]);
    let entry = callers.rev().find(|name| name.starts_with("_gfortran_"));
    // `stop 1`, `error stop` and `call exit` are the program's own decision.
    if entry.is_some_and(|name| !name.contains("stop_") && !name.contains("_exit_")) {
        freeze(Cause::FortranError { code }, b"");
    }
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
