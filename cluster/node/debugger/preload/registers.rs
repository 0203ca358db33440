//! Preloaded into gdb, so that it can write a thread's registers on a processor with AMX.
//!
//! Linux takes the extended registers only whole, and gdb before 14 knows only their first part.
//! It is built by itself, with no other crate.

use std::ffi::{c_char, c_int, c_long, c_void};
use std::sync::LazyLock;

const GET_REGISTER_SET: c_int = 0x4204;
const SET_REGISTER_SET: c_int = 0x4205;
const EXTENDED_STATE: usize = 0x202;
const RTLD_NEXT: isize = -1;
/// More than any processor has. Linux says how much of it is used.
const ROOM: usize = 1 << 16;

/// An `iovec`.
#[repr(C)]
pub struct Buffer {
    start: *mut u8,
    length: usize,
}

type Ptrace = unsafe extern "C" fn(c_int, ...) -> c_long;

unsafe extern "C" {
    fn dlsym(handle: isize, name: *const c_char) -> *const c_void;
}

// SAFETY: the C library has this function, with this type.
static REAL: LazyLock<Ptrace> =
    LazyLock::new(|| unsafe { std::mem::transmute(dlsym(RTLD_NEXT, c"ptrace".as_ptr())) });

/// # Safety
/// As for the C library's `ptrace`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ptrace(
    request: c_int,
    thread: c_int,
    set: usize,
    data: *mut Buffer,
) -> c_long {
    // SAFETY: a request to write a register set comes with a buffer, and `whole` is large enough.
    unsafe {
        let result = REAL(request, thread, set, data);
        if result == 0 || (request, set) != (SET_REGISTER_SET, EXTENDED_STATE) {
            return result;
        }
        let mut state = vec![0u8; ROOM];
        let mut whole = Buffer { start: state.as_mut_ptr(), length: ROOM };
        if REAL(GET_REGISTER_SET, thread, set, &raw mut whole) != 0 {
            return result;
        }
        whole.start.copy_from((*data).start, (*data).length.min(whole.length));
        REAL(request, thread, set, &raw mut whole)
    }
}
