//! The little that the witness allocates comes from the system: a signal's handler may read a clock
//! while `malloc` holds its lock, and so may `malloc` itself.

use std::alloc::{GlobalAlloc, Layout};

struct Pages;

#[global_allocator]
static ALLOCATOR: Pages = Pages;

// SAFETY: each block is a mapping of its own, and no type here is aligned beyond a page.
unsafe impl GlobalAlloc for Pages {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let (access, kind) =
            (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
        // SAFETY: it replaces nothing.
        match unsafe {
            libc::syscall(libc::SYS_mmap, 0usize, layout.size(), access, kind, -1, 0usize)
        } {
            -1 => std::ptr::null_mut(),
            address => address as _,
        }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: it came from `alloc`.
        unsafe { libc::syscall(libc::SYS_munmap, block, layout.size()) };
    }
}
