//! Subscripts out of bounds, and host data in device code.

use std::arch::naked_asm;
use std::cell::RefCell;
use std::ffi::{CStr, c_char};
use std::ops::Range;

use haloscope_base::Severity;
use haloscope_runtime::reports::draft;

use crate::report::{culprit, error, report, text};
use crate::shared;
use crate::thread::running_kernel;

pub const CODE: &str = "gpu.out-of-bounds";
const GUARD_ADVICE: &str = "A grid is usually larger than its array, so threads past the end must do nothing; and `threadIdx` and `blockIdx` count from 1.";

thread_local! {
    /// The arrays that the launch in hand was given, by their names on the host.
    static ARRAYS: RefCell<Vec<(Range<usize>, String)>> = const { RefCell::new(Vec::new()) };
}

#[unsafe(no_mangle)]
unsafe extern "C" fn haloscope_array(address: usize, bytes: usize, name: *const u8, length: u32) {
    if address != 0 {
        // SAFETY: Fortran passes a string with its length.
        let name = unsafe { text(name, length) };
        ARRAYS
            .with_borrow_mut(|arrays| arrays.push((address..address.saturating_add(bytes), name)));
    }
}

pub fn forget_arrays() {
    ARRAYS.with_borrow_mut(Vec::clear);
}

/// How many bytes there are from `address` to the end of what it is in, or -1 if that is unknown.
#[unsafe(no_mangle)]
extern "C" fn haloscope_room(address: usize) -> isize {
    let in_array = || {
        ARRAYS.with_borrow(|arrays| {
            let around = arrays.iter().filter(|(range, _)| range.contains(&address));
            around.map(|(range, _)| range.end - address).max()
        })
    };
    let room = (address == 0).then_some(0).or_else(in_array).or_else(|| shared::room(address));
    room.map_or(-1, |room| room as isize)
}

/// `cut_at` is the array's address if it is its memory, not its declaration, that sets `upper`.
#[unsafe(no_mangle)]
unsafe extern "C" fn haloscope_outside(
    index: i64,
    lower: i64,
    upper: i64,
    cut_at: isize,
    dimension: u32,
    line: u32,
    name: *const u8,
    length: u32,
) {
    shared::stop_checking_launch();
    // SAFETY: Fortran passes a string with its length.
    let name = unsafe { text(name, length) };
    report(CODE, (&name, dimension, line, running_kernel()), Severity::Error, || {
        let address = cut_at as usize;
        let array =
            ARRAYS.with_borrow(|all| all.iter().find(|it| it.0.contains(&address)).cloned());
        let bounds =
            if upper == i64::MAX { format!("{lower}:*") } else { format!("{lower}:{upper}") };
        let (limit, advice): (String, String) = match (array, shared::room(address)) {
            _ if address == 0 => {
                ("which has no memory".into(), "Allocate the array before the launch.".into())
            }
            (Some((_, actual)), _) => (
                format!("where its argument `{actual}` has room for {bounds}"),
                GUARD_ADVICE.into(),
            ),
            (_, Some(_)) => (
                format!("where the launch's shared memory has room for {bounds}"),
                format!(
                    "The third value between the chevrons is the size of that memory in bytes, not in elements. It is {} here.",
                    shared::dynamic_bytes()
                ),
            ),
            _ => (format!("whose bounds are {bounds}"), GUARD_ADVICE.into()),
        };
        let symptom = format!(
            "{} uses subscript {index} in dimension {dimension} of `{name}`, {limit}.",
            culprit()
        );
        draft(symptom, advice)
            .with("array", &*name)
            .with("index", index)
            .with("dimension", dimension)
    });
}

#[unsafe(no_mangle)]
#[unsafe(naked)]
unsafe extern "C" fn haloscope_host_access(symptom: *const u8, length: u32) {
    naked_asm!("mov rdx, [rsp]; jmp {}", sym host_access)
}

unsafe extern "C" fn host_access(symptom: *const u8, length: u32, caller: usize) {
    if std::env::var_os("HALOSCOPE_GPU_UNIFIED").is_none_or(|value| value != "1") {
        let advice = "A GPU cannot reach host memory. Copy the data to a `device` array, or declare it `managed`; a scalar argument needs `value` in the kernel.";
        report("gpu.host-access", caller, Severity::Error, || {
            // SAFETY: Fortran passes a string with its length.
            draft(unsafe { text(symptom, length) }, advice)
        });
    }
}

unsafe extern "C" {
    fn _gfortran_runtime_error_at(place: *const c_char, format: *const c_char, ...) -> !;
}

/// Stands before gfortran's report of a failed check, which ends the program. That is variadic,
/// with no more than four integers or strings, and these are where fixed arguments would be.
#[unsafe(no_mangle)]
unsafe extern "C" fn haloscope_runtime_error_at(
    place: *const c_char,
    format: *const c_char,
    a: usize,
    b: usize,
    c: usize,
    d: usize,
) -> ! {
    let mut message = [0u8; 512];
    // SAFETY: the format is gfortran's own for these arguments, and the length is the buffer's.
    unsafe { libc::snprintf(message.as_mut_ptr().cast(), message.len(), format, a, b, c, d) };
    let message = CStr::from_bytes_until_nul(&message).unwrap_or_default().to_string_lossy();
    if ["bound", "range"].iter().any(|word| message.contains(word)) {
        let (code, symptom) = match running_kernel() {
            Some(_) => (CODE, format!("{} fails a check: {message}.", culprit())),
            None => ("fortran.bounds", format!("{message}.")),
        };
        let advice =
            "A section must lie within its array, and both sides of a copy must have one shape.";
        error(code, &symptom, advice);
    }
    // SAFETY: these are the caller's own arguments.
    unsafe { _gfortran_runtime_error_at(place, format, a, b, c, d) }
}
