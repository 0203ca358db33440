//! Preloaded by `--memory`, to find misuse of the host heap with no rebuild.
//!
//! Only blocks that the user's own code asks for are watched, so MPI and other libraries cost
//! nothing and cause no finding. A block gets pages of its own, and ends where an inaccessible page
//! begins; once freed, its pages are inaccessible too. A fault is reported, and the program carries on.

mod allocator;
mod arena;
mod blocks;
mod faults;
mod leaks;
mod lock;
mod modules;
mod report;

use std::alloc::{GlobalAlloc, Layout};
use std::ffi::c_void;

use haloscope_base::Fact;
use haloscope_base::heap::ARENA;
use haloscope_runtime::reports;

unsafe extern "C" {
    fn __libc_malloc(size: usize) -> *mut c_void;
    fn __libc_calloc(count: usize, size: usize) -> *mut c_void;
    fn __libc_realloc(block: *mut c_void, size: usize) -> *mut c_void;
    fn __libc_memalign(alignment: usize, size: usize) -> *mut c_void;
    fn __libc_free(block: *mut c_void);
}

/// Our own bookkeeping must not come back through our `free`.
struct Direct;

#[global_allocator]
static DIRECT: Direct = Direct;

// SAFETY: the C library's allocator keeps the contract.
unsafe impl GlobalAlloc for Direct {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: a layout's alignment is a power of two.
        unsafe { __libc_memalign(layout.align(), layout.size()).cast() }
    }

    unsafe fn dealloc(&self, block: *mut u8, _: Layout) {
        // SAFETY: it came from `alloc`.
        unsafe { __libc_free(block.cast()) }
    }
}

#[used]
#[unsafe(link_section = ".init_array")]
static AT_LOAD: extern "C" fn() = start;

#[used]
#[unsafe(link_section = ".fini_array")]
static AT_EXIT: extern "C" fn() = finish;

extern "C" fn start() {
    let user_code = modules::user_code();
    // The shell of a script, and the system's tools that it calls, inherit the preload.
    if haloscope_runtime::rank_dir().is_none() || user_code.is_empty() {
        return;
    }
    reports::tell(Fact::HeapWatched);
    if !arena::reserve() {
        return report::unchecked(
            "No address space could be reserved, so the heap was not checked.",
        );
    }
    hold_over_forks();
    haloscope_runtime::faults::watch(ARENA, faults::mend);
    allocator::watch(user_code);
}

extern "C" fn finish() {
    if allocator::is_watching_this_process() {
        let roots = leaks::Roots::find();
        let mut blocks = blocks::BLOCKS.lock();
        let damaged = blocks
            .live()
            .filter_map(|block| Some((block.clone(), block.damage()?)))
            .collect::<Vec<_>>();
        let leaked = roots.map(|roots| leaks::unreachable(&mut blocks, roots));
        drop(blocks);
        damaged.iter().for_each(|(block, offset)| report::damage(block, *offset, None));
        match leaked {
            Some(leaked) => report::leaks(&leaked),
            None => report::unchecked(
                "Leaks were not sought, since the threads' stacks could not be read.",
            ),
        }
        reports::flush(true);
    }
}

/// A child must not inherit a lock that another thread held.
fn hold_over_forks() {
    extern "C" fn before() {
        std::mem::forget(blocks::BLOCKS.lock());
    }
    extern "C" fn after() {
        drop(lock::Guard(&blocks::BLOCKS));
    }
    // SAFETY: a preloaded library is never unloaded, so the handlers stay valid.
    unsafe { libc::pthread_atfork(Some(before), Some(after), Some(after)) };
}
