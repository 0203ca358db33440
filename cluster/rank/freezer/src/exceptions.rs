//! Remembers where each living C++ exception was thrown, since unwinding leaves no trace of it.

use std::collections::BTreeMap;
use std::ffi::{CStr, c_char, c_int, c_void};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Instant;
use std::{mem, ptr};

use haloscope_base::crash::EXIT;
use haloscope_runtime::reports::{self, Key, draft};
use haloscope_runtime::{Stack, hidden, symbols};

use crate::RANK;

/// Enough to get out of the standard library's templates.
const DEPTH: usize = 14;

type Destructor = Option<unsafe extern "C" fn(usize)>;

#[derive(Clone)]
struct Thrown {
    /// Its `std::type_info`.
    kind: usize,
    destructor: Destructor,
    stack: Stack,
    thread: libc::pthread_t,
    time: Instant,
}

/// By the object's address.
fn living() -> MutexGuard<'static, BTreeMap<usize, Thrown>> {
    static LIVING: Mutex<BTreeMap<usize, Thrown>> = Mutex::new(BTreeMap::new());
    LIVING.lock().unwrap_or_else(PoisonError::into_inner)
}

unsafe extern "C" fn destroy(object: usize) {
    let thrown = living().remove(&object);
    if let Some(destructor) = thrown.and_then(|it| it.destructor) {
        // SAFETY: it was given for this object.
        unsafe { destructor(object) }
    }
}

/// # Safety
/// As for the C++ runtime's function.
#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn __cxa_throw(
    object: usize,
    kind: usize,
    mut destructor: Destructor,
) -> ! {
    type Throw = unsafe extern "C-unwind" fn(usize, usize, Destructor) -> !;
    // SAFETY: whoever calls it has a runtime with it, of this type.
    unsafe {
        let private =
            || mem::transmute::<usize, Option<Throw>>(symbols::next(c"__cxa_throw", Some(kind))?);
        let throw =
            hidden!("__cxa_throw", Throw).or_else(private).expect("a C++ runtime is loaded");
        if RANK.get().is_some() {
            let (stack, thread, time) =
                (Stack::innermost(DEPTH), libc::pthread_self(), Instant::now());
            living().insert(object, Thrown { kind, destructor, stack, thread, time });
            destructor = Some(destroy);
        }
        throw(object, kind, destructor)
    }
}

/// # Safety
/// `kind` is a `std::type_info`.
unsafe fn name_of(kind: usize) -> Option<String> {
    type Demangle = unsafe extern "C" fn(*const c_char, usize, usize, *mut c_int) -> *mut c_char;
    // SAFETY: the name follows the table of methods. The result is null or a string of ours.
    unsafe {
        let mangled = *(kind as *const *const c_char).add(1);
        let mangled = mangled.add(usize::from(*mangled == b'*' as c_char));
        let plain = hidden!("__cxa_demangle", Demangle)?(mangled, 0, 0, ptr::null_mut());
        let name = (!plain.is_null()).then(|| CStr::from_ptr(plain).to_string_lossy().into_owned());
        libc::free(plain.cast());
        name
    }
}

/// What a `std::exception` says of itself.
///
/// # Safety
/// The object is alive, and of that type.
unsafe fn message_of(mut object: usize, kind: usize) -> Option<String> {
    type Catches = unsafe extern "C" fn(usize, usize, *mut usize, u32) -> bool;
    type What = unsafe extern "C" fn(usize) -> *const c_char;
    // SAFETY: this is how libstdc++ tries a `catch`. `what` follows the two destructors.
    unsafe {
        let catches =
            hidden!("_ZNK10__cxxabiv117__class_type_info10__do_catchEPKSt9type_infoPPvj", Catches)?;
        let exception = libc::dlsym(libc::RTLD_DEFAULT, c"_ZTISt9exception".as_ptr()) as usize;
        (exception != 0 && catches(exception, kind, &mut object, 1)).then_some(())?;
        let text = (*(*(object as *const *const What)).add(2))(object);
        (!text.is_null()).then(|| CStr::from_ptr(text).to_string_lossy().into_owned())
    }
}

/// Tells of the calling thread's latest exception. The tracer calls it when a destructor communicates.
#[unsafe(no_mangle)]
extern "C" fn haloscope_tell_of_exception() {
    // SAFETY: it has no preconditions.
    let is_own = |it: &(&usize, &Thrown)| it.1.thread == unsafe { libc::pthread_self() };
    let latest =
        living().iter().filter(is_own).max_by_key(|it| it.1.time).map(|it| (*it.0, it.1.clone()));
    let Some((object, Thrown { kind, stack, time, .. })) = latest else { return };
    reports::suspect(Key::new(EXIT, time), || {
        // SAFETY: it is in flight or being handled, on this thread.
        let (name, said) = unsafe { (name_of(kind), message_of(object, kind)) };
        let name = name.map_or("An exception".into(), |it| format!("A `{it}`"));
        let said = said.map_or(".".into(), |it| format!(": `{it}`"));
        draft(format!("{name} was thrown{said}"), "").at(stack.site())
    });
}

/// For a thread that gives up, perhaps in a `catch` or in `std::terminate`.
pub fn tell_if_handling() {
    type Current = unsafe extern "C" fn() -> *const c_void;
    // SAFETY: it has this type, and only reads the thread's own state.
    if unsafe { hidden!("__cxa_current_exception_type", Current).is_some_and(|it| !it().is_null()) }
    {
        haloscope_tell_of_exception();
    }
}
