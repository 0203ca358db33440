//! The allocation functions of C and C++. Fortran's `allocate` and Rust's allocator call C's.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::ops::Range;
use std::ptr::null_mut;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use haloscope_runtime::{Stack, hidden};

use crate::blocks::{BLOCKS, Block, MOST_GUARDED};
use crate::{
    __libc_calloc, __libc_free, __libc_malloc, __libc_memalign, __libc_realloc, arena, leaks,
    modules, report,
};

const USUAL_ALIGNMENT: usize = 16;
/// What a futex needs, in a block whose size says nothing of its start.
const LEAST_ALIGNMENT: usize = 4;

struct Watch {
    user_code: Vec<Range<usize>>,
    /// Its blocks are aligned only as far as their sizes need, so that they touch their guards.
    unoptimised_code: Vec<Range<usize>>,
    pid: u32,
}

static WATCH: OnceLock<Watch> = OnceLock::new();
/// Until a block has come from the C library, its address tells whether a block is ours.
static ANY_UNGUARDED: AtomicBool = AtomicBool::new(false);

pub fn watch(user_code: Vec<Range<usize>>) {
    let unoptimised_code = modules::unoptimised_code();
    WATCH.get_or_init(|| Watch { user_code, unoptimised_code, pid: std::process::id() });
}

pub fn is_watching_this_process() -> bool {
    WATCH.get().is_some_and(|watch| watch.pid == std::process::id())
}

fn is_unoptimised(caller: usize) -> bool {
    WATCH.get().is_some_and(|watch| watch.unoptimised_code.iter().any(|it| it.contains(&caller)))
}

fn is_user(caller: usize) -> bool {
    WATCH.get().is_some_and(|watch| watch.user_code.iter().any(|code| code.contains(&caller)))
}

/// With no `alignment`, what `malloc` gives.
fn watched(size: usize, alignment: Option<usize>, caller: usize) -> *mut c_void {
    let is_exact = is_unoptimised(caller);
    let natural = if is_exact {
        (1 << (size | USUAL_ALIGNMENT).trailing_zeros()).max(LEAST_ALIGNMENT)
    } else {
        USUAL_ALIGNMENT
    };
    let frame = Some(leaks::note_allocation()).filter(|_| !is_exact);
    let stack = Stack::here();
    let start = BLOCKS
        .lock()
        .allocate(size, alignment.unwrap_or(natural), stack, frame)
        .map(|block| block.start);
    let Some(start) = start else {
        // SAFETY: each thread has its own `errno`.
        unsafe { *libc::__errno_location() = libc::ENOMEM };
        return null_mut();
    };
    if !arena::contains(start) && !ANY_UNGUARDED.swap(true, Ordering::Relaxed) {
        report::unchecked(&format!(
            "Only {MOST_GUARDED} blocks can be guarded at once. In the others, reads out of bounds and use after free go unseen."
        ));
    }
    start as *mut c_void
}

fn may_be_ours(pointer: *mut c_void) -> bool {
    arena::contains(pointer as usize)
        || (!pointer.is_null() && ANY_UNGUARDED.load(Ordering::Relaxed))
}

fn find(pointer: *mut c_void) -> Option<Block> {
    may_be_ours(pointer).then(|| BLOCKS.lock().around(pointer as usize).cloned()).flatten()
}

/// Exports `$name` as a jump to `$inner`, with the caller's address as one more argument.
macro_rules! with_caller {
    ($($name:literal as $symbol:ident => $inner:ident, $register:literal;)*) => {$(
        #[unsafe(export_name = $name)]
        #[unsafe(naked)]
        unsafe extern "C" fn $symbol() {
            std::arch::naked_asm!(concat!("mov ", $register, ", [rsp]"), "jmp {}", sym $inner);
        }
    )*};
}

with_caller! {
    "malloc" as c_malloc => malloc, "rsi";
    "calloc" as c_calloc => calloc, "rdx";
    "realloc" as c_realloc => realloc, "rdx";
    "strdup" as c_strdup => strdup, "rsi";
    "memalign" as c_memalign => memalign, "rdx";
    "aligned_alloc" as c_aligned_alloc => memalign, "rdx";
    "posix_memalign" as c_posix_memalign => posix_memalign, "rcx";
    "_Znwm" as operator_new => new, "rsi";
    "_Znam" as operator_new_array => new, "rsi";
    "_ZnwmRKSt9nothrow_t" as operator_new_nothrow => malloc, "rsi";
    "_ZnamRKSt9nothrow_t" as operator_new_array_nothrow => malloc, "rsi";
}

