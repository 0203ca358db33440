//! As much of HIP as this program needs, on top of hip-sys.

use std::ffi::{CStr, c_void};
use std::ptr::null_mut;

use hip_sys::hiprt::*;

const CELL: usize = size_of::<f64>();
const BLOCK: u32 = 16;

unsafe extern "C" {
    /// To the host, a kernel is only an address to launch by.
    #[link_name = "diffuse"]
    static DIFFUSE: u8;
}

#[track_caller]
fn check(status: hipError_t) {
    // SAFETY: HIP returns a static C string for every status.
    let text = unsafe { CStr::from_ptr(hipGetErrorString(status)) };
    assert!(status == hipError_t::hipSuccess, "HIP failed: {}", text.to_string_lossy());
}

/// Ranks take the GPUs in turn.
pub fn choose_device(rank: i32) {
    let mut count = 0;
    // SAFETY: the pointer is to a live integer.
    unsafe {
        check(hipGetDeviceCount(&mut count));
        check(hipSetDevice(rank % count));
    }
}

/// A rectangle of a field's cells. The ghost cells are at 0, at `nx + 1` and at `ny + 1`.
#[derive(Clone, Copy)]
pub struct Strip {
    pub x: usize,
    pub y: usize,
    pub width: usize,
    pub height: usize,
}

/// `nx` by `ny` cells inside one layer of ghost cells, row by row, on the GPU.
pub struct Field {
    cells: *mut f64,
    pub nx: usize,
    pub ny: usize,
}

impl Field {
    pub fn zeros(nx: usize, ny: usize) -> Field {
        let (mut cells, bytes) = (null_mut(), (nx + 2) * (ny + 2) * CELL);
        // SAFETY: just the bytes that were allocated are set.
        unsafe {
            check(hipMalloc(&mut cells, bytes));
            check(hipMemset(cells, 0, bytes));
            check(hipDeviceSynchronize());
        }
        Field { cells: cells.cast(), nx, ny }
    }

    pub fn owned(&self) -> Strip {
        Strip { x: 1, y: 1, width: self.nx, height: self.ny }
    }

    /// Where a strip starts, and the bytes from one of its rows to the next.
    fn locate(&self, strip: Strip) -> (*mut c_void, usize) {
        assert!(strip.x + strip.width <= self.nx + 2 && strip.y + strip.height <= self.ny + 2);
        let row = self.nx + 2;
        (self.cells.wrapping_add(strip.y * row + strip.x).cast(), row * CELL)
    }
}

impl Drop for Field {
    fn drop(&mut self) {
        // SAFETY: it came from hipMalloc, and hipFree waits for work that uses it.
        check(unsafe { hipFree(self.cells.cast()) });
    }
}

/// Host memory that the GPU can copy to and from while the host goes on.
pub struct Pinned {
    values: *mut f64,
    length: usize,
}

impl Pinned {
    pub fn zeros(length: usize) -> Pinned {
        let mut values = null_mut();
        // SAFETY: just the bytes that were allocated are set.
        unsafe {
            check(hipHostMalloc(&mut values, length * CELL, hipHostMallocDefault));
            values.cast::<f64>().write_bytes(0, length);
        }
        Pinned { values: values.cast(), length }
    }

    pub fn values(&mut self) -> &mut [f64] {
        // SAFETY: the memory is initialised, and this has the only pointer to it on the host.
        unsafe { std::slice::from_raw_parts_mut(self.values, self.length) }
    }
}

impl Drop for Pinned {
    fn drop(&mut self) {
        // SAFETY: it came from hipHostMalloc, and hipHostFree waits for work that uses it.
        check(unsafe { hipHostFree(self.values.cast()) });
    }
}

/// A queue of work for the GPU, which does it in order.
pub struct Stream(hipStream_t);

impl Stream {
    pub fn create() -> Stream {
        let mut stream = null_mut();
        // SAFETY: the pointer is to a live handle.
        check(unsafe { hipStreamCreate(&mut stream) });
        Stream(stream)
    }

    /// Queues a copy of a strip to the host.
    pub fn download(&self, field: &Field, strip: Strip, host: &mut Pinned) {
        assert!(strip.width * strip.height <= host.length);
        let ((start, pitch), bytes) = (field.locate(strip), strip.width * CELL);
        let (to, kind) = (host.values.cast(), hipMemcpyKind::hipMemcpyDeviceToHost);
        // SAFETY: the strip fits both sides.
        check(unsafe {
            hipMemcpy2DAsync(to, bytes, start, pitch, bytes, strip.height, kind, self.0)
        });
    }

    /// Queues a copy from the host to a strip.
    pub fn upload(&self, host: &Pinned, field: &mut Field, strip: Strip) {
        assert!(strip.width * strip.height <= host.length);
        let ((start, pitch), bytes) = (field.locate(strip), strip.width * CELL);
        let (from, kind) = (host.values.cast(), hipMemcpyKind::hipMemcpyHostToDevice);
        // SAFETY: the strip fits both sides.
        check(unsafe {
            hipMemcpy2DAsync(start, pitch, from, bytes, bytes, strip.height, kind, self.0)
        });
    }

    /// Queues one time step.
    pub fn diffuse(&self, u: &Field, next: &mut Field) {
        assert!((u.nx, u.ny) == (next.nx, next.ny));
        let (nx, ny) = (u.nx as u32, u.ny as u32);
        let blocks = dim3 { x: nx.div_ceil(BLOCK), y: ny.div_ceil(BLOCK), z: 1 };
        let threads = dim3 { x: BLOCK, y: BLOCK, z: 1 };
        let mut arguments =
            [argument(&u.cells), argument(&next.cells), argument(&nx), argument(&ny)];
        let kernel = (&raw const DIFFUSE).cast();
        // SAFETY: the arguments are those that kernels.hip declares.
        check(unsafe {
            hipLaunchKernel(kernel, blocks, threads, arguments.as_mut_ptr(), 0, self.0)
        });
    }

    /// Waits until all that was queued is done.
    pub fn synchronize(&self) {
        // SAFETY: the stream is live.
        check(unsafe { hipStreamSynchronize(self.0) });
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        // SAFETY: the stream is live, and is not used again.
        check(unsafe { hipStreamDestroy(self.0) });
    }
}

fn argument<T>(value: &T) -> *mut c_void {
    std::ptr::from_ref(value).cast_mut().cast()
}
