//! The virtual GPU, as this library uses it.

use std::ffi::{CStr, c_char, c_int, c_void};

use haloscope_gpu_abi::code::{Access, Arguments, Module, SharedVerdict};

pub const INVALID_VALUE: c_int = 1;
pub const INVALID_DEVICE_FUNCTION: c_int = 98;
const INVALID_DEVICE: c_int = 101;

#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Dim3(pub [u32; 3]);

/// What clang's host code passes to announce its device code.
#[repr(C)]
pub struct FatBinary {
    pub magic: u32,
    pub version: u32,
    pub id: *const c_char,
    pub unused: usize,
}

unsafe extern "C" {
    pub fn __haloscope_register(module: *const Module);
    pub fn __haloscope_shared(
        address: usize,
        access: Access,
        value: u64,
        caller: usize,
    ) -> SharedVerdict;
    pub fn __hipRegisterFatBinary(binary: *const FatBinary) -> *mut c_void;
    pub fn __hipRegisterFunction(
        binary: *mut c_void,
        host: *const c_void,
        name: *const c_char,
        same: *const c_char,
    );
    pub safe fn __hipPushCallConfiguration(
        grid: Dim3,
        block: Dim3,
        bytes: usize,
        stream: usize,
    ) -> c_int;
    pub safe fn __hipPopCallConfiguration(
        grid: &mut Dim3,
        block: &mut Dim3,
        bytes: &mut usize,
        stream: &mut usize,
    ) -> c_int;
    pub fn hipLaunchKernel(
        host: *const c_void,
        grid: Dim3,
        block: Dim3,
        arguments: Arguments,
        shared_bytes: usize,
        stream: usize,
    ) -> c_int;
    safe fn cudaGetErrorString(code: c_int) -> *const c_char;
}

/// Fills a Fortran string.
fn assign(target: &mut [u8], text: &[u8]) {
    target
        .iter_mut()
        .zip(text.iter().chain(std::iter::repeat(&b' ')))
        .for_each(|(to, from)| *to = *from);
}

#[unsafe(no_mangle)]
unsafe extern "C" fn haloscope_error_text(code: c_int, text: *mut u8, length: u32) {
    // SAFETY: Fortran passes a string with its length, and the runtime's texts are static.
    unsafe {
        let text = std::slice::from_raw_parts_mut(text, length as usize);
        assign(text, CStr::from_ptr(cudaGetErrorString(code)).to_bytes());
    }
}

#[unsafe(no_mangle)]
extern "C" fn haloscope_describe(
    index: u32,
    name: &mut [u8; 256],
    bytes: &mut u64,
    units: &mut u32,
) -> c_int {
    let devices = haloscope_gpu_abi::virtual_devices(|name| std::env::var(name).ok());
    let Some(device) = devices.unwrap_or_default().into_iter().nth(index as usize) else {
        return INVALID_DEVICE;
    };
    assign(name, device.name.as_bytes());
    (*bytes, *units) = (device.memory_bytes, device.compute_units);
    0
}
