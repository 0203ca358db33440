//! Fatal signals.
//!
//! Our handler takes the place of the default action, however often that is restored. A handler of
//! the program's own, or the virtual GPU's, therefore comes first and may recover. Runtimes that
//! only print a backtrace and die do not get to install theirs.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::sync::atomic::{AtomicPtr, Ordering};
use std::{mem, ptr};

use haloscope_base::crash::Cause;
use haloscope_runtime::modules::describe;
use haloscope_runtime::{hidden, symbols};
use libc::{SIG_DFL, SIG_IGN, sighandler_t, siginfo_t};

use crate::{RANK, exceptions, freeze, threads};

const FATAL: [c_int; 7] = [
    libc::SIGSEGV,
    libc::SIGBUS,
    libc::SIGFPE,
    libc::SIGILL,
    libc::SIGABRT,
    libc::SIGTRAP,
    libc::SIGSYS,
];
const BACKTRACE_PRINTERS: [&str; 6] =
    ["libgfortran", "libopen-pal", "libmpi", "libucs", "libpsm", "libinfinipath"];

/// glibc keeps its last words for core dumps.
#[repr(C)]
struct AbortMessage {
    size: u32,
    text: [c_char; 0],
}

static ABORT_MESSAGE: AtomicPtr<*const AbortMessage> = AtomicPtr::new(ptr::null_mut());

type Sigaction = unsafe extern "C" fn(c_int, *const libc::sigaction, *mut libc::sigaction) -> c_int;

fn real_sigaction() -> Sigaction {
    // SAFETY: the C library has this function, with this type.
    unsafe { hidden!("sigaction", Sigaction) }.expect("it has been linked")
}

fn action(handler: sighandler_t, flags: c_int) -> libc::sigaction {
    // SAFETY: all zeroes is the default action with an empty mask.
    libc::sigaction { sa_sigaction: handler, sa_flags: flags, ..unsafe { mem::zeroed() } }
}

fn ours() -> libc::sigaction {
    action(on_signal as *const () as sighandler_t, libc::SA_SIGINFO | libc::SA_ONSTACK)
}

fn only_prints(handler: sighandler_t) -> bool {
    ![SIG_DFL, SIG_IGN].contains(&handler) && {
        let [file, _] = describe(handler);
        let name = file.rsplit('/').next().unwrap_or_default();
        BACKTRACE_PRINTERS.iter().any(|library| name.starts_with(library))
    }
}

pub fn install() {
    let message = symbols::in_plain_sight(c"__abort_msg").unwrap_or(0);
    ABORT_MESSAGE.store(message as *mut _, Ordering::Relaxed);
    // SAFETY: the records outlive the calls.
    unsafe {
        // The constructors of some libraries have run before ours.
        for number in FATAL {
            let mut current = action(SIG_DFL, 0);
            real_sigaction()(number, ptr::null(), &mut current);
            if current.sa_sigaction == SIG_DFL || only_prints(current.sa_sigaction) {
                real_sigaction()(number, &ours(), ptr::null_mut());
            }
        }
    }
}

unsafe extern "C" fn on_signal(number: c_int, info: *mut siginfo_t, context: *mut c_void) {
    // SAFETY: the kernel passes a valid record. glibc's message is null, or a C string that stays.
    unsafe {
        let message = ABORT_MESSAGE.load(Ordering::Relaxed).as_ref().and_then(|it| it.as_ref());
        let message = message.map_or(c"", |message| CStr::from_ptr(message.text.as_ptr()));
        let (code, address) = ((*info).si_code, (*info).si_addr() as u64);
        let is_fault = number == libc::SIGSEGV && code > 0;
        let overflow = is_fault.then(|| threads::overflow(address, &*context.cast())).flatten();
        // With a message, the C library may be holding the heap's lock.
        if number == libc::SIGABRT && message.is_empty() {
            exceptions::tell_if_handling();
        }
        freeze(overflow.unwrap_or(Cause::Signal { number, code, address }), message.to_bytes());
        // A forked child dies as it would have without us.
        real_sigaction()(number, &action(SIG_DFL, 0), ptr::null_mut());
        libc::raise(number);
    }
}

/// # Safety
/// As for the C library's function.
#[unsafe(no_mangle)]
unsafe extern "C" fn sigaction(
    number: c_int,
    new: *const libc::sigaction,
    old: *mut libc::sigaction,
) -> c_int {
    let is_watched = FATAL.contains(&number) && RANK.get().is_some();
    let ours = ours();
    // SAFETY: the caller's pointers are null or valid.
    unsafe {
        let new = match new.as_ref().filter(|_| is_watched).map(|new| new.sa_sigaction) {
            Some(SIG_DFL) => &ours,
            Some(handler) if only_prints(handler) => ptr::null(),
            _ => new,
        };
        let status = real_sigaction()(number, new, old);
        // A handler that tried to give the signal back to a printer would keep it, and loop.
        let is_hidden = |handler| {
            handler == ours.sa_sigaction || FATAL.contains(&number) && only_prints(handler)
        };
        if let Some(old) = old.as_mut().filter(|old| status == 0 && is_hidden(old.sa_sigaction)) {
            *old = action(SIG_DFL, 0);
        }
        status
    }
}

/// glibc's own would call its `sigaction` directly, and not ours.
///
/// # Safety
/// As for the C library's function.
#[unsafe(no_mangle)]
unsafe extern "C" fn signal(number: c_int, handler: sighandler_t) -> sighandler_t {
    type Signal = unsafe extern "C" fn(c_int, sighandler_t) -> sighandler_t;
    let mut old = action(SIG_DFL, 0);
    // SAFETY: the records outlive the call, and the C library's function has this type.
    unsafe {
        if !FATAL.contains(&number) {
            return hidden!("signal", Signal).expect("it has been linked")(number, handler);
        }
        match sigaction(number, &action(handler, libc::SA_RESTART), &mut old) {
            0 => old.sa_sigaction,
            _ => libc::SIG_ERR,
        }
    }
}
