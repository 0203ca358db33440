//! Puts Haloscope's module into a Python rank, and does for it what Python cannot.

use std::ffi::{CStr, CString, c_char, c_int};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use haloscope_base::crash::Cause;
use haloscope_base::hold::Hold;
use haloscope_base::python::{ABSENT, BUSY, MODULE, SERVED};
use haloscope_base::settings;
use haloscope_runtime::py;
use haloscope_runtime::python::{self, Object};

use crate::{exits, freeze};

const SOURCE: &str = include_str!("../python/_haloscope.py");
/// `Py_file_input`.
const STATEMENTS: c_int = 257;

/// The module has called, so the interpreter is between two of its steps.
static IS_AT_REST: AtomicBool = AtomicBool::new(false);
static IS_AWAITED: AtomicBool = AtomicBool::new(false);

pub fn install() {
    if !python::is_loaded() {
        haloscope_runtime::unchecked!(
            "Python's lines are not known, since its version is below 3.8."
        );
        return;
    }
    type Hook = extern "C" fn(*const c_char, Object, usize) -> c_int;
    // SAFETY: it may be called before the interpreter has started.
    unsafe { py!(PySys_AddAuditHook(hear, 0) as extern "C" fn(Hook, usize) -> c_int) };
}

extern "C" fn hear(event: *const c_char, arguments: Object, _: usize) -> c_int {
    // SAFETY: an event's name is a C string.
    let event = unsafe { CStr::from_ptr(event) }.to_bytes();
    if event.starts_with(b"cpython.run_") {
        static ONCE: std::sync::Once = std::sync::Once::new();
        ONCE.call_once(load);
    } else if let Some(own) = event.strip_prefix(b"haloscope.") {
        // SAFETY: the lock is held, and the module gives each event one string.
        let text = unsafe {
            python::text(py!(
                PyTuple_GetItem(arguments, 0) as extern "C" fn(Object, isize) -> Object
            ))
        };
        at_rest(|| act(own, &text.unwrap_or_default()));
    }
    0
}

fn at_rest(work: impl FnOnce()) {
    IS_AT_REST.store(true, Relaxed);
    work();
    IS_AT_REST.store(false, Relaxed);
}

fn act(event: &[u8], text: &str) {
    let (code, how) = text.split_once(' ').unwrap_or_default();
    let code = code.parse().unwrap_or(1);
    // A script may also run Python for a chore, and deal with its failure.
    let is_rank = || haloscope_runtime::is_set(settings::PYTHON) && crate::is_claimed();
    match event {
        b"stop" => stop(),
        b"hold" if is_rank() => haloscope_runtime::hold(Hold::AtEntry),
        b"raised" if is_rank() || exits::is_amid_mpi() => freeze(Cause::Exception, how.as_bytes()),
        b"leaving" if exits::is_amid_mpi() && exits::must_stay() => {
            freeze(Cause::Exit { code }, how.as_bytes())
        }
        _ => {}
    }
}

fn load() {
    let source = CString::new(SOURCE).expect("it has no NUL");
    // SAFETY: the types are Python's own, the lock is held, and each null is tested before it is used.
    unsafe {
        let code = py!(Py_CompileString(source.as_ptr(), c"<haloscope>".as_ptr(), STATEMENTS)
            as extern "C" fn(*const c_char, *const c_char, c_int) -> Object);
        if code == 0
            || py!(PyImport_ExecCodeModule(MODULE.as_ptr(), code)
                as extern "C" fn(*const c_char, Object) -> Object)
                == 0
        {
            py!(PyErr_Print() as extern "C" fn());
            haloscope_runtime::unchecked!(
                "Python's lines are not known, since Haloscope's module did not load."
            );
        }
    }
}

#[unsafe(export_name = "haloscope_python_stop")]
#[inline(never)]
extern "C" fn stop() {
    IS_AWAITED.store(false, Relaxed);
}

/// The debugger calls it, on a thread that it has stopped.
#[unsafe(export_name = "haloscope_python_serve")]
extern "C" fn serve(is_safe: c_int) -> c_int {
    extern "C" fn come_to_rest(_: usize) -> c_int {
        if IS_AWAITED.load(Relaxed) {
            at_rest(|| stop());
        }
        0
    }
    if !python::is_running() {
        return ABSENT;
    }
    // SAFETY: none of these needs the lock. Python 3.13 has renamed the first.
    unsafe {
        let holder = py!(_PyThreadState_UncheckedGet() as extern "C" fn() -> usize)
            | py!(PyThreadState_GetUnchecked() as extern "C" fn() -> usize);
        if holder != 0 && is_safe == 0 && !IS_AT_REST.load(Relaxed) {
            if !IS_AWAITED.swap(true, Relaxed) {
                py!(Py_AddPendingCall(come_to_rest, 0)
                    as extern "C" fn(extern "C" fn(usize) -> c_int, usize) -> c_int);
            }
            return BUSY;
        }
    }
    IS_AWAITED.store(false, Relaxed);
    python::call(c"serve").map_or(ABSENT, |_| SERVED)
}
