//! Calls into the interpreter of a Python rank, through the part of its interface that never changes.

use std::collections::BTreeMap;
use std::ffi::{CStr, c_char, c_int};
use std::sync::{LazyLock, Mutex, PoisonError};

use haloscope_base::Address;
use haloscope_base::python::{MODULE, SCRIPT_LINE};

pub type Object = usize;

/// Marks a return address that stands for a line of Python. The rest points to its [`Address`].
const LINE: usize = 1 << 63;

/// Calls a function of the interpreter's. The `unsafe` block around it vouches for the type.
#[macro_export]
macro_rules! py {
    ($name:ident($($argument:expr),*) as $signature:ty) => {{
        // SAFETY: the name ends in a null.
        static FOUND: std::sync::LazyLock<usize> = std::sync::LazyLock::new(|| unsafe {
            libc::dlsym(libc::RTLD_DEFAULT, concat!(stringify!($name), "\0").as_ptr().cast()) as usize
        });
        let function = std::mem::transmute::<usize, Option<$signature>>(*FOUND);
        function.map(|it| it($($argument),*)).unwrap_or_default()
    }};
}

pub fn is_loaded() -> bool {
    static IS_LOADED: LazyLock<bool> =
        LazyLock::new(|| crate::symbols::is_loaded(c"PySys_AddAuditHook"));
    *IS_LOADED
}

/// Whether the interpreter lives, and knows the calling thread.
pub fn is_running() -> bool {
    // SAFETY: both may be called at any time.
    is_loaded()
        && unsafe {
            py!(Py_IsInitialized() as extern "C" fn() -> c_int) != 0
                && py!(PyGILState_GetThisThreadState() as extern "C" fn() -> usize) != 0
        }
}

/// # Safety
/// The thread holds the interpreter's lock, and `object` is null or alive.
pub unsafe fn text(object: Object) -> Option<String> {
    // SAFETY: a string's bytes live as long as it does.
    unsafe {
        let bytes = (object != 0)
            .then(|| py!(PyUnicode_AsUTF8(object) as extern "C" fn(Object) -> usize))?;
        (bytes != 0).then(|| CStr::from_ptr(bytes as *const c_char).to_string_lossy().into_owned())
    }
}

/// Calls a function of Haloscope's module, which returns a string.
pub fn call(function: &CStr) -> Option<String> {
    is_running().then_some(())?;
    // SAFETY: the types are Python's own. The lock is held throughout, and an exception that was on
    // its way is put back.
    unsafe {
        let lock = py!(PyGILState_Ensure() as extern "C" fn() -> c_int);
        let [mut kind, mut value, mut trace] = [0; 3];
        py!(PyErr_Fetch(&mut kind, &mut value, &mut trace)
            as extern "C" fn(&mut Object, &mut Object, &mut Object));
        let module =
            py!(PyImport_AddModule(MODULE.as_ptr()) as extern "C" fn(*const c_char) -> Object);
        let result = py!(PyObject_CallMethod(module, function.as_ptr(), 0)
            as unsafe extern "C" fn(Object, *const c_char, usize, ...) -> Object);
        let answer = text(result);
        py!(Py_DecRef(result) as extern "C" fn(Object));
        py!(PyErr_Restore(kind, value, trace) as extern "C" fn(Object, Object, Object));
        py!(PyGILState_Release(lock) as extern "C" fn(c_int));
        answer
    }
}

/// The user's line of Python that the calling thread is in, as a return address; 0 if there is none.
/// It takes the interpreter's lock, so no other may be held.
#[inline]
pub fn line() -> usize {
    #[cold]
    fn ask() -> Option<usize> {
        static KNOWN: Mutex<BTreeMap<String, usize>> = Mutex::new(BTreeMap::new());
        let place = call(c"line")?;
        let (line, file) = place.split_once(' ')?;
        let address =
            Address { module: file.into(), offset: line.parse::<u64>().ok()? | SCRIPT_LINE };
        let mut known = KNOWN.lock().unwrap_or_else(PoisonError::into_inner);
        Some(*known.entry(place).or_insert_with(|| Box::into_raw(address.into()) as usize | LINE))
    }
    if is_loaded() { ask().unwrap_or(0) } else { 0 }
}

pub(crate) fn address_of(back: usize) -> Option<Address> {
    // SAFETY: code never lies so high, so `line` has made it, and it is never freed.
    (back & LINE != 0).then(|| unsafe { &*((back & !LINE) as *const Address) }.clone())
}
