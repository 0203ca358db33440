//! Catches the errors that the library finds itself, in any function, while the stack is there.
//!
//! The handler stands in for `MPI_ERRORS_ARE_FATAL`, and the program never sees it.

use std::cell::Cell;
use std::ffi::CStr;
use std::sync::OnceLock;

use haloscope_base::Severity;
use haloscope_mpi_record::Phase;
use haloscope_runtime::Stack;
use haloscope_runtime::reports::{self, Key};

use crate::abi::abi;
use crate::call::Call;
use crate::library::{Word, pmpi};
use crate::{INVALID, fault};

/// More than any library's `MPI_MAX_ERROR_STRING`.
const LONGEST_MESSAGE: usize = 4096;

static HANDLER: OnceLock<Word> = OnceLock::new();

thread_local! {
    static EXPLAINED: Cell<bool> = const { Cell::new(false) };
}

/// The tracer has said what is wrong with an argument, so the library's own word would repeat it.
pub fn explained() {
    EXPLAINED.set(true);
}

pub fn install() {
    let mut handler: Word = 0;
    if pmpi!(Comm_create_errhandler(on_error as *const (), &raw mut handler)) == 0 {
        HANDLER.get_or_init(|| handler);
        for name in ["MPI_COMM_WORLD", "MPI_COMM_SELF"] {
            if handler_of(abi().named(name)) == fatal() {
                pmpi!(Comm_set_errhandler(abi().named(name), handler));
            }
        }
    }
}

/// A window's errors are fatal until the program says otherwise.
pub fn install_on_window(window: Word) {
    let mut handler: Word = 0;
    if pmpi!(Win_create_errhandler(on_error as *const (), &raw mut handler)) == 0 {
        pmpi!(Win_set_errhandler(window, handler));
        pmpi!(Errhandler_free(&raw mut handler));
    }
}

fn fatal() -> Word {
    abi().named("MPI_ERRORS_ARE_FATAL")
}

/// Only for comparing: the reference is given back at once.
fn handler_of(comm: Word) -> Word {
    let mut handler: Word = 0;
    pmpi!(Comm_get_errhandler(comm, &raw mut handler));
    let seen = handler;
    pmpi!(Errhandler_free(&raw mut handler));
    seen
}

pub fn set_handler(call: &mut Call) -> i32 {
    if let (Some(&ours), true) = (HANDLER.get(), abi().handle(call.args[1]) == fatal()) {
        call.args[1] = ours;
    }
    call.forward()
}

pub fn get_handler(call: &mut Call) -> i32 {
    let [comm, answer, ..] = call.args;
    let result = call.forward();
    match HANDLER.get() {
        Some(&ours) if result == 0 && abi().handle_at(answer, 0) == ours => {
            // The library must count the reference that the program gets.
            pmpi!(Errhandler_free(answer));
            pmpi!(Comm_set_errhandler(comm, fatal()));
            let result = call.forward();
            pmpi!(Comm_set_errhandler(comm, ours));
            result
        }
        _ => result,
    }
}

pub fn class_of(error: i32) -> i32 {
    let mut class = 0;
    pmpi!(Error_class(error, &raw mut class));
    class
}

fn text_of(error: i32) -> String {
    let (mut text, mut length) = ([0u8; LONGEST_MESSAGE], 0);
    pmpi!(Error_string(error, text.as_mut_ptr(), &raw mut length));
    CStr::from_bytes_until_nul(&text).unwrap_or_default().to_string_lossy().trim().to_owned()
}

extern "C" fn on_error(_comm: Word, &error: &i32) {
    crate::THREAD.with(|thread| thread.inside.set(true));
    let class = class_of(error);
    eprintln!("MPI error: {}", text_of(error));
    let in_message = ["MPI_ERR_TRUNCATE", "MPI_ERR_IN_STATUS"].map(|name| abi().int(name));
    let symptom = format!("{}: {}.", haloscope_mpi_record::REFUSED, text_of(class));
    // A message that was too long is better explained by the kernel, which knows its sender.
    if let (true, Some(mut tracer)) = (in_message.contains(&class), crate::try_lock()) {
        let site = tracer.sites.latest();
        tracer.report("truncated", fault("mpi.mismatch", site, symptom, ""));
    } else if !EXPLAINED.get() {
        let refusal = || reports::draft(symptom, "").at(Stack::here().site());
        reports::report(Key::new(INVALID, ()), Severity::Error, refusal);
    }
    if let Some(mut tracer) = crate::try_lock() {
        let site = tracer.init_site;
        tracer.record.set_phase(Phase::Refused, site);
    }
    // The first definition is the freezer's, which keeps the job for inspection.
    if let Some(abort) = crate::library::symbol_in(libc::RTLD_DEFAULT, "PMPI_Abort") {
        // SAFETY: it has the type of `MPI_Abort`.
        let abort = unsafe { std::mem::transmute::<usize, extern "C" fn(Word, i32) -> i32>(abort) };
        abort(abi().named("MPI_COMM_WORLD"), class);
    }
    // MPICH's may return, and the program would run on until its launcher ends it.
    // SAFETY: it has no preconditions.
    unsafe { libc::_exit(class) }
}