extern "C" fn malloc(size: usize, caller: usize) -> *mut c_void {
    // SAFETY: any size may be asked for.
    if is_user(caller) { watched(size, None, caller) } else { unsafe { __libc_malloc(size) } }
}

extern "C" fn calloc(count: usize, size: usize, caller: usize) -> *mut c_void {
    if is_user(caller) {
        watched(count.saturating_mul(size), None, caller)
    } else {
        // SAFETY: any size may be asked for.
        unsafe { __libc_calloc(count, size) }
    }
}

extern "C" fn memalign(alignment: usize, size: usize, caller: usize) -> *mut c_void {
    if is_user(caller) && alignment.is_power_of_two() {
        return watched(size, Some(alignment), caller);
    }
    // SAFETY: the C library refuses a bad alignment.
    unsafe { __libc_memalign(alignment, size) }
}

unsafe extern "C" fn posix_memalign(
    result: *mut *mut c_void,
    alignment: usize,
    size: usize,
    caller: usize,
) -> c_int {
    if !alignment.is_power_of_two() || alignment < size_of::<usize>() {
        return libc::EINVAL;
    }
    let Some(block) = std::ptr::NonNull::new(memalign(alignment, size, caller)) else {
        return libc::ENOMEM;
    };
    // SAFETY: the caller gives a place for the result.
    unsafe { *result = block.as_ptr() };
    0
}

unsafe extern "C-unwind" fn new(size: usize, caller: usize) -> *mut c_void {
    let block = malloc(size, caller);
    if !block.is_null() {
        return block;
    }
    // SAFETY: the C++ library's own has this type. It calls the new-handler, or throws.
    unsafe {
        let real = hidden!("_Znwm", unsafe extern "C-unwind" fn(usize) -> *mut c_void);
        real.map_or_else(|| libc::abort(), |real| real(size))
    }
}

unsafe extern "C" fn strdup(text: *const c_char, caller: usize) -> *mut c_void {
    // SAFETY: the caller gives a C string, and the copy has room for it.
    unsafe {
        let bytes = CStr::from_ptr(text).to_bytes_with_nul();
        let copy = malloc(bytes.len(), caller);
        if !copy.is_null() {
            std::ptr::copy_nonoverlapping(bytes.as_ptr(), copy.cast(), bytes.len());
        }
        copy
    }
}

unsafe extern "C" fn realloc(old: *mut c_void, size: usize, caller: usize) -> *mut c_void {
    let Some(block) = find(old) else {
        return if old.is_null() {
            malloc(size, caller)
        } else {
            // SAFETY: it is the C library's block.
            unsafe { __libc_realloc(old, size) }
        };
    };
    // It always moves, so that a pointer kept from before is found out.
    let moved = if size == 0 { null_mut() } else { watched(size, None, caller) };
    // SAFETY: both blocks are live and hold the bytes copied; `free` checks what it is given.
    unsafe {
        if !moved.is_null() && block.freed.is_none() {
            std::ptr::copy_nonoverlapping(
                block.start as *const u8,
                moved.cast(),
                size.min(block.size),
            );
        }
        if !moved.is_null() || size == 0 {
            free(old);
        }
    }
    moved
}

/// C++'s `delete` comes here too.
///
/// # Safety
/// As for the C library's function, except that misuse of a watched block is reported.
#[unsafe(no_mangle)]
unsafe extern "C" fn free(pointer: *mut c_void) {
    let address = pointer as usize;
    match find(pointer) {
        // SAFETY: it is the C library's block.
        None if !arena::contains(address) => unsafe { __libc_free(pointer) },
        None => report::double_free(None, &Stack::here()),
        Some(block) if block.freed.is_some() => report::double_free(Some(&block), &Stack::here()),
        Some(block) if block.start != address => {
            report::invalid_free(&block, address, &Stack::here())
        }
        Some(block) => {
            let stack = Stack::here();
            block.damage().inspect(|&offset| report::damage(&block, offset, Some(&stack)));
            BLOCKS.lock().free(address, stack);
        }
    }
}

/// # Safety
/// As for the C library's function.
#[unsafe(no_mangle)]
unsafe extern "C" fn malloc_usable_size(pointer: *mut c_void) -> usize {
    type Usable = unsafe extern "C" fn(*mut c_void) -> usize;
    // SAFETY: the C library has this function, with this type.
    let real = || unsafe { hidden!("malloc_usable_size", Usable).map_or(0, |real| real(pointer)) };
    find(pointer).map_or_else(real, |block| block.size)
}
