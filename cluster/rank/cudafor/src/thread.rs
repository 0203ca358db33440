//! The GPU thread that is running.

use std::cell::{Cell, UnsafeCell};
use std::ffi::CStr;

thread_local! {
    /// The name of the kernel that this thread is in.
    pub static KERNEL: Cell<Option<&'static CStr>> = const { Cell::new(None) };
}

pub fn running_kernel() -> Option<String> {
    KERNEL.get().map(|name| name.to_string_lossy().into_owned())
}

/// The virtual GPU writes it, on the thread that launches.
#[repr(transparent)]
pub struct Index(pub UnsafeCell<[u32; 3]>);

// SAFETY: only that thread uses its value.
unsafe impl Sync for Index {}

pub static THREAD: Index = Index(UnsafeCell::new([0; 3]));
pub static BLOCK: Index = Index(UnsafeCell::new([0; 3]));

unsafe extern "C" {
    // In the program, where they have debug information.
    pub safe static haloscope_block_dim: Index;
    pub safe static haloscope_grid_dim: Index;
}

impl Index {
    pub fn get(&self) -> [u32; 3] {
        // SAFETY: see `Index`.
        unsafe { self.0.get().read_volatile() }
    }
}

/// A GPU thread, with its indices counted from 0.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Thread {
    pub index: [u32; 3],
    pub block: [u32; 3],
}

impl Thread {
    pub fn current() -> Thread {
        Thread { index: THREAD.get(), block: BLOCK.get() }
    }

    /// Its place in its block.
    pub fn number(self) -> u32 {
        let ([x, y, z], [width, height, _]) = (self.index, haloscope_block_dim.get());
        x + width * (y + height * z)
    }

    /// As the kernel's own variables have it.
    pub fn describe(self) -> String {
        let shown = |index: [u32; 3], extent: [u32; 3]| {
            let used = extent.iter().rposition(|&size| size > 1).unwrap_or(0);
            let parts: Vec<_> = index[..=used].iter().map(|it| (it + 1).to_string()).collect();
            if used == 0 { parts.concat() } else { format!("({})", parts.join(",")) }
        };
        let thread = shown(self.index, haloscope_block_dim.get());
        format!("threadIdx {thread} of blockIdx {}", shown(self.block, haloscope_grid_dim.get()))
    }
}
