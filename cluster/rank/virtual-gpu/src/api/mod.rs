//! HIP's functions. Handles and the pointers that are not followed here are plain numbers.

#![allow(non_snake_case)]

mod copies;
mod devices;
mod graphs;
mod kokkos;
mod launch;
mod memory;
mod mpi;
mod registration;
mod streams;

use std::cell::Cell;
use std::ffi::c_char;

use haloscope_runtime::reports::Key;

use crate::Runtime;
use crate::error::{Code, Result};
use crate::lock::Lock;

thread_local! {
    static LAST_ERROR: Cell<Code> = const { Cell::new(Code::SUCCESS) };
    /// The finding of the failed launch that the last error tells of.
    static UNSEEN: Cell<Option<Key>> = const { Cell::new(None) };
}

/// Defines exported functions from bodies that return a `Result`.
macro_rules! hip {
    ($($(#[$note:meta])* fn $name:ident($($argument:ident: $type:ty),* $(,)?) $body:block)*) => {$(
        $(#[$note])*
        #[unsafe(no_mangle)]
        extern "C" fn $name($($argument: $type),*) -> $crate::error::Code {
            #[allow(clippy::redundant_closure_call)]
            $crate::api::conclude((|| $body)())
        }
    )*};
}
use hip;

/// Where a function puts its answer. Like a C pointer, it may be null.
type Out<'a, T> = Option<&'a mut std::mem::MaybeUninit<T>>;

fn with<T>(action: impl FnOnce(&mut Runtime) -> T) -> T {
    action(&mut Lock::take().runtime())
}

/// The answer is stored without the lock, so that a place in device memory is caught like any other.
fn answer<T>(out: Out<T>, action: impl FnOnce(&mut Runtime) -> Result<T>) -> Result {
    out.ok_or(Code::INVALID_VALUE)?.write(with(action)?);
    Ok(())
}

impl Runtime {
    pub fn is_rocm_6(&mut self) -> bool {
        !self.modules.only_cuda() && self.node().rocm == 6
    }
}

/// In ROCm 6 a success hides the error before it. In ROCm 7 and CUDA an error stays until it is read.
fn conclude(result: Result) -> Code {
    let code = result.err().unwrap_or(Code::SUCCESS);
    let hides = || LAST_ERROR.get() != code && with(|runtime| runtime.is_rocm_6());
    if result.is_err() || hides() {
        LAST_ERROR.set(code);
        UNSEEN.set(None);
    }
    code
}

#[unsafe(no_mangle)]
extern "C" fn hipPeekAtLastError() -> Code {
    if let Some(key) = UNSEEN.take() {
        haloscope_runtime::reports::withdraw(key);
    }
    LAST_ERROR.get()
}

#[unsafe(no_mangle)]
extern "C" fn hipGetLastError() -> Code {
    hipPeekAtLastError();
    LAST_ERROR.replace(Code::SUCCESS)
}

#[unsafe(no_mangle)]
extern "C" fn hipGetErrorName(code: Code) -> *const c_char {
    code.name(false).as_ptr()
}

#[unsafe(no_mangle)]
extern "C" fn cudaGetErrorName(code: Code) -> *const c_char {
    code.name(true).as_ptr()
}

#[unsafe(no_mangle)]
extern "C" fn hipGetErrorString(code: Code) -> *const c_char {
    code.text().as_ptr()
}

#[unsafe(no_mangle)]
extern "C" fn cudaGetErrorString(code: Code) -> *const c_char {
    if code == Code::NO_DEVICE { c"no CUDA-capable device is detected" } else { code.text() }
        .as_ptr()
}
