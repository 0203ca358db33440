//! Makes each call of hip-sys that the manual lists, checks what it did, and prints its name.

use std::ffi::{CStr, c_void};
use std::ptr::null_mut;

use hip_sys::hiprt::*;
use hip_sys::hiprt::hipError_t::*;
use hip_sys::hiprt::hipMemcpyKind::*;

const N: usize = 96;
const BYTES: usize = N * 8;

unsafe extern "C" {
    #[link_name = "scale"]
    static SCALE: u8;
    fn launch_scale(values: *mut c_void, factor: f64, count: i32);
}

macro_rules! call {
    ($name:ident($($argument:expr),*)) => {
        assert_eq!(call!(? $name($($argument),*)), hipSuccess)
    };
    (? $name:ident($($argument:expr),*)) => {{
        println!(stringify!($name));
        // SAFETY: every pointer in this file is to live memory of the size given with it.
        unsafe { $name($($argument),*) }
    }};
}

/// What a call stores through its first argument.
macro_rules! get {
    ($name:ident($($argument:expr),*), $start:expr) => {{
        let mut value = $start;
        call!($name(&mut value $(, $argument)*));
        value
    }};
}

fn ramp(factor: f64) -> Vec<f64> {
    (0..N).map(|i| factor * i as f64).collect()
}

fn read(device: *mut c_void) -> Vec<f64> {
    let mut host = vec![-1.0; N];
    call!(hipMemcpy(host.as_mut_ptr().cast(), device, BYTES, hipMemcpyDeviceToHost));
    host
}

fn on_host<'a>(memory: *mut c_void) -> &'a mut [f64] {
    // SAFETY: it is pinned or managed memory of N values, which no queued work uses.
    unsafe { std::slice::from_raw_parts_mut(memory.cast(), N) }
}

fn text(pointer: *const std::ffi::c_char) -> String {
    // SAFETY: HIP's strings end in a zero.
    unsafe { CStr::from_ptr(pointer) }.to_string_lossy().into_owned()
}

fn devices() {
    call!(hipInit(0));
    assert!(get!(hipRuntimeGetVersion(), 0) >= 50_000_000);
    let last = get!(hipGetDeviceCount(), 0) - 1;
    call!(hipSetDevice(last));
    assert_eq!(get!(hipGetDevice(), -1), last);
    let mut name = [0; 256];
    call!(hipDeviceGetName(name.as_mut_ptr(), 256, last));
    assert!(text(name.as_ptr()).to_lowercase().contains("virtual"));
    let mut total = 0;
    assert!(get!(hipMemGetInfo(&mut total), usize::MAX) <= total);
    assert_eq!(get!(hipDeviceTotalMem(last), 0), total);
}

fn errors() {
    assert_eq!(call!(? hipSetDevice(9999)), hipErrorInvalidDevice);
    assert_eq!(call!(?hipPeekAtLastError()), hipErrorInvalidDevice);
    assert_eq!(call!(?hipGetLastError()), hipErrorInvalidDevice);
    call!(hipGetLastError());
    assert_eq!(text(call!(?hipGetErrorName(hipErrorNotReady))), "hipErrorNotReady");
    assert!(text(call!(?hipGetErrorString(hipErrorOutOfMemory))).contains("memory"));
}

fn memory() {
    let [a, b] = [(); 2].map(|()| get!(hipMalloc(BYTES), null_mut()));
    call!(hipMemcpyHtoD(a, ramp(1.0).as_mut_ptr().cast(), BYTES));
    call!(hipMemcpyDtoD(b, a, BYTES));
    let mut host = vec![0.0; N];
    call!(hipMemcpyDtoH(host.as_mut_ptr().cast(), b, BYTES));
    assert_eq!(host, ramp(1.0));
    // Every other value.
    call!(hipMemcpy2D(host.as_mut_ptr().cast(), 8, a, 16, 8, N / 2, hipMemcpyDeviceToHost));
    assert_eq!(host[..N / 2], ramp(2.0)[..N / 2]);
    call!(hipMemset(a, 0, BYTES));
    assert_eq!(read(a), ramp(0.0));
    call!(hipFree(a));
    call!(hipFree(b));

    let managed = get!(hipMallocManaged(BYTES, hipMemAttachGlobal), null_mut());
    on_host(managed).copy_from_slice(&ramp(1.0));
    // SAFETY: it holds N values.
    unsafe { launch_scale(managed, 5.0, N as i32) };
    call!(hipDeviceSynchronize());
    assert_eq!(on_host(managed), ramp(5.0));
    call!(hipFree(managed));
}

fn streams() {
    let first = get!(hipStreamCreate(), null_mut());
    let second = get!(hipStreamCreateWithFlags(hipStreamNonBlocking), null_mut());
    let start = get!(hipEventCreate(), null_mut());
    let done = get!(hipEventCreateWithFlags(hipEventDefault), null_mut());
    let pinned = get!(hipHostMalloc(BYTES, hipHostMallocDefault), null_mut());
    let mut device = get!(hipMalloc(BYTES), null_mut());
    on_host(pinned).copy_from_slice(&ramp(1.0));

    call!(hipEventRecord(start, first));
    call!(hipMemcpyAsync(device, pinned, BYTES, hipMemcpyHostToDevice, first));
    let (mut factor, mut count) = (3.0f64, N as i32);
    let mut arguments: [*mut c_void; 3] =
        [(&raw mut device).cast(), (&raw mut factor).cast(), (&raw mut count).cast()];
    let [blocks, threads] = [2, 64].map(|x| dim3 { x, y: 1, z: 1 });
    let kernel = (&raw const SCALE).cast();
    call!(hipLaunchKernel(kernel, blocks, threads, arguments.as_mut_ptr(), 0, first));
    call!(hipEventRecord(done, first));
    call!(hipStreamWaitEvent(second, done, 0));
    call!(hipMemcpy2DAsync(pinned, 16, device, 16, 16, N / 2, hipMemcpyDeviceToHost, second));
    call!(hipMemsetAsync(device, 0, BYTES, second));
    call!(hipStreamSynchronize(second));
    call!(hipStreamQuery(second));
    assert_eq!(on_host(pinned), ramp(3.0));
    assert_eq!(read(device), ramp(0.0));
    call!(hipEventSynchronize(done));
    call!(hipEventQuery(done));
    assert!(get!(hipEventElapsedTime(start, done), -1.0) >= 0.0);

    for (event, stream) in [(start, first), (done, second)] {
        call!(hipEventDestroy(event));
        call!(hipStreamDestroy(stream));
    }
    call!(hipHostFree(pinned));
    call!(hipFree(device));
}

fn main() {
    devices();
    errors();
    memory();
    streams();
    call!(hipDeviceReset());
}
