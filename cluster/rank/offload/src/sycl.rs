//! The calls from DPC++'s SYCL library to the Unified Runtime below it.

use std::cell::Cell;
use std::ffi::c_void;
use std::time::Instant;

use haloscope_base::offload::Fact;

use crate::{next, tell, tell_device};

const DEVICE_TYPE: u32 = 0;
const DEVICE_NAME: u32 = 66;
const TYPE_GPU: u32 = 3;

/// They take up to seven integers or pointers, and return 0 for success. Spare ones do no harm.
type Call = unsafe extern "C" fn(usize, usize, usize, usize, usize, usize, usize) -> u32;
type DeviceInfo = unsafe extern "C" fn(usize, u32, usize, *mut c_void, *mut usize) -> u32;

thread_local! {
    /// Whether the program that this thread created last is still to be compiled.
    static IS_PORTABLE: Cell<bool> = const { Cell::new(false) };
}

/// `around` gets the second argument, and the real call to make.
macro_rules! interpose {
    ($around:expr, $($name:ident),+) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name(a: usize, b: usize, c: usize, d: usize, e: usize, f: usize, g: usize) -> u32 {
            let real = next!(stringify!($name), Call);
            // SAFETY: these are the caller's own arguments.
            $around(b, &|| unsafe { real(a, b, c, d, e, f, g) })
        }
    )+};
}

type Real<'a> = &'a dyn Fn() -> u32;

interpose!(from_portable_code, urProgramCreateWithIL);
interpose!(from_native_code, urProgramCreateWithBinary);
interpose!(timed, urProgramBuild, urProgramCompile, urProgramLink);
interpose!(timed, urProgramBuildExp, urProgramCompileExp, urProgramLinkExp);
interpose!(on_device, urQueueCreate);

fn from_portable_code(_: usize, real: Real) -> u32 {
    IS_PORTABLE.set(true);
    real()
}

fn from_native_code(_: usize, real: Real) -> u32 {
    IS_PORTABLE.set(false);
    real()
}

fn timed(_: usize, real: Real) -> u32 {
    tell(Fact::Preparing);
    let start = Instant::now();
    let status = real();
    tell(Fact::Prepared {
        seconds: start.elapsed().as_secs_f64(),
        just_in_time: IS_PORTABLE.get(),
    });
    status
}

fn on_device(device: usize, real: Real) -> u32 {
    let info = next!("urDeviceGetInfo", DeviceInfo);
    let (mut kind, mut name) = (0u32, [0u8; 256]);
    // SAFETY: each size is its buffer's, less the name's last NUL. A failure leaves the zeros.
    let name = unsafe {
        info(device, DEVICE_TYPE, size_of::<u32>(), (&raw mut kind).cast(), std::ptr::null_mut());
        info(device, DEVICE_NAME, name.len() - 1, name.as_mut_ptr().cast(), std::ptr::null_mut());
        crate::text(name.as_ptr().cast())
    };
    let is_gpu = kind == TYPE_GPU;
    tell_device(
        format!("{} (SYCL, {})", name.trim(), if is_gpu { "a GPU" } else { "not a GPU" }),
        is_gpu,
    );
    real()
}
