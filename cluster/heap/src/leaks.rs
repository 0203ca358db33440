//! Blocks that nothing points to when the program ends.

use std::collections::BTreeSet;
use std::ffi::{c_int, c_void};
use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use crate::blocks::{Block, Blocks};
use crate::modules;

/// The stack pointer at a call of `exit`. After `main` has returned, the stack holds nothing alive.
static EXIT_FRAME: AtomicUsize = AtomicUsize::new(0);

/// # Safety
/// As for the C library's function.
#[unsafe(no_mangle)]
unsafe extern "C" fn exit(code: c_int) -> ! {
    EXIT_FRAME.store(std::hint::black_box(&code) as *const _ as usize, Ordering::Relaxed);
    // SAFETY: the C library has this function, with this type.
    unsafe {
        std::mem::transmute::<*mut c_void, unsafe extern "C" fn(c_int) -> !>(libc::dlsym(
            libc::RTLD_NEXT,
            c"exit".as_ptr(),
        ))(code)
    }
}

/// The shallowest that the stack has been at an allocation: above it are only the main program's frames.
static HIGHEST_FRAME: AtomicUsize = AtomicUsize::new(0);

/// Whether the exit is from below a main program that has returned.
static RETURNED: AtomicBool = AtomicBool::new(false);

type Main = unsafe extern "C" fn(c_int, usize, usize) -> c_int;
static FORTRAN_MAIN: OnceLock<Main> = OnceLock::new();

/// Returns how deep the stack is.
#[inline(never)]
pub fn note_allocation() -> usize {
    let marker = 0u8;
    let frame = std::hint::black_box(&raw const marker) as usize;
    HIGHEST_FRAME.fetch_max(frame, Ordering::Relaxed);
    frame
}

/// Optimised, a Fortran main program may have had a block's only pointer in a register.
fn is_main_programs(block: &Block) -> bool {
    // The ways into the allocator differ by less than this.
    const SLACK: usize = 256;
    RETURNED.load(Ordering::Relaxed)
        && block.frame.is_some_and(|frame| frame + SLACK >= HIGHEST_FRAME.load(Ordering::Relaxed))
}

/// Fortran keeps a main program's variables to the end, but gfortran has them on the stack. So that
/// they are not taken for leaks, such a program exits from below them.
///
/// # Safety
/// As for the C library's function.
#[unsafe(no_mangle)]
unsafe extern "C" fn __libc_start_main(
    main: Main,
    count: c_int,
    a: usize,
    b: usize,
    c: usize,
    d: usize,
    e: usize,
) -> c_int {
    type Start = unsafe extern "C" fn(Main, c_int, usize, usize, usize, usize, usize) -> c_int;
    unsafe extern "C" fn fortran_main(count: c_int, arguments: usize, environment: usize) -> c_int {
        // SAFETY: the arguments are `main`'s own.
        exit_from_below(
            FORTRAN_MAIN.get().map_or(1, |main| unsafe { main(count, arguments, environment) }),
        )
    }
    // SAFETY: the C library has this function, with this type.
    unsafe {
        let is_fortran = !libc::dlsym(libc::RTLD_DEFAULT, c"_gfortran_set_args".as_ptr()).is_null();
        let main = if is_fortran && FORTRAN_MAIN.set(main).is_ok() { fortran_main } else { main };
        std::mem::transmute::<*mut c_void, Start>(libc::dlsym(
            libc::RTLD_NEXT,
            c"__libc_start_main".as_ptr(),
        ))(main, count, a, b, c, d, e)
    }
}

#[inline(never)]
fn exit_from_below(code: c_int) -> ! {
    let gap = std::mem::MaybeUninit::<[u8; 256 << 10]>::uninit();
    std::hint::black_box(&gap);
    RETURNED.store(true, Ordering::Relaxed);
    // SAFETY: this is what the C library does with `main`'s result.
    unsafe { exit(code) }
}

fn live_stack() -> Option<Range<usize>> {
    let frame = EXIT_FRAME.load(Ordering::Relaxed);
    let (mut base, mut size) = (std::ptr::null_mut(), 0);
    (frame != 0).then_some(())?;
    // SAFETY: the attributes are filled in before they are read, and then destroyed.
    unsafe {
        let mut attributes = std::mem::zeroed();
        (libc::pthread_getattr_np(libc::pthread_self(), &mut attributes) == 0).then_some(())?;
        libc::pthread_attr_getstack(&attributes, &mut base, &mut size);
        libc::pthread_attr_destroy(&mut attributes);
    }
    let stack = base as usize..base as usize + size;
    let highest =
        Some(HIGHEST_FRAME.load(Ordering::Relaxed)).filter(|_| RETURNED.load(Ordering::Relaxed));
    stack.contains(&frame).then_some(highest.unwrap_or(frame).max(frame)..stack.end)
}

/// Where pointers to blocks that are still in use can be.
pub fn roots() -> Vec<Range<usize>> {
    modules::variables().chain(live_stack()).collect()
}

/// Any word that points into a block keeps it, so a leak can be missed but a kept block is not called one.
pub fn unreachable(blocks: &mut Blocks, mut waiting: Vec<Range<usize>>) -> Vec<Block> {
    const WORD: usize = size_of::<usize>();
    let mut reached = BTreeSet::new();
    while let Some(range) = waiting.pop() {
        // Blocks are aligned to 4 at least, and their pointers lie whole words from their start.
        let first = if blocks.around(range.start).is_some() {
            range.start
        } else {
            range.start.next_multiple_of(WORD)
        };
        for place in (first..range.end.saturating_sub(WORD - 1)).step_by(WORD) {
            // SAFETY: roots and live blocks are readable.
            let word = unsafe { (place as *const usize).read_unaligned() };
            if let Some(block) = blocks
                .around(word)
                .filter(|block| block.freed.is_none() && reached.insert(block.start))
            {
                waiting.push(block.start..block.start + block.size);
            }
        }
    }
    blocks
        .live()
        .filter(|block| !reached.contains(&block.start) && !is_main_programs(block))
        .cloned()
        .collect()
}
